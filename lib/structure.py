"""Recognise interdiction problems from their matrices, whatever file they came from."""

from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from scipy import sparse

from .problem import Array, Bilevel, Sparse, row_index, with_rounding


@dataclass(frozen=True)
class Interdiction:
    """x_k = 1 forces the y_j with blocker[j] = k to 0; the other rows are use·y ≤ capacity."""

    blocker: Array  # -1 where no leader variable blocks y_j
    upper: Array  # bound on y_j while it is not blocked
    capacity_rows: Array
    use: Sparse
    capacity: Array
    packing: bool  # use ≥ 0 and capacity ≥ 0, so any part of a reply is a reply
    weight: Array | None  # the single row, where the follower solves a 0-1 knapsack

    def unblocked(self, x: Array) -> Array:
        """1 − x per follower variable; x may be a stack of decisions."""
        return np.where(self.blocker >= 0, 1 - x[..., self.blocker], 1.0)

    def per_blocker(self, values: Array, n: int) -> Array:
        """Sum values of follower variables onto the n leader variables that block them."""
        return np.bincount(self.blocker + 1, values, n + 1)[1:]


_recognised: WeakKeyDictionary[Bilevel, Interdiction | None] = WeakKeyDictionary()


def interdiction(problem: Bilevel) -> Interdiction | None:
    if problem not in _recognised:
        _recognised[problem] = _recognise(problem)
    return _recognised[problem]


def _recognise(problem: Bilevel) -> Interdiction | None:
    """Every row with x must read a·y_j + b·x_k ≤ b, with a, b > 0 and one row per y_j."""
    rows, y = problem.follower, problem.y
    links = np.flatnonzero(rows.has_x)
    if not problem.x.binary.all() or y.lower.any() or rows.on_x.nnz != len(links):
        return None
    if (np.diff(rows.on_y.indptr)[links] != 1).any():
        return None
    entries = rows.on_y.indptr[links]
    blocked, a, b = rows.on_y.indices[entries], rows.on_y.data[entries], rows.on_x.data
    if (a <= 0).any() or (b <= 0).any() or (b != rows.limit[links]).any():
        return None
    if len(np.unique(blocked)) < len(blocked):
        return None
    blocker, upper = np.full(len(y), -1), y.upper.copy()
    blocker[blocked] = rows.on_x.indices
    upper[blocked] = np.minimum(upper[blocked], b / a)
    upper = np.where(y.integer, np.floor(with_rounding(upper)), upper)

    capacity_rows = np.flatnonzero(~rows.has_x)
    use, capacity = sparse.csr_array(rows.on_y[capacity_rows]), rows.limit[capacity_rows]
    packing = bool((use.data >= 0).all() and (capacity >= 0).all() and np.isfinite(upper).all())
    weight = None
    if packing and len(capacity) <= 1 and y.integer.all() and (upper <= 1).all():
        weight = np.bincount(use.indices, use.data, len(y)).astype(float)
    return Interdiction(blocker, upper, capacity_rows, use, capacity, packing, weight)


def zero_sum_packing(problem: Bilevel) -> Interdiction | None:
    """The interdiction view, if the leader simply minimises f·x + κ·φ(x) over rows in x alone."""
    view = interdiction(problem)
    fits = view and view.packing and problem.opposition and not problem.coupled
    return view if fits else None


def reach(problem: Bilevel) -> Array:
    """How large each follower variable can be; 0 for an item that cannot fit."""
    view = interdiction(problem)
    if view is None or not view.packing:
        size = np.maximum(np.abs(problem.y.lower), np.abs(problem.y.upper))
        return np.where(np.isfinite(size), size, 1.0)
    size = view.upper.copy()
    room = with_rounding(view.capacity)[row_index(view.use)]
    np.minimum.at(size, view.use.indices, room / view.use.data)
    return np.where(problem.y.integer, np.floor(size), size)


def traits(problem: Bilevel) -> set[str]:
    """What a model must have met in training to be trusted; blind to size, scale and format."""
    found = {"opposed objectives" if problem.opposition else "different objectives"}
    for level, variables in (("leader", problem.x), ("follower", problem.y)):
        kinds = {
            "binary": variables.binary,
            "integer": variables.integer & ~variables.binary,
            "continuous": ~variables.integer,
        }
        found |= {f"{kind} {level} variables" for kind, mask in kinds.items() if mask.any()}
    view = interdiction(problem)
    if view is None:
        found.add("general linking rows")
    elif not view.packing:
        found.add("interdiction of rows with mixed signs")
    else:
        found.add(f"interdiction of {'one row' if len(view.capacity) <= 1 else 'several rows'}")
    if problem.coupled:
        found.add("follower variables in leader rows")
    return found
