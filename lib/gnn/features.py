"""The numbers that describe each node."""

import numpy as np

from ..bilevel.structure import Structure
from ..core.arrays import Array, largest, ratio, row_index, row_max


class Measures:
    """The follower's rows with each variable measured in its own range, and their proportions."""

    def __init__(self, structure: Structure) -> None:
        problem = self.problem = structure.problem
        self.structure, rows, x = structure, problem.follower, problem.x
        self.origin = np.where(x.binary, 0.0, x.lower)
        self.span = np.where(x.binary | (x.lower == x.upper), 1.0, x.upper - x.lower)
        self.scale = np.where(structure.largest_y > 0, structure.largest_y, 1.0)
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

        self.cost = cost = structure.budget.cost * self.span
        self.budget_share = min(structure.budget.limit / cost.sum(), 1.0) if cost.any() else 1.0
        # The first column is the decision's value, which a batch fills in.
        self.leader = [np.zeros(len(x)), cost / largest(cost), np.full(len(x), self.budget_share)]


def published_features(measures: Measures) -> dict[str, Array]:
    """The paper names none, so these are ours. See "Paper features" in docs/method.md."""
    weight, is_capacity = measures.weight, measures.is_capacity
    profit = measures.problem.q * measures.scale
    profit = profit / largest(profit)
    columns = {
        "y": [profit, weight, ratio(profit, np.abs(profit) + weight), measures.fill],
        "x": measures.leader,
        "c": [measures.room, is_capacity, is_capacity * measures.budget_share],
    }
    return {t: np.column_stack(some).astype(float) for t, some in columns.items()}
