"""The anchor, the moves and their screens."""

from dataclasses import replace

import games
import numpy as np
import pytest
from helpers import (
    enumerated_cost,
    enumerated_optimum,
    follower_of,
    random_model,
    small_knapsack,
    tiny_bilevel,
)

from lib import from_interdiction, load_model, solve, train
from lib.bilevel.estimates import linear_estimate
from lib.bilevel.leader import Domain
from lib.bilevel.pool import CutPool
from lib.bilevel.sensitivity import Violation, duals_from
from lib.bilevel.solve import Solve
from lib.bilevel.structure import Structure
from lib.core.errors import OutOfTime
from lib.embed.surrogate import surrogate_of
from lib.gnn.model import new_network
from lib.learning.generators import cover, indep, multiknapsack, regulator, shared_rows
from lib.local.cut_descent import descend_on_cuts
from lib.local.dual_start import DualStart
from lib.local.linearisation import SuccessiveLinearisation
from lib.local.moves import dual_scorer, ranked_moves
from lib.local.screen import screen_for
from lib.local.search import LocalSearch


@pytest.mark.parametrize("seed", range(5))
def test_the_leaders_duals_match_finite_differences(seed):
    problem = regulator(5, np.random.default_rng(seed))
    x, follower = np.random.default_rng(seed).uniform(1, 20, 5), follower_of(problem)
    lp = follower.relaxation.at(x, np.inf)
    nearby = np.array([follower.relaxation.at(x + step, np.inf).y for step in 1e-4 * np.eye(5)])
    slopes = -duals_from(follower.structure, lp.duals, lp.y).leader @ problem.follower.on_x
    np.testing.assert_allclose(slopes, (nearby - lp.y) @ problem.g / 1e-4, rtol=1e-3, atol=1e-4)


def test_violation_names_what_a_step_would_displace():
    path = from_interdiction([5, 9, 7], [[1, 1, 0], [0, 1, 1]], 1, 1, 1)
    broken, lost, _ = Violation(Structure(path), np.zeros(3), np.array([1.0, 0, 1])).of(
        np.array([1, 1, 1, 0, 1, 0])
    )
    assert (broken.tolist(), lost.tolist()) == ([1, 0, 1, 0, 2, 0], [5, 0, 7, 0, 12, 0])


@pytest.mark.parametrize("generate", [regulator, indep, shared_rows])
def test_moves_keep_the_leaders_rows_and_are_scored_as_the_forward_pass_would(generate):
    rng = np.random.default_rng(1)
    problem = generate(6, rng)
    model = random_model(problem, rng, target="leader")
    surrogate = surrogate_of(model, follower_of(problem))
    reply = follower_of(problem).reply(
        Domain(Structure(problem), True).best(rng.standard_normal(6))
    )
    moves = ranked_moves(Structure(problem), reply.x, surrogate.score(reply, (), np.inf), 0.15)
    xs = moves.decisions(np.arange(len(moves)))
    assert len(xs) > 3 and all(problem.x.contain(x) for x in xs)
    assert all(problem.meets(problem.leader, x, reply.y) for x in xs)
    costs = xs @ problem.f + surrogate.network.graph.unit * model.predict(
        surrogate.network.graph, xs
    )
    np.testing.assert_allclose(moves.change, costs - reply.cost, atol=1e-8)


@pytest.mark.parametrize("generate", [cover, indep, multiknapsack, shared_rows])
def test_a_screen_rejects_moves_but_none_that_gains(generate):
    rng = np.random.default_rng(2)
    problem = generate(8, rng)
    problem = replace(problem, g=2 * problem.q)
    state, follower = Solve(problem), follower_of(problem)
    screen = screen_for(state)
    for _ in range(6):
        state.repair(Domain(Structure(problem), True).best(rng.standard_normal(8)))
    for reply in (replies := list(state.replies.values())):
        screen.add(reply)
    screen.threshold = replies[0].cost
    moves = ranked_moves(Structure(problem), replies[0].x, linear_estimate(problem.f), 0.4)
    rejected = np.setdiff1d(np.arange(len(moves)), list(screen.passed(moves, moves.change)))
    assert len(rejected)
    for x in moves.decisions(rejected[:40]):
        assert (reply := follower.reply(x)) is None or reply.cost >= screen.threshold - 1e-6


def test_the_search_leaves_local_optima():
    for seed in range(15):
        problem = tiny_bilevel(np.random.default_rng(seed), coupled=False)
        state = Solve(problem)
        if (x := Domain(Structure(problem), True).nearest_zero()) is not None:
            state.repair(x)
            assert not LocalSearch(state, dual_scorer(state.follower)).run()
            assert problem.reported(state.cost) == pytest.approx(enumerated_optimum(problem)), seed


def test_the_shipped_weights_beat_untrained_ones_under_the_same_search():
    shipped = load_model()
    network = new_network(shipped.settings, shipped.inputs)
    network.initialise(np.random.default_rng(0))
    for generate, n in ((cover, 40), (indep, 40), (regulator, 8)):
        problems = [generate(n, np.random.default_rng([seed, 0, 0, 1])) for seed in range(3)]
        trained, untrained = (
            sum(solve(problem, model, refine=10, walk=0).objective for problem in problems)
            for model in (shipped, replace(shipped, weights=network.weights))
        )
        assert trained < untrained - 0.01 * abs(untrained), generate


def test_training_on_files_starts_from_the_shipped_weights_unless_it_is_the_control():
    problem, shipped = small_knapsack(np.random.default_rng(0)), load_model().weights
    tuned, control = (train([problem], groups=2, epochs=epochs) for epochs in (1, 0))
    assert np.abs(tuned.weights - shipped).max() < 0.02 < np.abs(control.weights - shipped).mean()
    result = solve(problem, tuned, refine=0)
    assert result.objective == result.network_objective == enumerated_cost(problem, result.x)


def test_descent_on_cuts_repairs_only_decisions_that_no_known_cut_rules_out():
    problem = cover(20, np.random.default_rng(0))
    state = Solve(problem)
    pool, first = CutPool(state), state.repair(np.zeros(len(problem.x)))
    descend_on_cuts(state, pool, first.x, np.inf)
    replies = list(state.replies.values())
    assert len(replies) > 2 and state.cost < first.cost
    for count, reply in enumerate(replies[1:], 1):
        bound = pool.at(reply.x)[:count].max(axis=0).sum()
        assert bound < min(earlier.cost for earlier in replies[:count]) and bound <= reply.cost


def test_successive_linearisation_reaches_optima_that_the_roots_duals_miss():
    missed = 0
    for seed in range(12):
        problem, _, _, costs = games.valued(games.switching, seed)
        DualStart().run(search := Solve(problem), np.inf)
        missed += search.cost > costs.min() + 1e-6
        SuccessiveLinearisation().run(search, np.inf)
        assert search.cost == pytest.approx(costs.min()), seed
    assert missed >= 2


def test_a_root_that_runs_out_of_time_keeps_the_point_that_it_has_reached(monkeypatch):
    relaxation = follower_of(indep(30, np.random.default_rng(0))).relaxation
    solve_at, points = relaxation.at, []

    def two_in_time(x, deadline):
        if len(points) == 2:
            raise OutOfTime
        points.append(x)
        return solve_at(x, deadline)

    monkeypatch.setattr(relaxation, "at", two_in_time)
    with pytest.raises(OutOfTime):
        relaxation.root(deadline=0)
    assert relaxation.root().x is points[1]
