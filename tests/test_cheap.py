"""Cheap replies, the walk and the search on them, and learning on the instance at hand."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import decisions, follower_of, small_knapsack

from lib import load_model, solve
from lib.bilevel.solve import Solve
from lib.embed.surrogate import surrogate_of
from lib.gnn.model import new_network
from lib.learning.generators import assignment, cover, indep, multiknapsack
from lib.local import cheap_search
from lib.local.cheap import CheapFollower, CheapSolve
from lib.local.moves import dual_scorer
from lib.local.walk import walk
from lib.portfolio.ranking import Ranking


def random_decision(problem, rng, count=3):
    return 1.0 * (rng.permutation(len(problem.x)) < count)


def untrained():
    shipped = load_model()
    network = new_network(shipped.settings, shipped.inputs)
    network.initialise(np.random.default_rng(0))
    return replace(shipped, weights=network.weights)


@pytest.mark.parametrize(("family", "n"), [(indep, 40), (assignment, 5), (multiknapsack, 25)])
def test_a_heuristic_reply_is_feasible_and_nearly_optimal(family, n):
    rng = np.random.default_rng(0)
    follower = follower_of(problem := family(n, rng))
    cheap = CheapFollower(follower)
    for _ in range(5):
        reply = cheap.reply(x := random_decision(problem, rng), np.inf)
        assert problem.y.contain(reply.y) and problem.meets(problem.follower, x, reply.y)
        optimum = follower.reply(x).value
        assert 0.98 * optimum <= reply.value <= optimum


def test_any_other_cheap_reply_is_the_relaxations():
    rng = np.random.default_rng(0)
    problem = cover(15, rng)
    relaxed = replace(problem, y=replace(problem.y, integer=0 * problem.y.integer > 0))
    reply = CheapFollower(follower_of(problem)).reply(x := random_decision(problem, rng), np.inf)
    assert reply.value == pytest.approx(follower_of(relaxed).reply(x).value)


def test_a_cheap_incumbent_never_reaches_the_exact_solve():
    exact = Solve(small_knapsack(np.random.default_rng(0)))
    start = np.zeros(len(exact.problem.x))
    assert CheapSolve(exact).repair(start) is not None
    assert walk(exact, dual_scorer(exact.follower), start, 5).any()
    assert exact.best is None and not exact.replies


def test_the_walk_improves_the_networks_own_decision_for_two_exact_replies():
    problems = [indep(50, np.random.default_rng([seed, 0, 0, 1])) for seed in range(2)]
    first, walked, blind = (
        [solve(problem, model, refine=0, walk=steps) for problem in problems]
        for model, steps in ((None, 0), (None, 25), (untrained(), 25))
    )
    assert all(r.follower_solves <= 2 and r.objective == r.network_objective for r in walked)
    totals = [sum(result.objective for result in results) for results in (first, walked, blind)]
    assert totals[1] < 0.99 * min(totals[0], totals[2])


@pytest.mark.parametrize("method", ["auto", "exact", "gnn"])
def test_the_cheap_search_reports_only_exact_replies(method, monkeypatch):
    monkeypatch.setattr(cheap_search, "DEAR_SECONDS", 0)
    problem = multiknapsack(9, np.random.default_rng(1))
    follower = follower_of(problem)
    optimum = min(follower.reply(x).cost for x in decisions(problem))
    result = solve(problem, method=method, time_limit=2)
    assert result.objective == follower.reply(result.x).cost == optimum


def test_refitting_lessens_the_error_on_moves_that_it_has_not_seen():
    rng = np.random.default_rng(0)
    follower = follower_of(problem := small_knapsack(rng, 40))
    anchor = follower.reply(random_decision(problem, rng, 10))
    variables, steps = np.arange(40), 1 - 2 * anchor.x
    moves = 1.0 * (rng.random((400, 40)) < 0.05)
    replies = [follower.reply(anchor.x + steps * move) for move in moves]
    finite = [replace(reply, cost=reply.value) for reply in (anchor, *replies)]
    model = untrained()
    surrogate, weights, errors = surrogate_of(model, follower), model.network.weights.copy(), []
    for known in ([], finite[1:301]):
        estimate = surrogate.score(replace(finite[0]), known, np.inf)(variables, steps, moves[300:])
        errors.append(np.abs(estimate - [r.value - anchor.value for r in replies[300:]]).mean())
    assert errors[1] < 0.6 * errors[0]
    assert np.array_equal(model.network.weights, weights)  # the user's model stays as it is


def test_a_network_that_gains_nothing_loses_its_place():
    state, calls = Solve(small_knapsack(np.random.default_rng(0)), 10), []
    ranking, reply = Ranking(state), state.repair(np.zeros(7))
    ranking.network = lambda *_: calls.append(1)
    for spent, gains, expected in ((0.3, 0, 1), (0.6, 1, 2), (1.5, 1, 3), (2.0, 1, 3)):
        state.notes.timings["network"], state.notes.ranked_gains = spent, gains
        ranking(reply, [], np.inf)
        assert len(calls) == expected
