"""Two baselines that need no learning, for zero-sum interdiction of a packing problem."""

import time

import numpy as np

from ..bilevel.interdiction import Interdiction
from ..bilevel.leader import Domain
from ..bilevel.solve import Solve
from ..bilevel.structure import Structure
from ..core.arrays import Array
from ..core.errors import OVERTIME, InputError, seconds_left
from ..exact.dual import dual_model
from ..solvers.cbc import solve_pulp
from ..solvers.knapsack import fractional_knapsack, profit_ratio


def solve_greedy(solve: Solve) -> None:
    """Block the items of highest profit/weight per unit of cost."""
    structure = solve.structure
    if (packing := structure.zero_sum_packing) is None:
        raise InputError("the greedy method needs zero-sum interdiction of a packing problem")
    weight = packing.use.T @ (1 / np.where(packing.capacity > 0, packing.capacity, 1.0))
    merit = profit_ratio(np.maximum(solve.problem.q, 0), weight + 1e-12) * (structure.largest_y > 0)
    x = Domain(structure, with_follower=False).greedy(
        -packing.per_blocker(merit), solve.last_moment
    )
    if x is not None:
        solve.repair(x)


def solve_relaxation(solve: Solve) -> None:
    """Minimise the follower's LP value, which by duality is

    min over π ≥ 0 of  π·capacity + Σ_j u_j·(1 − x_j)·max(0, q_j − π·use_j).
    """
    structure, packing = solve.structure, solve.structure.zero_sum_packing
    if packing and packing.is_knapsack and structure.budget.alone:
        x = _scan_duals(structure, packing, solve.deadline)
    else:
        x = _dual_milp(structure, solve.deadline)
    if x is not None:
        solve.repair(x)


def _scan_duals(structure: Structure, knapsack: Interdiction, deadline: float) -> Array | None:
    """With one row, the best π is 0 or an item's ratio, and each π leaves the leader a knapsack."""
    problem, budget, kappa = structure.problem, structure.budget, structure.kappa
    ratios = profit_ratio(problem.q, knapsack.weight)

    def linear(dual: float) -> tuple[float, Array]:
        reduced = kappa * structure.largest_y * np.maximum(problem.q - dual * knapsack.weight, 0)
        constant = kappa * dual * knapsack.capacity.sum() + reduced.sum()
        return constant, problem.f - knapsack.per_blocker(reduced)

    duals = np.unique(np.append(ratios[np.isfinite(ratios) & (ratios > 0)], 0.0))
    floors: list[tuple[float, float]] = []
    # In shuffled order, a scan that the deadline cuts short still covers the whole range.
    for dual in np.random.default_rng(0).permutation(duals):
        if floors and time.perf_counter() > deadline:
            break
        constant, scores = linear(dual)
        share, _ = fractional_knapsack(-scores, budget.cost, budget.limit)
        floors.append((constant + scores @ share, dual))
    best, least = None, np.inf
    for floor, dual in sorted(floors):
        if floor >= least or (best is not None and time.perf_counter() > deadline):
            break
        constant, scores = linear(dual)
        x = Domain(structure, with_follower=False).best(scores)
        if x is not None and constant + scores @ x < least:
            best, least = x, constant + scores @ x
    return best


def _dual_milp(structure: Structure, deadline: float) -> Array | None:
    blocking, penalty = structure.blocking, structure.penalties
    if blocking is None or penalty is None or not structure.projectable:
        raise InputError(
            "the relaxation method needs zero-sum interdiction with no coupling rows, "
            "and a limit on what blocking a unit can cost the follower (see docs/structure.md)"
        )
    # With the free duals of equalities, CBC's heuristics find no solution.
    model, x = dual_model(structure, blocking.with_inequalities(), penalty)
    outcome = solve_pulp(model, deadline - min(seconds_left(deadline) / 10, 10.0), {})
    if outcome.values is None:
        return None
    return Domain(structure, False).from_printed(outcome.values[x], deadline + OVERTIME)
