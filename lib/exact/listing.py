"""List the whole points of a small box that no single row rules out."""

import numpy as np

from ..core.arrays import Array, Sparse
from ..core.problem import Variables

MAX_ENTRIES = 100_000  # rows × variables, as they are held dense
MAX_ROOMS = 2e7  # points × rows, at any stage of the listing
MARGIN = 1e-6  # of a row's terms, so that rounding loses no point


def integer_points(box: Variables, rows: Sparse, limit: Array, most: int) -> Array | None:
    """All with rows·v ≤ limit, and perhaps some that only just fail. None if there are too many."""
    if not (box.integer.all() and box.finite) or (len(limit) + 1) * len(box) > MAX_ENTRIES:
        return None
    if (box.upper - box.lower >= most).any():
        return None
    terms = rows.toarray()
    size = np.abs(limit) + np.abs(terms) @ np.maximum(np.abs(box.lower), np.abs(box.upper))
    # The room in each row while every variable that has no value yet is at its most helpful.
    room = (limit - box.activity_bounds(rows)[0] + MARGIN * (size + 1))[None]
    if (room < 0).any():
        return np.zeros((0, len(box)))
    choices = []
    for column, lower, upper in zip(terms.T, box.lower, box.upper, strict=True):
        values, (held,) = np.arange(lower, upper + 1), column.nonzero()
        if len(room) * len(values) * len(limit) > MAX_ROOMS:
            return None
        use = np.outer(values, column) - np.minimum(lower * column, upper * column)
        prefix, value = np.nonzero((use[:, held] <= room[:, None, held]).all(axis=2))
        if len(prefix) > most:
            return None
        room = room[prefix] - use[value]
        choices.append((prefix, values[value]))

    points, point = np.empty((len(box), len(room))), np.arange(len(room))
    for j, (prefix, value) in reversed(list(enumerate(choices))):
        points[j], point = value[point], prefix[point]
    return points.T + 0.0
