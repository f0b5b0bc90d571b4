"""The master problem: a relaxation of the bilevel problem, which the cuts tighten.

In general it is the high-point relaxation, min f·x + g·y over the rows of both levels. In zero-sum
interdiction the leader needs only the follower's value, so the master is projected onto x and one
column η for g·y, as in Benders decomposition. That column is scaled: g·y = unit·η.
"""

import numpy as np

from ..bilevel.leader import Domain, high_point
from ..bilevel.pool import CutPool
from ..bilevel.solve import Solve
from ..core import tolerances
from ..core.arrays import largest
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
        """`box` bounds x, then y. `sos1` says that the solver will enforce `pairs`.

        With a `margin` the master is for a heuristic, and its cuts may lose solutions.
        """
        problem, structure = solve.problem, solve.structure
        self.solve, self.problem, self.structure = solve, problem, structure
        self.sos1, self.margin, self.pool = sos1, margin, pool or CutPool(solve)
        found = structure.interdiction
        self.interdiction = found if found and found.allows_zero else None  # if it has such cuts
        self.projected = bool(self.interdiction) and structure.zero_sum and not structure.coupled
        self.unit = self._largest_useful_value()  # g·y = unit·η, so that η is near 1
        if self.projected:
            self.model, self.x, self.y = Domain(structure, with_follower=False).model()
            self.model.add_columns(0.0, np.inf, cost=self.unit)
        else:
            self.model, self.x, self.y = high_point(problem)
            self.model.cost[self.y] = problem.g
        self.model.cost[self.x] = problem.f
        given = np.append(self.x, self.y)
        self.model.lower[given], self.model.upper[given] = box.lower[given], box.upper[given]
        self.size = len(self.model.cost)  # of a point
        self.delicate = self.model.spread > tolerances.MAX_SPREAD
        self.pairs: list[tuple[int, int]] = []  # SOS1: columns ≥ 0, of which one must be 0

    @property
    def badly_scaled(self) -> bool:
        ratio = self._largest_useful_value() / self.unit
        return self.projected and not 1 / RESCALING <= ratio <= RESCALING

    def _largest_useful_value(self) -> float:
        """The most that g·y can be in a solution that is as good as the incumbent."""
        most = self.solve.cost - self.problem.x.least(self.problem.f)
        return most if 0 < most < np.inf else largest(self.problem.g)
