"""The interdiction (Benders) cut of a reply ŷ, where y = 0 is always feasible:

    φ(x) ≥ q·ŷ − Σ_i lost_i·x_i.

In a packing, ŷ without its blocked items is feasible, so lost_i is the profit of the items that
x_i blocks (Fischetti, Ljubić, Monaci and Sinnl, "Interdiction games and monotonicity", 2019).
Where an item makes room for others, these must leave with it, and their profit is lost too.
"""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ..core.arrays import Array
from .interdiction import Interdiction

MAX_DENSE = 100_000  # rows × items, up to which a packing's matrix is worth holding dense
MAX_ADDED = 100  # units that are added to a reply, as each takes a pass over the matrix
MAX_DEPENDENCIES = 1e7  # a reply's items × their links; past that, all depend on each item


def interdiction_cut(interdiction: Interdiction, y: Array, profit: Array) -> tuple[float, Array]:
    """The cut's constant and its `lost`, with `profit` in the place of q."""
    if interdiction.is_packing:
        gains = np.maximum(profit * y, 0)
        return float(gains.sum()), interdiction.per_blocker(gains)
    used, lost = np.flatnonzero(y), np.zeros(len(y))
    gains = (profit * y)[used]
    total = float(gains.sum())
    if (depends := dependants(interdiction, y, used)) is None:
        lost[used] = total
    else:
        lost[used] = depends @ np.maximum(gains, 0) + np.minimum(gains, 0)
    # φ ≥ 0, so no leader variable can take away more than the total.
    return total, np.minimum(interdiction.per_blocker(np.maximum(lost, 0)), max(total, 0))


def dependants(interdiction: Interdiction, y: Array, used: Array) -> Array | None:
    """Entry (j, k) says that item k must leave the reply if item j does.

    Where a row's positive terms exceed its capacity, they depend on the largest negative terms
    that make up the excess. The result is the transitive closure of that relation.
    """
    terms = sparse.csr_array(interdiction.use[:, used] * y[used])
    positive, negative = terms.maximum(0), sparse.coo_array((-terms).maximum(0))
    excess = positive.sum(axis=1) - interdiction.capacity
    order = np.lexsort((-negative.data, negative.row))
    row, column, size = negative.row[order], negative.col[order], negative.data[order]
    before = np.cumsum(size) - size
    before -= before[np.searchsorted(row, row)]  # the sum of the larger terms in the same row
    margin = 1e-9 * size.sum() * (size % 1).any()  # one term too many only weakens the cut
    needed = (before < excess[row] + margin) & (excess[row] > 0)
    links = np.diff(positive.indptr)[row[needed]].sum()
    if len(used) * (len(used) + links) > MAX_DEPENDENCIES:
        return None
    support = sparse.csr_array((size[needed], (column[needed], row[needed])), terms.T.shape)
    return np.asarray(csgraph.dijkstra(support @ positive, unweighted=True) < np.inf)


def maximal_packing(interdiction: Interdiction, y: Array, q: Array) -> Array:
    """y with the blocked items that still fit, which makes its cut stronger."""
    if not interdiction.is_packing or len(interdiction.capacity) * len(y) > MAX_DENSE:
        return y
    y, use = y.copy(), interdiction.use.toarray().T
    room = interdiction.capacity - y @ use
    for _ in range(MAX_ADDED):
        fits = (y + 1 <= interdiction.upper) & (q > 0) & (use <= room).all(axis=1)
        if not fits.any():
            break
        item = np.argmax(q * fits)
        y[item] += 1
        room -= use[item]
    return y
