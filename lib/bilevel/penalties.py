"""Blocking as a penalty. If giving up a unit of y_j never costs the follower more than M_j, then

    φ(x) = max { q·y − Σ M_j·max(y_j − left_j, 0) over the blocked j },

over the rows use·y ≤ capacity and the bounds 0 ≤ y ≤ upper, which no longer hold x (Cormican,
Morton and Wood, "Stochastic network interdiction", 1998). M is never guessed: it follows from one
of four arguments, or is infinite.
"""

import numpy as np
from scipy import sparse

from ..core.arrays import Array, first_equal_row, group_max, row_index, row_max
from ..solvers.presolve import implied_bounds
from .blocking import Blocking
from .flow_network import FlowNetwork
from .structure import Structure


def penalties_of(structure: Structure, blocking: Blocking) -> Array | None:
    """M, which is 0 where nothing blocks. None unless it is finite."""
    network, integer = structure.flow_network, structure.problem.y.integer
    if blocking.packing_rows.all():  # the unit is simply dropped
        penalty = np.maximum(blocking.profit, 0)
    elif network and not network.supply.any() and (integer.all() or not integer.any()):
        penalty = _by_cycle(blocking, network)
    else:
        penalty = _by_substitute(structure, blocking)
        if network and (integer.all() or not integer.any()):
            penalty = np.minimum(penalty, _by_shortage(blocking, network))
    penalty = np.where(blocking.blockable, penalty, 0.0)
    return penalty if np.isfinite(penalty).all() else None


def _by_cycle(blocking: Blocking, network: FlowNetwork) -> Array:
    """A flow with no supplies splits into cycles, each of which leaves and enters a node once.

    Where a row is an inequality, a path that begins or ends there is given up in the same way.
    """
    gains, nodes = np.maximum(blocking.profit, 0), len(network.part)
    leaving, entering = (
        network.per_part(row_max(ends, gains, nodes)) for ends in (network.tails, network.heads)
    )
    is_loop = network.tails == network.heads
    return np.where(is_loop, gains, np.minimum(leaving, entering)[network.part[network.tails]])


def _by_substitute(structure: Structure, blocking: Blocking) -> Array:
    """Another column takes the unit over: a delayed arc, unmet demand, or the next nearest site.

    It is the same in all rows, or else in all but the packing rows and absent from those. Its own
    bound is never in the way, and the leader cannot block it as well as all better ones.
    """
    use, q, integer = blocking.use, blocking.profit, structure.problem.y.integer
    roomy = blocking.upper >= _most_needed(structure, blocking)
    packed = np.bincount(use[blocking.packing_rows].indices, minlength=len(q)) > 0
    penalty = np.full(len(q), np.inf)
    for rows, able in ((use, roomy), (use[~blocking.packing_rows], roomy & ~packed)):
        group = first_equal_row(sparse.csr_array(rows.T))
        fractional = np.bincount(group, ~integer, len(q))[group] > 0
        assured = _best_left_open(structure, blocking, group, able & ~(integer & fractional))
        penalty = np.minimum(penalty, np.maximum(q - assured[group], 0))
    return penalty


def _by_shortage(blocking: Blocking, network: FlowNetwork) -> Array:
    """A path through the arc is given up, so supply goes unused and demand unmet.

    Each origin or destination whose row does not allow that needs an arc to or from the outside,
    which is always open, is in no packing row, and can carry all of its supply or demand. No arc
    may earn, so that the rest of the path is no loss.
    """
    q, supply, nodes = blocking.profit, network.supply, len(network.part)
    if (q > 0).any():
        return np.full(len(q), np.inf)
    packed = np.bincount(blocking.use[blocking.packing_rows].indices, minlength=len(q)) > 0
    spare = ~(blocking.blockable | packed)
    is_outside, penalty = np.arange(nodes) >= nodes - network.parts, q.copy()
    for near, far, sign in ((network.tails, network.heads, 1), (network.heads, network.tails, -1)):
        direct = spare & is_outside[far] & (blocking.upper >= sign * supply[near])
        in_need = (sign * supply > 0) & (network.sense != sign) & ~is_outside
        cost = np.where(in_need, -group_max(near[direct], q[direct], nodes), 0.0)
        penalty += group_max(network.part, cost, network.parts)[network.part[network.tails]]
    return np.maximum(penalty, 0)


def _most_needed(structure: Structure, blocking: Blocking) -> Array:
    """How large the rows let each variable be, in a reply that wastes nothing."""
    rows, q = blocking.with_inequalities(), blocking.profit
    box = np.array([0 * q, blocking.upper])
    needed = implied_bounds(rows.use, rows.capacity, box, np.zeros(len(q), bool))[1]
    if (network := structure.flow_network) and network.balanced and (q <= 0).all():
        needed = np.minimum(needed, network.demand)  # as no cycle pays
    return np.asarray(needed)


def _best_left_open(structure: Structure, blocking: Blocking, group: Array, able: Array) -> Array:
    """For each group, a profit that one of its `able` columns offers at every decision."""
    q, blockers, budget = blocking.profit, blocking.blockers, structure.budget
    # A leader variable below 0 would add to the budget.
    cost, room = budget.cost * (structure.problem.x.least(budget.cost) >= 0), budget.limit
    # A blocker's cost is shared out among its columns in the group, so no sum is too high.
    column, blocker = row_index(blockers), blockers.indices
    pair = group[column] * blockers.shape[1] + blocker
    _, pair, count = np.unique(pair, return_inverse=True, return_counts=True)
    price = -group_max(column, -cost[blocker] / count[pair], len(q))

    (columns,) = able.nonzero()
    columns = columns[np.lexsort((-q[columns], group[columns]))]
    spent = np.cumsum(price := np.minimum(price[columns], 2 * room + 1))
    spent -= (spent - price)[np.searchsorted(group[columns], group[columns])]
    safe = columns[spent > room + 1e-9 * price.sum()]
    return group_max(group[safe], q[safe], len(q))
