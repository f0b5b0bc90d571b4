"""No false claim: on delicate numbers, when a solver fails, or when time runs out."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from helpers import ROOT, enumerated_optimum, follower_of, tiny_bilevel
from rationals import trial
from scipy import sparse

from lib import InputError, SolverError, evaluate, from_arrays, read, solve, train
from lib.bilevel.bounds import bounded
from lib.solvers import supervisor
from lib.solvers.certify import bound_milp, solve_milp
from lib.solvers.helper_pool import HelperPool
from lib.solvers.milp import Milp, Outcome
from lib.solvers.rational import as_typed, solve_rational

CASES = ROOT / "tests" / "cases"
RIGHT_ANSWERS = {
    "big_m_false_optimal": 1,
    "big_m_false_infeasible": 1,
    "big_m_supply_interdiction": 69,
    "leader_row_broken": 0,
    "leader_cap_broken": 0,
    "wide_false_infeasible": -1000.03,
    "wide_false_optimal": 109976,
    "wide_nonoptimal_reply": -4993993,
    "equality_solver_error_1": 18.8,
    "equality_solver_error_2": 2,
    "wide_costs_gives_up": -5000000.5,
    "derived_bounds_zero": -4,
    "free_variables": -8,
    "unused_free_leader": 6,
    "all_continuous": -38.625,
    "lp_lp": -20,
    "shortfall": 5,
    "bard": -12,
    "mps_plain": 5,
    "mps_names_with_spaces": 5,
    "mps_negative_upper_bound": -9,
    "mps_objname": -21,
    "mps_pulp3_maximise": 8,
    "mps_pulp4_maximise": 8,
    "decimal_costs": 40,
    "long_decimal_row": 806,
    "long_decimal_leader_row": -806,
    "decimal_bounds": 2,
    "presolve_reply_1": -76.46,
    "presolve_reply_2": -22,
    "lone_infeasible": -13734678.68,
    "big_m_follower": 36,
    "stalls_flow": 6,
    "stalls_scaled": 58.2178481,
    "stops_early": 0,
    "own_solution_refused": -546,
    "no_leader_variable": 1,
    "float_index": 21.75,
}


@pytest.mark.parametrize("name", RIGHT_ANSWERS)
def test_files_that_invite_a_false_answer(name):
    (path,) = (path for path in CASES.glob(f"{name}.*") if path.suffix in (".mps", ".ki"))
    problem, right = read(path), RIGHT_ANSWERS[name]
    for method in ("exact", "auto"):
        result = solve(problem, method=method, time_limit=60)
        assert (result.status, result.objective) == ("optimal", pytest.approx(right, rel=1e-8))
    assert (
        result.network_objective is None
        or problem.sense * (result.network_objective - right) >= -1e-6
    )


def test_with_no_leader_variable_there_is_a_solution_but_nothing_to_learn():
    problem = read(CASES / "no_leader_variable.mps")
    result = solve(problem, method="gnn")
    assert (result.objective, result.found_by, result.network_objective) == (1, "enumeration", None)
    with pytest.raises(InputError, match="no leader variable"):
        train([problem], groups=2, epochs=0)


def test_a_decision_just_off_a_vertex_is_a_start():
    problem = read(CASES / "own_solution_refused.mps")
    for error in (6e-13, 3e-8):
        x = [-13, 55 + error, 0, 3 - error / 12, 0, 0, 0]
        assert evaluate(problem, x).objective == pytest.approx(-546)
        assert solve(problem, start=x).objective == pytest.approx(-546)


def test_delicate_problems_agree_with_rational_enumeration():
    statuses = Counter()
    for seed in [*range(119), 3725]:  # the last is sensitive to rounding in a cut's big-M
        for method, (status, fault) in trial(seed).items():
            assert fault is None, (seed, method)
            statuses[method, status] += 1
    assert statuses["exact", "optimal"] + statuses["exact", "infeasible"] == 120
    assert min(statuses["exact", "infeasible"], statuses["gnn", "feasible"]) > 10


def test_floating_point_alone_claims_nothing_false(no_exact_arithmetic):
    outcomes = [trial(seed)["exact"] for seed in range(241, 281)]
    assert not any(fault for _, fault in outcomes)
    assert sum(status in ("optimal", "infeasible") for status, _ in outcomes) > 35


@pytest.mark.parametrize("big_m", [1e4, 1e7, 1e9])
def test_a_big_m_changes_nothing_in_a_problem_too_large_for_exact_arithmetic(big_m):
    rng, n = np.random.default_rng(0), 30
    price, supply = rng.integers(1, 30, n), rng.integers(5, 20, n)

    def supply_interdiction(m):
        """The leader closes two sources; the follower buys 40 units, at 100 if all else fails."""
        eye, ones = np.eye(n), np.ones((1, n))
        matrix = np.block(
            [
                [ones, 0 * ones, 0],
                [0 * ones, -ones, -1],
                [0 * eye, eye, 0 * ones.T],
                [m * eye, eye, 0 * ones.T],
            ]
        )
        return from_arrays(
            matrix,
            row_upper=[2, -40, *supply, *[m] * n],
            upper=[*[1] * n, *[np.inf] * n, 40],
            integer=np.arange(2 * n + 1) < n,
            objective=[*[0] * n, *price, 100],
            follower_columns=range(n, 2 * n + 1),
            follower_rows=range(1, len(matrix)),
            follower_objective=[*price, 100],
            maximise=True,
        )

    def bill(closed):
        units = np.repeat(np.delete(price, closed), np.delete(supply, closed))
        return np.sort(units)[:40].sum()

    right = max(bill([i, j]) for i in range(n) for j in range(i))
    result = solve(supply_interdiction(big_m), method="exact")
    assert (result.status, result.objective) == ("optimal", pytest.approx(right))


def test_exact_arithmetic_agrees_with_highs_on_ordinary_numbers(no_exact_arithmetic):
    statuses = set()
    for seed in range(150):
        rng, model = np.random.default_rng(seed), Milp()
        integer = rng.random(5) < 0.5
        upper = np.where(integer | (rng.random(5) < 0.6), 4, np.inf)
        columns = model.add_columns(-2, upper, integer, rng.integers(-5, 6, 5))
        matrix, high = rng.integers(-5, 6, (4, 5)), rng.integers(-8, 8, 4)
        model.add_rows([(matrix, columns)], high - rng.choice([0, 2, np.inf, np.inf], 4), high)
        exact, floating = solve_rational(model, 10**7, np.inf), solve_milp(model, np.inf)
        assert (exact.status, exact.bound) == (floating.status, pytest.approx(floating.bound)), seed
        statuses.add(exact.status)
    assert statuses == {"optimal", "infeasible", "unbounded"}


def two_levels(matrix, y, **arrays):
    """The last column is the follower's, and so is every row; it maximises y times that column."""
    rows, columns = np.shape(matrix)
    own = {"follower_columns": [columns - 1], "follower_rows": range(rows), "follower_objective": y}
    return solve(from_arrays(matrix, follower_maximises=True, **own, **arrays), method="exact")


