"""Outside options: a continuous z that takes whatever room is left in one row of the follower's."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..core.arrays import Array, Sparse, group_max
from ..core.problem import Bilevel
from .envelope import own_rows


@dataclass(frozen=True)
class OutsideOptions:
    """An item is a column of y, together with its products."""

    members: Sparse  # 1 at (j, c) if column c is item j or one of its products
    row: Array  # of each item that can be dropped to free room in that row alone; else −1
    rate: Array  # ρ for each row: what its outside option earns for a unit of room, or 0
    is_outside: Array  # of each column


def outside_options(problem: Bilevel) -> OutsideOptions:
    products = problem.products
    assert products
    rows, y, q, m = own_rows(problem), problem.y, problem.q, len(problem.y)
    item = np.arange(m)
    item[products.column] = products.factor
    members = sparse.csr_array((np.ones(m), (item, np.arange(m))), (m, m))
    in_rows = sparse.csr_array(members @ abs(rows.on_y).T)

    use = rows.on_y.sum(axis=0)
    entries = use[products.column], (products.factor, products.leader)
    least_use = use + problem.x.activity_bounds(sparse.csr_array(entries, (m, len(problem.x))))[0]
    frees = (np.diff(in_rows.indptr) == 1) & (y.lower == 0) & (least_use >= 0)
    row = np.full(m, -1)
    row[frees] = in_rows.indices[in_rows.indptr[:-1][frees]]

    # z's own bound must never be in the way, even with all those items dropped.
    rest = sparse.csr_array(rows.matrix * np.append(np.ones(len(problem.x)), ~frees[item]))
    rest.eliminate_zeros()
    most_room = rows.limit - problem.variables.activity_bounds(rest)[0]
    (z,) = (frees & (np.diff(members.indptr) == 1) & ~y.integer & (use > 0) & (q > 0)).nonzero()
    z = z[y.upper[z] * use[z] >= most_room[row[z]]]
    rate = np.maximum(group_max(row[z], q[z] / use[z], len(rows)), 0)
    return OutsideOptions(members, row, rate, np.isin(np.arange(m), z))
