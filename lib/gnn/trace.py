"""Run the forward pass on symbols instead of numbers, to get the network's circuit."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..core.arrays import Array, Sparse
from ..core.errors import InputError, seconds_left
from ..core.problem import Variables
from .circuit import Circuit, Head, Layer
from .graph import SOURCES, TYPES, Edges, Graph
from .network import GraphNetwork

MAX_COEFFICIENTS = 10_000_000


class TooLarge(InputError):
    """The circuit would outgrow its limit."""


def _sum_into(target: Array, count: int, source: Array, weight: Array, values: Array) -> Array:
    """out[target[e]] += weight[e]·values[source[e]]."""
    matrix = sparse.coo_array((weight, (target, source)), (count, len(values)))
    return np.asarray(matrix @ values).reshape(count, values.shape[1])


def _check_size(coefficients: int) -> None:
    if coefficients > MAX_COEFFICIENTS:
        raise TooLarge(
            f"the embedded network would need {coefficients:,} coefficients, past the limit of "
            f"{MAX_COEFFICIENTS:,}; the levels are coupled too densely to embed it whole"
        )


@dataclass(frozen=True)
class Affine:
    """A vector per node: constant[i] + Σ slope[p]·v[variable[p]] over the terms p of node i."""

    constant: Array  # (nodes, d)
    node: Array  # (terms,), ascending
    variable: Array
    slope: Array  # (terms, d)

    def times(self, W: Array, bias: Array | float = 0.0) -> Affine:
        return replace(self, constant=self.constant @ W + bias, slope=self.slope @ W)

    def along(self, edges: Edges, count: int) -> Affine:
        """A·H: each edge carries all the terms of its source node to its target."""
        target, source, weight = edges
        first = np.searchsorted(self.node, np.arange(len(self.constant) + 1))
        carried = np.diff(first)[source]
        _check_size(int(carried.sum()))
        edge = np.repeat(np.arange(len(source)), carried)
        term = first[source[edge]] + np.arange(len(edge)) - (np.cumsum(carried) - carried)[edge]
        constant = _sum_into(target, count, source, weight, self.constant)
        return _merged(constant, target[edge], self.variable[term], term, weight[edge], self.slope)

    def mean(self) -> Affine:
        nodes = np.arange(len(self.constant))
        return self.along((0 * nodes, nodes, np.ones(len(nodes)) / max(len(nodes), 1)), 1)

    def select(self, chosen: Array) -> Affine:
        kept = chosen[self.node]
        node = (np.cumsum(chosen) - 1)[self.node[kept]]
        return Affine(self.constant[chosen], node, self.variable[kept], self.slope[kept])

    def matrix(self, columns: int) -> Sparse:
        """One row per node and channel."""
        d = self.constant.shape[1]
        term, channel = np.nonzero(self.slope)
        entries = self.slope[term, channel], (self.node[term] * d + channel, self.variable[term])
        return sparse.csr_array(entries, (self.constant.size, columns))


def _merged(
    constant: Array, node: Array, variable: Array, term: Array, weight: Array, slope: Array
) -> Affine:
    keys, position = np.unique(node.astype(np.int64) << 32 | variable, return_inverse=True)
    _check_size(len(keys) * slope.shape[1])
    slope = _sum_into(position, len(keys), term, weight, slope)
    return Affine(constant, keys >> 32, keys & (2**32 - 1), slope)


def total(parts: list[Affine]) -> Affine:
    node = np.concatenate([part.node for part in parts])
    variable = np.concatenate([part.variable for part in parts])
    slope = np.concatenate([part.slope for part in parts])
    constant = np.sum([part.constant for part in parts], axis=0)
    return _merged(constant, node, variable, np.arange(len(node)), np.ones(len(node)), slope)


class Tracer:
    """Collects layers, for x within `box`. With `reduce` off, every ReLU becomes a variable."""

    def __init__(self, box: Variables, reduce: bool, deadline: float, max_units: float) -> None:
        self.box, self.reduce, self.deadline, self.max_units = box, reduce, deadline, max_units
        self.layers: list[Layer] = []
        self.count = len(box)

    def variables(self, Z: Affine, nodes: Array, relu: bool) -> Affine:
        """New variables for Z or ReLU(Z) at the chosen nodes; the other nodes get zeros."""
        seconds_left(self.deadline)
        chosen, d = Z.select(nodes), Z.constant.shape[1]
        first, units = self.count, chosen.constant.size
        _check_size(units * d)
        if first + units - len(self.box) > self.max_units:
            raise TooLarge(f"the embedded network would need over {self.max_units} units")
        if units:
            self.layers.append(Layer(chosen.matrix(first), chosen.constant.ravel(), relu))
            self.count += units
        node, slope = np.repeat(np.flatnonzero(nodes), d), np.tile(np.eye(d), (units // d, 1))
        return Affine(np.zeros_like(Z.constant), node, np.arange(first, self.count), slope)

    def simple_nodes(self, Z: Affine) -> Array:
        """The nodes that depend on nothing, or on one binary leader variable alone."""
        binary = np.append(self.box.binary, False)[np.minimum(Z.variable, len(self.box))]
        load = np.bincount(Z.node, np.where(binary, 1, 2), len(Z.constant))
        return np.asarray((load <= 1) & self.reduce)

    def relu(self, Z: Affine) -> Affine:
        """At a simple node, h = h(0) + (h(1) − h(0))·x_i exactly, so it needs no variable."""
        simple = self.simple_nodes(Z)
        node, variable, slope = (part[simple[Z.node]] for part in (Z.node, Z.variable, Z.slope))
        at_zero = np.maximum(Z.constant, 0) * simple[:, None]
        at_one = np.maximum(Z.constant[node] + slope, 0)
        exact = Affine(at_zero, node, variable, at_one - at_zero[node])
        return exact if simple.all() else total([exact, self.variables(Z, ~simple, relu=True)])

    def finish(self, prediction: Affine, head: Head) -> Circuit:
        output = np.bincount(prediction.variable, prediction.slope[:, 0], self.count).astype(float)
        return Circuit(len(self.box), self.layers, head, output, prediction.constant.item())


def trace_graph_network(network: GraphNetwork, graph: Graph, tracer: Tracer) -> Circuit:
    """The equations of `GraphNetwork.forward`, step for step."""
    W, d, none = network.W, network.settings.width, np.zeros(0, int)
    H = {}
    for t in TYPES:
        constant = graph.features[t] @ W[f"input.{t}"][:-1] + W[f"input.{t}"][-1]
        H[t] = Affine(constant, none, none, np.zeros((0, d)))
    free, slope = np.flatnonzero(tracer.box.free), np.outer(1 / graph.span, W["input.x"][0])
    fixed = np.where(tracer.box.free, 0.0, tracer.box.lower) - graph.origin
    H["x"] = Affine(H["x"].constant + fixed[:, None] * slope, free, free, slope[free])

    for layer in range(1, network.settings.depth + 1):
        Z = {}
        for s in TYPES:
            seconds_left(tracer.deadline)
            matrices, bias = network.layer_weights(layer, s)
            count = len(graph.features[s])
            messages = [H[t].along(graph.edges[t, s], count).times(matrices[t]) for t in SOURCES[s]]
            Z[s] = total([H[s].times(matrices[s], bias), *messages])
        H = {s: tracer.relu(Z[s]) for s in TYPES}

    readout = dict(zip(TYPES, graph.size * W["readout.weight"][:-2].reshape(3, d, 1), strict=True))
    head = Head()
    if network.settings.broadcast:
        H, head = _trace_broadcast(network, tracer, H, readout)
    prediction = total([H[t].mean().times(readout[t]) for t in TYPES])
    offset = graph.size * (graph.extras @ W["readout.weight"][-2:] + W["readout.bias"])
    return tracer.finish(prediction.times(np.eye(1), offset), head)


def _trace_broadcast(
    network: GraphNetwork, tracer: Tracer, H: dict[str, Affine], readout: dict[str, Array]
) -> tuple[dict[str, Affine], Head]:
    """ReLU(a + u), where u is one shared variable per type and channel so that rows stay short."""
    d, one = network.settings.width, np.ones(1, bool)
    means = [H[t].mean() for t in TYPES]
    if not tracer.reduce:
        means = [tracer.variables(mean, one, relu=False) for mean in means]
    weights = np.hstack([network.W[f"broadcast.{t}.weight"] for t in TYPES])  # (4d, 3d)
    pooled = [mean.times(W) for mean, W in zip(means, np.split(weights[d:], 3), strict=True)]
    shared = tracer.variables(total(pooled), one, relu=False).variable.reshape(3, d)

    out, units = {}, []
    for t, u, W in zip(TYPES, shared, np.split(weights[:d], 3, axis=1), strict=True):
        local = H[t].times(W, network.W[f"broadcast.{t}.bias"])
        simple = tracer.simple_nodes(local)
        own, nodes = local.select(simple), int(simple.sum())
        owner, base = np.full(nodes, -1), np.stack([own.constant, own.constant])
        owner[own.node] = own.variable
        base[1, own.node] += own.slope
        weight = np.tile(readout[t][:, 0] / max(len(simple), 1), nodes)
        units.append((np.repeat(owner, d), base.reshape(2, -1), np.tile(u, nodes), weight))

        rest = np.flatnonzero(~simple)
        slope = np.tile(np.eye(d), (len(rest), 1))
        from_u = Affine(0 * local.constant, np.repeat(rest, d), np.tile(u, len(rest)), slope)
        out[t] = tracer.variables(total([local, from_u]), ~simple, relu=True)
    return out, Head(*(np.concatenate(part, axis=-1) for part in zip(*units, strict=True)))
