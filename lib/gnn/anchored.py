"""The default preset's network. The graph layers read constants, and the decision enters last.

With t_i = (x_i − x̂_i) / span_i and the hinges ψ(t) = ReLU(±t − knot),

    s = Σ_i ψ(t_i)·E_i,    φ_G = value at x̂ + s_0 + Σ_k w_k·(ReLU(s_k + c_k) − ReLU(c_k)).

The graph network computes each variable's effects E_i and the offsets c, once an anchor. So its
depth costs the MILP nothing, and scoring a move needs no pass over the graph.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ..core.arrays import Array, Sparse
from ..core.problem import Variables
from .batch import Batch
from .circuit import Circuit, Head, Layer
from .graph import Graph
from .network import GraphNetwork, column_sums
from .trace import TooLarge

SIGNS, KNOTS = np.array([1, -1, 1, -1]), np.array([0, 0, 0.15, 0.15])
JOINT = 12  # ReLUs through which the variables interact
EFFECT_SCALE = 0.25  # makes the first predictions small, as a move's true effect is


def hinges(t: Array) -> Array:
    return np.asarray(np.maximum(t[..., None] * SIGNS - KNOTS, 0))


class AnchoredNetwork(GraphNetwork):
    def shapes(self) -> dict[str, tuple[tuple[int, ...], int]]:
        shapes = {name: s for name, s in super().shapes().items() if "readout" not in name}
        pooled, own = 3 * self.settings.width, self.settings.width + self.inputs["x"] + 1
        shapes["effect.weight"] = (own, len(KNOTS) * (1 + JOINT)), own
        shapes["offset.weight"] = (pooled, JOINT), pooled
        shapes["offset.bias"] = (JOINT,), pooled
        shapes["joint.weight"] = (JOINT,), JOINT
        return shapes

    def encode(self, batch: Batch) -> tuple[Array, Array, Array, Callable[[Array, Array], Any]]:
        """h = [H̃_x ‖ X_x];  E = h·W, (N·hinges, 1 + JOINT);  and c = g·V + b, (G, JOINT)."""
        W, d = self.W, self.settings.width
        H, first_backward = self.first_layer(batch)
        H, rest_backward = self.from_layer(2, batch, H)
        g, pool_backward = self.pool(batch, H)
        own = EFFECT_SCALE * np.hstack([H["x"], batch.features["x"]])

        def backward(dE: Array, dc: Array) -> None:
            dE = dE.reshape(len(own), -1)
            self.dW["effect.weight"][...] = own.T @ dE
            self.dW["offset.weight"][...] = g.T @ dc
            self.dW["offset.bias"][...] = column_sums(dc)
            dH = pool_backward(dc @ W["offset.weight"].T)
            dH["x"] += EFFECT_SCALE * dE @ W["effect.weight"][:d].T
            first_backward(rest_backward(dH))

        E = (own @ W["effect.weight"]).reshape(-1, 1 + JOINT)
        return own, E, g @ W["offset.weight"] + W["offset.bias"], backward

    def forward(self, batch: Batch) -> tuple[Array, Callable[[Array], Any]]:
        _, E, c, encode_backward = self.encode(batch.at_origin)
        w, psi = self.W["joint.weight"], _hinge_matrix(batch)
        s = (psi @ E).reshape(len(c), batch.S, 1 + JOINT)
        z, c = s[..., 1:] + c[:, None], c[:, None]
        joint = np.maximum(z, 0) - np.maximum(c, 0)  # (G, S, JOINT)
        prediction = batch.extras[:, 0].reshape(-1, batch.S) + s[..., 0] + joint @ w

        def backward(d_prediction: Array) -> None:
            d_out = d_prediction[..., None]
            self.dW["joint.weight"][...] = (d_out * joint).sum(axis=(0, 1))
            dz = d_out * w * (z > 0)
            dE = psi.T @ np.concatenate([d_out, dz], axis=2).reshape(-1, 1 + JOINT)
            encode_backward(dE, (dz - d_out * w * (c > 0)).sum(axis=1))

        return prediction, backward

    def response(self, graph: Graph) -> Response:
        h, E, c, _ = self.encode(Batch([graph], [graph.origin[None]]))
        E = E.reshape(-1, len(KNOTS), 1 + JOINT)
        return Response(graph, h, E, c[0], self.W["joint.weight"])


def _hinge_matrix(batch: Batch) -> Sparse:
    """ψ(t) as (G·S, N·hinges). It is sparse, because a move changes few variables."""
    node, decision = np.nonzero(batch.x)
    values, count = hinges(batch.x[node, decision]).astype(batch.dtype), len(KNOTS)
    graph = np.searchsorted(batch.starts["x"], node, "right") - 1
    rows = np.repeat(graph * batch.S + decision, count)
    columns = (node[:, None] * count + np.arange(count)).ravel()
    return sparse.coo_array(
        (values.ravel(), (rows, columns)), (len(batch.extras), len(batch.x) * count)
    )


@dataclass(frozen=True)
class Response:
    """The network on one graph, as a function of the decision alone."""

    graph: Graph
    h: Array  # what the last layer reads of each variable
    E: Array  # (n, hinges, 1 + JOINT)
    c: Array
    w: Array

    def effects(self, variables: Array | slice, values: Array) -> Array:
        """What each of these variables adds to s by taking its value."""
        t = (values - self.graph.origin[variables]) / self.graph.span[variables]
        return np.asarray(np.einsum("ih,ihk->ik", hinges(t), self.E[variables]))

    def change(self, s: Array) -> Array:
        """The prediction, less that at the anchor."""
        joint = np.maximum(s[..., 1:] + self.c, 0) - np.maximum(self.c, 0)
        return np.asarray(s[..., 0] + joint @ self.w)

    def chords(self, box: Variables) -> tuple[Array, Array]:
        """The effects at the lower bounds, and their slopes from there to the upper ones."""
        low, high = (self.effects(slice(None), end) for end in (box.lower, box.upper))
        return low, (high - low) / np.where(box.free, box.upper - box.lower, 1.0)[:, None]

    def linearise(self, x: Array, box: Variables) -> tuple[float, Array]:
        """The prediction at x, and each variable's mean slope over the box."""
        s = self.effects(slice(None), x).sum(axis=0)
        slopes = self.chords(box)[1] @ np.append(1.0, self.w * (s[1:] + self.c > 0))
        return float(self.graph.extras[0] + self.change(s)), slopes

    def circuit(self, box: Variables, max_units: float) -> Circuit:
        """A variable with two values is on its chord. Any other gets a ReLU for each hinge."""
        graph, n = self.graph, len(box)
        bent = box.free & ~(box.integer & (box.upper - box.lower <= 1))
        if (units := len(KNOTS) * int(bent.sum())) + JOINT > max_units:
            raise TooLarge(f"the embedded network would need over {max_units} units")
        scale = SIGNS / graph.span[bent, None]
        entries = scale.ravel(), np.repeat(np.flatnonzero(bent), len(KNOTS)), np.arange(units + 1)
        offset = -scale * graph.origin[bent, None] - KNOTS
        first = Layer(sparse.csr_array(entries, (units, n)), offset.ravel(), True)

        low, slope = (part * ~bent[:, None] for part in self.chords(box))
        constant = low.sum(axis=0) - box.lower @ slope
        slope = np.vstack([slope, self.E[bent].reshape(units, 1 + JOINT)])
        joint = Layer(sparse.csr_array(slope[:, 1:].T), constant[1:] + self.c, True)
        level = graph.extras[0] + constant[0] - self.w @ np.maximum(self.c, 0)
        layers = [first, joint] if units else [joint]
        return Circuit(n, layers, Head(), np.append(slope[:, 0], self.w), float(level))
