"""Several graphs as one sparse graph, each with the same number S of decisions."""

import copy
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from ..core.arrays import Array, Sparse
from .graph import SOURCES, Graph


class Batch:
    """Hidden states are (N·S, d), node by node, so one sparse product serves all S decisions."""

    def __init__(
        self, graphs: Sequence[Graph], decisions: Sequence[Array], dtype: DTypeLike = np.float64
    ) -> None:
        """`decisions[i]` is (S, leader variables of graph i)."""
        types = list(graphs[0].features)
        self.S, self.dtype = len(decisions[0]), dtype
        self.counts = {t: np.array([len(graph.features[t]) for graph in graphs]) for t in types}
        self.starts = {t: np.append(0, np.cumsum(self.counts[t])) for t in types}
        self.features = {}  # with a last column of ones, which carries the bias
        for t in types:
            stacked = np.concatenate([graph.features[t] for graph in graphs])
            self.features[t] = np.column_stack([stacked, np.ones(len(stacked))]).astype(dtype)
        # A search moves one graph from anchor to anchor, and its edges stay the same.
        self.adjacency = graphs[0].adjacency if (len(graphs), dtype) == (1, np.float64) else {}
        for relation in graphs[0].edges.keys() - self.adjacency.keys():
            self.adjacency[relation] = self._join(graphs, *relation)
        self.x = np.concatenate(
            [
                ((x - graph.origin) / graph.span).T
                for graph, x in zip(graphs, decisions, strict=True)
            ]
        ).astype(dtype, order="C")
        self.extras = np.repeat([graph.extras for graph in graphs], self.S, axis=0).astype(dtype)
        self.size = np.array([[graph.size] for graph in graphs], dtype)

    def _join(self, graphs: Sequence[Graph], source: str, target: str) -> Sparse:
        parts = [graph.edges[source, target] for graph in graphs]
        rows, columns, weights = map(np.concatenate, zip(*parts, strict=True))
        lengths = [len(part[0]) for part in parts]
        rows = (rows + np.repeat(self.starts[target][:-1], lengths)).astype(np.int32)
        columns = (columns + np.repeat(self.starts[source][:-1], lengths)).astype(np.int32)
        shape = self.starts[target][-1], self.starts[source][-1]
        return sparse.csr_array((weights.astype(self.dtype), (rows, columns)), shape)

    @cached_property
    def at_origin(self) -> Batch:
        """The same graphs with one decision each, the one that the network sees as 0."""
        single = copy.copy(self)
        single.S, single.x = 1, np.zeros_like(self.x[:, :1])
        return single

    @cached_property
    def transposed(self) -> dict[tuple[str, str], Sparse]:
        return {relation: matrix.T for relation, matrix in self.adjacency.items()}

    @cached_property
    def first_inputs(self) -> dict[str, tuple[Array, Array]]:
        """Per type: [own features ‖ neighbour sums] at x = 0, and what x adds to one column."""
        inputs = {}
        for s, sources in SOURCES.items():
            sums = [self.adjacency[t, s] @ self.features[t] for t in sources]
            signal = self.x if s == "x" else self.adjacency["x", s] @ self.x
            inputs[s] = np.hstack([self.features[s], *sums]), signal.reshape(-1, 1)
        return inputs

    @cached_property
    def summing(self) -> dict[str, Sparse]:
        """Per type, the graphs × nodes matrix of ones."""
        return {
            t: sparse.csr_array(
                (np.ones(starts[-1], self.dtype), np.arange(starts[-1]), starts),
                (len(starts) - 1, starts[-1]),
            )
            for t, starts in self.starts.items()
        }

    @cached_property
    def share(self) -> dict[str, Array]:
        """1 / nodes per graph and decision, (G·S, 1)."""
        return {
            t: np.repeat(1 / np.maximum(counts, 1), self.S).astype(self.dtype)[:, None]
            for t, counts in self.counts.items()
        }

    def apply(self, matrix: Sparse, H: Array) -> Array:
        """matrix·H for each decision: (N·S, d) → (M·S, d)."""
        d = H.shape[1]
        return np.asarray(matrix @ H.reshape(-1, self.S * d)).reshape(-1, d)

    def total(self, t: str, H: Array) -> Array:
        """Sum over each graph's nodes of type t: (N·S, d) → (G·S, d)."""
        return self.apply(self.summing[t], H)

    def to_nodes(self, t: str, g: Array) -> Array:
        """Hand each graph's vector to its nodes of type t: (G·S, d) → (N·S, d)."""
        d = g.shape[1]
        return np.repeat(g.reshape(-1, self.S * d), self.counts[t], axis=0).reshape(-1, d)
