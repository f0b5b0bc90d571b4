from collections import Counter
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from helpers import (
    decisions,
    enumerated_optimum,
    fake_program,
    follower_of,
    random_model,
    small_knapsack,
    tiny_bilevel,
)
from scipy import optimize

from lib import from_arrays, from_interdiction, solve
from lib.bilevel.solve import Solve
from lib.bilevel.status import result_of
from lib.bilevel.structure import Structure
from lib.exact import table as table_module
from lib.exact.branch_and_bound import BranchAndBound
from lib.exact.branch_and_cut import BranchAndCut
from lib.exact.cutting import CuttingPlanes
from lib.exact.dual import dual_of
from lib.exact.items import knapsack_items
from lib.exact.knapsack_bounds import lagrangian_bound
from lib.exact.table import KnapsackTable, lower_bound
from lib.learning.generators import (
    assignment,
    cover,
    indep,
    max_flow,
    multiknapsack,
    shared_rows,
    shortest_path,
    steer,
)
from lib.learning.instances import tang_knapsack
from lib.portfolio.orientation import complemented, keeping
from lib.portfolio.steps import all_steps
from lib.solvers.certify import solve_milp


def moore_bard(integer=True):
    """Moore and Bard (1990), example 1: the optimum is −22 at (2, 2)."""
    return from_arrays(
        [[-25, 20], [1, 2], [2, -1], [2, 10]],
        row_lower=[-np.inf, -np.inf, -np.inf, 15],
        row_upper=[30, 10, 15, np.inf],
        integer=integer,
        objective=[-1, -10],
        follower_columns=[1],
        follower_rows=range(4),
        follower_objective=[1],
    )


def test_published_optimum_with_bounds_derived_from_the_rows():
    result = solve(moore_bard(), method="exact")
    assert (result.status, result.objective, result.bound) == ("optimal", -22, -22)
    assert (result.x.tolist(), result.y.tolist()) == ([2], [2])


def test_the_same_example_as_an_lp_has_its_published_optimum():
    result = solve(moore_bard(integer=False))
    assert (result.status, result.objective) == ("optimal", pytest.approx(-18))
    assert result.values == pytest.approx({"x0": 8, "y0": 1})


def test_random_problems_agree_with_enumeration():
    statuses = set()
    for seed in range(60):
        problem = tiny_bilevel(np.random.default_rng(seed))
        result, optimum = solve(problem, method="exact"), enumerated_optimum(problem)
        assert result.status == ("infeasible" if optimum is None else "optimal"), seed
        assert result.objective == pytest.approx(optimum), seed
        statuses.add(result.status)
    assert len(statuses) == 2


@pytest.mark.parametrize("prover", [BranchAndBound, BranchAndCut])
def test_a_tree_alone_agrees_with_enumeration_and_its_bound_never_passes_the_optimum(
    prover, tree_at_any_size
):
    for seed in range(80):
        problem = tiny_bilevel(np.random.default_rng(seed))
        state, optimum = Solve(problem), enumerated_optimum(problem)
        for _ in prover().work(state):
            assert optimum is None or state.bound <= problem.sense * (optimum - problem.offset)
        assert result_of(state).objective == pytest.approx(optimum), seed
        assert state.closed or (optimum is None and prover is BranchAndCut), seed


def proved_cost(prover, problem):
    prover().run(state := Solve(problem, 20), np.inf)
    return state.cost if state.closed else np.nan


def test_the_provers_agree_on_a_mixed_follower(tree_at_any_size):
    for seed in range(12):
        problem = shared_rows(4, np.random.default_rng(seed))
        problem = replace(problem, x=replace(problem.x, upper=problem.x.upper.clip(0, 2)))
        expected = pytest.approx(proved_cost(BranchAndBound, problem), abs=1e-6)
        assert proved_cost(BranchAndCut, problem) == expected, seed
        assert proved_cost(CuttingPlanes, problem) == expected, seed


def knapsack_variant(rng, n=7):
    """Real weights; several budgets, or an exact one; items that are kept or cannot be blocked."""
    profit, weight = rng.integers(1, 101, (2, n)) + rng.random((2, n)) * rng.integers(2)
    cost = rng.integers(1, 4, (rng.integers(1, 4), n))
    budget, blocks = cost.sum(axis=1) // 2, np.eye(n)[: rng.choice([n, n - 2])]
    low = budget if len(budget) == 1 and rng.random() < 0.5 else np.full(len(budget), -np.inf)
    matrix = np.block([[cost, 0 * cost], [0 * weight, weight], [blocks, blocks]])
    high = np.concatenate([budget, [weight.sum() / 3], np.ones(len(blocks))])
    low = np.append(low, np.full(1 + len(blocks), -np.inf))
    keeps = np.append(rng.random(n) < rng.choice([0, 0.5]), np.zeros(n))
    return from_arrays(
        matrix * (1 - 2 * keeps),
        row_lower=low - matrix @ keeps,
        row_upper=high - matrix @ keeps,
        upper=1,
        integer=True,
        objective=[*[0] * n, *profit],
        follower_columns=range(n, 2 * n),
        follower_rows=range(len(cost), len(matrix)),
        follower_objective=profit,
        follower_maximises=True,
    )


