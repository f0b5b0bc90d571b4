"""The questions that follow a solve, each against enumeration."""

import json
import pickle
import re
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pulp
import pytest
from helpers import (
    INSTANCES,
    enumerated_cost,
    enumerated_optimum,
    grid,
    holds,
    run_stage,
    small_knapsack,
    tiny_bilevel,
)
from scipy import optimize

from lib import (
    Follower,
    InputError,
    evaluate,
    from_arrays,
    from_pulp,
    product,
    read,
    solve,
    write,
    write_solution,
)
from lib.questions import pessimistic
from lib.questions.check import check


def optimal_replies(problem, x):
    ys = grid(problem.y)
    ys = ys[holds(problem.follower, x, ys)]
    return ys[ys @ problem.q >= (ys @ problem.q).max(initial=-np.inf) - 1e-9]


def worst_cost(problem, x):
    ys = optimal_replies(problem, x)
    if not len(ys) or not holds(problem.leader, x, ys).all():
        return np.inf
    return problem.f @ x + (ys @ problem.g).max()


def worst_cost_by_lp(problem, x):
    """For a continuous follower, by SciPy."""
    rows, bounds = problem.follower, np.column_stack([problem.y.lower, problem.y.upper])
    matrix, limit = rows.on_y.toarray(), rows.limit - rows.on_x @ x
    if (best := optimize.linprog(-problem.q, matrix, limit, bounds=bounds)).status:
        return np.inf
    tied = np.vstack([matrix, -problem.q]), np.append(limit, best.fun + 1e-10)
    *uses, cost = (
        -optimize.linprog(-direction, *tied, bounds=bounds).fun
        for direction in [*problem.leader.on_y.toarray(), problem.g]
    )
    fits = (problem.leader.on_x @ x + uses <= problem.leader.limit + 1e-7).all()
    return problem.f @ x + cost if fits else np.inf


def assert_is_least(result, problem, costs):
    if min(costs) == np.inf:
        assert result.status == "infeasible"
    else:
        assert result.status == "optimal"
        assert result.objective == pytest.approx(problem.reported(min(costs)), abs=1e-5)


def with_lp_follower(problem):
    return replace(problem, y=replace(problem.y, integer=np.zeros(len(problem.y), bool)))


def test_the_worst_objective_is_that_of_the_worst_optimal_reply():
    differing = 0
    for seed in range(60):
        problem = tiny_bilevel(np.random.default_rng([1, seed]))
        if (result := solve(problem, method="exact")).x is None:
            assert result.worst_objective is result.follower_objective is None
            continue
        ys = optimal_replies(problem, result.x)
        worst = problem.reported(problem.f @ result.x + (ys @ problem.g).max())
        assert result.worst_objective == pytest.approx(worst)
        assert ("against you" in repr(result)) == (worst != result.objective)
        assert ("breaks row" in repr(result)) != holds(problem.leader, result.x, ys).all()
        differing += worst != result.objective
    assert differing > 5


@pytest.mark.parametrize("weights", [True, False])
def test_pessimistic_ties_with_an_integer_follower(weights, monkeypatch):
    if not weights:
        monkeypatch.setattr(pessimistic, "lexicographic", lambda *_: None)
    differing = 0
    for seed in range(30):
        problem = tiny_bilevel(np.random.default_rng([2, seed]))
        result = solve(problem, method="exact", ties="pessimistic")
        assert_is_least(result, problem, [worst_cost(problem, x) for x in grid(problem.x)])
        if result.x is not None:
            again = evaluate(problem, result, ties="pessimistic")
            assert again.objective == result.objective == result.worst_objective
        differing += result.objective != enumerated_optimum(problem)
    assert differing > 2


def test_pessimistic_ties_with_an_lp_follower():
    differing = 0
    for seed in range(15):
        problem = with_lp_follower(tiny_bilevel(np.random.default_rng([3, seed])))
        result = solve(problem, method="exact", ties="pessimistic")
        assert_is_least(result, problem, [worst_cost_by_lp(problem, x) for x in grid(problem.x)])
        differing += result.objective != solve(problem, method="exact").objective
    assert differing > 1


