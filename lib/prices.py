"""Dual prices of the follower's LP relaxation: node features that do not depend on x."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .clock import seconds_left
from .highs import run_highs
from .knapsack import fractional_knapsack
from .problem import Array, Bilevel, largest, row_index, row_max
from .structure import interdiction, reach

STEPS = 8
DAMPING = 0.9  # keeps the point off the bounds, where prices are not unique
SETTLED = 2e-4


@dataclass(frozen=True)
class Prices:
    rows: Array  # π, one per follower row
    y: Array  # the LP's reply
    harm: Array  # Lᵀπ: what a unit of each leader variable takes from the follower
    budget: float  # harm per unit of cost at the margin of the leader's budget


def relaxation_prices(problem: Bilevel, deadline: float = np.inf) -> Prices:
    """Prices at a fractional point, moved a few times towards what would harm the follower most.

    That can stall on a plateau, so there are two starts: an even spread of the budget, and the
    variables that share rows with the follower's largest profits. The lower LP value wins.
    """
    x, budget, rows = problem.x, problem.budget, problem.follower
    span, size = x.upper - x.lower, reach(problem)
    cost, room = budget.cost * span, max(budget.limit - budget.cost @ x.lower, 0.0)
    even = np.full(len(x), min(room / cost.sum(), DAMPING) if cost.any() else 0.5)
    exposure = (rows.on_x != 0).T @ ((rows.on_y != 0) @ np.abs(problem.q * size))
    pointed = even + DAMPING * (fractional_knapsack(exposure, cost, room)[0] - even)
    found, columns = [], rows.on_x.T
    for share in (even, pointed):
        prices = None
        for _ in range(STEPS):
            seconds_left(deadline)
            solved = _follower_lp(problem, x.lower + share * span, size, deadline)
            if solved is None:
                break
            harm = columns @ solved[0]
            response, price = fractional_knapsack(harm * span, cost, room)
            prices = Prices(*solved, harm, price)
            if np.abs(response - share).max() < SETTLED:
                break
            share = share + DAMPING * (response - share)
        found += [prices] if prices else []
    nothing = Prices(np.zeros(len(rows)), np.zeros(len(problem.y)), 0 * span, 0.0)
    return min(found, key=lambda prices: problem.q @ prices.y, default=nothing)


def _follower_lp(
    problem: Bilevel, x: Array, size: Array, deadline: float
) -> tuple[Array, Array] | None:
    """Row prices and solution of max { q·y : F·y ≤ rhs − L·x } without integrality."""
    rows, view = problem.follower, interdiction(problem)
    if view is not None and view.weight is not None:
        available = size * view.unblocked(x)
        share, price = fractional_knapsack(
            problem.q * available, view.weight * available, float(view.capacity.sum())
        )
        surplus = size * np.maximum(problem.q - price * view.weight, 0)
        prices = np.full(len(rows), price)
        blocked = rows.on_y.indices[rows.on_y.indptr[:-1][rows.has_x]]
        prices[rows.has_x] = surplus[blocked] / rows.on_x.data
        return prices, share * available
    scale = row_max(row_index(rows.on_y), rows.on_y.data, len(rows))
    scale[scale == 0] = 1.0
    result = run_highs(
        "linprog",
        rows.on_y.nnz,
        deadline,
        c=-problem.q / largest(problem.q),
        A_ub=sparse.diags_array(1 / scale) @ rows.on_y,
        b_ub=(rows.limit - rows.on_x @ x) / scale,
        bounds=np.column_stack([problem.y.lower, problem.y.upper]),
    )
    if result.status != 0:
        return None
    return -result.ineqlin.marginals * largest(problem.q) / scale, result.x