@pytest.mark.parametrize("table_bytes", [1e6, 2000])
def test_the_table_alone_solves_any_knapsack_on_a_fine_or_coarse_grid(table_bytes, monkeypatch):
    monkeypatch.setattr("lib.exact.table.TABLE_BYTES", [table_bytes])
    for seed in range(20):
        problem = knapsack_variant(np.random.default_rng(seed))
        optimum, problem = (
            enumerated_optimum(problem),
            complemented(problem, keeping(Structure(problem))),
        )
        state = Solve(problem)
        KnapsackTable().run(state, np.inf)
        assert state.closed and result_of(state).objective == pytest.approx(optimum), seed
        assert optimum is None or lower_bound(problem) <= optimum + 1e-9


def test_the_bound_on_overfull_decisions_is_valid_and_proves_a_roomy_knapsack():
    for seed in range(12):
        profit, weight, cost = np.random.default_rng(seed).integers(1, 101, (3, 9))
        problem = from_interdiction(profit, weight, weight.sum() // 2, cost, cost.sum() // 3)
        xs, follower = decisions(problem), follower_of(problem)
        least = min(follower.reply(x).cost for x in xs if weight @ (1 - x) > weight.sum() // 2)
        assert lagrangian_bound(knapsack_items(Structure(problem)), np.inf, 1e9) <= least
    profit, weight, cost = np.random.default_rng(0).integers(1, 101, (3, 800))
    roomy = from_interdiction(profit, weight, 0.6 * weight.sum(), cost, 0.6 * cost.sum())
    table_module._bound_without_a_table(state := Solve(roomy), knapsack_items(Structure(roomy)))
    assert state.closed


def test_the_lagrangian_bound_is_valid_and_close_on_many_items():
    for seed in range(2):
        problem = tang_knapsack(100, np.random.default_rng(seed), 0.25)
        optimum = solve(problem, method="exact").bound
        assert (
            0.9 * optimum < lagrangian_bound(knapsack_items(Structure(problem)), np.inf) < optimum
        )


def least_cost(problem):
    follower = follower_of(problem)
    return min(follower.reply(x).cost for x in decisions(problem))


@pytest.mark.parametrize("generate, n", [(cover, 6), (indep, 7), (multiknapsack, 7), (steer, 6)])
def test_cuts_alone_prove_the_enumerated_optimum(generate, n, tree_at_any_size):
    for seed in range(4):
        problem = generate(n, np.random.default_rng(seed))
        for prover in (BranchAndCut, CuttingPlanes):
            assert proved_cost(prover, problem) == pytest.approx(least_cost(problem)), seed


@pytest.mark.parametrize("generate", [max_flow, shortest_path, assignment])
def test_the_dual_of_a_flow_has_the_followers_value_at_every_decision(generate):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        problem = generate(3, rng)
        dual = dual_of(Structure(problem := replace(problem, leader=problem.leader[np.arange(0)])))
        assert dual.integrality_gap == 0
        for x in 1.0 * (rng.random((4, len(problem.x))) < 0.3):
            dual.model.fix(dual.x, x)
            value = follower_of(problem).reply(x).cost
            assert solve_milp(dual.model, np.inf).bound == pytest.approx(value, abs=1e-6), seed


def test_the_dual_is_not_used_where_no_charge_follows_and_allows_for_rounding():
    rng = np.random.default_rng(0)
    assert dual_of(Structure(cover(6, rng))) is None
    path = shortest_path(3, rng)
    assert (
        dual_of(
            Structure(
                replace(path, y=replace(path.y, upper=0.6 * path.y.upper, integer=path.q > 0))
            )
        )
        is None
    )
    dual = dual_of(Structure(problem := multiknapsack(8, rng)))
    bound = solve_milp(dual.model, np.inf).bound
    assert bound - dual.integrality_gap <= least_cost(problem) < bound


def tiny_lp(rng, reach):
    """One variable a level may lack a bound; `reach` stands in for it."""
    n, m, rows = rng.integers(1, 3), rng.integers(1, 3), rng.integers(1, 5)
    matrix, own = rng.integers(-3, 4, (rows, n + m)), np.flatnonzero(rng.random(rows) < 0.8)
    if rng.random() < 0.3:
        matrix[:, n:] = np.abs(matrix[:, n:])
    lower, upper = np.where(rng.random((2, n + m)) < 0.7, [[0], [4]], [[-reach], [reach]])
    return from_arrays(
        matrix,
        row_upper=rng.integers(-2, 9, rows),
        lower=lower,
        upper=upper,
        objective=rng.integers(-5, 6, n + m),
        follower_columns=range(n, n + m),
        follower_rows=own,
        follower_objective=rng.integers(-3, 4, m),
    )


def optimum_over_tight_sets(problem):
    """An LP's y is optimal just where q is a non-negative sum of tight rows: try each set."""
    n, m, own = len(problem.x), len(problem.y), problem.follower
    A = np.vstack([own.matrix.toarray(), np.eye(m, n + m, n), -np.eye(m, n + m, n)])
    b = np.concatenate([own.limit, problem.y.upper, -problem.y.lower])
    A, b, least = A[b < np.inf], b[b < np.inf], np.inf
    for tight in (list(c) for k in range(m + 1) for c in combinations(range(len(b)), k)):
        if optimize.nnls(np.column_stack([A[tight, n:].T, np.zeros(m)]), problem.q)[1] < 1e-9:
            rows = np.vstack([A, -A[tight], problem.leader.matrix.toarray()])
            limit = np.concatenate([b, -b[tight], problem.leader.limit])
            bounds = np.column_stack([problem.variables.lower, problem.variables.upper])
            near, far = (
                optimize.linprog([*problem.f, *problem.g], rows, limit, bounds=bounds.clip(-r, r))
                for r in (1e4, 1e5)
            )
            if near.success:
                least = min(least, near.fun if near.fun - far.fun < 1e-3 else -np.inf)
    return least


@pytest.mark.parametrize("reach", [9, np.inf])
def test_lp_followers_agree_with_enumerated_tight_sets(reach):
    statuses = set()
    for seed in range(60):
        problem = tiny_lp(np.random.default_rng(seed), reach)
        result, optimum = solve(problem, method="exact"), optimum_over_tight_sets(problem)
        assert result.status == {np.inf: "infeasible", -np.inf: "unbounded"}.get(
            optimum, "optimal"
        ), seed
        assert result.objective == (
            pytest.approx(optimum, abs=1e-6) if np.isfinite(optimum) else None
        )
        statuses.add(result.status)
    assert len(statuses) == 2 + (reach == np.inf)


def test_sos1_pairs_solve_lp_followers_with_and_without_bounds(tree_at_any_size):
    proved = Counter()
    for seed in range(150):
        problem = tiny_lp(np.random.default_rng(seed), np.inf)
        if problem.x.finite and not np.isnan(cost := proved_cost(BranchAndCut, problem)):
            assert cost == pytest.approx(optimum_over_tight_sets(problem), abs=1e-6), seed
            proved[problem.y.finite] += 1
    assert min(proved[True], proved[False]) >= 10


def test_an_optimum_that_is_not_attained_gets_a_close_solution_and_a_valid_bound():
    """The follower takes the least whole y ≥ x, and the leader pays x − y: just over −1."""
    arrays = {"follower_columns": [1], "follower_rows": [0], "follower_objective": [1]}
    problem = from_arrays(
        [[1, -1]], row_upper=0, upper=1, integer=[0, 1], objective=[1, -1], **arrays
    )
    result = solve(problem)
    assert result.status == "feasible" and result.bound <= -1 < result.objective < -0.9999


def test_the_default_survives_its_network_and_an_unfit_model(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    problem, unfit = indep(7, rng), random_model(small_knapsack(rng), rng)
    result = solve(problem, unfit)
    assert (result.status, result.model, result.gap) == ("optimal", "shipped", 0)
    assert result.objective == least_cost(problem) <= result.network_objective
    monkeypatch.setenv("GRAPH4BILO_CBC", fake_program(tmp_path / "cbc", "exit 3"))
    broken = solve(problem)
    assert (broken.status, broken.objective) == ("optimal", result.objective)
    assert "CBC crashed" in broken.message


@pytest.mark.parametrize("limit", [1e-4, 0.05])
def test_any_time_limit_leaves_a_solution_and_a_valid_bound(limit):
    problem = multiknapsack(10, np.random.default_rng(2))
    optimum, result = (
        solve(problem, method="exact"),
        solve(problem, method="exact", time_limit=limit),
    )
    assert result.bound <= optimum.objective <= result.objective
    assert result.status == "feasible" or result.objective == optimum.objective


@pytest.mark.parametrize("rows", [1, 3])
def test_relaxation_method_minimises_the_lp_value(rows):
    rng = np.random.default_rng(3)
    profit, use = rng.integers(1, 50, 6), rng.integers(1, 20, (rows, 6))
    problem = from_interdiction(profit, use, 30, 1, 2)

    def lp_value(x):
        return -optimize.linprog(-profit * (1 - x), use, [30] * rows, bounds=(0, 1)).fun

    result = solve(problem, method="relaxation")
    assert result.status == "feasible"
    assert lp_value(result.x) == pytest.approx(min(map(lp_value, decisions(problem))))


def test_greedy_blocks_the_best_ratios():
    problem = from_interdiction([9, 5, 8], [9, 1, 2], 10, 1, 2)
    assert solve(problem, method="greedy").x.tolist() == [0, 1, 1]


def test_leader_variables_that_the_follower_never_sees_are_optimised():
    problem = from_arrays(
        [[1, 0, 1]],
        row_upper=1,
        upper=1,
        integer=True,
        objective=[5, -1, 1],
        follower_columns=[2],
        follower_rows=[0],
        follower_objective=[-1],
    )
    result = solve(problem, method="exact")
    assert (result.status, result.objective) == ("optimal", 0)


def test_an_unbounded_follower_leaves_no_solution():
    arrays = {"follower_columns": [1], "follower_rows": [], "follower_objective": [-1]}
    problem = from_arrays([[1, 1]], row_upper=5, integer=True, objective=1, **arrays)
    assert solve(problem, method="exact").status == "infeasible"


def bounded_alone(problem):
    """The bounding step with no heuristic to rescue it."""
    state = Solve(problem, 10)
    all_steps(None)[0].run(state, np.inf)
    return result_of(state)


def test_rounding_loses_no_solution_that_only_just_fits():
    own = {"follower_columns": [1], "follower_rows": [0], "follower_objective": [-1]}
    at_its_bound = from_arrays(
        [[1, 1]], row_upper=101.2, lower=[0, 100.1], upper=[1, 100.3], objective=1, **own
    )
    strict_row = from_arrays(
        [[10, 10]], row_upper=30 - 1e-9, upper=[1, 5], integer=True, objective=[2, 1], **own
    )
    kept = from_arrays(
        [[-100.1, -0.1, 0, 0], [-1, 0, 1, 0], [0, -1, 0, 1], [0, 0, 1, 1]],
        row_upper=[-100.1, 0, 0, 2],
        upper=1,
        integer=True,
        objective=[0, 0, 1, 1],
        follower_columns=[2, 3],
        follower_rows=[1, 2, 3],
        follower_objective=[-1, -1],
    )
    for problem, optimum in ((at_its_bound, 100.3), (strict_row, 2), (kept, 1)):
        result = bounded_alone(complemented(problem, keeping(Structure(problem))))
        assert (result.status, result.objective) == ("optimal", pytest.approx(optimum))


def test_a_fixed_continuous_leader_variable_does_not_void_the_cuts():
    """The follower takes y = 1 while x0 + y ≤ 1.5, which the fixed x0 = 0.5 just allows."""
    problem = from_arrays(
        [[1, 0, 1], [0, 1, 1]],
        row_upper=[1.5, 2],
        lower=[0.5, 0, 0],
        upper=[0.5, 1, 1],
        integer=[0, 1, 1],
        objective=[0, 1, 3],
        follower_columns=[2],
        follower_rows=[0, 1],
        follower_objective=[-1],
    )
    result = solve(problem, method="exact")
    assert (result.status, result.objective) == ("optimal", 3)


@pytest.mark.parametrize("integer, proved", [(True, [4, 4, 4, 6]), (False, [2.1, 3.99, 4, 4.1])])
def test_a_bound_rises_to_the_next_cost_that_whole_variables_can_have(integer, proved):
    own = {"follower_columns": [1], "follower_rows": [0], "follower_objective": [-1]}
    problem = from_arrays([[1, 1]], row_upper=9, upper=9, integer=integer, objective=[2, 6], **own)
    for bound, expected in zip([2.1, 3.99, 4 + 1e-7, 4.1], proved, strict=True):
        (state := Solve(problem)).prove(bound)
        assert state.bound == pytest.approx(expected)


def test_the_noise_of_terms_that_cancel_is_not_rounded_up_to_a_proof():
    problem = from_arrays(
        [[0, 1, 0, 1], [0, 0, 1, 0]],
        row_upper=[1, 1e8 + 5],
        lower=[3e8, 0, 0, 0],
        upper=[3e8, 1, 1e8, 1],
        integer=True,
        objective=[10.21, 0, -30.63, 0.01],
        follower_columns=[2, 3],
        follower_rows=[0, 1],
        follower_objective=[-1, -1],
    )
    assert solve(problem, method="exact").objective == pytest.approx(0, abs=1e-5)
