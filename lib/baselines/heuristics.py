"""Two baselines that need no learning, for zero-sum interdiction of a packing problem."""

import time

import numpy as np
from scipy import sparse

from ..bilevel.interdiction import Knapsack, Packing, zero_sum_packing
from ..bilevel.leader import Domain
from ..bilevel.state import State
from ..core.errors import OVERTIME, InputError, seconds_left
from ..core.problem import Array, Bilevel
from ..solvers.cbc import solve_pulp
from ..solvers.knapsack import fractional_knapsack, profit_ratio


def _packing(problem: Bilevel, method: str) -> Packing:
    follower = zero_sum_packing(problem)
    if follower is None:
        raise InputError(f"the {method} method needs zero-sum interdiction of a packing problem")
    return follower


def solve_greedy(state: State) -> None:
    """Block the items of highest profit/weight per unit of cost."""
    problem, follower = state.problem, _packing(state.problem, "greedy")
    weight = follower.use.T @ (1 / np.where(follower.capacity > 0, follower.capacity, 1.0))
    merit = profit_ratio(np.maximum(problem.q, 0), weight + 1e-12) * (follower.reach > 0)
    x = Domain(problem, with_follower=False).greedy(-follower.per_blocker(merit), state.last_moment)
    if x is not None:
        state.repair(x)


def solve_relaxation(state: State) -> None:
    """Minimise the follower's LP value, which by duality is

    min over π ≥ 0 of  π·capacity + Σ_j u_j·(1 − x_j)·max(0, q_j − π·use_j).
    """
    problem, follower = state.problem, _packing(state.problem, "relaxation")
    if isinstance(follower, Knapsack) and problem.budget.alone:
        x = _scan_prices(problem, follower, state.deadline)
    else:
        x = _dual_milp(problem, follower, state.deadline)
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


def _dual_milp(problem: Bilevel, follower: Packing, deadline: float) -> Array | None:
    """σ_j ≥ q_j·(1 − x_j) − π·use_j states the maximum, because use ≥ 0."""
    kappa, profit = problem.opposition or 1.0, np.maximum(problem.q, 0)
    domain = Domain(problem, with_follower=False)
    model, x, _ = domain.model()
    model.cost[x] = problem.f
    prices = model.add_columns(0.0, np.inf, cost=kappa * follower.capacity)
    surplus = model.add_columns(0.0, np.inf, cost=kappa * follower.reach)
    blocked = np.flatnonzero(follower.blocker >= 0)
    entries = profit[blocked], (blocked, follower.blocker[blocked])
    blocking = sparse.csr_array(entries, (len(profit), len(x)))
    model.add_rows([(1.0, surplus), (follower.use.T, prices), (blocking, x)], low=profit)
    outcome = solve_pulp(model, deadline - min(seconds_left(deadline) / 10, 10.0), {})
    return (
        None
        if outcome.values is None
        else domain.from_printed(outcome.values[x], deadline + OVERTIME)
    )
