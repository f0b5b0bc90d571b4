"""The follower's exact reply: φ(x) = max { q·y : F·y + L·x ≤ rhs }."""

from contextlib import suppress
from functools import cached_property

import numpy as np

from ..core.arrays import Array
from ..core.errors import InputError, SolverError
from ..core.problem import Reply
from ..solvers.knapsack import TooManyStates, solve_knapsack
from .structure import Structure
lazy from .follower_milp import FollowerMilp
lazy from .relaxation import LpRelaxation
lazy from .substitution import Substitution
lazy from .ties import break_ties, lexicographic_profit


class Follower:
    """One serves one solve, as its solver models remember their last basis."""

    def __init__(self, structure: Structure) -> None:
        self.structure, self.problem = structure, structure.problem

    def reply(self, x: Array, deadline: float = np.inf) -> Reply | None:
        """The optimal reply that suits the leader best; None if there is no optimum."""
        reply = self.any_reply(x, deadline)
        if reply and self.ties_need_a_solve:
            return break_ties(self, reply, deadline, proved=False)
        return reply

    def any_reply(self, x: Array, deadline: float) -> Reply | None:
        """An optimal reply, from the user's oracle if there is one, checked against the rows."""
        problem = self.problem
        y = self.optimum(x, deadline) if problem.oracle is None else problem.oracle(problem, x)
        if y is None:
            return None
        if np.shape(y) != problem.q.shape:
            raise InputError(f"the oracle must return {len(problem.y)} values, not {np.shape(y)}")
        y = np.asarray(y, float)
        if problem.y.contain(y) and problem.meets(problem.follower, x, y):
            return self.with_cost(x, y, float(problem.q @ y))
        if problem.oracle is not None:
            raise InputError("the oracle's reply breaks the follower's rows, bounds or integrality")
        raise SolverError("the follower's reply failed the check of its rows")

    def optimum(self, x: Array, deadline: float, claimed: Array | None = None) -> Array | None:
        """By dynamic programming for a knapsack, by a graph algorithm for a flow, or as a MILP.

        A `claimed` optimum of a MILP is confirmed or beaten by a second solver.
        """
        if self.problem.products:
            return self.substitution.optimum(x, deadline, claimed)
        if (knapsack := self.structure.interdiction) and knapsack.is_knapsack:
            profit = self.profit * knapsack.upper * knapsack.unblocked(x)
            with suppress(TooManyStates):
                return solve_knapsack(profit, knapsack.weight, knapsack.capacity.sum(), deadline)
        flows = self.structure.flow_follower if self.profit is self.problem.q else None
        if flows and (y := flows.optimum(x)) is not None:
            return y
        return self.milp.optimum(x, self.profit, deadline, claimed)

    def with_cost(self, x: Array, y: Array, value: float) -> Reply:
        problem = self.problem
        allowed = problem.x.contain(x) and problem.meets(problem.leader, x, y)
        return Reply(x, y, value, float(problem.f @ x + problem.g @ y) if allowed else np.inf)

    @cached_property
    def profit(self) -> Array:
        """What `optimum` maximises: q, or a vector that also breaks ties the leader's way."""
        if self.structure.zero_sum or self.problem.products:
            return self.problem.q
        return lexicographic_profit(self.structure)

    @property
    def ties_need_a_solve(self) -> bool:
        structure = self.structure
        if self.problem.oracle is not None:  # it breaks ties, but cannot set x that it does not see
            return structure.coupled and not structure.linking.all()
        return structure.coupled or (not structure.zero_sum and self.profit is self.problem.q)

    @property
    def quick(self) -> bool:
        """Whether a reply takes well under a millisecond."""
        return bool(self.structure.interdiction and self.structure.interdiction.is_knapsack)

    @cached_property
    def milp(self) -> FollowerMilp:
        return FollowerMilp(self.structure)

    @cached_property
    def substitution(self) -> Substitution:
        return Substitution(self.structure)

    @cached_property
    def relaxation(self) -> LpRelaxation:
        return LpRelaxation(self.structure)