@pytest.mark.parametrize("row, lower", [([1, 0], [-np.inf, 0]), ([-1, 1], [0, -np.inf])])
def test_a_derived_bound_never_overrides_a_given_one(row, lower):
    arrays = {"lower": lower, "upper": 5, "integer": True}
    assert two_levels([row], 1, row_lower=10, objective=1, **arrays).status == "infeasible"


def test_numbers_with_seventeen_digits_lose_no_solution():
    for root in np.sqrt([2, 3, 5, 6, 7, 8]):
        arrays = {"upper": [root, 1, 1], "integer": [0, 1, 1], "objective": [-1, 0, -1]}
        result = two_levels([[0, 1, 1]], 1, row_upper=1, **arrays)
        assert (result.status, result.objective) == ("optimal", pytest.approx(-1 - root))
        arrays = {"lower": [100, 0], "upper": [104, 60], "integer": True, "objective": 1}
        for low in (0, -np.inf):
            result = two_levels([[root, -2 * root]], -1, row_lower=low, row_upper=0, **arrays)
            assert (result.status, result.objective) == ("optimal", 150)


def test_floats_stand_for_the_numbers_typed():
    typed = [as_typed(value)[0] for value in (0.1, 1 / 3, 0.1 + 0.2, -5999999.1996)]
    assert typed == [Fraction(1, 10), Fraction(1, 3), Fraction(3, 10), Fraction("-5999999.1996")]


def test_a_late_failure_keeps_the_verified_solution(monkeypatch):
    def crash(*_, **__):
        raise SolverError("HiGHS crashed")

    problem = tiny_bilevel(np.random.default_rng(0), coupled=False)
    monkeypatch.setattr("lib.exact.cutting.bound_milp", crash)
    monkeypatch.setattr("lib.exact.branch_and_bound.solve_lp", crash)
    monkeypatch.setattr("lib.exact.enumeration.listed_decisions", lambda _: None)
    result = solve(problem, method="exact")
    assert result.status == "feasible" and result.message.endswith("stopped early: HiGHS crashed")
    assert problem.sense * (result.bound - enumerated_optimum(problem)) <= 0


