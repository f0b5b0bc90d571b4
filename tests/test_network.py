from dataclasses import replace

import numpy as np
import pytest
from helpers import random_model, small_knapsack, tiny_bilevel

from lib import from_interdiction
from lib.gnn.batch import Batch
from lib.gnn.graph import RELATIONS, TYPES
from lib.gnn.model import graph_of
from lib.gnn.optimiser import AdamW, huber, loss
from lib.gnn.settings import PAPER, Settings

ARCHITECTURES = [{"depth": d, "broadcast": b} for d in (1, 2, 3, 4) for b in (True, False)]


def dense_states(W, settings, graph, x):
    """The published equations, transcribed with dense matrices and nothing folded."""
    X = {t: graph.features[t].copy() for t in TYPES}
    X["x"][:, 0] = (x - graph.origin) / graph.span
    H = {t: X[t] @ W[f"input.{t}"][:-1] + W[f"input.{t}"][-1] for t in TYPES}
    for layer in range(1, settings.depth + 1):
        Z = dict.fromkeys(TYPES, 0)
        for t, s in RELATIONS:
            A = np.zeros((len(H[s]), len(H[t])))
            A[graph.edges[t, s][:2]] = graph.edges[t, s][2]
            name = f"layer{layer}.{t}{s}"
            Z[s] += H[s] @ W[f"{name}.self"] + A @ H[t] @ W[f"{name}.neighbour"] + W[f"{name}.bias"]
        H = {t: np.maximum(Z[t], 0) for t in TYPES}
    if settings.broadcast:
        g = np.concatenate([H[t].mean(axis=0) for t in "yxc"])
        for t in TYPES:
            joined = np.hstack([H[t], np.tile(g, (len(H[t]), 1))])
            H[t] = np.maximum(joined @ W[f"broadcast.{t}.weight"] + W[f"broadcast.{t}.bias"], 0)
    return H, np.concatenate([H[t].mean(axis=0) for t in "yxc"])


def dense_forward(W, settings, graph, x):
    if not settings.anchored:
        summary = np.append(dense_states(W, settings, graph, x)[1], graph.extras)
        return graph.size * (summary @ W["readout.weight"] + W["readout.bias"][0])
    H, pooled = dense_states(W, settings, graph, graph.origin)
    s, c = 0, pooled @ W["offset.weight"] + W["offset.bias"]
    for i, t in enumerate((x - graph.origin) / graph.span):
        effects = 0.25 * np.array([*H["x"][i], *graph.features["x"][i], 1]) @ W["effect.weight"]
        s += np.maximum([t, -t, t - 0.15, -t - 0.15], 0) @ effects.reshape(4, -1)
    joint = np.maximum(s[1:] + c, 0) - np.maximum(c, 0)
    return graph.extras[0] + s[0] + joint @ W["joint.weight"]


def mixed_batch(rng, preset, changes):
    problems = [small_knapsack(rng, 3), small_knapsack(rng, 6)]
    if changes.get("network") != "set":
        problems.append(tiny_bilevel(np.random.default_rng(1)))
    model = random_model(problems[0], rng, preset, width=3, **changes)
    graphs = [graph_of(problem, model.settings) for problem in problems]
    graphs = [
        replace(g, features={t: X.astype(float) for t, X in g.features.items()}) for g in graphs
    ]
    xs = [rng.integers(p.x.lower, p.x.upper + 1, (3, len(p.x))) for p in problems]
    return model, graphs, xs


@pytest.mark.parametrize("preset", ["paper", "priced", "default"])
@pytest.mark.parametrize("changes", ARCHITECTURES, ids=str)
def test_forward_pass_matches_the_dense_equations(preset, changes):
    model, graphs, xs = mixed_batch(np.random.default_rng(0), preset, changes)
    network = model.network
    expected = [
        [dense_forward(network.W, model.settings, graph, x) for x in decisions]
        for graph, decisions in zip(graphs, xs, strict=True)
    ]
    np.testing.assert_allclose(network.forward(Batch(graphs, xs))[0], expected, atol=1e-10)


@pytest.mark.parametrize(
    "preset, changes",
    [*(("priced", a) for a in [*ARCHITECTURES, {"network": "set"}]), ("default", {"depth": 2})],
    ids=str,
)
def test_gradient_of_every_parameter_matches_finite_differences(preset, changes, monkeypatch):
    monkeypatch.setattr("lib.gnn.anchored.JOINT", 3)
    for name in ("HIDDEN", "POOLED", "CODE"):
        monkeypatch.setattr(f"lib.gnn.setnet.{name}", 5)
    rng = np.random.default_rng(1)
    model, graphs, xs = mixed_batch(rng, preset, changes)
    network, batch = model.network, Batch(graphs, xs)
    direction = rng.standard_normal((len(graphs), 3))
    network.forward(batch)[1](direction)
    numeric = np.zeros_like(network.weights)
    for i in range(len(numeric)):
        for step in (1e-6, -1e-6):
            network.weights[i] += step
            numeric[i] += (network.forward(batch)[0] * direction).sum() / (2 * step)
            network.weights[i] -= step
    assert np.abs(numeric).max() > 0.1
    np.testing.assert_allclose(network.gradient, numeric, atol=1e-6, rtol=1e-5)


@pytest.mark.parametrize("settings", [PAPER, Settings(), replace(Settings(), over_weight=5.0)])
def test_loss_gradient_matches_finite_differences_with_missing_labels(settings):
    prediction, labels = np.random.default_rng(2).standard_normal((2, 3, 4)) * settings.huber
    labels[0, 1] = labels[2] = np.nan
    steps = 1e-7 * np.eye(12).reshape(12, 3, 4)
    values = [[loss(prediction + s, labels, settings)[0] for s in (step, -step)] for step in steps]
    numeric = -np.diff(values).reshape(3, 4) / 2e-7
    np.testing.assert_allclose(loss(prediction, labels, settings)[1], numeric, atol=1e-7)


def test_huber_is_the_published_one():
    assert huber(np.array([1.0, -2.0, 5.0]), 2.0)[0].tolist() == [0.5, 2.0, 8.0]


def test_adamw_takes_unit_steps_under_a_constant_gradient_and_decays_apart():
    weights, optimiser = np.array([1.0, 1.0]), AdamW(np.zeros(2), np.zeros(2))
    for _ in range(2):
        optimiser.step(weights, np.array([300.0, 0.0]), rate=0.1, decay=0.5)
    np.testing.assert_allclose(weights, [(0.95 - 0.1) * 0.95 - 0.1, 0.95**2], rtol=1e-8)


def test_paper_graph_has_the_published_nodes_edges_and_extras():
    graph = graph_of(from_interdiction([4, 8, 6], [2, 3, 5], 5, 1, 2), PAPER)
    assert [len(graph.features[t]) for t in "yxc"] == [3, 3, 4]
    assert len(graph.edges) == 6
    assert sorted(graph.edges["y", "c"][2]) == [0.4, 0.6, 1, 1, 1, 1]
    assert graph.extras.tolist() == [12 / 8, 1.25 * 2]


def test_gradient_in_the_decision_matches_finite_differences():
    model, graphs, xs = mixed_batch(np.random.default_rng(3), "priced", {})
    for graph, (x, *_) in zip(graphs, xs, strict=True):
        prediction, slopes = model.tangent(graph, x)
        nearby = model.predict(graph, x + 1e-7 * np.eye(len(x)))
        np.testing.assert_allclose(slopes, (nearby - prediction) / 1e-7, atol=1e-6)
