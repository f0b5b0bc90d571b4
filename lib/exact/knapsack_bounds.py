"""Bounds on knapsack interdiction that need no table, for many items or large numbers.

A decision either leaves items that all fit, or it overfills the knapsack. The least of the two
cases' bounds holds for all decisions (Della Croce and Scatamacchia, IPCO 2019).
"""

import heapq

import numpy as np

from ..core.arrays import Array
from ..core.errors import seconds_left
from ..solvers.knapsack import fractional_knapsack, profit_ratio, solve_knapsack
from .items import Items

DUAL_SPLITS = 200  # more change the bound by less than the one item that rounding costs
MULTIPLIERS = (0.0, 0.1, 0.3, 1.0)  # μ, in units of the mean profit per weight


def most_profit_blocked(items: Items, deadline: float) -> Array:
    """Which items to block, were there room for all the others: a knapsack of the leader's."""
    profit, budget = 1.0 * items.profit * (items.blocker >= 0), items.room @ items.multipliers
    return solve_knapsack(profit, items.use @ items.multipliers, budget, deadline) > 0


def lagrangian_bound(items: Items, deadline: float, enough: float = np.inf) -> float:
    """Both levels as LPs, less one item for rounding.

    With a dual π on capacity, the follower earns π·C + Σ max(p_j − π·w_j, 0) over the open items.
    The first term rises with π and the second falls, so the ends of a range of π bound all of it.

    With a finite `enough`, at which it stops, it holds only for decisions that overfill. The open
    items with p_j ≥ π·w_j then weigh at least C, and that row gets a multiplier μ.
    """
    profit, weight, capacity = 1.0 * items.profit, items.weight, items.capacity
    cost, budget = items.use @ items.multipliers, float(items.room @ items.multipliers)
    ratios, rounding = profit_ratio(profit, weight), float(profit.max(initial=0.0))
    multipliers = (
        [0.0] if enough == np.inf else np.multiply(MULTIPLIERS, profit.sum() / (weight.sum() or 1))
    )

    def bound(low: float, high: float, mu: float) -> float:
        reduced = np.maximum(profit - high * weight, 0) - mu * weight * (ratios >= low)
        blocked, _ = fractional_knapsack(reduced * (items.blocker >= 0), cost, budget)
        return float((low + mu) * capacity + reduced @ (1 - blocked)) * (1 - 1e-9) - rounding

    top = float(ratios[weight > 0].max(initial=0.0))
    ranges = [(bound(0.0, top, 0.0), 0.0, top)]
    for _ in range(DUAL_SPLITS):
        seconds_left(deadline)
        if ranges[0][0] >= enough:
            break
        _, low, high = heapq.heappop(ranges)
        for a, b in ((low, (low + high) / 2), ((low + high) / 2, high)):
            heapq.heappush(ranges, (max(bound(a, b, mu) for mu in multipliers), a, b))
    return min(ranges[0][0], enough)
