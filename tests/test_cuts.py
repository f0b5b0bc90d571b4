"""Each kind of cut holds at every bilevel-feasible point of small problems, and bites elsewhere.

A solve cannot show this: its bound never rises above the incumbent, which hides an invalid cut.
"""

import numpy as np
import pytest
from helpers import follower_of, grid, holds, tiny_bilevel
from scipy import optimize, sparse

from lib import from_arrays
from lib.bilevel import cuts
from lib.bilevel.cuts import add_reply_cut
from lib.bilevel.leader import high_point
from lib.bilevel.solve import Solve
from lib.bilevel.structure import Structure
from lib.core.problem import Reply
from lib.exact.directions import Directions, undominated
from lib.exact.masters import ReplyMaster


def optimal_replies(problem):
    """Every (x, y) in which y is optimal for the follower, by enumeration."""
    ys = grid(problem.y)
    for x in grid(problem.x):
        feasible = ys[holds(problem.follower, x, ys)]
        values = feasible @ problem.q
        for y in feasible[values >= values.max(initial=-np.inf) - 1e-9]:
            yield Reply(x, y, problem.q @ y, problem.f @ x + problem.g @ y)


def solutions(problem, replies):
    return [reply for reply in replies if holds(problem.leader, reply.x, reply.y[None])[0]]


def admits(model, x, y):
    """Whether some values of the cuts' own variables go with this point."""
    point, lower, upper = np.append(x, y), model.lower.copy(), model.upper.copy()
    lower[: len(point)] = upper[: len(point)] = point
    rows = optimize.LinearConstraint(model.matrix, model.low, model.high)
    bounds = optimize.Bounds(lower, upper)
    return optimize.milp(
        0 * lower, integrality=model.integer, bounds=bounds, constraints=rows
    ).success


def cut_off(model, points):
    return sum(not admits(model, reply.x, reply.y) for reply in points)


def general_problems():
    return [tiny_bilevel(np.random.default_rng(seed)) for seed in range(14)]


def interdiction_problems():
    """Packings, and followers in which one item makes room for others."""
    for seed in range(8):
        rng = np.random.default_rng(seed)
        least = 0 if seed < 2 else -4
        use, profit = rng.integers(least, 6, (2, 4)), rng.integers(least, 9, 4)
        yield from_arrays(
            np.block([[np.zeros((2, 4)), use], [np.eye(4), np.eye(4)]]),
            row_upper=[*rng.integers(0, 6, 2), 1, 1, 1, 1],
            upper=1,
            integer=True,
            objective=[0] * 4 + [*profit],
            follower_columns=range(4, 8),
            follower_rows=range(6),
            follower_objective=profit,
            follower_maximises=True,
        )


def with_reply_cuts(problem, follower, replies):
    model, x, y = high_point(problem)
    for reply in replies:
        add_reply_cut(follower, model, x, y, reply, np.inf)
    return model


def general_follower(problem):
    follower = follower_of(problem)
    follower.structure.interdiction = None
    return follower


def lost_to_value_cuts():
    for problem in general_problems():
        replies = list(optimal_replies(problem))
        model = with_reply_cuts(problem, general_follower(problem), replies)
        yield cut_off(model, solutions(problem, replies))


def lost_to_interdiction_cuts():
    for problem in interdiction_problems():
        replies, follower = list(optimal_replies(problem)), follower_of(problem)
        assert follower.structure.interdiction.allows_zero
        yield cut_off(with_reply_cuts(problem, follower, replies), replies)


def with_direction_cuts(problem):
    """For every step between two values of y that earns."""
    master, ys = ReplyMaster(Solve(problem), problem.variables, 0.0), grid(problem.y)
    steps = np.unique((ys[:, None] - ys).reshape(-1, len(problem.y)), axis=0)
    if (earning := steps @ problem.q > 1e-9).any():
        master.add_directions(sparse.csr_array(steps[earning]))
    return master.model