def toll_road(whole):
    """A driver pays the toll, or takes a road that is 4 longer."""
    model = pulp.LpProblem("toll", pulp.LpMaximize)
    toll = model.add_variable("toll", 0, 9, "Integer" if whole else "Continuous")
    used = model.add_variable("used", cat="Binary")
    model += (paid := product(model, toll, used))
    driver = Follower([used], [], paid + 4 * (1 - used) + 10 + 2 * toll)
    return from_pulp(model, followers=[driver]), toll


def test_pessimistic_ties_with_products():
    problem, toll = toll_road(whole=True)
    result = solve(problem)
    assert (result.objective, result.worst_objective, result[toll]) == (4, 0, 4)
    assert result.follower_objective == 4 + 10 + 2 * 4
    result = solve(problem, ties="pessimistic")
    assert (result.status, result.objective) == ("optimal", 3)
    with pytest.raises(InputError, match="whole and bounded prices"):
        solve(toll_road(whole=False)[0], ties="pessimistic")


@pytest.mark.parametrize(
    ("ties", "cost"), [("optimistic", enumerated_cost), ("pessimistic", worst_cost)]
)
def test_alternatives_are_the_best_distinct_decisions(ties, cost):
    for seed in range(15):
        rng = np.random.default_rng([4, seed])
        problem = tiny_bilevel(rng) if seed % 5 else small_knapsack(rng, 5)
        costs = np.sort([cost(problem, x) for x in grid(problem.x)])[:4]
        result = solve(problem, method="exact", alternatives=4, ties=ties)
        assert_is_least(result, problem, costs)
        listed = result.alternatives
        expected = [problem.reported(each) for each in costs if each < np.inf]
        assert [each.objective for each in listed] == pytest.approx(expected)
        assert [problem.reported(cost(problem, each.x)) for each in listed] == pytest.approx(
            expected
        )
        assert len({tuple(each.x) for each in listed}) == len(listed)


def test_alternatives_without_a_proof_are_not_optimal():
    rng = np.random.default_rng(0)
    result = solve(small_knapsack(rng, 12), method="gnn", refine=3, alternatives=3)
    assert result.status == "feasible" and len(result.alternatives) == 3


def test_a_start_never_changes_the_optimum_of_a_changed_problem():
    for seed in range(24):
        rng = np.random.default_rng([5, seed])
        problem = tiny_bilevel(rng, coupled=bool(seed % 2))
        result = solve(problem, method="exact")
        for _ in range(3):
            name = rng.choice(np.append(problem.leader.names, problem.follower.names))
            problem = problem.with_limit(name, int(rng.integers(-3, 4)))
            result = solve(problem, method="exact", start=pickle.loads(pickle.dumps(result)))
            assert_is_least(result, problem, [enumerated_cost(problem, x) for x in grid(problem.x)])


def test_a_start_keeps_its_bound_where_that_holds():
    problem = small_knapsack(np.random.default_rng(0), 30)
    proved, budget = solve(problem), problem.leader.limit[0]
    again = solve(problem, method="gnn", start=proved)
    assert (again.status, again.bound, again.follower_solves) == ("optimal", proved.bound, 0)
    less, more = (
        solve(problem.with_limit("budget", budget * share), start=proved, refine=0)
        for share in (0.5, 1.3)
    )
    assert less.bound == proved.bound < less.objective
    assert more.bound is None or more.bound <= more.objective < proved.objective


def two_variables(rows, own, objective=(1, 1), top=5):
    """x and y are whole. The follower maximises y, and has the rows that are named in `own`."""
    names, numbers = list(rows), np.array(list(rows.values()))
    return from_arrays(
        numbers[:, :2],
        row_lower=numbers[:, 2],
        row_upper=numbers[:, 3],
        upper=[5, top],
        integer=True,
        objective=objective,
        follower_columns=[1],
        follower_rows=[names.index(name) for name in own],
        follower_objective=[1],
        follower_maximises=True,
        names=["x", "y"],
        row_names=names,
    )


