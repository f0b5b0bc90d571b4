"""Exact knapsack interdiction with whole weights (Weninger and Fukasawa, IPCO 2023)."""

from dataclasses import dataclass

import numpy as np

from ..bilevel.interdiction import Knapsack, zero_sum_packing
from ..bilevel.state import State
from ..core.errors import SolverError, seconds_left
from ..core.problem import Array, Bilevel, grain, with_rounding
from ..solvers.knapsack import profit_ratio

MAX_TABLE_BYTES = 1_000_000_000


@dataclass(frozen=True)
class Items:
    """The items that the follower could use, by falling profit/weight, in whole units."""

    blocker: Array
    profit: Array
    weight: list[int]
    cost: list[int]
    capacity: int
    budget: int

    @property
    def table_bytes(self) -> int:
        return (len(self.cost) + 1) * (self.budget + 1) * (self.capacity + 1) * self.profit.itemsize


def whole_items(problem: Bilevel) -> Items | None:
    """None unless this is knapsack interdiction with weights and costs on a decimal grid."""
    follower, budget = zero_sum_packing(problem), problem.budget
    if not isinstance(follower, Knapsack) or problem.f.any() or not budget.alone:
        return None
    items = np.flatnonzero((problem.q > 0) & (follower.reach > 0))
    items = items[np.argsort(-profit_ratio(problem.q, follower.weight)[items], kind="stable")]
    blocker = follower.blocker[items]
    if (blocker < 0).any() or len(np.unique(blocker)) < len(blocker):
        return None
    whole = []
    sides = (
        (follower.weight[items], float(follower.capacity.sum())),
        (budget.cost[blocker], budget.limit),
    )
    for values, limit in sides:
        if (unit := grain(values)) is None:
            return None
        counts = [round(value / unit) for value in values]
        whole.append((counts, min(int(with_rounding(limit) / unit), sum(counts))))
    (weight, capacity), (cost, allowance) = whole
    profit = problem.q[items]
    if (profit == np.floor(profit)).all():  # narrow integers make the table several times faster
        profit = profit.astype(np.min_scalar_type(int(profit.sum())))
    return Items(blocker, profit, weight, cost, capacity, allowance)


def bound_table(items: Items, layers: int, deadline: float = np.inf) -> Array:
    """T[i, k, c], from the last item back: the value if the players decide item by item.

    T[i, k, c] = min(T[i+1, k − v_i, c], max(T[i+1, k, c], p_i + T[i+1, k, c − w_i])). The follower
    knows less in that game, so T is a lower bound. Fewer `layers` than n + 1 are reused in turn.
    """
    table = np.zeros((layers, items.budget + 1, items.capacity + 1), items.profit.dtype)
    for i in reversed(range(len(items.cost))):
        seconds_left(deadline)
        w, v = items.weight[i], items.cost[i]
        later, layer = table[(i + 1) % len(table)], table[i % len(table)]
        layer[:, :w] = later[:, :w]
        np.add(later[:, : items.capacity + 1 - w], items.profit[i], out=layer[:, w:])
        np.maximum(layer[:, w:], later[:, w:], out=layer[:, w:])
        if v <= items.budget:
            np.minimum(layer[v:], later[: items.budget + 1 - v], out=layer[v:])
    return table


def lower_bound(problem: Bilevel) -> float:
    """T[0, K, C] alone, for instances whose whole table is too large to keep."""
    items = whole_items(problem)
    assert items is not None
    return float(bound_table(items, 2)[0, -1, -1]) * (problem.opposition or 1.0)


def solve_by_table(state: State, items: Items) -> None:
    """Branch on x in ratio order, and prune on max over c of f[c] + T[i, k, C − c].

    f is the knapsack table of the items already left open.
    """
    problem, deadline = state.problem, state.deadline
    n, kappa = len(items.cost), problem.opposition or 1.0
    table = bound_table(items, n + 1, deadline)
    best = np.inf
    # A node is (bound, next item, budget left, f with c running backwards, blocked as bits).
    stack = [(float(table[0, -1, -1]), 0, items.budget, table[n, 0].copy(), 0)]
    try:
        while stack:
            if best < np.inf:
                seconds_left(deadline)
            bound, i, left, f, blocked = stack[-1]  # it stays open until it is dealt with
            if bound >= best:
                stack.pop()
                continue
            if i == n:
                best, x = bound, np.zeros(len(problem.x))
                x[items.blocker] = [blocked >> j & 1 for j in range(n)]
                state.repair(x)
                if state.cost > kappa * bound * (1 + 1e-9):
                    raise SolverError("the table's value of a decision failed its check")
                continue
            w, v, opened = items.weight[i], items.cost[i], f.copy()
            kept = opened[: len(f) - w]
            np.maximum(kept, f[w:] + items.profit[i], out=kept)
            children = [(left, opened, blocked)]
            if v <= left:
                children.append((left - v, f, blocked | 1 << i))
            nodes = [(float((g + table[i + 1, k]).max()), i + 1, k, g, b) for k, g, b in children]
            stack[-1:] = sorted(nodes, key=lambda node: -node[0])
    finally:
        state.prove(kappa * min((node[0] for node in stack), default=np.inf))
