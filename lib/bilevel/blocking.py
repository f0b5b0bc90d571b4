"""Interdiction in its general form: x_k = 1 lowers the upper bounds of some follower variables.

    φ(x) = max { q·y : use·y ≤ capacity,  0 ≤ y ≤ upper,  y_j ≤ left_j if any blocker of j is 1 }

Several x may block one y, and one x several. interdiction.py has the narrower, published form.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ..core.arrays import Array, Sparse, first_equal_row, row_index, row_max
from ..core.problem import Bilevel
from ..core.tolerances import with_rounding


@dataclass(frozen=True)
class Blocking:
    profit: Array  # q
    blockers: Sparse  # 1 at (j, k) if x_k blocks y_j
    upper: Array
    left: Array
    use: Sparse
    capacity: Array
    equal: Array  # the rows that are equalities

    @cached_property
    def blockable(self) -> Array:
        return np.asarray(np.diff(self.blockers.indptr) > 0)

    @cached_property
    def packing_rows(self) -> Array:
        """Those that any part of a feasible y meets."""
        negative = np.bincount(row_index(self.use), self.use.data < 0, len(self.equal)) > 0
        return np.asarray(~negative & ~self.equal & (self.capacity >= 0))

    def with_inequalities(self) -> Blocking:
        """Each equality as two rows."""
        use = sparse.vstack([self.use, -self.use[self.equal]], "csr")
        capacity = np.append(self.capacity, -self.capacity[self.equal])
        return replace(self, use=use, capacity=capacity, equal=np.zeros(len(capacity), bool))

    def upper_at(self, x: Array) -> Array:
        return np.where(self.blockers @ x > 0, self.left, self.upper)


def blocking_in(problem: Bilevel) -> Blocking | None:
    """A row with x must read a·y + b·x_k ≤ c with a, b > 0; and b = c, if it has several y."""
    rows, y = problem.follower, problem.y
    F, L, row = rows.on_y, rows.on_x, row_index(rows.on_y)
    width, links = np.diff(F.indptr), rows.has_x
    if y.lower.any() or L.nnz != links.sum() or not problem.x.binary[L.indices].all():
        return None
    room = rows.limit - L.sum(axis=1)
    if (F.data[links[row]] < 0).any() or (L.data < 0).any() or (room[links] < 0).any():
        return None
    if (links & (width > 1) & (room != 0)).any():
        return None

    def as_bound(limit: Array, entries: Array) -> Array:
        bound = limit[row[entries]] / F.data[entries]
        whole = np.floor(with_rounding(bound, 1))
        return np.asarray(np.where(y.integer[F.indices[entries]], whole, bound))

    is_bound = ((width == 1)[row] | links[row]) & (F.data > 0) & (rows.limit >= 0)[row]
    upper = y.upper.copy()
    np.minimum.at(upper, F.indices[is_bound], as_bound(rows.limit, is_bound))
    blocked, left = F.indices[links[row]], upper.copy()
    lowered = np.minimum(as_bound(room, links[row]), upper[blocked])
    left[blocked] = lowered
    if (left[blocked] != lowered).any():
        return None
    blockers = sparse.csr_array((F[links] != 0).T @ (L[links] != 0), dtype=float)

    # A row with one y is now in the bounds, or is implied by y ≥ 0.
    others = (width > 1) | (rows.limit < 0)
    return Blocking(
        problem.q, blockers, upper, left, *with_equalities(F[others], rows.limit[others])
    )


def with_equalities(matrix: Sparse, limit: Array) -> tuple[Sparse, Array, Array]:
    """The rows matrix·v ≤ limit, without repeats, and with each opposite pair as one.

    Returns their matrix and limits, and which of them are equalities. A row whose entries are all
    ±s is divided by s.
    """
    row, count = row_index(matrix), len(limit)
    size = row_max(row, matrix.data, count)
    uniform = (size > 0) & (np.bincount(row, np.abs(matrix.data) != size[row], count) == 0)
    rows = sparse.hstack([matrix, sparse.csr_array(limit[:, None])], "csr")
    rows.data /= np.where(uniform, size, 1.0)[row_index(rows)]
    own, opposite = np.split(first_equal_row(sparse.vstack([rows, -rows], "csr")), 2)
    kept = (own == np.arange(count)) & (opposite >= own)
    rows = rows[kept]
    return rows[:, :-1], rows[:, [-1]].toarray().ravel(), opposite[kept] < count
