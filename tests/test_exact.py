import numpy as np
import pytest
from helpers import decisions, enumerated_optimum, small_knapsack, tiny_bilevel
from scipy import optimize

from lib import InputError, from_arrays, from_interdiction, solve
from lib.exact.table import lower_bound
from lib.learning.generators import multiknapsack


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


def test_continuous_linking_variables_are_refused():
    with pytest.raises(InputError, match="integer leader variables"):
        solve(moore_bard(integer=False), method="exact")


def test_random_problems_agree_with_enumeration():
    statuses = set()
    for seed in range(200):
        problem = tiny_bilevel(np.random.default_rng(seed))
        result, optimum = solve(problem, method="exact"), enumerated_optimum(problem)
        assert result.status == ("infeasible" if optimum is None else "optimal"), seed
        assert result.objective == pytest.approx(optimum), seed
        statuses.add(result.status)
    assert len(statuses) == 2


@pytest.mark.parametrize("table_limit", [10**9, 0])
def test_knapsacks_agree_with_enumeration_with_and_without_the_table(table_limit, monkeypatch):
    monkeypatch.setattr("lib.exact.cutting.MAX_TABLE_BYTES", table_limit)
    rng = np.random.default_rng(1)
    for _ in range(25):
        problem = small_knapsack(rng, 6)
        result, optimum = solve(problem, method="exact"), enumerated_optimum(problem)
        assert (result.status, result.objective) == ("optimal", optimum)
        assert lower_bound(problem) <= optimum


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
