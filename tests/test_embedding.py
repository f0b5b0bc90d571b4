from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pulp
import pytest
from helpers import SETTINGS, decisions, grid, holds, random_model, small_knapsack, tiny_bilevel

from embed_solve import NetworkSolve
from gen_data import make_dataset
from lib import add_network, load_model, solve
from lib.bilevel.solve import Solve
from lib.bilevel.structure import Structure
from lib.gnn.model import graph_of
from lib.learning.families import FAMILIES
from lib.learning.run import Run
from lib.solvers.cbc import _packaged_cbc
from lib.studies.trials import study_instance, unreduced_counts
from train import fit


@cache
def trained_model(preset, depth, broadcast):
    changes = {"sizes": (8,), "groups": 100, "epochs": 25, "rounds": 0, "learning_rate": 0.01}
    settings = replace(SETTINGS[preset], width=4, depth=depth, broadcast=broadcast, **changes)
    return fit(Run(make_dataset(settings, 0), settings, 0))


def search_from(problem, model, start, plain):
    steps = NetworkSolve(Solve(problem), model, plain, True, None)
    steps.incumbent = steps.surrogate.evaluate(steps.domain, start, np.inf)
    x = steps.decide()
    assert (
        steps.solve.notes.surrogate.status == "optimal" and steps.solve.notes.surrogate.error < 1e-5
    )
    return steps.surrogate.linearised(x)


@pytest.mark.parametrize("broadcast, trained", [(True, False), (False, False), (True, True)])
@pytest.mark.parametrize(
    "preset, depth", [*product(["paper"], [1, 2, 3, 4]), ("priced", 2), ("default", 1)]
)
def test_both_formulations_find_the_enumerated_optimum(preset, depth, broadcast, trained):
    rng = np.random.default_rng([depth, broadcast, trained])
    for n, plain in ((4 if depth < 3 else 2, True), (9 if depth < 4 else 6, False)):
        problem = small_knapsack(rng, n)
        model = random_model(problem, rng, preset, depth=depth, broadcast=broadcast)
        model = trained_model(preset, depth, broadcast) if trained else model
        xs, graph = decisions(problem), graph_of(problem, model.settings)
        values = model.predict(graph, xs)
        for start in xs[[values.argmax(), values.argmin()]]:  # the worst incumbent, and the best
            found = search_from(problem, model, start, plain)
            assert model.predict(graph, found.x[None])[0] == pytest.approx(values.min(), abs=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_splitting_the_box_keeps_the_optimum_of_a_wide_network(seed, monkeypatch):
    monkeypatch.setattr("lib.embed.tighten.MANY_UNITS", 0)
    rng = np.random.default_rng(seed)
    problem = small_knapsack(rng, 11)
    model = random_model(problem, rng, "paper", width=24, depth=2 + seed % 2)
    model.weights *= 2
    xs = decisions(problem)
    values = model.predict(graph_of(problem, model.settings), xs)
    found = search_from(problem, model, xs[values.argmax()], plain=False)
    assert found.prediction == pytest.approx(values.min(), rel=1e-6)


@pytest.mark.parametrize("target", ["leader", "follower"])
@pytest.mark.parametrize("seed", range(16))
def test_embedding_is_exact_on_general_problems(seed, target):
    rng = np.random.default_rng([5, seed])
    problem = tiny_bilevel(rng)
    penalty = float(rng.choice([0.1, 1.0, 3.0]))
    preset = ["default", "priced"][seed % 2]
    model = random_model(problem, rng, preset, width=3, target=target, slack_penalty=penalty)
    graph, ys = graph_of(problem, model.settings), grid(problem.y)
    exchange = (np.abs(problem.g).max() or 1) / (np.abs(problem.q).max() or 1)
    values = {}
    for x in grid(problem.x):
        feasible = holds(problem.leader, x, ys)
        if Structure(problem).coupled or target == "follower":
            feasible &= holds(problem.follower, x, ys)
        if feasible.any():
            phi = graph.unit * model.predict(graph, x[None])[0]
            slack = np.maximum(phi - ys[feasible] @ problem.q, 0)
            inner = (ys[feasible] @ problem.g + penalty * exchange * slack).min()
            values[tuple(x)] = problem.f @ x + (phi if target == "leader" else inner)
    if not values:
        assert solve(problem, model).status == "infeasible"
        return
    for plain in (False, True):
        found = search_from(problem, model, np.array(max(values, key=values.get)), plain)
        assert values[tuple(found.x)] == pytest.approx(min(values.values()), abs=1e-5)


@pytest.mark.parametrize("formulation", ["reduced", "plain"])
def test_set_network_shares_the_embedding(formulation):
    rng = np.random.default_rng(6)
    problem = small_knapsack(rng, 4)
    model = random_model(problem, rng, network="set")
    graph = graph_of(problem, model.settings)
    best = graph.unit * model.predict(graph, decisions(problem)).min()
    report = solve(problem, model, formulation=formulation, refine=0).surrogate
    assert report.predicted == pytest.approx(best, abs=1e-4)
    assert report.binaries == (4 * 128 if formulation == "plain" else 0)


def test_unreduced_model_has_the_published_size():
    problem, rng = study_instance(100, 0.75, 0), np.random.default_rng(0)
    counts = unreduced_counts(random_model(problem, rng, "paper", width=32), problem)
    assert counts == {"binaries": 28_896, "continuous": 57_792, "rows": 144_480}
    without = random_model(problem, rng, "paper", width=32, broadcast=False)
    assert unreduced_counts(without, problem)["binaries"] == 19_264


@pytest.mark.parametrize("sign", [1, -1])
def test_network_in_a_users_model_is_exact_in_both_directions(sign):
    problem, model = small_knapsack(np.random.default_rng(7), 5), load_model()
    own = pulp.LpProblem("own", pulp.LpMinimize)
    x = [own.add_variable(f"block{i}", cat="Binary") for i in range(5)]
    first, second = (add_network(own, x, problem) for _ in range(2))
    own.setObjective(sign * (first + second))
    own.solve(pulp.COIN_CMD(path=_packaged_cbc(), msg=False))
    graph = graph_of(problem, model.settings)
    values = sign * graph.unit * model.predict(graph, decisions(problem))
    assert sign * first.value() == pytest.approx(values.min(), abs=1e-3)


@pytest.mark.parametrize(
    "family, preset, units",
    [("indep", "priced", 4), ("regulator", "priced", 4), ("regulator", "default", 8)],
)
def test_a_large_network_is_solved_on_a_smaller_core(family, preset, units, monkeypatch):
    rng = np.random.default_rng(8)
    problem = FAMILIES[family].generate(20, rng)
    model = random_model(problem, rng, preset)
    monkeypatch.setattr("lib.embed.predictor.MAX_UNITS", 100)
    monkeypatch.setattr("lib.embed.tighten.MANY_UNITS", units)
    steps = NetworkSolve(Solve(problem), model, False, False, None)
    steps.descend()
    found = steps.decide()
    report, box = steps.solve.notes.surrogate, steps.box
    assert steps.surrogate.network.whole is None and 0 < box.free.sum() < 14
    assert report.status == "core_optimal" and report.error < 1e-5
    xs = [box.snap(x) for x in rng.uniform(box.lower - 0.5, box.upper + 0.5, (300, 20))]
    values = [
        steps.surrogate.linearised(x).value
        for x in xs
        if problem.meets(problem.leader, x, 0 * problem.q)
    ]
    assert steps.surrogate.linearised(found).value <= min(values) + 1e-4