SPARE = {"wide": (1, 0, -np.inf, 9), "loose": (1, 1, 0, np.inf)}
INFEASIBLE = {
    r"^the leader's rows clash.* rows (few, many|many, few)$": two_variables(
        SPARE | {"many": (1, 0, 3, np.inf), "few": (1, 0, -np.inf, 2)}, ["loose"]
    ),
    r"^the rows of both levels clash.* rows many, room$": two_variables(
        SPARE | {"many": (1, 0, 3, np.inf), "room": (1, 1, -np.inf, 2)}, ["loose", "room"]
    ),
    r"^the follower has no reply.* row half$": two_variables(
        SPARE | {"half": (0, 2, 3, 3)}, ["loose", "half"]
    ),
    r"^the follower has no optimal reply.* unbounded$": two_variables(SPARE, ["loose"], top=np.inf),
    r"^no optimal reply meets the leader's row cap\. Was it meant to be": two_variables(
        SPARE | {"cap": (0, 1, -np.inf, 3)}, []
    ),
}


@pytest.mark.parametrize("cause", INFEASIBLE)
def test_each_cause_of_infeasibility_is_named(cause):
    result = solve(INFEASIBLE[cause])
    assert result.status == "infeasible" and re.search(cause, result.message), result.message


def test_the_named_rows_clash_and_each_is_needed():
    explained = 0
    for seed in range(150):
        problem = tiny_bilevel(np.random.default_rng([6, seed]))
        if enumerated_optimum(problem) is not None:
            continue
        message = solve(problem, method="exact").message
        named, leader = re.findall(r"\br\d+", message), problem.leader

        def has_solution(names, problem=problem, message=message, leader=leader):
            if "optimal reply" in message:
                kept = np.isin(leader.names, names) | ~leader.has_y
                return enumerated_optimum(replace(problem, leader=leader[kept])) is not None
            levels = [rows[np.isin(rows.names, names)] for rows in (leader, problem.follower)]
            ys = grid(problem.y)
            return any(
                (holds(levels[0], x, ys) & holds(levels[1], x, ys)).any() for x in grid(problem.x)
            )

        assert named and not has_solution(named)
        assert all(has_solution([other for other in named if other != name]) for name in named)
        explained += 1
    assert explained > 10


def test_evaluate_names_the_broken_row_and_the_amount():
    rows = {"few": (1, 0, -np.inf, 3), "cap": (0, 1, -np.inf, 3), "link": (-1, 1, -np.inf, 3)}
    problem = two_variables(rows | {"least": (2, 0, 1, np.inf)}, ["link", "least"])
    for x, cause in {
        5: "row few by 2",
        2: "row cap by 2 or more",
        0: "cannot meet row least",
    }.items():
        with pytest.raises(InputError, match=cause):
            evaluate(problem, [x])
        with pytest.raises(InputError, match=cause):
            solve(problem, start={"x": x})


def test_limits_and_senses_are_the_users_own_also_after_a_file(tmp_path):
    rows = {"at least": (1, 0, 1, np.inf), "link": (-1, 1, -np.inf, 0), "range": (1, 1, 0, 20)}
    problem = two_variables(rows, ["link"])
    with pytest.raises(InputError, match="is a range"):
        problem.with_limit("range", 3)
    with pytest.raises(InputError, match="did you mean 'link'"):
        problem.with_limit("lnik", 3)
    write(problem, tmp_path / "p.mps")
    for each in (problem, read(tmp_path / "p.mps")):
        result = solve(each.with_limit("at least", 3).with_limit("link", 1))
        assert (result["x"], result["y"], result.follower_objective) == (3, 4, 4)
    assert solve(problem)["x"] == 1


def test_the_command_gives_the_same_answers(tmp_path):
    path = INSTANCES / "depot.mps"
    flags = "--ties", "pessimistic", "--alternatives", 3, "--method", "exact"
    printed = json.loads(run_stage(tmp_path, "embed_solve", path, "--json", *flags).stdout)
    own = solve(read(path), ties="pessimistic", alternatives=3, method="exact").to_dict()
    assert list(printed) == ["instance", *own] and len(own["alternatives"]) == 3
    for key in ("status", "objective", "worst_objective", "follower_objective"):
        assert printed[key] == own[key]
    assert [each["objective"] for each in printed["alternatives"]] == [
        each["objective"] for each in own["alternatives"]
    ]


