"""Exact knapsack interdiction, after Weninger and Fukasawa (IPCO 2023).

A table bounds a branching on x. It counts weights and costs on a grid, rounded in the leader's
favour, so it is a valid bound for any numbers and exact where the grid is fine enough.
"""

import heapq
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..bilevel.state import State
from ..core.errors import SolverError, seconds_left
from ..core.problem import Array, Bilevel, sum_error
from ..solvers.knapsack import fractional_knapsack, profit_ratio
from .items import Grid, Items, grid_for, knapsack_items

TABLE_BYTES = (3e7, 2e8, 1e9)
PATIENCE = 6  # times its making, that the search on a rounded table gets before a finer one
BATCH = 100_000  # entries of the nodes that are branched on together
PRICE_SPLITS = 200
FEW_ITEMS = 100  # in a reply
TURN = 0.05  # seconds


class Nodes(NamedTuple):
    """Of one level, with a row each."""

    bound: Array
    f: Array  # the knapsack table of the items left open so far, with c running backwards
    room: Array  # in the leader's budgets
    open: Array

    def chosen(self, rows: Array) -> Nodes:
        return Nodes(*(part[rows] for part in self))


def bound_table(items: Items, grid: Grid, layers: int, deadline: float = np.inf) -> Array:
    """T[i, k, c], from the last item back: the value if the players decide item by item.

    T[i, k, c] = min(T[i+1, k − v_i, c], max(T[i+1, k, c], p_i + T[i+1, k, c − w_i])). The follower
    knows less in that game, so T is a lower bound. Fewer `layers` than n + 1 are reused in turn.
    """
    table = np.zeros((layers, grid.budget + 1, grid.capacity + 1), items.profit.dtype)
    for i in reversed(range(len(grid.cost))):
        seconds_left(deadline)
        w, v = grid.weight[i], grid.cost[i]
        later, layer = table[(i + 1) % len(table)], table[i % len(table)]
        layer[:, :w] = later[:, :w]
        np.add(later[:, : grid.capacity + 1 - w], items.profit[i], out=layer[:, w:])
        np.maximum(layer[:, w:], later[:, w:], out=layer[:, w:])
        np.minimum(layer[v:], later[: grid.budget + 1 - v], out=layer[v:])
    return table


def lower_bound(problem: Bilevel) -> float:
    """T[0, K, C] alone, on a grid too fine to keep the whole table."""
    items = knapsack_items(problem)
    assert items is not None
    table = bound_table(items, grid_for(items, 1e8 * len(items.profit)), 2)
    return float(table[0, -1, -1]) * (problem.opposition or 1.0)


def price_bound(items: Items, deadline: float) -> float:
    """For many items, where any grid is coarse: both levels as LPs, less one item for rounding.

    At a price π on capacity, the follower earns π·C and the surplus that the leader cannot block.
    That surplus falls with π, so the two ends of a range of prices bound all of it.
    """
    profit, cost = 1.0 * items.profit, items.use @ items.mixture

    def left(price: float) -> float:
        surplus = np.maximum(profit - price * items.weight, 0)
        blockable = surplus * (items.blocker >= 0)
        blocked, _ = fractional_knapsack(blockable, cost, float(items.room @ items.mixture))
        return float(surplus @ (1 - blocked))

    top = float(profit_ratio(profit, items.weight)[items.weight > 0].max(initial=0.0))
    ranges = [(left(top), 0.0, top)]
    for _ in range(PRICE_SPLITS):
        seconds_left(deadline)
        _, low, high = heapq.heappop(ranges)
        for a, b in ((low, (low + high) / 2), ((low + high) / 2, high)):
            heapq.heappush(ranges, (a * items.capacity + left(b), a, b))
    return ranges[0][0] * (1 - 1e-9) - float(profit.max(initial=0.0))


def solve_by_table(state: State, items: Items) -> Iterator[bool]:
    if not grid_for(items, TABLE_BYTES[0]).exact:
        state.prove((state.problem.opposition or 1.0) * price_bound(items, state.last_moment))
    packed = (np.cumsum(items.weight) <= items.capacity).sum()
    for table_bytes in TABLE_BYTES:
        start, grid = time.perf_counter(), grid_for(items, table_bytes)
        if not grid.exact and packed > max(min(grid.capacity, grid.budget) / 4, FEW_ITEMS):
            continue  # each item loses up to a step to rounding, so this table would prune nothing
        table = bound_table(items, grid, len(grid.cost) + 1, state.last_moment)
        allowed = np.inf if grid.exact or table_bytes == TABLE_BYTES[-1] else PATIENCE
        allowed *= time.perf_counter() - start
        for seconds in _branch(state, items, grid, table):
            yield True
            if (allowed := allowed - seconds) < 0:
                break
        else:
            return


def _branch(state: State, items: Items, grid: Grid, table: Array) -> Iterator[float]:
    """Branch on x in ratio order, a batch of nodes at a time. Yields the seconds of each turn."""
    n, kappa = len(grid.cost), state.problem.opposition or 1.0
    batch, known = max(BATCH // (grid.capacity + 1 + n), 1), np.zeros((0, n))
    root = Nodes(table[0, -1, -1:], table[n, :1].copy(), items.room[None], np.zeros((1, n), bool))
    stack, start = [(0, root)], time.perf_counter()
    while stack:
        if time.perf_counter() > start + TURN:
            state.prove(kappa * min(float(nodes.bound.min()) for _, nodes in stack))
            yield time.perf_counter() - start
            start = time.perf_counter()
        (i, nodes), best = stack.pop(), state.cost / kappa * (1 - 10 * sum_error(n))
        # Where rounding hides that a node is no better, a known reply shows it.
        floor = np.maximum(nodes.bound, (nodes.open @ known.T).max(axis=1, initial=0.0))
        if not len(order := np.flatnonzero(floor < best)):
            continue
        if len(order) > (size := batch if i < n else 1):
            order = order[np.argsort(floor[order], kind="stable")]
            stack.append((i, nodes.chosen(order[size:])))
        nodes = nodes.chosen(order[:size])
        if i < n:
            stack.append((i + 1, _children(nodes, i, items, grid, table)))
        elif (x := items.decision(~nodes.open[0], state.last_moment)) is not None:
            if (reply := state.repair(x)) is None or reply.cost == np.inf:
                raise SolverError("a decision from the table failed its check")
            if not grid.exact_weights:
                known = np.vstack([known, (state.problem.q * reply.y)[items.columns]])
    state.prove(state.cost)


def _children(nodes: Nodes, i: int, items: Items, grid: Grid, table: Array) -> Nodes:
    """Item i left open, then blocked. The bound is the max over c of f[c] + T[i + 1, k, C − c]."""
    fits = np.flatnonzero((nodes.room >= items.use[i]).all(axis=1) & (items.blocker[i] >= 0))
    w, count = grid.weight[i], len(nodes.bound)
    bound, f, room, opened = nodes.chosen(np.append(np.arange(count), fits))
    packed = f[:count, : f.shape[1] - w]
    np.maximum(packed, f[:count, w:] + items.profit[i], out=packed)
    opened[:count, i], room[count:] = True, room[count:] - items.use[i]
    k = np.minimum(room @ items.mixture / grid.cost_unit + 1e-6, grid.budget).astype(int)
    return Nodes(np.maximum(bound, (f + table[i + 1, k]).max(axis=1)), f, room, opened)
