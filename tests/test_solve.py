import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pulp
import pytest
from helpers import (
    enumerated_cost,
    enumerated_optimum,
    fake_program,
    grid,
    holds,
    random_model,
    small_knapsack,
    tiny_bilevel,
)
from scipy import optimize

from lib import InputError, SolverError, from_arrays, from_interdiction, solve
from lib.bilevel.result import gap
from lib.core.parallel import blas_controls
from lib.learning.generators import assignment
from lib.solvers.cbc import _packaged_cbc
from lib.studies.trials import study_instance

EDGES = {
    "one item": ([5], [2], 3, [1], 0),
    "one item blocked": ([5], [2], 3, [1], 1),
    "zero budget": ([5, 4, 3], [2, 2, 2], 4, 1, 0),
    "ample budget": ([5, 4, 3], [2, 2, 2], 4, 1, 99),
    "zero capacity": ([5, 4, 3], [2, 0, 2], 0, 1, 0),
    "zero profits": ([0, 0, 0], [2, 1, 2], 3, 1, 1),
    "zero weights": ([5, 4, 3], [0, 0, 0], 0, 1, 1),
    "zero costs": ([5, 4, 3], [2, 1, 2], 3, [0, 0, 0], 0),
    "some zero costs": ([5, 4, 3], [2, 1, 2], 3, [0, 2, 0], 1),
    "items that cannot fit": ([90, 80, 3, 2], [50, 50, 2, 2], 4, 1, 1),
    "fractional": ([0.5, 0.4, 0.3], [0.1, 0.2, 0.25], 0.3, [0.1, 0.2, 0.3], 0.3),
    "one short of the budget": ([1, 2, 3], [1, 1, 1], 3, [1e13] * 3, 2e13 - 1),
    "cost lost in rounding": ([8, 2, 5], [2, 3, 1], 3, [1e-6, 1e12, 0.01], 1e12),
    "rows filled to the last unit": (
        [800, 400, 400, 100],
        [[1e9 + 5, 1e9 + 2, 1e9 + 3, 1e9 + 2], [2, 7, 0, 4]],
        [2e9 + 4, 11],
        [1.4, 1.3, 1.1, 1.9],
        3,
    ),
    "tiny": ([5e-6, 4e-6, 3e-6], [2e-6, 1e-6, 2e-6], 3e-6, [1e-6] * 3, 1e-6),
    "huge": ([5e11, 4e11, 1e12], [2e11, 1e11, 1e12], 1e12, [1e12] * 3, 1e12),
    "wide": ([1e12, 1e-6, 3, 2e-6], [1e-6, 1e12, 5, 1], 1e12, [1e12, 1e-6, 1, 1], 1e12 + 1),
}


@pytest.mark.parametrize("method", ["gnn", "exact"])
@pytest.mark.parametrize("name", EDGES)
def test_edge_instances_get_the_right_answer(name, method):
    problem = from_interdiction(*EDGES[name])
    result = solve(problem, method=method)
    assert result.objective == pytest.approx(enumerated_optimum(problem), rel=1e-9, abs=0)
    assert result.residual == 0
    assert result.status in ("optimal", "feasible")


@pytest.mark.parametrize("method", ["gnn", "exact"])
def test_coefficients_over_eighteen_orders_of_magnitude(method):
    for seed in range(25):
        rng = np.random.default_rng([9, seed])
        profit, weight, cost = 10 ** rng.uniform(-6, 12, (3, 5))
        capacity, budget = (1.5 * rng.choice(values) for values in (weight, cost))
        problem = from_interdiction(profit, weight, capacity, cost, budget)
        result = solve(problem, method=method)
        assert result.objective == pytest.approx(enumerated_optimum(problem), rel=1e-7, abs=0), seed


def test_shipped_model_is_near_optimal_and_refinement_never_hurts():
    problems = [study_instance(60, share, i) for share in (0.25, 0.5, 0.75) for i in range(5)]
    gaps = []
    for problem in problems:
        optimum, result = solve(problem).objective, solve(problem, method="gnn")
        alone = solve(problem, refine=0, walk=0)
        assert optimum <= result.objective <= result.network_objective == alone.objective
        assert alone.follower_solves <= 2 and solve(problem, refine=3).follower_solves <= 5
        assert (result.status, result.bound) == ("feasible", None)
        gaps.append([gap(alone.objective, optimum), gap(result.objective, optimum)])
    assert (np.mean(gaps, axis=0) < [0.01, 0.001]).all()


def test_scaling_and_reordering_do_not_change_the_answer():
    rng = np.random.default_rng(1)
    for _ in range(3):
        profit, weight, cost = rng.uniform(1, 100, (3, 40))
        order = rng.permutation(40)
        first = solve(from_interdiction(profit, weight, 600, cost, 700), refine=0)
        other = from_interdiction(
            1e6 * profit[order], weight[order] / 1e3, 0.6, 7 * cost[order], 4900
        )
        assert solve(other, refine=0).x.tolist() == first.x[order].tolist()


@pytest.mark.parametrize("target", ["leader", "follower"])
def test_any_network_gives_a_true_bilevel_solution_or_proves_there_is_none(target):
    for seed in range(25):
        rng = np.random.default_rng([2, seed])
        problem = tiny_bilevel(rng)
        result = solve(problem, random_model(problem, rng, target=target), refine=3)
        optimum = enumerated_optimum(problem)
        assert (result.status == "infeasible") == (optimum is None), seed
        if optimum is not None:
            assert result.objective == pytest.approx(
                problem.reported(enumerated_cost(problem, result.x))
            )
            assert result.status == "feasible" or result.objective == pytest.approx(optimum)


