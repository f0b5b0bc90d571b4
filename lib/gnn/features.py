"""The numbers that describe each node, for both presets."""

from dataclasses import dataclass

import numpy as np

from ..bilevel.interdiction import follower_of
from ..bilevel.leader import Domain
from ..bilevel.prices import relaxation_prices
from ..core.problem import Array, Bilevel, largest, row_index, row_max

CLIP = 4.0


def ratio(top: Array | float, bottom: Array | float) -> Array:
    """top / bottom, and 0 where bottom is 0."""
    return np.asarray(top / np.where(bottom == 0, np.inf, bottom))


@dataclass(frozen=True)
class Description:
    columns: dict[str, list[Array]]  # per node type
    extras: Array  # r1 and r2
    unit: float  # of the learned value


class Measures:
    """The follower's rows with each variable measured in its own range, and their proportions."""

    def __init__(self, problem: Bilevel) -> None:
        self.problem, rows, x = problem, problem.follower, problem.x
        self.origin = np.where(x.binary, 0.0, x.lower)
        self.span = np.where(x.binary | (x.lower == x.upper), 1.0, x.upper - x.lower)
        self.reach = follower_of(problem).reach
        self.scale = np.where(self.reach > 0, self.reach, 1.0)
        self.F, self.L = (  # row, column and value of each entry
            (row_index(matrix), matrix.indices, matrix.data * size[matrix.indices])
            for matrix, size in ((rows.on_y, self.scale), (rows.on_x, self.span))
        )
        self.limit = rows.limit - rows.on_x @ self.origin
        row, _, value = map(np.append, self.F, self.L, strict=True)
        self.row_sum = np.bincount(row, np.abs(value), len(rows))
        self.row_max = row_max(row, value, len(rows))
        self.room = np.clip(ratio(self.limit, self.row_sum), -1, 1)

        # Rows without x play the part of a knapsack's capacity.
        self.is_capacity, m = ~rows.has_x, len(problem.y)
        row, column, value = self.use = tuple(part[self.is_capacity[self.F[0]]] for part in self.F)
        shares = np.bincount(column, np.abs(value) / self.row_max[row], m)
        self.weight = ratio(shares, np.bincount(column, minlength=m))
        fill = self.room[self.is_capacity & rows.has_y]
        self.fill = np.full(m, fill.mean() if len(fill) else 1.0)

        self.cost = cost = problem.budget.cost * self.span
        self.budget_share = min(problem.budget.limit / cost.sum(), 1.0) if cost.any() else 1.0
        # The first column is the decision's value, which a batch fills in.
        self.leader = [np.zeros(len(x)), cost / largest(cost), np.full(len(x), self.budget_share)]


def published_features(measures: Measures, leader_value: bool, deadline: float) -> Description:
    problem, weight, is_capacity = measures.problem, measures.weight, measures.is_capacity
    profit = problem.q * measures.scale / largest(problem.q * measures.scale)
    columns = {
        "y": [profit, weight, ratio(profit, np.abs(profit) + weight), measures.fill],
        "x": measures.leader,
        "c": [measures.room, is_capacity, is_capacity * measures.budget_share],
    }
    unit = largest((problem.g if leader_value else problem.q) * measures.scale)
    # r1 is φ at a fixed feasible decision, which is 0 wherever that is feasible.
    x = Domain(problem, problem.coupled).nearest_zero(deadline)
    reply = None if x is None else follower_of(problem).reply(x, deadline)
    extras = [0.0 if reply is None else reply.value / unit, 1.25 * problem.budget.limit]
    return Description(columns, np.array(extras), unit)


def size_free_features(
    measures: Measures, leader_value: bool, priced: bool, deadline: float
) -> Description:
    """Unless `priced`, the LP relaxation sets the units and nothing else."""
    problem, weight, span = measures.problem, measures.weight, measures.span
    prices, (row, column, use) = relaxation_prices(problem, deadline), measures.use
    q, g = problem.q * measures.reach, problem.g * measures.reach
    q_unit, g_unit = value_units(measures, prices.y)
    coarseness = row_max(column, use / np.maximum(abs(measures.limit[row]), abs(use)), len(q))
    share = np.abs(q) / largest(q)
    columns = {
        "y": [q / q_unit, g / g_unit, weight, ratio(share, share + weight), measures.fill],
        "x": [*measures.leader, problem.f * span / g_unit],
        "c": [measures.room, measures.is_capacity],
    }
    columns["y"] += [coarseness, problem.y.integer]
    own, unit = (problem.g, g_unit) if leader_value else (problem.q, q_unit)
    extras = np.array([0.0, 1.25 * measures.budget_share])
    if priced:
        rent = np.bincount(column, use * prices.rows[row], len(q))
        columns["y"] += [rent / q_unit, np.maximum(q - rent, 0) / q_unit]
        columns["x"] += [prices.harm * span / q_unit, prices.budget * measures.cost / q_unit]
        columns["c"] += [prices.rows * measures.row_max / q_unit]
        extras[0] = own @ prices.y / unit / len(problem.x)
    clipped = {t: [np.clip(1.0 * c, -CLIP, CLIP) for c in some] for t, some in columns.items()}
    return Description(clipped, extras, unit)


def value_units(measures: Measures, y: Array) -> tuple[float, float]:
    """For q and g: the size of the terms at a good reply y, blended with that of the largest."""
    used = np.abs(y / measures.scale)
    q_unit, g_unit = (
        float(ratio(terms @ used, used @ (terms != 0)) + 0.1 * largest(terms))
        for terms in np.abs([measures.problem.q, measures.problem.g]) * measures.reach
    )
    return q_unit, g_unit
