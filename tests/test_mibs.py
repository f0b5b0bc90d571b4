"""The logs are the closing lines of real MibS runs on the example instances."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import INSTANCES, ROOT, fake_program, tiny_bilevel

from lib import InputError, SolverError, from_arrays, read, solve
from lib.baselines.mibs import mibs_binary
from lib.learning.instances import tang_knapsack

LOGS = ROOT / "tests" / "mibs_logs"


def logged_knapsack(n, share):
    return tang_knapsack(n, np.random.default_rng([n, round(100 * share), 0, 1]), share)


@pytest.fixture
def mibs(tmp_path, monkeypatch):
    def install(script):
        monkeypatch.setenv("GRAPH4BILO_MIBS", fake_program(tmp_path / "mibs", script))

    return install


@pytest.mark.parametrize("log", ["solved", "solved_unnamed"])
def test_a_completed_search_is_verified_and_given_the_shorthand(mibs, log):
    mibs(f"grep -q '^IB 8' problem.aux && cat '{LOGS}/{log}.log'")
    result = solve(read(INSTANCES / "knapsack.ki"), method="mibs")
    assert (result.status, result.objective, result.residual) == ("optimal", 165, 0)


def test_fractional_rows_are_scaled_and_a_maximum_keeps_its_sign(mibs):
    log = f"sed 's/Cost = -21.75/Cost = -21750/' '{LOGS}/general.log'"
    mibs(f"grep -q 'rhs r3 -15$' problem.mps && grep -q 'y1 obj -4500$' problem.mps && {log}")
    result = solve(read(INSTANCES / "depot.mps"), method="mibs")
    assert (result.status, result.objective) == ("optimal", pytest.approx(21.75))


def test_the_time_limit_gives_a_feasible_solution_only(mibs):
    mibs(f"cat '{LOGS}/time_limit.log'")
    result = solve(logged_knapsack(30, 0.5), method="mibs")
    assert (result.status, result.objective, result.bound) == ("feasible", 223, None)


def test_a_cost_that_fails_verification_is_not_called_optimal(mibs):
    mibs(f"sed 's/Cost = 165/Cost = 160/' '{LOGS}/solved.log'")
    result = solve(read(INSTANCES / "knapsack.ki"), method="mibs")
    assert (result.status, result.objective) == ("feasible", 165)


@pytest.mark.parametrize("script", ["echo Assertion failed; kill -ABRT $$", "echo cannot read"])
def test_a_crash_is_reported_with_its_last_line(mibs, script):
    mibs(script)
    with pytest.raises(SolverError, match="MibS.*(Assertion failed|cannot read)"):
        solve(read(INSTANCES / "knapsack.ki"), method="mibs")


def test_a_missing_binary_names_the_setting(monkeypatch, tmp_path):
    monkeypatch.setenv("GRAPH4BILO_MIBS", str(tmp_path / "absent"))
    assert mibs_binary() is None
    with pytest.raises(InputError, match="GRAPH4BILO_MIBS"):
        solve(read(INSTANCES / "knapsack.ki"), method="mibs")


def test_a_decision_cut_to_six_digits_is_not_called_optimal(mibs):
    arrays = {"follower_columns": [1], "follower_rows": [0], "follower_objective": [1]}
    problem = from_arrays(
        [[1, -1]], row_upper=0, upper=[2e6, 1234567], integer=True, objective=[-1, 0], **arrays
    )
    mibs("echo 'Search completed'; echo 'Cost = -1.23457e+06'; echo 'x[0] = 1.23457e+06'")
    result = solve(problem, method="mibs")
    assert (result.status, result.objective) == ("feasible", -1234567)


def test_tiny_costs_are_scaled_past_the_tolerances_of_mibs(mibs):
    knapsack = read(INSTANCES / "knapsack.ki")
    tiny = replace(knapsack, g=1e-9 * knapsack.g)
    log = f"sed 's/Cost = 165/Cost = 165000/' '{LOGS}/solved.log'"
    mibs(f"grep -Eq 'y0 obj -(68000|67999.9)' problem.mps && {log}")
    result = solve(tiny, method="mibs")
    assert (result.status, result.objective) == ("optimal", pytest.approx(165e-9))
    mibs("echo 'Search completed'; echo 'Cost = 0'")  # all that it sees of unscaled costs
    assert solve(tiny, method="mibs").status == "feasible"


def test_mibs_may_not_stop_at_its_default_gap(mibs):
    mibs(f"echo \"$@\" | grep -q 'Blis_optimalRelGap 0' && cat '{LOGS}/solved.log'")
    assert solve(read(INSTANCES / "knapsack.ki"), method="mibs").status == "optimal"


def test_a_search_over_negative_values_is_no_proof(mibs):
    """MibS 1.2.2 does complete its search at this decision, but the optimum is -2."""
    problem = tiny_bilevel(np.random.default_rng(86))
    mibs("printf 'Search completed\\nCost = -1\\nx1 = -1\\nx2 = 2\\n'")
    result = solve(problem, method="mibs")
    assert (result.status, result.objective) == ("feasible", problem.reported(-1))
