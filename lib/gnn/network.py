"""The heterogeneous graph network, each backward step directly under its forward step.

Shapes: N nodes of one type, G graphs, S decisions a graph, width d.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..core.arrays import Array
from .batch import Batch
from .graph import RELATIONS, SOURCES, TYPES
from .settings import Settings

States = dict[str, Array]  # per type, (N·S, d)
Backward = Callable[[States], States]  # ∂loss/∂output → ∂loss/∂input; stores the weights' gradient


class Network(ABC):
    """Named weights `W` and gradients `dW`, which are views of two flat vectors."""

    def __init__(
        self, settings: Settings, inputs: dict[str, int], dtype: DTypeLike = np.float64
    ) -> None:
        self.settings, self.inputs = settings, inputs
        self.layout = self.shapes()
        ends = np.cumsum([np.prod(shape) for shape, _ in self.layout.values()])
        self.weights, self.gradient = np.zeros(ends[-1], dtype), np.zeros(ends[-1], dtype)
        self.W, self.dW = (
            {
                name: part.reshape(self.layout[name][0])
                for name, part in zip(self.layout, np.split(flat, ends[:-1]), strict=True)
            }
            for flat in (self.weights, self.gradient)
        )

    def initialise(self, rng: np.random.Generator) -> None:
        """Uniform in ±1/√fan-in, as PyTorch starts its linear layers."""
        for name, (shape, fan_in) in self.layout.items():
            self.W[name][...] = rng.uniform(-1, 1, shape) / np.sqrt(fan_in)

    @abstractmethod
    def shapes(self) -> dict[str, tuple[tuple[int, ...], int]]:
        """Name → (shape, fan-in)."""

    @abstractmethod
    def forward(self, batch: Batch) -> tuple[Array, Callable[[Array], Any]]:
        """Predictions (G, S), and the function that fills `gradient` from ∂loss/∂predictions."""


def relu(Z: Array) -> Array:
    return np.maximum(Z, np.zeros((), Z.dtype), out=Z)


def column_sums(M: Array) -> Array:
    """Several times faster than M.sum(axis=0) on tall, narrow arrays."""
    return np.asarray(np.ones(len(M), M.dtype) @ M)


class GraphNetwork(Network):
    def shapes(self) -> dict[str, tuple[tuple[int, ...], int]]:
        d = self.settings.width
        shapes: dict[str, tuple[tuple[int, ...], int]] = {}
        for t in TYPES:  # the last row is the bias
            shapes[f"input.{t}"] = (self.inputs[t] + 1, d), self.inputs[t]
        for layer in range(1, self.settings.depth + 1):
            for t, s in RELATIONS:
                for part, shape in (("self", (d, d)), ("neighbour", (d, d)), ("bias", (d,))):
                    shapes[f"layer{layer}.{t}{s}.{part}"] = shape, d
        for t in TYPES if self.settings.broadcast else ():
            shapes[f"broadcast.{t}.weight"] = (4 * d, d), 4 * d
            shapes[f"broadcast.{t}.bias"] = (d,), 4 * d
        shapes["readout.weight"] = (3 * d + 2,), 3 * d + 2
        shapes["readout.bias"] = (1,), 3 * d + 2
        return shapes

    def forward(self, batch: Batch) -> tuple[Array, Callable[[Array], Any]]:
        H, first_backward = self.first_layer(batch)
        H, rest_backward = self.from_layer(2, batch, H)
        prediction, backward = self.readout(batch, H)
        return prediction, lambda d: first_backward(rest_backward(backward(d)))

    def from_layer(self, first: int, batch: Batch, H: States) -> tuple[States, Backward]:
        """The remaining layers and the broadcast."""
        steps = []
        for layer in range(first, self.settings.depth + 1):
            H, step = self.layer(layer, batch, H)
            steps.append(step)
        if self.settings.broadcast:
            H, step = self.broadcast(batch, H)
            steps.append(step)

        def backward(dH: States) -> States:
            for step in reversed(steps):
                dH = step(dH)
            return dH

        return H, backward

    def input_states(self, batch: Batch) -> States:
        """H⁰_t = X_t·W_t + b_t, for one decision a graph."""
        H = {t: batch.features[t] @ self.W[f"input.{t}"] for t in TYPES}
        H["x"] += batch.x * self.W["input.x"][0]
        return H

    def tangent(self, batch: Batch) -> tuple[float, Array]:
        """The prediction for one graph and decision, and its gradient in that decision."""
        H, rest_backward = self.from_layer(1, batch, self.input_states(batch))
        prediction, backward = self.readout(batch, H)
        dH = rest_backward(backward(np.ones((1, 1))))
        return prediction.item(), dH["x"] @ self.W["input.x"][0]

    def states(self, batch: Batch) -> list[States]:
        """H⁰, each layer's output and the broadcast's, for inspection."""
        states = [self.input_states(batch)]
        for layer in range(1, self.settings.depth + 1):
            states.append(self.layer(layer, batch, states[-1])[0])
        return states + ([self.broadcast(batch, states[-1])[0]] if self.settings.broadcast else [])

    def layer_weights(self, layer: int, s: str) -> tuple[dict[str, Array], Array]:
        """The matrix applied to each type's states, and the bias, in the sum of messages to s.

        Both relations into s apply a self matrix to H_s, so those two add up, as do the biases.
        """
        a, b = (f"layer{layer}.{t}{s}" for t in SOURCES[s])
        matrices = {s: self.W[f"{a}.self"] + self.W[f"{b}.self"]}
        matrices |= {t: self.W[f"layer{layer}.{t}{s}.neighbour"] for t in SOURCES[s]}
        return matrices, self.W[f"{a}.bias"] + self.W[f"{b}.bias"]

    def store_layer_gradient(self, layer: int, s: str, matrices: States, bias: Array) -> None:
        for t in SOURCES[s]:
            self.dW[f"layer{layer}.{t}{s}.self"][...] = matrices[s]
            self.dW[f"layer{layer}.{t}{s}.neighbour"][...] = matrices[t]
            self.dW[f"layer{layer}.{t}{s}.bias"][...] = bias

    def first_layer(self, batch: Batch) -> tuple[States, Backward]:
        """`input_states` folded into layer 1 as (A·X)·(W·W'), because A·X never changes."""
        E = {t: self.W[f"input.{t}"] for t in TYPES}  # (features + 1, d)
        H, blocks, matrices = {}, {}, {}
        for s in TYPES:
            matrices[s], bias = self.layer_weights(1, s)
            ends = np.cumsum([len(E[t]) for t in matrices[s]])
            blocks[s] = {
                t: slice(end - len(E[t]), end) for t, end in zip(matrices[s], ends, strict=True)
            }
            folded = np.concatenate([E[t] @ matrix for t, matrix in matrices[s].items()])
            folded[len(E[s]) - 1] += bias
            fixed, signal = batch.first_inputs[s]  # (N, all features), (N·S, 1)
            Z = np.dot(signal, folded[blocks[s]["x"]][:1]).reshape(len(fixed), batch.S, len(bias))
            Z += (fixed @ folded)[:, None]
            H[s] = relu(Z).reshape(-1, len(bias))

        def backward(dH: States) -> States:
            for t in TYPES:
                self.dW[f"input.{t}"][...] = 0
            for s in TYPES:
                dZ, d = dH[s], dH[s].shape[1]
                dZ *= H[s] > 0
                fixed, signal = batch.first_inputs[s]
                per_decision = fixed.T @ dZ.reshape(len(fixed), batch.S * d)
                d_folded = per_decision.reshape(-1, batch.S, d).sum(axis=1)
                d_folded[blocks[s]["x"].start] += signal[:, 0] @ dZ
                d_matrices = {t: E[t].T @ d_folded[block] for t, block in blocks[s].items()}
                self.store_layer_gradient(1, s, d_matrices, d_folded[len(E[s]) - 1])
                for t, block in blocks[s].items():
                    self.dW[f"input.{t}"] += d_folded[block] @ matrices[s][t].T
            return {}

        return H, backward

    def layer(self, layer: int, batch: Batch, H: States) -> tuple[States, Backward]:
        """H'_s = ReLU(Σ over t→s of H_s·W_self + A_{t→s}·H_t·W_nbr + b)."""
        out, inputs, matrices = {}, {}, {}
        for s in TYPES:
            matrices[s], bias = self.layer_weights(layer, s)
            inputs[s] = {s: H[s]} | {
                t: batch.apply(batch.adjacency[t, s], H[t]) for t in SOURCES[s]
            }
            Z = H[s] @ matrices[s][s]  # (N·S, d)
            for t in SOURCES[s]:
                Z += inputs[s][t] @ matrices[s][t]
            Z += bias
            out[s] = relu(Z)

        def backward(dZ: States) -> States:
            dH = {}
            for s in TYPES:
                dZ[s] *= out[s] > 0
                d_matrices = {t: part.T @ dZ[s] for t, part in inputs[s].items()}
                self.store_layer_gradient(layer, s, d_matrices, column_sums(dZ[s]))
                dH[s] = dZ[s] @ matrices[s][s].T
            for t, s in RELATIONS:
                dH[t] += batch.apply(batch.transposed[t, s], dZ[s] @ matrices[s][t].T)
            return dH

        return out, backward

    def pool(self, batch: Batch, H: States) -> tuple[Array, Callable[[Array], States]]:
        """m = [mean H_y ‖ mean H_x ‖ mean H_c], (G·S, 3d)."""
        m = np.hstack([batch.total(t, H[t]) * batch.share[t] for t in TYPES])

        def backward(dm: Array) -> States:
            parts = zip(TYPES, np.split(dm, 3, axis=1), strict=True)
            return {t: batch.to_nodes(t, part * batch.share[t]) for t, part in parts}

        return m, backward

    def broadcast(self, batch: Batch, H: States) -> tuple[States, Backward]:
        """H̃_t = ReLU([H_t ‖ m]·W_t + b_t); the m part is computed once a graph."""
        d, out = self.settings.width, {}
        m, pool_backward = self.pool(batch, H)
        for t in TYPES:
            W = self.W[f"broadcast.{t}.weight"]  # (4d, d)
            Z = H[t] @ W[:d]
            Z += batch.to_nodes(t, m @ W[d:] + self.W[f"broadcast.{t}.bias"])
            out[t] = relu(Z)

        def backward(dZ: States) -> States:
            dm = np.zeros_like(m)
            for t in TYPES:
                dZ[t] *= out[t] > 0
                du = batch.total(t, dZ[t])  # (G·S, d)
                self.dW[f"broadcast.{t}.weight"][:d] = H[t].T @ dZ[t]
                self.dW[f"broadcast.{t}.weight"][d:] = m.T @ du
                self.dW[f"broadcast.{t}.bias"][...] = column_sums(du)
                dm += du @ self.W[f"broadcast.{t}.weight"][d:].T
            dH = pool_backward(dm)
            for t in TYPES:
                dH[t] += dZ[t] @ self.W[f"broadcast.{t}.weight"][:d].T
            return dH

        return out, backward

    def readout(self, batch: Batch, H: States) -> tuple[Array, Callable[[Array], States]]:
        """φ_G = size·(w·[mean H̃_y ‖ mean H̃_x ‖ mean H̃_c ‖ r1 ‖ r2] + b); the paper's size is 1."""
        m, pool_backward = self.pool(batch, H)
        summary, w = np.hstack([m, batch.extras]), self.W["readout.weight"]  # (G·S, 3d + 2)
        prediction = batch.size * (summary @ w + self.W["readout.bias"]).reshape(-1, batch.S)

        def backward(d_prediction: Array) -> States:
            d_out = (batch.size * d_prediction).ravel()
            self.dW["readout.weight"][...] = d_out @ summary
            self.dW["readout.bias"][...] = d_out.sum()
            return pool_backward(np.outer(d_out, w[:-2]))

        return prediction, backward
