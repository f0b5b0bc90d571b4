"""Answers by name, solution files, starts, gaps and progress."""

import json
import re
from dataclasses import replace

import numpy as np
import pulp
import pytest
from helpers import INSTANCES, enumerated_cost, run_stage, small_knapsack, tiny_bilevel

import lib
from lib import InputError, evaluate, from_pulp, read, read_solution, solve, write
from lib.bilevel.result import Progress
from lib.files import report
from lib.files.solution import solution_paths, write_solution
from lib.learning.generators import multiknapsack

KNAPSACK = INSTANCES / "knapsack.ki"


def best_two_of_twelve():
    """PuLP 3 sorts ours_10 before ours_2."""
    model = pulp.LpProblem("sites", pulp.LpMaximize)
    ours, theirs = (
        [model.add_variable(f"{who}_{i}", cat="Binary") for i in range(12)]
        for who in ("ours", "theirs")
    )
    worth = [1, 2, 30, 4, 5, 6, 7, 8, 9, 10, 20, 12]
    model += 100 - pulp.lpDot(worth, theirs)
    model += pulp.lpSum(ours) <= 2, "budget"
    rows = {f"taken_{i}": ours[i] + theirs[i] <= 1 for i in range(12)} | {
        "one": pulp.lpSum(theirs) <= 1
    }
    for name, row in rows.items():
        model += row, name
    return from_pulp(model, theirs, rows, pulp.lpDot(worth, theirs), True), ours, theirs


def test_names_reach_the_result_and_the_pulp_variables():
    problem, ours, theirs = best_two_of_twelve()
    result = solve(problem)
    assert {name for name, value in result.values.items() if value} == {
        "ours_2",
        "ours_10",
        "theirs_11",
    }
    assert (result["ours_10"], result.objective, result.gap) == (1, 88, 0)
    assert [i for i, variable in enumerate(ours + theirs) if variable.varValue] == [2, 10, 23]
    assert "objective 88" in repr(result) and "ours_2 = 1" in repr(result)
    assert evaluate(problem, {"ours_2": 1})["theirs_10"] == 1 and ours[10].varValue == 1


@pytest.mark.parametrize("shorthand", [True, False])
def test_names_and_a_maximum_survive_a_file(tmp_path, shorthand):
    problem = small_knapsack(np.random.default_rng(0), 3)
    names = "site é", "RHS", "*x", "#1", "site_é", "$"
    problem = replace(problem, names=names, sense=-1.0, offset=7.0, f=problem.f + (not shorthand))
    write(problem, tmp_path / "p.mps")
    assert ("IB" in (tmp_path / "p.aux").read_text()) == shorthand
    assert "OBJSENSE" not in (tmp_path / "p.mps").read_text("utf-8")
    again = read(tmp_path / "p.mps")
    assert again.names == ("site_é", "RHS", "_x", "#1", "site_é~2", "_")
    assert solve(again).objective == (result := solve(problem)).objective
    write_solution(result, tmp_path / "p.sol")
    assert read_solution(tmp_path / "p.sol", names) == result.values


def test_evaluate_agrees_with_enumeration_or_says_why_not():
    refused = 0
    for seed in range(40):
        rng = np.random.default_rng(seed)
        problem = tiny_bilevel(rng)
        x = rng.integers(problem.x.lower, problem.x.upper + 1)
        if (cost := enumerated_cost(problem, x)) < np.inf:
            result = evaluate(problem, x)
            assert (result.x.tolist(), result.objective) == (
                x.tolist(),
                pytest.approx(problem.reported(cost)),
            )
        else:
            refused += 1
            with pytest.raises(InputError, match="leader's row|no optimal reply"):
                evaluate(problem, x)
    assert 5 < refused < 35


@pytest.mark.parametrize(
    "x, cause",
    [
        ({"x99": 1}, "named 'x99'"),
        ({"x1": 0.5}, "x1 is 0.5"),
        ([1], "has 20 var"),
        ([1] * 20, "breaks"),
        ("a", "numbers"),
    ],
)
def test_a_bad_decision_is_named(x, cause):
    with pytest.raises(InputError, match=cause):
        solve(read(KNAPSACK), start=x)


def test_a_start_a_gap_and_a_callback():
    problem, gains = multiknapsack(14, np.random.default_rng(0)), []
    best = solve(problem, method="exact", callback=gains.append)
    objectives, bounds = np.array([(gain.objective, gain.bound) for gain in gains], float).T
    assert not (np.diff(objectives) > 0).any() and not (np.diff(bounds) < 0).any()
    assert (gains[-1].objective, gains[-1].gap) == (best.objective, 0)
    early = solve(problem, start=best.values, gap=0.9)
    assert (early.status, early.found_by, early.objective) == ("feasible", "start", best.objective)
    assert 0 < early.gap == pytest.approx(1 - early.bound / early.objective) and early.gap <= 0.9


def test_ctrl_c_in_python_returns_the_best_so_far():
    def interrupt(_):
        raise KeyboardInterrupt

    problem = small_knapsack(np.random.default_rng(0))
    result = solve(problem, callback=interrupt)
    assert (result.message, result.objective) == ("interrupted", enumerated_cost(problem, result.x))


def test_the_command_writes_a_solution_and_starts_from_it(tmp_path):
    table = run_stage(
        tmp_path, "embed_solve", KNAPSACK, "--method", "greedy", "--out", "out"
    ).stdout
    first = read_solution(tmp_path / "out" / "knapsack.sol")
    assert "optimal" not in table and len(first) == 40
    assert re.findall(r"(\w+) = 1", table) == [
        n for n, value in first.items() if value and n[0] == "x"
    ]
    flags = "--start", "out/knapsack.sol", "--out", "out", "--json"
    record = json.loads(run_stage(tmp_path, "embed_solve", KNAPSACK, *flags).stdout)
    written = read_solution(tmp_path / "out" / "knapsack.sol")
    assert written == dict(
        zip(record["x_names"] + record["y_names"], record["x"] + record["y"], strict=True)
    )
    assert read_solution(tmp_path / "out" / "earlier" / "1" / "knapsack.sol") == first
    assert run_stage(tmp_path, "train", "--version").stdout == f"graph4bilo {lib.__version__}\n"
    with pytest.raises(InputError, match="both be written"):
        solution_paths(tmp_path, ["a/p.ki", "b/p.mps.gz"])


@pytest.mark.parametrize(
    "text, cause",
    [
        ("x0\n", "line 1: expected"),
        ("x0 1\nx0 0", "twice"),
        ("x0 1,5", "1,5"),
        ("# a\n", "no values"),
    ],
)
def test_a_bad_solution_file_names_its_fault(tmp_path, text, cause):
    (tmp_path / "p.sol").write_text(text)
    with pytest.raises(InputError, match=f"p.sol: .*{cause}"):
        read_solution(tmp_path / "p.sol")


def test_only_a_long_solve_is_logged(monkeypatch, capsys):
    gain = Progress(0.5, 10.0, 8.0, 0.2, "network")
    with report.gain_log("quick") as log:
        log(gain)
    monkeypatch.setattr(report.threading.Timer, "start", lambda timer: timer.function())
    with report.gain_log("slow") as log:
        log(gain)
    assert capsys.readouterr().err == "slow:    0.50 s  objective 10  bound 8  gap 20%  network\n"
