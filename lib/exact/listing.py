"""List the whole points of a small box that no single row rules out."""

from dataclasses import dataclass

import numpy as np

from ..bilevel.envelope import is_exact
from ..core import tolerances
from ..core.arrays import Array, Sparse, decimal_gcd
from ..core.problem import Bilevel, Variables
from ..core.tolerances import sum_error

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


@dataclass(frozen=True)
class Replies:
    ys: Array  # by falling q·y, and then by rising g·y
    values: Array  # q·y, in whole units
    limit: Array  # of the follower's rows, widened by their rounding


def ranked_replies(problem: Bilevel, most: int) -> Replies | None:
    """Each y that some x may allow. None if they are too many, or the numbers are delicate."""
    rows, step, box = problem.follower, decimal_gcd(problem.q), problem.variables
    if problem.products and not is_exact(problem).all():
        return None
    most_room = rows.limit - problem.x.activity_bounds(rows.on_x)[0]
    if step is None or (ys := integer_points(problem.y, rows.on_y, most_room, most)) is None:
        return None
    size = abs(rows.matrix) @ np.maximum(np.abs(box.lower), np.abs(box.upper)) + np.abs(rows.limit)
    finest = abs(rows.matrix).min(axis=1, explicit=True).toarray()
    if (size > tolerances.MAX_SPREAD * finest).any():
        return None  # rounding could then decide whether a reply fits
    limit = rows.limit + sum_error(np.diff(rows.matrix.indptr)) * size
    ys = ys[(ys @ rows.on_y.T <= limit)[:, ~rows.has_x].all(axis=1)]
    values = ys @ np.round(problem.q / step)
    order = np.lexsort((ys @ problem.g, -values))
    return Replies(ys[order], values[order], limit)