def test_continuous_variables_at_both_levels():
    solved = 0
    for seed in range(15):
        rng = np.random.default_rng([3, seed])
        problem = tiny_bilevel(rng, coupled=False, integer=False)
        result = solve(problem, random_model(problem, rng), refine=3)
        if result.x is not None:
            rows, solved = problem.follower, solved + 1
            assert (rows.on_x @ result.x + rows.on_y @ result.y <= rows.limit + 1e-5).all()
            best = optimize.milp(
                -problem.q,
                integrality=problem.y.integer,
                bounds=(problem.y.lower, problem.y.upper),
                constraints=(rows.on_y, -np.inf, rows.limit - rows.on_x @ result.x),
            )
            assert problem.q @ result.y == pytest.approx(-best.fun, abs=1e-5)
            assert result.residual < 1e-6 and result.surrogate.error < 1e-5
    assert solved >= 10


def test_prediction_is_in_the_users_units_and_sense():
    problem = study_instance(40, 0.5, 0)
    result = solve(replace(problem, g=3 * problem.g, sense=-1.0), refine=0)
    assert result.objective < 0
    assert result.surrogate.predicted == pytest.approx(result.objective, rel=0.3)


def test_only_the_shipped_model_takes_a_structure_that_it_has_not_met():
    rng = np.random.default_rng(0)
    problem = assignment(3, rng)
    assert solve(problem, method="gnn", refine=5).objective == enumerated_optimum(problem)
    with pytest.raises(InputError, match="interdiction of several rows"):
        solve(problem, random_model(small_knapsack(rng), rng), method="gnn")


def test_dense_coupling_is_refused():
    n = 1500
    problem = from_arrays(
        np.ones((1, 2 * n)),
        row_upper=n,
        upper=1,
        integer=True,
        objective=1,
        follower_columns=range(n, 2 * n),
        follower_rows=[0],
        follower_objective=-1,
    )
    with pytest.raises(InputError, match="too densely"):
        solve(problem, method="gnn")


@pytest.mark.parametrize("script", ["kill -SEGV $$", "exit 0", "echo nonsense > answer"])
def test_a_crashed_cbc_is_an_error(script, tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPH4BILO_CBC", fake_program(tmp_path / "cbc", script))
    rng = np.random.default_rng(0)
    with pytest.raises(SolverError):
        solve(
            study_instance(20, 0.5, 0), random_model(small_knapsack(rng), rng, "priced"), refine=0
        )


@pytest.mark.parametrize("verdict", ["Optimal", "Infeasible"])
def test_a_wrong_cbc_is_not_believed(verdict, tmp_path, monkeypatch):
    script = f"echo '{verdict} - objective value 0' > answer"
    monkeypatch.setenv("GRAPH4BILO_CBC", fake_program(tmp_path / "cbc", script))
    problem = small_knapsack(np.random.default_rng(0))
    result = solve(problem, refine=0)
    assert (result.status, result.surrogate.status) == ("feasible", "unverified")
    assert result.objective == enumerated_cost(problem, result.x)


def test_a_cbc_that_ignores_its_limit_is_killed_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("GRAPH4BILO_CBC", fake_program(tmp_path / "cbc", "exec sleep 600"))
    scratch = tmp_path / "temp é folder"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    result = solve(study_instance(20, 0.5, 0), method="gnn", time_limit=0.3)
    assert (result.status, result.residual) == ("feasible", 0)
    assert (result.surrogate.status, result.surrogate.error) == ("time_limit", None)
    assert not list(scratch.iterdir())
    monkeypatch.delenv("GRAPH4BILO_CBC")
    assert solve(study_instance(20, 0.5, 0)).surrogate.status == "core_optimal"


def test_another_pulp_solver_finds_the_same_decision():
    problem = small_knapsack(np.random.default_rng(4), 10)
    other = solve(problem, refine=0, solver=pulp.COIN_CMD(path=_packaged_cbc(), msg=False))
    assert other.surrogate.status == "optimal"
    assert other.x.tolist() == solve(problem, refine=0).x.tolist()


def test_another_solver_gets_whole_seconds_as_glpk_needs():
    class WholeSeconds(pulp.COIN_CMD):
        def actualSolve(self, *arguments, **options):
            assert isinstance(self.timeLimit, int)
            return super().actualSolve(*arguments, **options)

    solver = WholeSeconds(path=_packaged_cbc(), msg=False, gapRel=1e-6)
    result = solve(study_instance(40, 0.5, 0), solver=solver, time_limit=9.5)
    assert (result.surrogate.status, solver.timeLimit) == ("core_optimal", None)


def test_solving_on_threads_leaves_the_callers_warnings_and_blas_as_they_were():
    count, problems = (
        blas_controls()[0](),
        [tiny_bilevel(np.random.default_rng(s)) for s in range(20)],
    )
    with ThreadPoolExecutor(4) as executor:
        list(executor.map(partial(solve, method="exact"), problems))
    assert not [rule for rule in warnings.filters if rule[:3] == ("ignore", None, Warning)]
    assert blas_controls()[0]() == count


@pytest.mark.parametrize("method", ["gnn", "exact", "greedy"])
def test_the_users_oracle_gives_every_reply(method):
    problem, asked = small_knapsack(np.random.default_rng(5)), []

    def by_enumeration(problem, x):
        asked.append(x)
        ys = grid(problem.y)
        return max(ys[holds(problem.follower, x, ys)], key=problem.q.dot)

    result = solve(problem, method=method, oracle=by_enumeration)
    assert len(asked) == result.follower_solves > 0
    assert result.objective == enumerated_cost(problem, result.x)
