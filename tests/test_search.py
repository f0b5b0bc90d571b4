"""The anchor, the moves and their screens."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import enumerated_cost, enumerated_optimum, random_model, small_knapsack, tiny_bilevel

from lib import from_interdiction, load_model, solve, train
from lib.bilevel.interdiction import follower_of
from lib.bilevel.leader import Domain, linear_estimate
from lib.bilevel.sensitivity import Strain, duals_from
from lib.bilevel.state import State
from lib.embed.surrogate import Guide
from lib.gnn.model import new_network
from lib.learning.generators import cover, indep, multiknapsack, regulator, shared_rows
from lib.local.moves import price_scorer, ranked_moves
from lib.local.screen import screen_for
from lib.local.search import LocalSearch


@pytest.mark.parametrize("seed", range(5))
def test_the_leaders_duals_match_finite_differences(seed):
    problem = regulator(5, np.random.default_rng(seed))
    x, follower = np.random.default_rng(seed).uniform(1, 20, 5), follower_of(problem)
    prices, y = follower.prices(x, np.inf)
    nearby = np.array([follower.prices(x + step, np.inf)[1] for step in 1e-4 * np.eye(5)])
    slopes = -duals_from(problem, prices, y).leader @ problem.follower.on_x
    np.testing.assert_allclose(slopes, (nearby - y) @ problem.g / 1e-4, rtol=1e-3, atol=1e-4)


def test_strain_names_what_a_step_would_displace():
    path = from_interdiction([5, 9, 7], [[1, 1, 0], [0, 1, 1]], 1, 1, 1)
    broken, lost, _ = Strain(path, np.zeros(3), np.array([1.0, 0, 1])).of(
        np.array([1, 1, 1, 0, 1, 0])
    )
    assert (broken.tolist(), lost.tolist()) == ([1, 0, 1, 0, 2, 0], [5, 0, 7, 0, 12, 0])


@pytest.mark.parametrize("generate", [regulator, indep, shared_rows])
def test_moves_keep_the_leaders_rows_and_are_scored_as_the_forward_pass_would(generate):
    rng = np.random.default_rng(1)
    problem = generate(6, rng)
    guide = Guide(problem, random_model(problem, rng, target="leader"))
    reply = follower_of(problem).reply(Domain(problem, True).best(rng.standard_normal(6)))
    moves = ranked_moves(problem, reply.x, guide.score(reply, np.inf), 0.15)
    xs = moves.decisions(np.arange(len(moves)))
    assert len(xs) > 3 and all(problem.x.contain(x) for x in xs)
    assert all(problem.meets(problem.leader, x, reply.y) for x in xs)
    costs = xs @ problem.f + guide.graph.unit * guide.model.predict(guide.graph, xs)
    np.testing.assert_allclose(moves.change, costs - reply.cost, atol=1e-8)


@pytest.mark.parametrize("generate", [cover, indep, multiknapsack, shared_rows])
def test_a_screen_rejects_moves_but_none_that_gains(generate):
    rng = np.random.default_rng(2)
    problem = generate(8, rng)
    problem = replace(problem, g=2 * problem.q)
    state, follower = State(problem), follower_of(problem)
    screen = screen_for(state)
    for _ in range(6):
        state.repair(Domain(problem, True).best(rng.standard_normal(8)))
    for reply in (replies := list(state.replies.values())):
        screen.add(reply)
    screen.threshold = replies[0].cost
    moves = ranked_moves(problem, replies[0].x, linear_estimate(problem.f), 0.4)
    rejected = np.setdiff1d(np.arange(len(moves)), list(screen.passed(moves, moves.change)))
    assert len(rejected)
    for x in moves.decisions(rejected[:40]):
        assert (reply := follower.reply(x)) is None or reply.cost >= screen.threshold - 1e-6


def test_the_search_leaves_local_optima():
    for seed in range(15):
        problem = tiny_bilevel(np.random.default_rng(seed), coupled=False)
        state = State(problem)
        if (x := Domain(problem, True).nearest_zero()) is not None:
            state.repair(x)
            assert not LocalSearch(state, price_scorer(problem)).run()
            assert problem.reported(state.cost) == pytest.approx(enumerated_optimum(problem)), seed


def test_the_shipped_weights_beat_untrained_ones_under_the_same_search():
    shipped = load_model()
    network = new_network(shipped.settings, shipped.inputs)
    network.initialise(np.random.default_rng(0))
    for generate, n in ((cover, 40), (indep, 40), (regulator, 8)):
        problems = [generate(n, np.random.default_rng([seed, 0, 0, 1])) for seed in range(3)]
        trained, untrained = (
            sum(solve(problem, model, refine=10).objective for problem in problems)
            for model in (shipped, replace(shipped, weights=network.weights))
        )
        assert trained < untrained - 0.01 * abs(untrained), generate


def test_training_on_files_starts_from_the_shipped_weights_unless_it_is_the_control():
    problem, shipped = small_knapsack(np.random.default_rng(0)), load_model().weights
    tuned, control = (train([problem], groups=2, epochs=epochs) for epochs in (1, 0))
    assert np.abs(tuned.weights - shipped).max() < 0.02 < np.abs(control.weights - shipped).mean()
    result = solve(problem, tuned, refine=0)
    assert result.objective == result.network_objective == enumerated_cost(problem, result.x)
