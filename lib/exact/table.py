"""Exact knapsack interdiction, after Weninger and Fukasawa (IPCO 2023).

A table bounds a branching on x. It counts weights and costs on a grid, rounded in the leader's
favour, so it is a valid bound for any numbers and exact where the grid is fine enough.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from ..bilevel.solve import Solve
from ..bilevel.step import Step
from ..bilevel.structure import Structure
from ..core.arrays import Array
from ..core.errors import SolverError, seconds_left
from ..core.problem import Bilevel
from ..core.tolerances import sum_error
from ..solvers.knapsack import TooManyStates
from .items import Grid, Items, grid_for, knapsack_items, suits_the_table
from .knapsack_bounds import lagrangian_bound, most_profit_blocked

TABLE_BYTES = (3e7, 2e8, 1e9)  # tried in turn: most need only the first, and the last fits a laptop
PATIENCE = 6  # the next table is about this much larger, so the search may take as much longer
BATCH = 100_000  # entries of the nodes that are branched on together: they fit the cache
FEW_ITEMS = 100  # in a reply; with so few, a rounded table is always worth a try
PAUSE_EVERY = 0.05  # seconds; each pause scans the open nodes for their bound


class KnapsackTable(Step):
    name, proves = "bounding", True

    def applies(self, structure: Structure) -> bool:
        return suits_the_table(structure)

    def work(self, solve: Solve) -> Iterator[None]:
        items = knapsack_items(solve.structure, solve.last_moment)
        if not grid_for(items, TABLE_BYTES[0]).exact:
            _bound_without_a_table(solve, items)
            yield
        packed = (np.cumsum(items.weight) <= items.capacity).sum()
        for table_bytes in TABLE_BYTES:
            start, grid = time.perf_counter(), grid_for(items, table_bytes)
            if not grid.exact and packed > max(min(grid.capacity, grid.budget) / 4, FEW_ITEMS):
                continue  # each item loses up to a step to rounding, so it would prune nothing
            table = bound_table(items, grid, len(grid.cost) + 1, solve.last_moment)
            allowed = np.inf if grid.exact or table_bytes == TABLE_BYTES[-1] else PATIENCE
            allowed *= time.perf_counter() - start
            for seconds in _branch(solve, items, grid, table):
                yield
                if (allowed := allowed - seconds) < 0:
                    break
            else:
                return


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
    structure = Structure(problem)
    items = knapsack_items(structure)
    table = bound_table(items, grid_for(items, 1e8 * len(items.profit)), 2)
    return float(table[0, -1, -1]) * structure.kappa


def _bound_without_a_table(solve: Solve, items: Items) -> None:
    """It proves the optimum where the best decision leaves the follower room to spare."""
    all_fit = np.inf
    with suppress(TooManyStates):
        blocked = most_profit_blocked(items, solve.last_moment)
        if items.weight @ ~blocked <= items.capacity:
            all_fit = float(1.0 * items.profit @ ~blocked)
            if (x := items.decision(blocked, solve.last_moment)) is not None:
                solve.repair(x)
    solve.prove(solve.structure.kappa * lagrangian_bound(items, solve.last_moment, all_fit))


def _branch(solve: Solve, items: Items, grid: Grid, table: Array) -> Iterator[float]:
    """Branch on x in ratio order, a batch of nodes at a time. Yields the seconds it took."""
    n, kappa = len(grid.cost), solve.structure.kappa
    batch, known = max(BATCH // (grid.capacity + 1 + n), 1), np.zeros((0, n))
    root = Nodes(table[0, -1, -1:], table[n, :1].copy(), items.room[None], np.zeros((1, n), bool))
    stack, start = [(0, root)], time.perf_counter()
    while stack:
        if time.perf_counter() > start + PAUSE_EVERY:
            solve.prove(kappa * min(float(nodes.bound.min()) for _, nodes in stack))
            yield time.perf_counter() - start
            start = time.perf_counter()
        (i, nodes), best = stack.pop(), solve.cost / kappa * (1 - 10 * sum_error(n))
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
        elif (x := items.decision(~nodes.open[0], solve.last_moment)) is not None:
            if (reply := solve.repair(x)) is None or reply.cost == np.inf:
                raise SolverError("a decision from the table failed its check")
            if not grid.exact_weights:
                known = np.vstack([known, (solve.problem.q * reply.y)[items.columns]])
    solve.prove(solve.cost)


def _children(nodes: Nodes, i: int, items: Items, grid: Grid, table: Array) -> Nodes:
    """Item i left open, then blocked. The bound is the max over c of f[c] + T[i + 1, k, C − c]."""
    fits = np.flatnonzero((nodes.room >= items.use[i]).all(axis=1) & (items.blocker[i] >= 0))
    w, count = grid.weight[i], len(nodes.bound)
    bound, f, room, opened = nodes.chosen(np.append(np.arange(count), fits))
    packed = f[:count, : f.shape[1] - w]
    np.maximum(packed, f[:count, w:] + items.profit[i], out=packed)
    opened[:count, i], room[count:] = True, room[count:] - items.use[i]
    k = np.minimum(room @ items.multipliers / grid.cost_unit + 1e-6, grid.budget).astype(int)
    return Nodes(np.maximum(bound, (f + table[i + 1, k]).max(axis=1)), f, room, opened)
