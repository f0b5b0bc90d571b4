"""The follower's LP relaxation. Its duals describe the nodes, and guide the heuristics."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ..core.arrays import Array, Sparse, largest, row_index, row_max
from ..core.errors import OutOfTime, seconds_left
from ..solvers.knapsack import fractional_knapsack
from ..solvers.lp import solve_lp
from ..solvers.warm import WarmStart
from .interdiction import Interdiction
from .structure import Structure

ROOT_STEPS = 8  # from each start; the shipped model's features were made with this many
DAMPING = 0.9  # keeps the point off the bounds, where duals are not unique
SETTLED = 2e-4  # of a variable's range: after a smaller step, the duals seldom change


@dataclass(frozen=True)
class LpSolution:
    duals: Array  # π, one for each follower row
    y: Array


@dataclass(frozen=True)
class Root:
    """The relaxation at a fractional decision that is bad for the follower."""

    x: Array
    duals: Array
    y: Array
    damage: Array  # Lᵀπ: what a unit of each leader variable takes from the follower
    budget_dual: float  # damage per unit of cost, at the margin of the leader's budget


class LpRelaxation:
    def __init__(self, structure: Structure) -> None:
        self.structure, self.problem = structure, structure.problem
        self._warm = WarmStart()
        self._root: Root | None = None

    def at(self, x: Array, deadline: float, warm: bool = False) -> LpSolution | None:
        """x may be fractional. None if the LP has no optimum.

        A `warm` start is quicker. But where the duals are not unique, it keeps those of the last
        basis, which rank moves far worse than the ones that a presolved LP gives.
        """
        if (knapsack := self.structure.interdiction) and knapsack.is_knapsack:
            return self._knapsack_at(knapsack, x)
        problem, rows, (matrix, scale) = self.problem, self.problem.follower, self._scaled_rows
        limit, unit = (rows.limit - rows.on_x @ x) / scale, largest(problem.q)
        bounds = problem.y.lower, problem.y.upper
        basis = self._warm if warm else None
        lp = solve_lp(-problem.q / unit, matrix, limit, bounds, deadline, warm=basis)
        if lp is not None and lp.status == "stopped":
            raise OutOfTime
        if lp is None or lp.values is None or lp.duals is None:
            return None
        return LpSolution(lp.duals * unit / scale, lp.values)

    @cached_property
    def _scaled_rows(self) -> tuple[Sparse, Array]:
        F = self.problem.follower.on_y
        scale = row_max(row_index(F), F.data, F.shape[0])
        scale[scale == 0] = 1.0
        return sparse.diags_array(1 / scale) @ F, scale

    def _knapsack_at(self, knapsack: Interdiction, x: Array) -> LpSolution:
        """Dantzig's solution. A blocking row's dual is its item's reduced cost."""
        q, rows, size = self.problem.q, self.problem.follower, self.structure.largest_y
        available, capacity = size * knapsack.unblocked(x), float(knapsack.capacity.sum())
        share, dual = fractional_knapsack(q * available, knapsack.weight * available, capacity)
        reduced_cost = size * np.maximum(q - dual * knapsack.weight, 0)
        blocked = rows.on_y.indices[rows.on_y.indptr[:-1][rows.has_x]]
        duals = np.full(len(rows), dual)
        duals[rows.has_x] = reduced_cost[blocked] / rows.on_x.data
        return LpSolution(duals, share * available)

    def root(self, deadline: float = np.inf) -> Root:
        if self._root is None:
            self._root = self._find_root(deadline)
        return self._root

    def _find_root(self, deadline: float) -> Root:
        """Damped Frank-Wolfe steps that lower the LP's value within the leader's budget.

        They can stall on a plateau, so there are two starts: an even spread of the budget, and the
        variables that share rows with the follower's largest profits. The lower LP value wins.
        Where the LPs are slow, the point that has been reached at the deadline stands.
        """
        problem, budget = self.problem, self.structure.budget
        x, rows, span = problem.x, problem.follower, problem.x.upper - problem.x.lower
        cost, room = budget.cost * span, max(budget.limit - budget.cost @ x.lower, 0.0)
        even = np.full(len(x), min(room / cost.sum(), DAMPING) if cost.any() else 0.5)
        profits = np.abs(problem.q * self.structure.largest_y)
        exposure = (rows.on_x != 0).T @ ((rows.on_y != 0) @ profits)
        aimed = even + DAMPING * (fractional_knapsack(exposure, cost, room)[0] - even)

        def descend(share: Array) -> Iterator[Root]:
            for _ in range(ROOT_STEPS):
                seconds_left(deadline)
                if (lp := self.at(point := x.lower + share * span, deadline)) is None:
                    return
                damage = columns @ lp.duals
                response, budget_dual = fractional_knapsack(damage * span, cost, room)
                yield Root(point, lp.duals, lp.y, damage, budget_dual)
                if np.abs(response - share).max() < SETTLED:
                    return
                share = share + DAMPING * (response - share)

        columns, ends = rows.on_x.T, dict[int, Root]()
        try:
            for number, start in enumerate((even, aimed)):
                for root in descend(start):
                    ends[number] = root
        except OutOfTime:
            if not ends:
                raise
        nothing = Root(x.lower + even * span, np.zeros(len(rows)), 0 * problem.q, 0 * span, 0.0)
        return min(ends.values(), key=lambda root: problem.q @ root.y, default=nothing)
