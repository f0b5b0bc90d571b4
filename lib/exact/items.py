"""Knapsack interdiction as the table needs it, and the grid on which the table counts."""

from dataclasses import dataclass

import numpy as np

from ..bilevel.interdiction import Interdiction
from ..bilevel.leader import Domain
from ..bilevel.relaxation import LpRelaxation
from ..bilevel.structure import Structure
from ..core.arrays import Array, decimal_gcd, largest, row_index
from ..core.problem import Rows
from ..core.tolerances import with_rounding
from ..solvers.certify import good_point
from ..solvers.knapsack import profit_ratio
from ..solvers.lp import solve_lp

MAX_USES = 1_000_000  # leader's rows × items, as they are held dense
MAX_ROUNDED = 20_000  # steps on a side of the grid that is not exact; more slow each node


@dataclass(frozen=True)
class Items:
    """Those that the follower could use, by falling profit/weight."""

    structure: Structure
    columns: Array  # of y
    blocker: Array  # -1 where it cannot be blocked
    profit: Array
    weight: Array
    capacity: float
    use: Array  # of the leader's rows that are budgets, (items, rows)
    room: Array
    multipliers: Array  # that merge those rows into one surrogate budget

    def decision(self, blocked: Array, deadline: float) -> Array | None:
        """One that blocks these items, and more if other rows ask for it; None if none can."""
        problem = self.structure.problem
        x = np.zeros(len(problem.x))
        x[self.blocker[blocked]] = 1.0
        if not problem.meets(problem.leader, x, 0 * problem.q):
            model, columns, _ = Domain(self.structure, with_follower=False).model()
            model.lower[columns] = x
            if (more := good_point(model, columns, deadline)) is None:
                return None
            x = more
        return x


@dataclass(frozen=True)
class Grid:
    weight: list[int]
    cost: list[int]
    capacity: int
    budget: int
    cost_unit: float
    exact_weights: bool
    exact: bool


def suits_the_table(structure: Structure) -> bool:
    """Whether a leader with no costs blocks single knapsack items."""
    problem, knapsack = structure.problem, structure.zero_sum_packing
    if not (knapsack and knapsack.is_knapsack) or problem.f.any() or problem.x.lower.any():
        return False
    blocker = _blockers(structure, knapsack)[_useful(structure)]
    one_each = np.bincount(blocker[blocker >= 0]).max(initial=0) <= 1
    return bool(one_each) and len(problem.leader) * len(problem.x) <= MAX_USES


def is_plain_knapsack(structure: Structure) -> bool:
    """With one budget at most, the table and the local search need no other step's help."""
    return suits_the_table(structure) and bool(_budget_rows(structure.problem.leader).sum() <= 1)


def knapsack_items(structure: Structure, deadline: float = np.inf) -> Items:
    problem, knapsack, rows = structure.problem, structure.interdiction, structure.problem.leader
    assert knapsack
    items = np.flatnonzero(_useful(structure))
    items = items[np.argsort(-profit_ratio(problem.q, knapsack.weight)[items], kind="stable")]
    blocker, profit = _blockers(structure, knapsack)[items], problem.q[items]
    if (profit == np.floor(profit)).all():  # narrow integers make the table several times faster
        profit = profit.astype(np.min_scalar_type(int(profit.sum())))

    budgets = _budget_rows(rows)
    use = rows.on_x.toarray()[budgets]
    room = with_rounding(rows.limit, np.diff(rows.on_x.indptr))[budgets]
    multipliers = np.ones(len(room))
    if len(room) > 1:  # any are valid, and the duals of the most damaging fractional x are good
        damage = LpRelaxation(structure).root(deadline).damage
        damage = damage + knapsack.per_blocker(abs(problem.q)) / 10
        lp = solve_lp(-damage / largest(damage), use, room, (0, 1), deadline)
        multipliers = multipliers if lp is None or lp.duals is None else lp.duals
    use = np.where(blocker[:, None] >= 0, use.T[blocker], 0.0)
    capacity = with_rounding(float(knapsack.capacity.sum()), knapsack.use.nnz)
    packing = profit, knapsack.weight[items], capacity
    return Items(structure, items, blocker, *packing, use, room, multipliers)


def _useful(structure: Structure) -> Array:
    return np.asarray((structure.problem.q > 0) & (structure.largest_y > 0))


def _blockers(structure: Structure, knapsack: Interdiction) -> Array:
    return np.where(structure.problem.x.upper[knapsack.blocker] == 0, -1, knapsack.blocker)


def _budget_rows(rows: Rows) -> Array:
    has_negative = np.bincount(row_index(rows.on_x), rows.on_x.data < 0, len(rows)) > 0
    return np.asarray(~has_negative & (rows.limit >= 0))


def grid_for(items: Items, table_bytes: float) -> Grid:
    """The finest one whose table fits. A side that needs few steps leaves the rest to the other."""
    cost = items.use @ items.multipliers
    capacity = min(items.capacity, with_rounding(float(items.weight.sum()), len(cost)))
    budget = min(float(items.room @ items.multipliers), with_rounding(float(cost.sum()), len(cost)))
    cells = table_bytes / items.profit.itemsize / (len(cost) + 1)
    weight_unit, cost_step = decimal_gcd(items.weight) or 0.0, decimal_gcd(cost) or 0.0

    def side(
        values: Array, limit: float, unit: float, other: float, way: int
    ) -> tuple[Array, int, float, bool]:
        """The values and the limit in steps, rounded this `way`; the step; and if it is exact."""
        most = max(cells**0.5, cells / other)
        if exact := limit < unit * most:
            steps = np.round(values / unit)
        else:
            unit = limit / min(int(most), MAX_ROUNDED) or 1.0
            steps = way * np.ceil(way * values / unit + 1e-9)
        count = int(limit / unit + 1e-9 * (not exact))
        return np.clip(steps, 0, count + 1).astype(int), count, unit, exact

    costs_need = budget / cost_step + 1 if cost_step else np.inf
    weights, width, _, exact = side(items.weight, capacity, weight_unit, costs_need, 1)
    costs, height, unit, also = side(cost, budget, cost_step, width + 1, -1)
    costs[items.blocker < 0] = height + 1
    return Grid(weights.tolist(), costs.tolist(), width, height, unit, exact, exact and also)
