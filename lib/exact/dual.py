"""Zero-sum interdiction as one MILP, through the dual of the follower's LP.

If M_j covers what the follower loses by giving up a unit of y_j, then blocking y_j is the same as
charging M_j for it, and the LP's value is

    min capacity·π + upper·σ   subject to   useᵀπ + σ + M·x ≥ q,   π, σ ≥ 0.

M is never guessed: it follows from the structure, or this model is not used.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ..bilevel.interdiction import Interdicted, Packing, follower_of
from ..bilevel.leader import Domain
from ..core.problem import Array, Bilevel, Sparse, row_index, row_max
from ..solvers.milp import Milp
from ..solvers.presolve import implied_bounds


@dataclass(frozen=True)
class Dual:
    model: Milp
    x: Array
    loss: float  # the most by which the follower's integrality lowers the leader's cost


@dataclass(frozen=True)
class Flow:
    """The rows as nodes and the columns as arcs. Node 0 is the outside."""

    tails: Array
    heads: Array
    supply: float  # the most that has to travel; infinite unless all rows are equalities


def dual_of(problem: Bilevel) -> Dual | None:
    follower, kappa = follower_of(problem), problem.opposition
    if not isinstance(follower, Interdicted) or not kappa or problem.coupled:
        return None
    flow, q = _as_flow(follower), problem.q
    if np.isinf((charge := _charges(follower, flow))[blocked := follower.blocker >= 0]).any():
        return None
    upper = follower.reach if isinstance(follower, Packing) else follower.upper
    model, x, _ = Domain(problem, with_follower=False).model()
    model.cost[x], endless = problem.f, np.isinf(upper)
    prices = model.add_columns(0.0, np.inf, cost=kappa * follower.capacity)
    surplus = model.add_columns(
        0.0, np.where(endless, 0, np.inf), cost=kappa * np.where(endless, 0, upper)
    )
    entries = charge[blocked], (np.flatnonzero(blocked), follower.blocker[blocked])
    blocking = sparse.csr_array(entries, (len(q), len(x)))
    model.add_rows([(1.0, surplus), (follower.use.T, prices), (blocking, x)], low=q)

    whole = not (np.append(follower.capacity, upper[~endless]) % 1).any()
    if not problem.y.integer.any() or (flow and whole):  # a flow's vertices are whole
        return Dual(model, x, 0.0)
    # A vertex of a packing has at most one fractional item a row, and can be rounded down.
    dropped = np.sort(np.maximum(q, 0) * problem.y.integer)[::-1][: len(follower.capacity)].sum()
    return Dual(model, x, kappa * dropped if isinstance(follower, Packing) else np.inf)


def _charges(follower: Interdicted, flow: Flow | None) -> Array:
    """M, by the least of three arguments; infinite where none applies."""
    q, use = follower.problem.q, follower.use
    charge = np.maximum(q, 0) if isinstance(follower, Packing) else np.full(len(q), np.inf)
    if flow and not follower.capacity.any():
        # The flow splits into cycles. One that is given up leaves and enters each node once.
        gains = np.maximum(q, 0)
        cycle = min(
            row_max(ends, gains, use.shape[0] + 1).sum() for ends in (flow.tails, flow.heads)
        )
        charge = np.minimum(charge, cycle)
    # A twin column that cannot be blocked takes over, if its own bound is never in the way.
    box = np.array([np.zeros(len(q)), follower.upper])
    needed = implied_bounds(use, follower.capacity, box, np.zeros(len(q), bool))[1]
    if flow and (q <= 0).all():  # then no cycle pays
        needed = np.minimum(needed, flow.supply)
    twin, count = _equal_rows(sparse.csr_array(use.T))
    spare, best = (follower.blocker < 0) & (follower.upper >= needed), np.full(count, -np.inf)
    np.maximum.at(best, twin[spare], q[spare])
    return np.asarray(np.minimum(charge, np.maximum(q - best[twin], 0)))


def _equal_rows(matrix: Sparse) -> tuple[Array, int]:
    """A number for each row, which equal rows share; and how many numbers there are."""
    matrix, numbers = matrix.sorted_indices(), dict[tuple[bytes, bytes], int]()
    parts = (np.split(part, matrix.indptr[1:-1]) for part in (matrix.indices, matrix.data + 0.0))
    keys = [(columns.tobytes(), values.tobytes()) for columns, values in zip(*parts, strict=True)]
    found = [numbers.setdefault(key, len(numbers)) for key in keys]
    return np.array(found[: matrix.shape[0]], int), len(numbers)


def _as_flow(follower: Interdicted) -> Flow | None:
    """None unless the rows' signs can be chosen so that a column has at most one 1 and one −1."""
    use, m = follower.use, len(follower.capacity)
    if not m or (np.abs(use.data) != 1).any():
        return None
    # An equality is stored as a row and its negative.
    rows = sparse.hstack([use, sparse.csr_array(follower.capacity[:, None])], "csr")
    own, negated = np.split(_equal_rows(sparse.vstack([rows, -rows], "csr"))[0], 2)
    kept = np.unique(np.minimum(own, negated), return_index=True)[1]
    arcs, m = sparse.csc_array(use[kept]), len(kept)
    if (np.diff(arcs.indptr) > 2).any():
        return None
    # Node r is row r as it stands, and node m + r its negative. Join those that must go together.
    first = arcs.indptr[:-1][np.diff(arcs.indptr) == 2]
    a, b = (
        arcs.indices[first],
        arcs.indices[first + 1] + m * (arcs.data[first] == arcs.data[first + 1]),
    )
    ends = np.append(a, a + m), np.append(b, (b + m) % (2 * m))
    links = sparse.csr_array((np.ones(2 * len(a)), ends), (2 * m, 2 * m))
    plain, flipped = np.split(csgraph.connected_components(links, directed=False)[1], 2)
    if (plain == flipped).any():
        return None
    sign = np.where(plain < flipped, 1.0, -1.0)
    signed, column, balance = (
        arcs.data * sign[arcs.indices],
        row_index(arcs.T),
        sign * follower.capacity[kept],
    )
    tails, heads = (
        np.bincount(column, (arcs.indices + 1) * (signed == s), arcs.shape[1]).astype(int)
        for s in (1, -1)
    )
    supply = max(np.maximum(balance, 0).sum(), np.maximum(-balance, 0).sum())
    return Flow(tails, heads, supply if np.isin(negated, own).all() else np.inf)
