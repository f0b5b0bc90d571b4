from dataclasses import replace

import numpy as np
import pytest
from differential.twins import long_capacity
from helpers import enumerated_cost, follower_of, grid, small_knapsack, tiny_bilevel
from scipy import optimize

from lib import SolverError, from_interdiction, solve
from lib.bilevel.structure import Structure
from lib.bilevel.ties import break_ties
from lib.learning.generators import assignment, multiknapsack, regulator, shared_rows
from lib.solvers.knapsack import solve_knapsack
from lib.solvers.milp import Outcome
from lib.solvers.packing import solve_packing

SUBSETS = (np.arange(2**12)[:, None] >> np.arange(12)) & 1


@pytest.mark.parametrize("kind", ["whole", "fractional", "millions", "subset sum", "wide"])
def test_knapsack_matches_enumeration(kind):
    rng = np.random.default_rng(1)
    for _ in range(200):
        profit, weight = rng.integers(0, 30, (2, 12)).astype(float)
        if kind == "fractional":
            profit, weight = rng.random((2, 12))
        elif kind == "millions":
            weight = rng.integers(1, 10**7, 12).astype(float)
        elif kind == "subset sum":
            profit = weight = rng.random(12)
        elif kind == "wide":
            profit, weight = 10 ** rng.uniform(-6, 12, (2, 12))
        capacity = rng.random() * weight.sum()
        y = solve_knapsack(profit, weight, capacity)
        assert y @ weight <= capacity * (1 + 1e-12)
        best = (SUBSETS @ profit)[SUBSETS @ weight <= capacity].max()
        assert y @ profit == pytest.approx(best, rel=1e-11)


@pytest.mark.parametrize("whole", [True, False])
def test_packing_with_several_rows_matches_enumeration(whole):
    rng = np.random.default_rng(5)
    for _ in range(150):
        use = rng.integers(0, 30, (3, 12)) * (1.0 if whole else rng.random((3, 12)))
        profit = use.sum(axis=0) + rng.integers(-20, 20, 12)
        capacity = rng.random(3) * use.sum(axis=1)
        y = solve_packing(profit, use, capacity, np.inf)
        assert (use @ y <= capacity).all()
        best = (SUBSETS @ profit)[(capacity >= SUBSETS @ use.T).all(axis=1)].max()
        assert y @ profit == pytest.approx(best, rel=1e-10)


def test_highs_takes_over_where_the_list_of_packings_grows_too_long(monkeypatch):
    problem, x = multiknapsack(20, np.random.default_rng(6)), np.zeros(20)
    listed = follower_of(problem).reply(x).value
    monkeypatch.setattr("lib.solvers.packing.MAX_ENTRIES", 0)
    assert follower_of(problem).reply(x).value == listed


def test_large_correlated_knapsack_matches_a_dense_table():
    rng = np.random.default_rng(2)
    weight = rng.integers(1, 1000, 200)
    profit, table = weight + 100, np.zeros(weight.sum() // 2 + 1)
    for p, w in zip(profit, weight, strict=True):
        table[w:] = np.maximum(table[w:], table[:-w] + p)
    assert solve_knapsack(1.0 * profit, 1.0 * weight, len(table) - 1) @ profit == table[-1]


def test_decimal_weights_fill_the_capacity_but_one_unit_too_many_does_not():
    assert solve_knapsack(np.ones(2), np.array([0.1, 0.2]), 0.3).sum() == 2
    assert solve_knapsack(np.ones(2), np.array([1e12, 1.0]), 1e12).sum() == 1


def test_repair_breaks_ties_the_leaders_way():
    rng = np.random.default_rng(3)
    for _ in range(40):
        problem = tiny_bilevel(rng)
        if Structure(problem).linking.all():
            for x in grid(problem.x)[:6]:
                reply = follower_of(problem).reply(x)
                cost = np.inf if reply is None else reply.cost
                assert cost == pytest.approx(enumerated_cost(problem, x))


def test_assignment_follower_is_a_maximum_matching():
    problem = assignment(5, np.random.default_rng(4))
    x = 1.0 * (np.arange(25) % 3 == 0)
    profit = (problem.q * (1 - x)).reshape(5, 5)
    assert (
        follower_of(problem).reply(x).value == profit[optimize.linear_sum_assignment(-profit)].sum()
    )


@pytest.mark.parametrize("rows", [1, 2, 9])
def test_one_solve_breaks_the_ties_of_a_packing_follower(rows, monkeypatch):
    monkeypatch.setattr("lib.bilevel.follower.break_ties", None)
    rng = np.random.default_rng(rows)
    for _ in range(15):
        problem = from_interdiction(rng.integers(0, 3, 7), rng.integers(0, 4, (rows, 7)), 6, 1, 7)
        problem, x = replace(problem, g=rng.integers(-9, 10, 7) / 10), 1.0 * (rng.random(7) < 0.2)
        assert follower_of(problem).reply(x).cost == pytest.approx(enumerated_cost(problem, x))


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize("generate, n", [(regulator, 12), (shared_rows, 12)])
def test_a_warm_model_gives_the_values_of_a_cold_one(generate, n, apart, monkeypatch):
    """`apart`: in the helper process, which keeps a model of its own."""
    rng = np.random.default_rng(9)
    problem = generate(n, rng)
    xs = [problem.x.snap(rng.uniform(problem.x.lower, problem.x.upper) * 0.6) for _ in range(5)]
    cold = [follower_of(problem).any_reply(x, np.inf) for x in xs]
    if apart:
        monkeypatch.setattr("lib.solvers.supervisor.SMALL", 0)
    else:
        monkeypatch.setattr("lib.solvers.supervisor.helpers.idle", [])
    follower = follower_of(problem)
    warm = [follower.any_reply(x, np.inf) for x in xs]
    assert [r and r.value for r in warm] == pytest.approx([r and r.value for r in cold])
    parts = [part for _, part in follower.milp.parts] or [follower.milp]
    assert any(warm) and all(part.model.warm.model is None for part in parts) == apart


def test_a_solve_cannot_edit_its_problem():
    problem = small_knapsack(np.random.default_rng(0)).frozen()
    for array in (problem.q, problem.x.upper, problem.follower.limit, problem.follower.on_y.data):
        with pytest.raises(ValueError, match="read-only"):
            array[0] = 0


def test_a_decision_is_not_settled_by_solvers_that_miss_its_known_reply(monkeypatch):
    follower = follower_of(regulator(10, np.random.default_rng(0)))
    reply = follower.reply(follower.problem.x.lower)
    monkeypatch.setattr("lib.bilevel.ties.solve_milp", lambda *_: Outcome("infeasible"))
    assert break_ties(follower, reply, np.inf, proved=False) is reply
    with pytest.raises(SolverError):
        break_ties(follower, reply, np.inf)


def test_a_packing_of_many_equal_items_does_not_stall():
    problem = long_capacity(np.random.default_rng([11, 2908]), 1)
    result = solve(problem, method="exact", time_limit=30)
    assert (result.status, result.objective) == ("optimal", 713)
