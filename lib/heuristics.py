"""Two baselines that need no learning, for zero-sum interdiction of a packing problem."""

import time

import numpy as np
from scipy import sparse

from .cbc import solve_pulp
from .clock import OVERTIME, seconds_left
from .errors import InputError
from .follower import repair
from .knapsack import fractional_knapsack, profit_ratio
from .leader import Domain
from .problem import Array, Bilevel
from .result import Progress
from .sampling import decide
from .structure import Interdiction, reach, zero_sum_packing


def _packing(problem: Bilevel, method: str) -> Interdiction:
    view = zero_sum_packing(problem)
    if view is None:
        raise InputError(f"the {method} method needs zero-sum interdiction of a packing problem")
    return view


def _settle(problem: Bilevel, x: Array | None, progress: Progress, deadline: float) -> None:
    if x is not None:
        progress.record(repair(problem, x, deadline + OVERTIME))


def solve_greedy(problem: Bilevel, progress: Progress, deadline: float) -> None:
    """Block the items of highest profit/weight per unit of cost."""
    view = _packing(problem, "greedy")
    weight = view.use.T @ (1 / np.where(view.capacity > 0, view.capacity, 1.0))
    merit = profit_ratio(np.maximum(problem.q, 0), weight + 1e-12) * (reach(problem) > 0)
    x = decide(problem, -view.per_blocker(merit, len(problem.x)), with_follower=False)
    _settle(problem, x, progress, deadline)


def solve_relaxation(problem: Bilevel, progress: Progress, deadline: float) -> None:
    """Minimise the follower's LP value, which by duality is

    min over π ≥ 0 of  π·capacity + Σ_j u_j·(1 − x_j)·max(0, q_j − π·use_j).
    """
    view = _packing(problem, "relaxation")
    if view.weight is not None and problem.budget.alone:
        x = _scan_prices(problem, view, view.weight, deadline)
    else:
        x = _dual_milp(problem, view, deadline)
    _settle(problem, x, progress, deadline)


def _scan_prices(
    problem: Bilevel, view: Interdiction, weight: Array, deadline: float
) -> Array | None:
    """With one row, the best π is 0 or an item's ratio, and each π leaves the leader a knapsack."""
    budget, kappa, size = problem.budget, problem.opposition or 1.0, reach(problem)
    ratios = profit_ratio(problem.q, weight)

    def linear(price: float) -> tuple[float, Array]:
        surplus = kappa * size * np.maximum(problem.q - price * weight, 0)
        constant = kappa * price * view.capacity.sum() + surplus.sum()
        return constant, problem.f - view.per_blocker(surplus, len(problem.x))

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


def _dual_milp(problem: Bilevel, view: Interdiction, deadline: float) -> Array | None:
    """σ_j ≥ q_j·(1 − x_j) − π·use_j states the maximum, because use ≥ 0."""
    kappa, profit = problem.opposition or 1.0, np.maximum(problem.q, 0)
    domain = Domain(problem, with_follower=False)
    model, x, _ = domain.model()
    model.cost[x] = problem.f
    prices = model.add_columns(0.0, np.inf, cost=kappa * view.capacity)
    surplus = model.add_columns(0.0, np.inf, cost=kappa * reach(problem))
    blocked = np.flatnonzero(view.blocker >= 0)
    entries = profit[blocked], (blocked, view.blocker[blocked])
    blocking = sparse.csr_array(entries, (len(profit), len(x)))
    model.add_rows([(1.0, surplus), (view.use.T, prices), (blocking, x)], low=profit)
    outcome = solve_pulp(model, deadline - min(seconds_left(deadline) / 10, 10.0), {})
    return (
        None if outcome.values is None else domain.settled(outcome.values[x], deadline + OVERTIME)
    )
