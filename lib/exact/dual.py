"""Zero-sum interdiction as one MILP, through the dual of the follower's LP.

If M_j covers what the follower loses by giving up a unit of y_j, then blocking y_j is the same as
a penalty of M_j on it, and the LP's value is

    min capacity·π + upper·σ   subject to   useᵀπ + σ + M·x ≥ q,   π, σ ≥ 0.

(Wood, "Deterministic network interdiction", 1993). M is never guessed:
it follows from the structure, or this model is not used.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ..bilevel.interdiction import Interdiction
from ..bilevel.leader import Domain
from ..bilevel.structure import Structure
from ..core.arrays import Array, Sparse, row_index, row_max
from ..solvers.milp import Milp
from ..solvers.presolve import implied_bounds


@dataclass(frozen=True)
class Dual:
    model: Milp
    x: Array
    integrality_gap: float  # the most by which the follower's integrality lowers the leader's cost


@dataclass(frozen=True)
class Flow:
    """The rows as nodes and the columns as arcs. Node 0 is the outside."""

    tails: Array
    heads: Array
    supply: float  # the most that has to travel; infinite unless all rows are equalities


def dual_of(structure: Structure) -> Dual | None:
    problem, interdiction, kappa = structure.problem, structure.interdiction, structure.kappa
    if not (interdiction and structure.zero_sum) or structure.coupled:
        return None
    flow, q, blocked = _as_flow(interdiction), problem.q, interdiction.blocker >= 0
    penalty = _penalties(interdiction, q, flow)
    if np.isinf(penalty[blocked]).any():
        return None
    upper = structure.largest_y if interdiction.is_packing else interdiction.upper
    bounded = np.isfinite(upper)
    model, x, _ = Domain(structure, with_follower=False).model()
    model.cost[x] = problem.f
    pi = model.add_columns(0.0, np.inf, cost=kappa * interdiction.capacity)
    sigma = model.add_columns(
        0.0, np.where(bounded, np.inf, 0), cost=kappa * np.where(bounded, upper, 0)
    )
    entries = penalty[blocked], (np.flatnonzero(blocked), interdiction.blocker[blocked])
    M = sparse.csr_array(entries, (len(q), len(x)))
    model.add_rows([(1.0, sigma), (interdiction.use.T, pi), (M, x)], low=q)

    whole = not (np.append(interdiction.capacity, upper[bounded]) % 1).any()
    if not problem.y.integer.any() or (flow and whole):  # a flow's vertices are whole
        return Dual(model, x, 0.0)
    if not interdiction.is_packing:
        return Dual(model, x, np.inf)
    # A vertex of a packing has at most one fractional item a row, and can be rounded down.
    profits = np.sort(np.maximum(q, 0) * problem.y.integer)[::-1]
    return Dual(model, x, kappa * profits[: len(interdiction.capacity)].sum())


def _penalties(interdiction: Interdiction, q: Array, flow: Flow | None) -> Array:
    """M, by the least of three arguments; infinite where none applies."""
    use, capacity, upper = interdiction.use, interdiction.capacity, interdiction.upper
    gains = np.maximum(q, 0)
    penalty = gains if interdiction.is_packing else np.full(len(q), np.inf)
    if flow and not capacity.any():
        # The flow splits into cycles. One that is given up leaves and enters each node once.
        nodes = use.shape[0] + 1
        cycle = min(row_max(ends, gains, nodes).sum() for ends in (flow.tails, flow.heads))
        penalty = np.minimum(penalty, cycle)
    # A parallel column that cannot be blocked takes over, if its own bound is never in the way.
    box = np.array([np.zeros(len(q)), upper])
    needed = implied_bounds(use, capacity, box, np.zeros(len(q), bool))[1]
    if flow and (q <= 0).all():  # then no cycle pays
        needed = np.minimum(needed, flow.supply)
    group, count = _equal_rows(sparse.csr_array(use.T))
    spare, best = (interdiction.blocker < 0) & (upper >= needed), np.full(count, -np.inf)
    np.maximum.at(best, group[spare], q[spare])
    return np.asarray(np.minimum(penalty, np.maximum(q - best[group], 0)))


def _equal_rows(matrix: Sparse) -> tuple[Array, int]:
    """A number for each row, which equal rows share; and how many numbers there are."""
    matrix, numbers = matrix.sorted_indices(), dict[tuple[bytes, bytes], int]()
    parts = (np.split(part, matrix.indptr[1:-1]) for part in (matrix.indices, matrix.data + 0.0))
    keys = [(columns.tobytes(), values.tobytes()) for columns, values in zip(*parts, strict=True)]
    found = [numbers.setdefault(key, len(numbers)) for key in keys]
    return np.array(found[: matrix.shape[0]], int), len(numbers)


def _as_flow(interdiction: Interdiction) -> Flow | None:
    """None unless the rows' signs can be chosen so that a column has at most one 1 and one −1."""
    use, m = interdiction.use, len(interdiction.capacity)
    if not m or (np.abs(use.data) != 1).any():
        return None
    # An equality is stored as a row and its negative.
    rows = sparse.hstack([use, sparse.csr_array(interdiction.capacity[:, None])], "csr")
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
        sign * interdiction.capacity[kept],
    )
    tails, heads = (
        np.bincount(column, (arcs.indices + 1) * (signed == s), arcs.shape[1]).astype(int)
        for s in (1, -1)
    )
    supply = max(np.maximum(balance, 0).sum(), np.maximum(-balance, 0).sum())
    return Flow(tails, heads, supply if np.isin(negated, own).all() else np.inf)
