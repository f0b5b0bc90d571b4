"""Interdiction: binary leader variables block follower variables.

φ(x) = max { q·y : use·y ≤ capacity,  0 ≤ y_j ≤ upper_j·(1 − x_blocker(j)) }
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..core.arrays import Array, Sparse
from ..core.problem import Bilevel
from ..core.tolerances import with_rounding

MAX_DENSE = 100_000  # rows × items, up to which a packing's matrix is worth holding dense


@dataclass(frozen=True)
class Interdiction:
    blocker: Array  # -1 where no leader variable blocks y_j
    upper: Array
    use: Sparse
    capacity: Array
    leader_variables: int
    is_binary: bool  # every y_j is 0 or 1

    @cached_property
    def allows_zero(self) -> bool:
        """Whether y = 0 is feasible at every x."""
        return bool((self.capacity >= 0).all())

    @cached_property
    def is_packing(self) -> bool:
        """Whether any part of a feasible y is feasible, and y is bounded."""
        return bool(self.allows_zero and (self.use.data >= 0).all() and self.upper.max() < np.inf)

    @property
    def is_binary_packing(self) -> bool:
        return self.is_packing and self.is_binary

    @property
    def is_knapsack(self) -> bool:
        return self.is_binary_packing and len(self.capacity) <= 1

    @cached_property
    def few_rows(self) -> Array | None:
        """Those of a 0-1 packing, dense, if the LP bound can guide a listing of its solutions.

        With more rows than items, as in an independent set, that bound prunes too little.
        """
        rows, items = self.use.shape
        fits = self.is_binary_packing and rows <= min(items, MAX_DENSE / items)
        return self.use.toarray() if fits else None

    @cached_property
    def weight(self) -> Array:
        """Of a knapsack's items."""
        return np.bincount(self.use.indices, self.use.data, len(self.upper)).astype(float)

    def unblocked(self, x: Array) -> Array:
        """1 − x per follower variable; x may be a stack of decisions."""
        never = np.zeros((*x.shape[:-1], 1))  # at the index -1
        return np.asarray(1 - np.concatenate([x, never], axis=-1)[..., self.blocker])

    def per_blocker(self, values: Array) -> Array:
        """Sum values of follower variables onto the leader variables that block them."""
        return np.bincount(self.blocker + 1, values, self.leader_variables + 1)[1:]


def interdiction_in(problem: Bilevel) -> Interdiction | None:
    """Each row with x must read a·y_j + b·x_k ≤ b, with a, b > 0, and no y_j may have two."""
    rows, y, links = problem.follower, problem.y, problem.follower.has_x
    if not problem.x.binary.all() or y.lower.any() or rows.on_x.nnz != links.sum():
        return None
    if (np.diff(rows.on_y.indptr)[links] != 1).any():
        return None
    entries = rows.on_y.indptr[:-1][links]
    blocked, a, b = rows.on_y.indices[entries], rows.on_y.data[entries], rows.on_x.data
    if ((a <= 0) | (b <= 0) | (b != rows.limit[links])).any() or len(set(blocked)) < len(blocked):
        return None
    blocker, upper = np.full(len(y), -1), y.upper.copy()
    blocker[blocked] = rows.on_x.indices
    upper[blocked] = np.minimum(upper[blocked], b / a)
    upper = np.where(y.integer, np.floor(with_rounding(upper, 1)), upper)
    is_binary = bool(y.integer.all() and (upper <= 1).all())
    use, capacity = rows.on_y[~links], rows.limit[~links]
    return Interdiction(blocker, upper, use, capacity, len(problem.x), is_binary)
