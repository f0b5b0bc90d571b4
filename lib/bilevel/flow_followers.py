"""Followers that send a maximum flow, or take shortest paths. A graph algorithm gives the reply."""

from dataclasses import dataclass

import numpy as np

from ..core import tolerances
from ..core.arrays import Array, group_max
from ..solvers.flows import SINK, SOURCE, Digraph, maximum_flow, shortest_paths
from .blocking import Blocking
from .flow_network import FlowNetwork


@dataclass(frozen=True)
class MaxFlow:
    blocking: Blocking
    graph: Digraph
    worth: Array  # for each arc, what a unit from source to sink earns in its part

    def optimum(self, x: Array) -> Array | None:
        """None unless a cut of the same value proves it."""
        upper = self.blocking.upper_at(x)
        y, cut = maximum_flow(self.graph, upper)
        most = float(self.worth[cut] @ np.minimum(upper[cut], np.finfo(float).max ** 0.5))
        return y if self.blocking.profit @ y >= most * (1 - tolerances.FLOW_VALUE) else None


@dataclass(frozen=True)
class ShortestPaths:
    blocking: Blocking
    graph: Digraph
    supply: Array

    def optimum(self, x: Array) -> Array | None:
        """None if there is no path."""
        is_open = self.blocking.upper_at(x) > 0
        return self.under(np.where(is_open, 0.0, np.inf))

    def under(self, delay: Array) -> Array | None:
        """The paths, with each arc so much longer."""
        length = np.where(self.blocking.upper > 0, delay - self.blocking.profit, np.inf)
        return shortest_paths(self.graph, length, self.supply)


def flow_follower_in(
    blocking: Blocking, network: FlowNetwork, integer: Array
) -> MaxFlow | ShortestPaths | None:
    if not (network.balanced and network.alone) or (integer.any() and not integer.all()):
        return None
    if not network.supply.any():
        return _max_flow(blocking, network)
    one_origin = (network.per_part(network.supply > 0) <= 1).all()
    bounds = np.array([blocking.upper, blocking.left])
    uncapacitated = ((bounds == 0) | (bounds >= network.demand * (1 - tolerances.FLOW_VALUE))).all()
    whole = not (integer.any() and (network.supply % 1).any())
    if not (one_origin and uncapacitated and whole and (blocking.profit <= 0).all()):
        return None
    graph = Digraph(network.tails, network.heads, len(network.part))
    return ShortestPaths(blocking, graph, network.supply)


def _max_flow(blocking: Blocking, network: FlowNetwork) -> MaxFlow | None:
    """Split each part's root into a source and a sink. Only the arcs at the root may earn.

    The root is the outside or, where no arc leads there, the head of the arc that earns most.
    An arc from it starts at the source if it earns the most that such arcs do, and an arc to it
    ends at the sink likewise. Each other one must earn just the worth of a unit less.
    """
    q, tails, heads, parts = blocking.profit, network.tails, network.heads, network.parts
    part, root = network.part[tails], len(network.part) - parts + np.arange(parts)
    is_closed = np.bincount(np.append(tails, heads), minlength=len(network.part))[root] == 0
    richest = is_closed[part] & (q == group_max(part, q, parts)[part])
    root[part[richest]] = heads[richest]

    is_loop, starts, ends = tails == heads, tails == root[part], heads == root[part]
    at_source, at_sink = (group_max(part[side], q[side], parts)[part] for side in (starts, ends))
    at_source = np.where(is_loop | np.isinf(at_source), 0.0, at_source)
    at_sink = np.where(is_loop, np.maximum(q, 0), np.where(np.isinf(at_sink), -at_source, at_sink))
    worth = at_source + at_sink
    from_source = starts & (is_loop | (q == at_source))
    to_sink = np.where(is_loop, q > 0, ends & (q == at_sink))
    earned = starts * (at_source - worth * ~from_source) + ends * (at_sink - worth * ~to_sink)
    fits = np.isclose(q, earned, rtol=tolerances.FLOW_VALUE, atol=0) | is_loop
    if not fits.all() or (worth < 0).any():
        return None
    tails = np.where(starts, np.where(from_source, SOURCE, SINK), tails + 2)
    heads = np.where(ends, np.where(to_sink, SINK, SOURCE), heads + 2)
    return MaxFlow(blocking, Digraph(tails, heads, len(network.part) + 2), worth)
