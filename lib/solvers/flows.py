"""Maximum flows and shortest paths by SciPy, on graphs that may have parallel arcs.

Each is a hundred times faster than the simplex method on the same problem.
"""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ..core.arrays import Array, Sparse

SOURCE, SINK = 0, 1
MOST_UNITS = 2**30 - 1  # SciPy counts in 32 bits, and adds the capacities of opposite arcs


class Digraph:
    """Parallel arcs make one pair of nodes, which is one entry of the adjacency matrix."""

    def __init__(self, tails: Array, heads: Array, nodes: int) -> None:
        self.tails, self.heads, self.nodes = tails, heads, nodes
        keys = tails.astype(np.int64) * nodes + heads
        self.order = np.argsort(keys, kind="stable")
        self.first = np.flatnonzero(np.diff(keys[self.order], prepend=-1))
        keys, self.pair = np.unique(keys, return_inverse=True)
        self.pair_tails, self.pair_heads = (part.astype(np.int32) for part in divmod(keys, nodes))
        self.starts = np.searchsorted(self.pair_tails, np.arange(nodes + 1)).astype(np.int32)

    def adjacency(self, of_pairs: Array) -> Sparse:
        return sparse.csr_array((of_pairs, self.pair_heads, self.starts), (self.nodes, self.nodes))

    def residual(self, forward: Array, backward: Array) -> Sparse:
        """The graph of some arcs as they are, and of some turned round."""
        tails = np.append(self.tails[forward], self.heads[backward])
        heads = np.append(self.heads[forward], self.tails[backward])
        return sparse.csr_array((np.ones(len(tails)), (tails, heads)), (self.nodes, self.nodes))


def reached(graph: Sparse, start: int) -> Array:
    found = csgraph.breadth_first_order(graph, start, return_predecessors=False)
    return np.bincount(found, minlength=graph.shape[0]) > 0


def maximum_flow(graph: Digraph, capacity: Array) -> tuple[Array, Array]:
    """A flow from SOURCE to SINK, and the arcs of a cut, by Dinic's algorithm.

    Capacities are counted in whole units. So the flow is always feasible, but it is as large as
    the cut only if they are short decimals, and no path is unlimited.
    """
    capacity = np.where(graph.tails == graph.heads, 0.0, capacity)
    finite = capacity[capacity < np.inf]
    enough = min(finite.sum(), capacity[graph.tails == SOURCE].sum()) + 1
    unit = _unit_of(finite, enough)
    units = np.floor(np.minimum(capacity, enough) / unit * (1 + 1e-12)).astype(np.int64)
    of_pairs = np.minimum(np.add.reduceat(units[graph.order], graph.first), MOST_UNITS)
    found = csgraph.maximum_flow(graph.adjacency(of_pairs.astype(np.int32)), SOURCE, SINK)
    through = np.asarray(found.flow[graph.pair_tails, graph.pair_heads]).ravel()

    before = np.empty_like(units)  # what the earlier arcs of the same pair can carry
    before[graph.order] = np.cumsum(units[graph.order]) - units[graph.order]
    before -= before[graph.order[graph.first]][graph.pair]
    flow = np.clip(through[graph.pair] - before, 0, units)
    near = reached(graph.residual(flow < units, flow > 0), SOURCE)
    if near[SINK]:  # parallel arcs have more units than can be counted, but any cut bounds the flow
        near = np.arange(graph.nodes) == SOURCE
    return np.minimum(flow * unit, capacity), near[graph.tails] & ~near[graph.heads]


def _unit_of(capacities: Array, most: float) -> float:
    finest = most / MOST_UNITS
    for unit in 10.0 ** -np.arange(7):
        units = capacities / unit
        if unit >= finest and np.allclose(units, np.round(units), rtol=1e-12, atol=0):
            return float(unit)
    return finest


def shortest_paths(graph: Digraph, length: Array, supply: Array) -> Array | None:
    """The cheapest flow with no capacities, where each connected part has one origin.

    By Dijkstra's algorithm, so no length is negative. None if a destination cannot be reached.
    """
    least = np.minimum.reduceat(length[graph.order], graph.first)
    origins, destinations = np.flatnonzero(supply > 0), np.flatnonzero(supply < 0)
    distance, before, _ = csgraph.dijkstra(
        graph.adjacency(least), indices=origins, return_predecessors=True, min_only=True
    )
    if np.isinf(distance[destinations]).any():
        return None
    in_tree = np.flatnonzero((before[graph.heads] == graph.tails) & (length == least[graph.pair]))
    arc_into, flow = np.zeros(graph.nodes, int), np.zeros(len(length))
    arc_into[graph.heads[in_tree]] = in_tree
    for node in destinations.tolist():
        path, amount = [], -supply[node]
        while (previous := before.item(node)) >= 0:
            path.append(node)
            node = previous
        flow[arc_into[path]] += amount
    return flow
