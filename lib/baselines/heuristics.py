"""Two baselines that need no learning, for zero-sum interdiction of a packing problem."""

import time

import numpy as np

from ..bilevel.interdiction import Knapsack, zero_sum_packing
from ..bilevel.leader import Domain
from ..bilevel.state import State
from ..core.errors import OVERTIME, InputError, seconds_left
from ..core.problem import Array, Bilevel
from ..exact.dual import dual_of
from ..solvers.cbc import solve_pulp
from ..solvers.knapsack import fractional_knapsack, profit_ratio


def solve_greedy(state: State) -> None:
    """Block the items of highest profit/weight per unit of cost."""
    problem, follower = state.problem, zero_sum_packing(state.problem)
    if follower is None:
        raise InputError("the greedy method needs zero-sum interdiction of a packing problem")
    weight = follower.use.T @ (1 / np.where(follower.capacity > 0, follower.capacity, 1.0))
    merit = profit_ratio(np.maximum(problem.q, 0), weight + 1e-12) * (follower.reach > 0)
    x = Domain(problem, with_follower=False).greedy(-follower.per_blocker(merit), state.last_moment)
    if x is not None:
        state.repair(x)


def solve_relaxation(state: State) -> None:
    """Minimise the follower's LP value, which by duality is

    min over π ≥ 0 of  π·capacity + Σ_j u_j·(1 − x_j)·max(0, q_j − π·use_j).
    """
    problem, follower = state.problem, zero_sum_packing(state.problem)
    if isinstance(follower, Knapsack) and problem.budget.alone:
        x = _scan_prices(problem, follower, state.deadline)
    else:
        x = _dual_milp(problem, state.deadline)
    if x is not None:
        state.repair(x)


def _scan_prices(problem: Bilevel, follower: Knapsack, deadline: float) -> Array | None:
    """With one row, the best π is 0 or an item's ratio, and each π leaves the leader a knapsack."""
    budget, kappa, size = problem.budget, problem.opposition or 1.0, follower.reach
    weight, ratios = follower.weight, profit_ratio(problem.q, follower.weight)

    def linear(price: float) -> tuple[float, Array]:
        surplus = kappa * size * np.maximum(problem.q - price * weight, 0)
        constant = kappa * price * follower.capacity.sum() + surplus.sum()
        return constant, problem.f - follower.per_blocker(surplus)

    prices = np.unique(np.append(ratios[np.isfinite(ratios) & (ratios > 0)], 0.0))
    floors: list[tuple[float, float]] = []
    # In shuffled order, a scan that the deadline cuts short still covers the whole range.
    for price in np.random.default_rng(0).permutation(prices):
        if floors and time.perf_counter() > deadline:
            break
        constant, scores = linear(price)
        share, _ = fractional_knapsack(-scores, budget.cost, budget.limit)
        floors.append((constant + scores @ share, price))
    best, least = None, np.inf
    for floor, price in sorted(floors):
        if floor >= least or (best is not None and time.perf_counter() > deadline):
            break
        constant, scores = linear(price)
        x = Domain(problem, with_follower=False).best(scores)
        if x is not None and constant + scores @ x < least:
            best, least = x, constant + scores @ x
    return best


def _dual_milp(problem: Bilevel, deadline: float) -> Array | None:
    if (dual := dual_of(problem)) is None:
        raise InputError("the relaxation method needs zero-sum interdiction of a packing or a flow")
    outcome = solve_pulp(dual.model, deadline - min(seconds_left(deadline) / 10, 10.0), {})
    if outcome.values is None:
        return None
    return Domain(problem, False).from_printed(outcome.values[dual.x], deadline + OVERTIME)
