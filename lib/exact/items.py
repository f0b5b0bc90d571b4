"""Knapsack interdiction as the table needs it, and the grid on which the table counts."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..bilevel.interdiction import Knapsack, zero_sum_packing
from ..bilevel.leader import Domain, nearly_best
from ..bilevel.prices import relaxation_prices
from ..core.problem import Array, Bilevel, Rows, grain, largest, with_rounding
from ..solvers.knapsack import profit_ratio
from ..solvers.lp import solve_lp
from ..solvers.rational import as_typed

MAX_USES = 1_000_000  # leader's rows × items
MAX_ROUNDED = 20_000  # steps on a side of the grid that is not exact


@dataclass(frozen=True)
class Items:
    """Those that the follower could use, by falling profit/weight."""

    problem: Bilevel  # in which x = 1 blocks
    keeps: Array  # the leader variables that, as the user wrote them, block at 0
    columns: Array  # of y
    blocker: Array  # -1 where it cannot be blocked
    profit: Array
    weight: Array
    capacity: float
    use: Array  # of the leader's rows that are budgets, (items, rows)
    room: Array
    mixture: Array  # the weights that merge those rows into the table's one budget

    def decision(self, blocked: Array, deadline: float) -> Array | None:
        """One that blocks these items, and more if other rows ask for it; None if none can."""
        problem, x = self.problem, np.zeros(len(self.keeps))
        x[self.blocker[blocked]] = 1.0
        if not problem.meets(problem.leader, x, 0 * problem.q):
            model, columns, _ = Domain(problem, with_follower=False).model()
            model.lower[columns] = x
            if (more := nearly_best(model, columns, deadline)) is None:
                return None
            x = more
        return np.asarray(np.abs(x - self.keeps))


@dataclass(frozen=True)
class Grid:
    weight: list[int]
    cost: list[int]
    capacity: int
    budget: int
    cost_unit: float
    exact_weights: bool
    exact: bool


def knapsack_items(given: Bilevel, deadline: float = np.inf) -> Items | None:
    """None unless a leader with no costs of its own blocks single items of a knapsack."""
    if given.f.any() or not (given.opposition and given.x.binary.all()) or given.x.lower.any():
        return None
    if (np.diff(given.follower.on_x.indptr) > 1).any():
        return None
    keeps = (given.follower.on_x.sum(axis=0) < 0) & given.x.free
    problem = _complemented(given, keeps) if keeps.any() else given
    follower, rows = zero_sum_packing(problem), problem.leader
    if not isinstance(follower, Knapsack) or len(rows) * len(problem.x) > MAX_USES:
        return None
    items = np.flatnonzero((problem.q > 0) & (follower.reach > 0))
    items = items[np.argsort(-profit_ratio(problem.q, follower.weight)[items], kind="stable")]
    blocker = follower.blocker[items]
    blocker[problem.x.upper[blocker] == 0] = -1
    if np.bincount(blocker[blocker >= 0]).max(initial=0) > 1:
        return None
    use = rows.on_x.toarray()
    budgets = (use >= 0).all(axis=1) & (rows.limit >= 0)
    use, room = use[budgets], with_rounding(rows.limit, np.diff(rows.on_x.indptr))[budgets]
    profit, mixture = problem.q[items], np.ones(len(room))
    if (profit == np.floor(profit)).all():  # narrow integers make the table several times faster
        profit = profit.astype(np.min_scalar_type(int(profit.sum())))
    if len(room) > 1:  # any mixture is valid; the duals of the most harmful fractional x are good
        harm = relaxation_prices(problem, deadline).harm + follower.per_blocker(abs(problem.q)) / 10
        lp = solve_lp(-harm / largest(harm), use, room, (0, 1), deadline)
        mixture = mixture if lp is None or lp.duals is None else lp.duals
    use = np.where(blocker[:, None] >= 0, use.T[blocker], 0.0)
    capacity = with_rounding(float(follower.capacity.sum()), follower.use.nnz)
    packing = profit, follower.weight[items], capacity
    return Items(problem, keeps, items, blocker, *packing, use, room, mixture)


def _complemented(problem: Bilevel, chosen: Array) -> Bilevel:
    """With 1 − x in the place of the chosen x. The limits cancel, so they are summed exactly."""
    signs, levels = sparse.diags_array(1.0 - 2 * chosen, format="csr"), []
    for rows in (problem.leader, problem.follower):
        shifts = np.split(-rows.on_x.data * chosen[rows.on_x.indices], rows.on_x.indptr[1:-1])
        limit = [
            float(sum(as_typed(term)[0] for term in [own, *shift.tolist()]))
            for own, shift in zip(rows.limit.tolist(), shifts, strict=False)
        ]
        levels.append(Rows(rows.on_x @ signs, rows.on_y, np.array(limit)))
    leader, follower = levels
    return replace(problem, leader=leader, follower=follower)


def grid_for(items: Items, table_bytes: float) -> Grid:
    """The finest one whose table fits. A side that needs few steps leaves the rest to the other."""
    cost = items.use @ items.mixture
    capacity = min(items.capacity, with_rounding(float(items.weight.sum()), len(cost)))
    budget = min(float(items.room @ items.mixture), with_rounding(float(cost.sum()), len(cost)))
    cells = table_bytes / items.profit.itemsize / (len(cost) + 1)
    weight_grain, cost_grain = grain(items.weight) or 0.0, grain(cost) or 0.0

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

    costs_need = budget / cost_grain + 1 if cost_grain else np.inf
    weights, width, _, exact = side(items.weight, capacity, weight_grain, costs_need, 1)
    costs, height, unit, also = side(cost, budget, cost_grain, width + 1, -1)
    costs[items.blocker < 0] = height + 1
    return Grid(weights.tolist(), costs.tolist(), width, height, unit, exact, exact and also)
