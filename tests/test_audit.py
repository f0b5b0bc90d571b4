"""A solver that errs, or a step that fails, never leads to a false answer."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import enumerated_cost, enumerated_optimum, small_knapsack, tiny_bilevel

from lib import evaluate, from_arrays, from_interdiction, solve
from lib.bilevel.follower import Follower
from lib.bilevel.solve import Solve
from lib.bilevel.status import result_of
from lib.solvers import highs, scip, supervisor
from lib.solvers.certify import solve_milp
from lib.solvers.milp import Milp, Outcome


@pytest.fixture
def in_process(monkeypatch, no_exact_arithmetic):
    """So that a solver can be replaced by a faulty one."""
    monkeypatch.setattr(supervisor.helpers, "idle", [])


def shared_row():
    """The leader takes room from a follower that packs 2·y0 + 3·y1 + x ≤ 7, and pays for x."""
    return from_arrays(
        [[1, 2, 3]],
        row_upper=7,
        upper=3,
        integer=True,
        objective=[3, 4, 7],
        follower_columns=[1, 2],
        follower_rows=[0],
        follower_objective=[-4, -7],
    )


@pytest.fixture
def first_reply_errs(monkeypatch):
    """At x = 0 the follower's first solver says that y = 0 is optimal, which suits the leader."""
    real = Follower.optimum

    def optimum(self, x, deadline, claimed=None):
        return real(self, x, deadline, claimed) if x[0] or claimed is not None else np.zeros(2)

    monkeypatch.setattr(Follower, "optimum", optimum)


@pytest.mark.parametrize("method", ["auto", "exact", "gnn"])
def test_a_wrong_reply_is_corrected_and_the_solve_goes_on(method, in_process, first_reply_errs):
    problem = shared_row()
    result = solve(problem, method=method, start=[0])
    assert result.objective == enumerated_cost(problem, result.x)
    assert result.network_objective != 0
    if method != "gnn":
        assert (result.status, result.objective) == ("optimal", enumerated_optimum(problem))


def test_an_evaluation_is_corrected_too(in_process, first_reply_errs):
    assert evaluate(shared_row(), [0]).objective == enumerated_cost(shared_row(), np.zeros(1))


def test_a_contradicted_solution_is_withdrawn_if_it_cannot_be_corrected(monkeypatch):
    real = Follower.optimum

    def always_errs(self, x, deadline, claimed=None):
        return real(self, x, deadline, claimed) if x[0] else np.zeros(2)

    monkeypatch.setattr(Follower, "optimum", always_errs)
    problem = shared_row()
    problem.y.lower[0] = -1  # or y = 0 would cost the least possible, and end the solve at once
    state = Solve(problem.frozen())
    for x in (0.0, 1.0):
        state.repair(np.array([x]))
    result = result_of(state)
    assert result.x[0] != 0 and result.objective == enumerated_cost(problem, result.x)
    assert (result.status, result.message) == (
        "feasible",
        "a solution was contradicted, and was withdrawn",
    )


def test_optimal_needs_a_second_opinion_on_the_reply(monkeypatch):
    monkeypatch.setattr("lib.bilevel.audit.second_opinion", lambda *_: 1 / 0)
    result = solve(shared_row(), method="exact")
    assert (result.status, result.gap) == ("feasible", 0)
    assert "no second solver" in result.message


def small_milp():
    """max 4·a + 7·b with 2·a + 3·b ≤ 7 is 15."""
    model = Milp()
    model.add_rows([([[2, 3]], model.add_columns(0, 3, True, [-4, -7]))], high=7)
    return model


def test_scip_beats_a_claimed_optimum_that_is_none(in_process):
    assert solve_milp(small_milp(), np.inf, claimed=np.array([0.0, 2.0])).bound == -15


def test_a_run_that_fails_confirms_nothing(monkeypatch, in_process):
    def says_infeasible_without_presolve(task, _):
        return None if task.options.presolve else Outcome("infeasible", None, np.inf)

    monkeypatch.setattr(highs, "solve", says_infeasible_without_presolve)
    assert solve_milp(small_milp(), np.inf).bound == -15
    monkeypatch.setattr(scip, "solve", lambda *_: None)
    assert solve_milp(small_milp(), np.inf).status == "stopped"


def test_a_verdict_of_infeasible_needs_a_second_opinion(monkeypatch, in_process):
    monkeypatch.setattr(highs, "solve", lambda *_: Outcome("infeasible", None, np.inf))
    for seed in range(5):
        problem = tiny_bilevel(np.random.default_rng(seed))
        optimum = enumerated_optimum(problem)
        assert solve(problem, method="exact").objective == pytest.approx(optimum)


def test_an_edited_problem_is_solved_afresh():
    problem = from_interdiction([5, 4, 3, 2], [2] * 4, 2, 1, 1)
    assert solve(problem).objective == 4
    problem.follower.limit[0] = 6
    assert (solve(problem).objective, evaluate(problem, [1, 0, 0, 0]).objective) == (9, 9)


@pytest.mark.parametrize(
    "place", ["embed_solve.NetworkSolve.decide", "lib.local.search.LocalSearch.run"]
)
def test_any_exception_costs_its_step_alone(monkeypatch, place):
    monkeypatch.setattr(place, lambda *_, **__: [][0])
    problem = small_knapsack(np.random.default_rng(0))
    result = solve(problem, method="gnn" if "search" in place else "auto")
    assert result.objective == enumerated_cost(problem, result.x)
    assert "stopped early" in result.message
    assert "search" in place or result.status == "optimal"


def test_an_exception_in_the_users_own_code_reaches_them():
    problem = small_knapsack(np.random.default_rng(0))
    with pytest.raises(ZeroDivisionError):
        solve(problem, callback=lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        solve(replace(problem, oracle=lambda *_: 1 / 0), method="exact")