def lost_to_direction_cuts():
    for problem in general_problems():
        yield cut_off(with_direction_cuts(problem), solutions(problem, optimal_replies(problem)))


@pytest.mark.parametrize(
    "lost", [lost_to_value_cuts, lost_to_interdiction_cuts, lost_to_direction_cuts]
)
def test_no_solution_is_cut_off(lost):
    assert not any(lost())


def escapes_need_one_more(monkeypatch):
    real = cuts._escapes
    monkeypatch.setattr(cuts, "_escapes", lambda *given: (real(*given)[0], real(*given)[1] + 1))


def nothing_leans_on_a_blocked_item(monkeypatch):
    monkeypatch.setattr(
        "lib.bilevel.interdiction_cuts.dependants", lambda _, y, used: np.eye(len(used))
    )


def rows_rule_out_a_step_too_late(monkeypatch):
    def obstacles(self, W, real=Directions.obstacles):
        direction, row, threshold = real(self, W)
        return direction, row, threshold + self.units[row]

    monkeypatch.setattr(Directions, "obstacles", obstacles)


@pytest.mark.parametrize(
    "lost, break_it",
    [
        (lost_to_value_cuts, escapes_need_one_more),
        (lost_to_interdiction_cuts, nothing_leans_on_a_blocked_item),
        (lost_to_direction_cuts, rows_rule_out_a_step_too_late),
    ],
)
def test_a_cut_that_is_broken_on_purpose_is_noticed(lost, break_it, monkeypatch):
    break_it(monkeypatch)
    assert any(lost())


def test_a_reply_cuts_off_each_worse_one_at_its_own_decision():
    worse = 0
    for problem in [*general_problems()[:5], *interdiction_problems()][:8]:
        for reply in list(optimal_replies(problem))[:2]:
            model, ys = with_reply_cuts(problem, follower_of(problem), [reply]), grid(problem.y)
            for y in ys[
                holds(problem.follower, reply.x, ys) & (ys @ problem.q < reply.value - 1e-9)
            ]:
                assert not admits(model, reply.x, y)
                worse += 1
    assert worse > 20


def test_a_no_good_cut_removes_one_value_of_the_linking_variables_alone():
    for problem in general_problems()[:6]:
        model, x, _ = high_point(problem)
        points = solutions(problem, optimal_replies(problem))
        for gone in points[:1]:
            cuts.add_no_good_cut(model, x, Structure(problem), gone.x)
            for point in points:
                differs = (point.x != gone.x)[Structure(problem).linking].any()
                assert admits(model, point.x, point.y) == differs


def test_dominated_columns_keep_every_optimal_reply():
    fixed = 0
    for problem in general_problems():
        box = undominated(problem)
        fixed += (problem.y.free & ~box.free).sum()
        assert all(box.contain(reply.y) for reply in optimal_replies(problem))
    assert fixed > 0


def test_the_kkt_rows_admit_the_optimum_of_an_lp_follower_and_no_worse_point():
    for seed in range(8):
        rng = np.random.default_rng(seed)
        use = rng.integers(0, 6, (3, 4)) * [1, 1, 1, -1]
        on_x, profit = rng.integers(-2, 3, (3, 2)), rng.integers(1, 9, 4) * [1, 1, 1, -1]
        problem = from_arrays(
            np.hstack([on_x, use]),
            row_upper=8,
            upper=2,
            objective=1,
            follower_columns=range(2, 6),
            follower_rows=range(3),
            follower_objective=profit,
            follower_maximises=True,
        )
        master = ReplyMaster(Solve(problem), problem.variables, 0.0)
        master.prepare()
        for x in 2 * rng.random((3, 2)):
            best = optimize.linprog(-profit, use, 8 - on_x @ x, bounds=(0, 2)).x
            assert admits(master.model, x, best)
            assert not best.any() or not admits(master.model, x, 0.9 * best)
