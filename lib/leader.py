"""The decisions among which the leader chooses, and its best choice under linear scores."""

from dataclasses import dataclass

import numpy as np

from .certify import solve_milp
from .cuts import add_exclusion, add_value_cut
from .errors import OutOfTime
from .follower import Reply, high_point
from .knapsack import fractional_knapsack, solve_knapsack
from .milp import Milp
from .problem import Array, Bilevel, largest

BEAM = 200  # scores are estimates, so a near-best choice will do


@dataclass(frozen=True)
class Domain:
    """The leader's own rows or, `with_follower`, all rows, less what `excluded` rules out."""

    problem: Bilevel
    with_follower: bool
    excluded: tuple[Reply, ...] = ()
    least_value: float = -np.inf  # of q·y, which the exclusions need

    @property
    def is_budget(self) -> bool:
        return self.problem.budget.alone and not self.with_follower

    def without(self, reply: Reply, deadline: float) -> "Domain":
        least = self.least_value if self.excluded else least_value(self.problem, deadline)
        return Domain(self.problem, True, (*self.excluded, reply), least)

    def model(self) -> tuple[Milp, Array, Array]:
        """The domain as a MILP with the columns of x and y; y has none without the follower."""
        problem = self.problem
        if not self.with_follower:
            model = Milp()
            x = model.add_variables(problem.x)
            model.add_rows([(problem.leader.on_x, x)], high=problem.leader.limit)
            return model, x, x[:0]
        model, x, y = high_point(problem)
        for reply in self.excluded:
            add_value_cut(model, x, y, problem, reply, self.least_value)
            add_exclusion(model, x, problem, reply.x)
        return model, x, y

    def best(self, scores: Array, deadline: float = np.inf) -> Array | None:
        """A decision of least scores·x, or nearly; None if the domain is proved empty."""
        if self.is_budget:
            budget = self.problem.budget
            return solve_knapsack(-scores, budget.cost, budget.limit, beam=BEAM)
        model, x, _ = self.model()
        model.cost[x] = scores
        return nearly_best(model, x, deadline)

    def anchor(self, deadline: float = np.inf) -> Array | None:
        """A fixed decision: the one nearest 0 that is easy to find."""
        x = self.problem.x
        return self.best(np.sign(np.clip(0.0, x.lower, x.upper)) + (x.lower == 0), deadline)

    def settled(self, x: Array, deadline: float, digits: int = 8) -> Array | None:
        """The decision nearest to x that a solver could have printed as x, if there is one."""
        problem, x = self.problem, self.problem.x.snap(x)
        play = 10.0 ** (1 - digits) * np.abs(x) + 1e-6
        lower, upper = problem.x.snap(x - play), problem.x.snap(x + play)
        if not self.with_follower and problem.meets(problem.leader, x, 0 * problem.q):
            return x
        model, columns, _ = self.model()
        model.lower[columns], model.upper[columns] = lower, upper
        distance = model.add_columns(np.zeros(len(x)), np.inf, cost=1.0)
        for sign in (1.0, -1.0):
            model.add_rows([(1.0, distance), (sign, columns)], low=sign * x)
        return nearly_best(model, columns, deadline)


def least_value(problem: Bilevel, deadline: float) -> float:
    """A lower bound on q·y over the rows of both levels."""
    model, _, y = high_point(problem)
    model.cost[y], model.integer = problem.q, np.zeros_like(model.integer)
    outcome = solve_milp(model, deadline)
    bound = max(outcome.bound, problem.y.least(problem.q))
    if bound == -np.inf:
        raise OutOfTime
    return 0.0 if bound == np.inf else bound - 1e-6 * (abs(bound) + largest(problem.q))


def nearly_best(model: Milp, x: Array, deadline: float) -> Array | None:
    outcome = solve_milp(model, deadline, gap=1e-3)
    if outcome.values is None and outcome.status != "infeasible":
        raise OutOfTime
    return None if outcome.values is None else outcome.values[x]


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
