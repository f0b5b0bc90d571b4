"""The master problem: a relaxation of the bilevel problem, which the cuts tighten.

In general it is the high-point relaxation, min f·x + g·y over the rows of both levels. In zero-sum
interdiction the leader needs only the follower's value, so the master is projected onto x and a
column η_b for each block's g·y, as in Benders decomposition. Those are scaled: g·y = unit·Σ η_b.
"""

from functools import cached_property

import numpy as np

from ..bilevel.leader import Domain, high_point
from ..bilevel.pool import CutPool
from ..bilevel.solve import Solve
from ..core import tolerances
from ..core.arrays import Array, largest
from ..core.problem import Variables

RESCALING = 4.0  # η is scaled again once the incumbent's g·y is so many times off its unit


class Master:
    """Its columns are x, then y or η, then any that a separator adds at the root."""

    def __init__(
        self,
        solve: Solve,
        box: Variables,
        sos1: bool = False,
        margin: float = 0.0,
        pool: CutPool | None = None,
    ) -> None:
        """`box` bounds x, then y. `sos1` says that the solver will enforce `pairs` and `products`.

        With a `margin` the master is for a heuristic, and its cuts may lose solutions.
        """
        problem, structure = solve.problem, solve.structure
        self.solve, self.problem, self.structure = solve, problem, structure
        self.sos1, self.margin, self.projected = sos1, margin, structure.projectable
        self.pool = pool or (CutPool(solve) if self.projected else None)
        self.cutoff = np.inf  # a search lowers it, and its cuts may then lose all that costs more
        self.unit = self._typical_value()
        self.eta: Array = np.zeros(0, int)
        if structure.mending and self.projected:
            self.model, self.x, self.y = Domain(structure, with_follower=False).model()
            least = structure.kappa * structure.mending.least / self.unit
            self.eta = self.model.add_columns(least, np.inf, cost=self.unit)
        else:
            self.model, self.x, self.y = high_point(problem)
        self.model.cost[self.x] = problem.f
        given = np.append(self.x, self.y)
        self.model.lower[given], self.model.upper[given] = box.lower[given], box.upper[given]
        self.size = len(self.model.cost)  # of a point
        self.delicate = self.model.spread > tolerances.MAX_SPREAD
        self.pairs: list[tuple[int, int]] = []  # SOS1: columns ≥ 0, of which one must be 0
        self.products: list[tuple[int, int, int]] = []  # the first is the product of the other two
        if (products := problem.products) and not structure.linear:
            columns = self.y[products.column], self.x[products.leader], self.y[products.factor]
            self.products += zip(*columns, strict=True)

    @property
    def badly_scaled(self) -> bool:
        ratio = self._typical_value() / self.unit
        return self.projected and not 1 / RESCALING <= ratio <= RESCALING

    @cached_property
    def least_own_cost(self) -> float:
        return self.problem.x.least(self.problem.f)

    def _typical_value(self) -> float:
        """The size of the most that g·y can be in a solution as good as the incumbent, a block."""
        most = abs(self.solve.cost - self.least_own_cost)
        if not (self.projected and 0 < most < np.inf):
            return largest(self.problem.g)
        return most / self.structure.blocks.count