def test_check_accepts_a_solution_and_names_each_fault(tmp_path):
    problem = two_variables({"link": (-1, 1, -np.inf, 0), "some": (1, 0, 2, np.inf)}, ["link"])
    write(problem, tmp_path / "p.mps")
    write_solution(solve(problem), tmp_path / "p.sol")
    assert "holds" in run_stage(tmp_path, "embed_solve", "p.mps", "--check", "p.sol").stdout
    for text, fault in {
        "# objective 2\nx 2\ny 0\n": "not optimal: the follower gets 0, but can get 2",
        "# objective 3\nx 2\ny 2\n": "the objective is 4, not 3",
        "x 2\ny 3\n": "follower's row link by 1",
    }.items():
        (tmp_path / "bad.sol").write_text(text)
        assert (
            fault
            in run_stage(tmp_path, "embed_solve", "p.mps", "--check", "bad.sol", status=2).stderr
        )


def test_check_agrees_with_enumeration():
    verdicts = set()
    for seed in range(40):
        rng = np.random.default_rng([7, seed])
        problem = tiny_bilevel(rng).frozen()
        x = rng.choice(grid(problem.x))
        best = optimal_replies(problem, x)
        y = rng.choice(best if len(best) and seed % 2 else grid(problem.y))
        is_solution = (best == y).all(axis=1).any() and holds(problem.leader, x, y[None])[0]
        values = dict(zip(problem.x_names + problem.y_names, [*x, *y], strict=True))
        with nullcontext() if is_solution else pytest.raises(InputError):
            check(problem, values, None, pessimistic=False, deadline=np.inf)
        verdicts.add(bool(is_solution))
    assert verdicts == {True, False}


def with_idle_variable(top, idle_top, objective):
    """The follower raises a continuous y to `top`, and does not care about the whole z."""
    return from_arrays(
        [[-1, 1, 0]],
        row_upper=top,
        upper=[1, top, idle_top],
        integer=[True, False, True],
        objective=objective,
        follower_columns=[1, 2],
        follower_rows=[0],
        follower_objective=[-1, 0],
    )


def test_a_large_continuous_value_does_not_hide_a_small_tie():
    problem = with_idle_variable(5e6, 1, [1, 1, 3])
    assert solve(problem, method="exact").worst_objective == 5e6 + 3
    assert solve(problem, method="exact", ties="pessimistic").objective == 5e6 + 3


def test_a_tie_that_pays_the_leader_without_limit_leaves_the_worst_finite():
    problem = with_idle_variable(1, np.inf, [1, 0, -1])
    assert solve(problem, method="exact").status == "unbounded"
    assert evaluate(problem, [0], ties="pessimistic").objective == 0
    assert solve(problem, method="exact", ties="pessimistic").objective == 0


def test_a_pessimistic_start_does_not_pass_for_an_optimistic_reply():
    problem = with_idle_variable(1, 1, [1, 0, 3])
    start = evaluate(problem, [0], ties="pessimistic")
    assert (start.objective, solve(problem, start=start, refine=0).objective) == (3, 0)


def test_ctrl_c_between_two_solves_keeps_what_was_found(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("lib.questions.alternatives._without", interrupt)
    monkeypatch.setattr(pessimistic, "_with_level", interrupt)
    for options in ({"alternatives": 2}, {"ties": "pessimistic"}):
        result = solve(with_idle_variable(1, 1, [1, 0, 3]), method="exact", **options)
        assert (result.status, result.message) == ("feasible", "interrupted")


def test_check_allows_for_eight_printed_digits_and_no_more():
    problem = from_arrays(
        [[1, 1]],
        row_upper=1000,
        upper=[2998 / 3, 9],
        objective=[-1, 0],
        follower_columns=[1],
        follower_rows=[0],
        follower_objective=[-1],
    )
    for x in (999.33333, 999.33334):
        check(problem, {"x0": x, "y0": 0.66666667}, -999.33333, False, np.inf)
    with pytest.raises(InputError, match="not optimal"):
        check(problem, {"x0": 999.33333, "y0": 0.66}, None, False, np.inf)


def test_an_unbounded_optimistic_problem_proves_nothing_of_the_pessimistic_one(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(pessimistic, "_with_level", interrupt)
    result = solve(with_idle_variable(1, np.inf, [1, 0, -1]), method="exact", ties="pessimistic")
    assert (result.status, result.message) == ("unknown", "interrupted")
