"""The 0-1 knapsack by dynamic programming, with real weights and any capacity."""

import numpy as np

from ..core.arrays import Array
from ..core.errors import seconds_left
from ..core.tolerances import sum_error, with_rounding

MAX_STATES = 2_000_000


class TooManyStates(Exception):
    """The list of states would outgrow its limit, so a MILP solver must take over."""


def profit_ratio(profit: Array, weight: Array) -> Array:
    """profit / weight, infinite for a profitable item of no weight."""
    free = np.where(profit > 0, np.inf, 0.0)
    return np.asarray(np.divide(profit, weight, out=free, where=weight > 0))


def fractional_knapsack(profit: Array, weight: Array, capacity: float) -> tuple[Array, float]:
    """The LP solution, and the capacity's dual: the ratio of the item that is split."""
    ratio = profit_ratio(profit, weight)
    order = np.argsort(-ratio, kind="stable")[: np.count_nonzero(profit > 0)]
    filled = np.cumsum(weight[order])
    split = int(np.searchsorted(filled, capacity, "right"))
    share = np.zeros(len(profit))
    share[order[:split]] = 1.0
    if split == len(order):
        return share, 0.0
    item = order[split]
    share[item] = (capacity - (filled[split - 1] if split else 0.0)) / weight[item]
    return share, float(ratio[item])


def solve_knapsack(
    profit: Array, weight: Array, capacity: float, deadline: float = np.inf, beam: int | None = None
) -> Array:
    """An optimal 0-1 vector. With `beam`, a good one from at most that many states.

    Start from the LP solution rounded down. Flipping item j costs at least its reduced cost
    |p_j − dual·w_j| against the LP bound, so take the items by rising reduced cost and stop at
    the first that cannot pay. A state is a (weight, profit) pair that no other dominates.
    """
    capacity = with_rounding(capacity, np.count_nonzero(weight))
    items = np.flatnonzero((profit > 0) & (weight <= capacity))
    p, w = profit[items], weight[items]
    whole_weights, whole_profits = (w == np.floor(w)).all(), (p == np.floor(p)).all()
    if whole_weights:
        divisor = float(np.gcd.reduce(w.astype(np.int64), initial=0)) or 1.0
        capacity = np.floor(capacity / divisor) * divisor
    share, dual = fractional_knapsack(p, w, capacity)
    packed = share >= 1
    loss, sign = np.abs(p - dual * w), np.where(packed, -1.0, 1.0)
    # Between equal losses, alternate removals and additions so that weights stay near capacity.
    turn = np.where(packed, np.cumsum(packed), np.cumsum(~packed))
    bound = float(p @ share)
    order = np.lexsort((turn, np.round(loss / (bound or 1.0), 14)))
    noise = 10 * sum_error(len(p)) * bound
    step = max(1 - noise, 0.5) if whole_profits else noise  # the least gain that counts

    weights, profits = np.array([w @ packed]), np.array([p @ packed])
    best, best_at = float(profits[0]), (0, 0)
    origins: list[tuple[Array, int]] = []
    for depth, item in enumerate(order.tolist()):
        promise = profits + dual * (capacity - weights)
        alive = np.flatnonzero(promise >= best + step + loss[item] - noise / 2)
        if beam is not None and len(alive) > beam:
            alive = np.sort(alive[np.argsort(np.abs(weights[alive] - capacity))[:beam]])
        if len(alive) == 0:
            break
        if len(alive) > 1000:
            seconds_left(deadline)
            if len(alive) > MAX_STATES:
                raise TooManyStates
        weights, profits = weights[alive], profits[alive]
        weights = np.concatenate((weights, weights + sign[item] * w[item]))
        profits = np.concatenate((profits, profits + sign[item] * p[item]))
        kept = weights.argsort(kind="stable")
        record = np.maximum.accumulate(profits[kept])
        kept = kept[np.concatenate(((True,), record[1:] > record[:-1]))]
        weights, profits = weights[kept], profits[kept]
        origins.append((np.concatenate((alive, ~alive))[kept].astype(np.int32), item))
        last = int(weights.searchsorted(capacity, "right")) - 1
        if last >= 0 and profits[last] > best:
            best, best_at = float(profits[last]), (depth + 1, last)

    depth, state = best_at
    for origin, item in reversed(origins[:depth]):
        state = int(origin[state])
        if state < 0:  # a complemented index marks a flip
            state, packed[item] = ~state, not packed[item]
    solution = np.zeros(len(profit))
    solution[items[packed]] = 1.0
    return solution
