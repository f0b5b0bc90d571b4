"""Neur2BiLO's set network for knapsack interdiction, without its greedy binaries: a baseline."""

from collections.abc import Callable

import numpy as np

from ..bilevel.structure import Structure
from ..core.arrays import Array, largest, ratio
from ..core.errors import InputError
from ..core.tolerances import with_rounding
from .batch import Batch
from .circuit import Circuit, Head
from .graph import Graph
from .network import Network, column_sums, relu
from .trace import Affine, Tracer

HIDDEN, POOLED, CODE = 128, 64, 32
PROFIT = 2  # the column of P among the features


def build_item_set(structure: Structure) -> Graph:
    """Per item (r, A, P, x0, y0, G0/n, K/Σv): x0 blocks the best ratios, y0 replies greedily."""
    problem, knapsack = structure.problem, structure.zero_sum_packing
    n = len(problem.x)
    if not (knapsack and knapsack.is_knapsack) or sorted(knapsack.blocker) != list(range(n)):
        raise InputError("the set network handles only knapsack interdiction")
    item, budget = np.argsort(knapsack.blocker), structure.budget
    P = problem.q[item] / largest(problem.q)
    A = np.minimum(knapsack.weight[item] / largest(knapsack.capacity), 2.0)
    r = ratio(P, A) / largest(ratio(P, A))
    order = np.argsort(-r, kind="stable")
    x0, y0, room = np.zeros(n), np.zeros(n), 1.0
    x0[order] = np.cumsum(budget.cost[order]) <= with_rounding(budget.limit, len(order))
    for i in order[x0[order] == 0]:
        y0[i] = A[i] <= room
        room -= A[i] * y0[i]
    overall = np.tile([P @ y0 / n, ratio(budget.limit, budget.cost.sum())], (n, 1))
    features = {"x": np.column_stack([r, A, P, x0, y0, overall])}
    return Graph(features, {}, np.zeros(2), largest(problem.q), 1.0, np.zeros(n), np.ones(n))


class SetNetwork(Network):
    def shapes(self) -> dict[str, tuple[tuple[int, ...], int]]:
        features = self.inputs["x"] + 1
        sizes = {
            "item1": (features, HIDDEN),
            "item2": (HIDDEN, POOLED),
            "code1": (POOLED, HIDDEN),
            "code2": (HIDDEN, CODE),
            "head1": (features + CODE, HIDDEN),
            "head2": (HIDDEN, 1),
        }
        shapes: dict[str, tuple[tuple[int, ...], int]] = {}
        for name, (fan_in, fan_out) in sizes.items():
            shapes[f"{name}.weight"] = (fan_in, fan_out), fan_in
            shapes[f"{name}.bias"] = (fan_out,), fan_in
        return shapes

    def perceptron(self, name: str, X: Array) -> tuple[Array, Callable[[Array], Array]]:
        """ReLU(X·W₁ + b₁)·W₂ + b₂."""
        W1, W2 = self.W[f"{name}1.weight"], self.W[f"{name}2.weight"]
        H = relu(X @ W1 + self.W[f"{name}1.bias"])

        def backward(d_out: Array) -> Array:
            dZ = d_out @ W2.T * (H > 0)
            for layer, inputs, delta in ((f"{name}2", H, d_out), (f"{name}1", X, dZ)):
                self.dW[f"{layer}.weight"][...] = inputs.T @ delta
                self.dW[f"{layer}.bias"][...] = column_sums(delta)
            return np.asarray(dZ @ W1.T)

        return H @ W2 + self.W[f"{name}2.bias"], backward

    def encode(self, batch: Batch) -> tuple[Array, Callable[[Array], None]]:
        """[features ‖ e] per item, where e is the DeepSets code of its instance."""
        X, counts, summing = batch.features["x"], batch.counts["x"], batch.summing["x"]
        share = batch.share["x"][:: batch.S]
        items, item_backward = self.perceptron("item", X)
        code, code_backward = self.perceptron("code", (summing @ items) * share)

        def backward(d_inputs: Array) -> None:
            d_pooled = code_backward(summing @ d_inputs[:, -CODE:])
            item_backward(np.repeat(d_pooled * share, counts, axis=0))

        return np.hstack([X, np.repeat(code, counts, axis=0)]), backward

    def forward(self, batch: Batch) -> tuple[Array, Callable[[Array], None]]:
        """Σ_i P_i·head((1 − x_i)·[features ‖ e]). A blocked item's input is the zero row."""
        inputs, encode_backward = self.encode(batch)
        heads, head_backward = self.perceptron("head", np.vstack([inputs, 0 * inputs[:1]]))
        P, x = batch.features["x"][:, [PROFIT]], batch.x  # (N, 1), (N, S)
        prediction = batch.summing["x"] @ (P * ((1 - x) * heads[:-1] + x * heads[-1]))

        def backward(d_prediction: Array) -> None:
            d_terms = P * np.repeat(d_prediction, batch.counts["x"], axis=0)
            d_heads = np.append((d_terms * (1 - x)).sum(axis=1), (d_terms * x).sum())
            encode_backward(head_backward(d_heads[:, None])[:-1])

        return prediction, backward


def trace_set_network(network: SetNetwork, graph: Graph, tracer: Tracer) -> Circuit:
    """Each unit sees one binary, so the reduction leaves a linear function of x."""
    W, each = network.W, np.arange(len(graph.span))
    inputs, _ = network.encode(Batch([graph], [graph.origin[None]]))
    Z = Affine(inputs, each, each, -inputs).times(W["head1.weight"], W["head1.bias"])
    heads = tracer.relu(Z).times(W["head2.weight"], W["head2.bias"])
    return tracer.finish(heads.along((0 * each, each, graph.features["x"][:, PROFIT]), 1), Head())
