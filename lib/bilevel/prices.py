"""Dual prices of the follower's LP relaxation: node features that do not depend on x."""

from dataclasses import dataclass

import numpy as np

from ..core.errors import seconds_left
from ..core.problem import Array, Bilevel
from ..solvers.knapsack import fractional_knapsack
from .interdiction import follower_of

STEPS = 8
DAMPING = 0.9  # keeps the point off the bounds, where prices are not unique
SETTLED = 2e-4


@dataclass(frozen=True)
class Prices:
    x: Array  # the fractional point
    rows: Array  # π, one per follower row
    y: Array  # the LP's reply
    harm: Array  # Lᵀπ: what a unit of each leader variable takes from the follower
    budget: float  # harm per unit of cost at the margin of the leader's budget


def relaxation_prices(problem: Bilevel, deadline: float = np.inf) -> Prices:
    """Found once, and kept on the problem."""
    cached: dict[str, Prices] = vars(problem)
    if "_prices" not in cached:
        cached["_prices"] = _harmful_prices(problem, deadline)
    return cached["_prices"]


def _harmful_prices(problem: Bilevel, deadline: float) -> Prices:
    """Prices at a fractional point, moved a few times towards what would harm the follower most.

    That can stall on a plateau, so there are two starts: an even spread of the budget, and the
    variables that share rows with the follower's largest profits. The lower LP value wins.
    """
    x, budget, rows = problem.x, problem.budget, problem.follower
    span, follower = x.upper - x.lower, follower_of(problem)
    cost, room = budget.cost * span, max(budget.limit - budget.cost @ x.lower, 0.0)
    even = np.full(len(x), min(room / cost.sum(), DAMPING) if cost.any() else 0.5)
    exposure = (rows.on_x != 0).T @ ((rows.on_y != 0) @ np.abs(problem.q * follower.reach))
    pointed = even + DAMPING * (fractional_knapsack(exposure, cost, room)[0] - even)
    found, columns = [], rows.on_x.T
    for share in (even, pointed):
        prices = None
        for _ in range(STEPS):
            seconds_left(deadline)
            solved = follower.prices(x.lower + share * span, deadline)
            if solved is None:
                break
            harm = columns @ solved[0]
            response, price = fractional_knapsack(harm * span, cost, room)
            prices = Prices(x.lower + share * span, *solved, harm, price)
            if np.abs(response - share).max() < SETTLED:
                break
            share = share + DAMPING * (response - share)
        found += [prices] if prices else []
    nothing = Prices(x.lower + even * span, np.zeros(len(rows)), 0 * problem.q, 0 * span, 0.0)
    return min(found, key=lambda prices: problem.q @ prices.y, default=nothing)