def market_split(rows=5):
    """A MILP that takes HiGHS hours."""
    model, weights = Milp(), np.random.default_rng(0).integers(0, 100, (rows, 10 * rows))
    half = weights.sum(axis=1) // 2
    model.add_rows([(weights, model.add_binaries(10 * rows))], half, half)
    return model


def test_a_highs_that_ignores_its_limit_is_killed(monkeypatch):
    monkeypatch.setattr(supervisor, "helpers", HelperPool("-c", "import time; time.sleep(600)"))
    assert solve_milp(market_split(), time.perf_counter() + 0.7).status == "stopped"
    assert not supervisor.helpers.idle


def test_ctrl_c_ends_a_long_highs_solve_and_the_next_one_works():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(1.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        solve_milp(market_split(), np.inf)
    signal.signal(signal.SIGINT, previous)
    model = Milp()
    columns = model.add_columns(np.zeros(supervisor.SMALL + 1), 1.0, cost=-1.0)
    model.add_rows([(np.ones((1, len(columns))), columns)], high=7.5)
    assert solve_milp(model, np.inf).bound == pytest.approx(-7.5)


def test_highs_works_beside_the_users_own_runs_in_a_fork_and_in_a_helper():
    code = """
import multiprocessing, pathlib, sys
import highspy
import numpy as np
from lib.solvers import supervisor
from lib.solvers.certify import bound_milp, solve_milp
from lib.solvers.milp import Milp

def own_run():
    highs = highspy.Highs()
    highs.silent()
    highs.setOptionValue("threads", 4)
    return highs.maximize(highs.addIntegral(ub=2.5)) == highspy.HighsStatus.kOk

def ours():
    model = Milp()
    model.add_rows([(np.ones((1, 500)), model.add_columns(np.zeros(500), 1, True, -1))], high=7.5)
    return solve_milp(model, np.inf).bound

print(ours(), own_run(), ours(), own_run())
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(ours).get(timeout=60))
sys.path.append(pathlib.Path.cwd())
supervisor.SMALL = 0
print(ours())
"""
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert printed == ["-7.0", "True", "-7.0", "True", "-7.0", "-7.0"]


def test_deriving_bounds_counts_against_the_time_limit():
    """|u| + |v| ≤ 1 for each of many pairs; one row over all of them makes each bound an LP."""
    pairs = 3000
    diamonds = sparse.kron(sparse.eye_array(pairs), [[1, 1], [1, -1], [-1, 1], [-1, -1]])
    matrix = sparse.vstack([diamonds, np.ones((1, 2 * pairs))])
    arrays = {"lower": -np.inf, "objective": 1, "follower_columns": [0], "follower_objective": [1]}
    problem = from_arrays(matrix, row_upper=1, follower_rows=range(4), **arrays)
    assert solve(problem, method="exact", time_limit=0.01).status == "unknown"
    apart = bounded(replace(problem, leader=problem.leader[np.arange(len(problem.leader) - 1)]))
    assert (
        (apart.x.lower <= -1) & (apart.x.upper >= 1) & (apart.x.upper - apart.x.lower < 9)
    ).all()


def test_a_checked_point_refutes_a_bound_that_nearly_agrees(no_exact_arithmetic, monkeypatch):
    model = Milp()
    columns = model.add_binaries(2)
    model.cost[:] = 1_000_000, 1_000_005
    model.add_rows([(np.ones((1, 2)), columns)], low=1.0)

    def misses_the_optimum(task, seconds):
        return Outcome("optimal", np.array([0.0, 1.0]), task.cost[1])

    monkeypatch.setattr("lib.solvers.highs.solve", misses_the_optimum)
    monkeypatch.setattr(supervisor.helpers, "idle", [])
    assert bound_milp(model, np.inf, np.inf, confirm=True).bound == 1_000_000


@pytest.mark.parametrize("slope, unbounded", [(1.0, True), (1 - 1e-10, False)])
def test_a_ray_must_pass_more_than_a_solvers_tolerance(slope, unbounded, no_exact_arithmetic):
    own = {"follower_columns": [1, 2], "follower_rows": [0, 1], "follower_objective": [-1, 0]}
    problem = from_arrays([[0, 1, -1], [0, -slope, 1]], row_upper=[0, 1], objective=1, **own)
    assert follower_of(problem).milp.is_unbounded(np.inf) == unbounded
