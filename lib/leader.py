"""The decisions among which the leader chooses, and its best choice under linear scores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .cuts import add_value_cut
from .errors import OutOfTime
from .follower import Reply, high_point
from .knapsack import fractional_knapsack, solve_knapsack
from .milp import Milp, solve_highs
from .problem import Array, Bilevel, with_rounding

BEAM = 200  # scores are estimates, so a near-best choice will do


@dataclass(frozen=True)
class Domain:
    """The leader's own rows or, `with_follower`, all rows, less what `excluded` rules out."""

    problem: Bilevel
    with_follower: bool
    excluded: tuple[Reply, ...] = ()

    @property
    def is_budget(self) -> bool:
        return self.problem.budget.alone and not self.with_follower

    @cached_property
    def least_value(self) -> float:
        """A lower bound on q·y over the rows of both levels."""
        model, _, y = high_point(self.problem)
        model.cost[y], model.integer = self.problem.q, np.zeros_like(model.integer)
        outcome = solve_highs(model, np.inf)
        return outcome.bound if outcome.status == "optimal" else 0.0

    def model(self) -> tuple[Milp, Array, Array]:
        """The domain as a MILP with the columns of x and y; y has none without the follower."""
        problem = self.problem
        if not self.with_follower:
            model = Milp()
            x = model.add_variables(problem.x)
            # A lone budget is loosened past the solvers' rounding; `forbid_overrun` then guards it.
            limit = problem.leader.limit * (1 + 1e-9 * problem.budget.alone)
            model.add_rows([(problem.leader.on_x, x)], high=with_rounding(limit))
            return model, x, x[:0]
        model, x, y = high_point(problem)
        for reply in self.excluded:
            add_value_cut(model, x, y, problem, reply, self.least_value)
        return model, x, y

    def best(self, scores: Array, deadline: float = np.inf) -> Array | None:
        """A decision of least scores·x, or nearly; None if the domain is proved empty."""
        if self.is_budget:
            budget = self.problem.budget
            return solve_knapsack(-scores, budget.cost, budget.limit, beam=BEAM)
        model, x, _ = self.model()
        model.cost[x] = scores
        return nearly_best(self.problem, model, x, deadline)

    def anchor(self, deadline: float = np.inf) -> Array | None:
        """A fixed decision: the one nearest 0 that is easy to find."""
        x = self.problem.x
        return self.best(np.sign(np.clip(0.0, x.lower, x.upper)) + (x.lower == 0), deadline)


def nearly_best(problem: Bilevel, model: Milp, x: Array, deadline: float) -> Array | None:
    outcome = solve_highs(model, deadline, gap=1e-3)
    if outcome.values is None and outcome.status == "stopped":
        raise OutOfTime
    return None if outcome.values is None else problem.x.snap(outcome.values[x])


def marginal(problem: Bilevel, x: Array, scores: Array, count: int) -> Array:
    """The variables whose scores are least decisive, taking turns between up and down moves."""
    budget, span = problem.budget, problem.x.upper - problem.x.lower
    _, price = fractional_knapsack(-scores * span, budget.cost * span, budget.limit)
    raised = x >= problem.x.upper
    regret = np.where(raised, -1.0, 1.0) * (scores + price * budget.cost) * span
    order = np.argsort(regret, kind="stable")
    order = order[span[order] > 0]
    turn = np.where(raised[order], np.cumsum(raised[order]), np.cumsum(~raised[order]))
    return np.asarray(order[np.argsort(turn, kind="stable")][:count])
