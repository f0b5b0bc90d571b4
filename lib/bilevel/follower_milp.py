"""The follower's problem as a MILP that is built once, and solved again at each decision."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from ..core import tolerances
from ..core.arrays import Array, largest
from ..core.errors import seconds_left
from ..core.problem import Bilevel
from ..solvers.certify import proved_point, solve_milp
from ..solvers.knapsack import TooManyStates
from ..solvers.milp import Milp
from ..solvers.packing import branch_on_packing, solve_packing
from ..solvers.warm import WarmStart
from .blocks import Block
from .leader import high_point
from .structure import Structure


class FollowerMilp:
    def __init__(self, structure: Structure, whole: bool = True) -> None:
        """Unless it is the `whole` follower, it is one of its parts."""
        self.structure, self.problem, self.whole = structure, structure.problem, whole
        self.known: dict[bytes, Array] = {}  # a part's optima, by decision
        self._least_value: float | None = None

    @cached_property
    def model(self) -> Milp:
        """x stays a column, because rhs − L·x in floating point can lose the digits that matter."""
        problem, model = self.problem, Milp()
        x, y = model.add_variables(problem.x), model.add_variables(problem.y)
        model.add_level(problem.follower, x, y)
        model.warm = WarmStart()
        return model

    def at(self, x: Array, profit: Array) -> Milp:
        model = self.model.copy()
        model.fix(np.arange(len(x)), x)
        model.cost[len(x) :] = -profit
        return model

    def optimum(
        self, x: Array, profit: Array, deadline: float, claimed: Array | None
    ) -> Array | None:
        """A y of most `profit`. With a `claimed` optimum, a second solver judges it by q."""
        with suppress(TooManyStates):
            return self._packing(x, profit, deadline, claimed is not None)
        if len(self.parts) > 1:
            return self._by_parts(x, profit, deadline, claimed)
        model = self.at(x, profit if claimed is None else self.problem.q)
        point = None if claimed is None else np.append(x, claimed)
        values = proved_point(solve_milp(model, deadline, claimed=point))
        if values is None and (x % 1).any():
            # A solver's x on the edge of the follower's region may have been rounded out of it.
            # The rows are widened by half of what the check of a reply allows.
            terms = abs(self.problem.follower.on_x) @ np.abs(x * (x % 1 > 0))
            model.high = model.high + tolerances.CONTINUOUS_TERM / 2 * terms
            values = proved_point(solve_milp(model, deadline, claimed=point))
        return None if values is None else values[len(x) :]

    @cached_property
    def parts(self) -> list[tuple[Block, FollowerMilp]]:
        """Independent followers. One tree for all would multiply their branchings."""
        if not (self.whole and self.problem.y.integer.any()):
            return []
        if (blocks := self.structure.components.to_solve()).count == 1:
            return []
        return [(block, FollowerMilp(Structure(block.problem), whole=False)) for block in blocks]

    def _by_parts(
        self, x: Array, profit: Array, deadline: float, claimed: Array | None
    ) -> Array | None:
        """A part is solved again only where its own x has changed."""
        y = np.zeros(len(profit))
        for block, part in self.parts:
            own, key = None if claimed is None else claimed[block.y], x[block.x].tobytes()
            if own is not None or (found := part.known.get(key)) is None:
                found = part.optimum(x[block.x], profit[block.y], deadline, own)
            if found is None:
                return None
            y[block.y] = found
            if own is None:
                part.known[key] = found
        return y

    def _packing(self, x: Array, profit: Array, deadline: float, second_opinion: bool) -> Array:
        """By the algorithms for 0-1 packings of several rows, where they apply."""
        packing = self.structure.interdiction
        if not packing or packing.is_knapsack or packing.few_rows is None:
            raise TooManyStates
        profit = profit * packing.upper * packing.unblocked(x)
        try:  # this lists the packings itself, so it needs no second opinion
            return solve_packing(profit, packing.few_rows, packing.capacity, deadline)
        except TooManyStates:
            if second_opinion:
                raise
        return branch_on_packing(profit, packing.use, packing.capacity, deadline)

    def least_value(self, deadline: float) -> float:
        """A lower bound on φ(x), over all decisions that have a solution."""
        if self._least_value is None:
            self._least_value = _least_value(self.problem, deadline)
        return self._least_value

    def is_unbounded(self, deadline: float) -> bool:
        """A ray that improves q·y does not depend on x, so then there is never an optimum."""
        if self.problem.products:  # then it does
            return False
        y, q, F, model = self.problem.y, self.problem.q, self.problem.follower.on_y, Milp()
        ray = model.add_columns(-1.0 * np.isinf(y.lower), 1.0 * np.isinf(y.upper), cost=-q)
        model.add_rows([(F, ray)], high=0.0)
        outcome = solve_milp(model, deadline)
        least_gain = tolerances.CONTINUOUS_GAIN * largest(q)
        if outcome.values is None or q @ outcome.values <= least_gain:
            return False
        # A solver's tolerance would pass a direction that a row stops, if only far away.
        terms = abs(F) @ np.abs(outcome.values)
        return bool((F @ outcome.values <= tolerances.CANCELLED * terms).all())


def _least_value(problem: Bilevel, deadline: float) -> float:
    """The least q·y over the high-point relaxation's LP, or the value of a y that suits every x."""
    model, x, y = high_point(problem)
    model.cost[x], model.cost[y] = 0.0, problem.q
    model.integer = np.zeros_like(model.integer)
    bound = max(solve_milp(model, deadline).bound, problem.y.least(problem.q))
    rows = problem.follower
    room = rows.limit - problem.x.activity_bounds(rows.on_x)[1]
    has_room = np.isfinite(room).all() and not problem.products
    if (model.spread > tolerances.MAX_SPREAD or bound == -np.inf) and has_room:
        robust = Milp()
        robust.add_rows([(rows.on_y, robust.add_variables(problem.y, -problem.q))], high=room)
        if (values := solve_milp(robust, deadline, gap=0.1).values) is not None:
            bound = max(bound, float(problem.q @ values))
    seconds_left(deadline)
    if bound == np.inf:  # the rows cannot be met, so any number will do
        return 0.0
    if bound.is_integer():
        return bound
    return bound - tolerances.LP_VALUE * (abs(bound) + largest(problem.q))
