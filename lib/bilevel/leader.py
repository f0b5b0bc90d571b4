"""The decisions among which the leader chooses, and its best choice under linear scores."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from ..core.errors import OutOfTime
from ..core.problem import Array, Bilevel, Reply, Sparse, largest, with_rounding
from ..solvers.certify import solve_milp
from ..solvers.knapsack import fractional_knapsack, solve_knapsack
from ..solvers.milp import Milp
from .cuts import CONTINUOUS_STEP, add_exclusion
from .follower import high_point
from .interdiction import follower_of

BEAM = 200  # scores are estimates, so a near-best choice will do

# (variables, a step for each, moves as 0-1 rows over those steps) → each move's change in cost.
Estimate = Callable[[Array, Array, Sparse], Array]


def linear_estimate(scores: Array) -> Estimate:
    return lambda variables, steps, moves: moves @ (scores[variables] * steps)


class Domain:
    """The leader's own rows or, `with_follower`, the rows of both levels."""

    def __init__(self, problem: Bilevel, with_follower: bool) -> None:
        self.problem, self.with_follower, self.exclusions = problem, with_follower, 0
        self.is_budget = problem.budget.alone and not with_follower

    @cached_property
    def _model(self) -> tuple[Milp, Array, Array]:
        if self.with_follower:
            return high_point(self.problem)
        model = Milp()
        x = model.add_variables(self.problem.x)
        model.add_rows([(self.problem.leader.on_x, x)], high=self.problem.leader.limit)
        return model, x, x[:0]

    def model(self) -> tuple[Milp, Array, Array]:
        """The domain as a MILP with the columns of x and y; y has none without the follower."""
        model, x, y = self._model
        return model.copy(), x, y

    def exclude(self, reply: Reply, deadline: float) -> None:
        """Rule out a decision at which no optimal reply meets the leader's rows."""
        model, x, y = self._model
        follower_of(self.problem).add_cut(model, x, y, reply, deadline, CONTINUOUS_STEP)
        add_exclusion(model, x, self.problem, reply.x)
        self.exclusions += 1

    def best(self, scores: Array, deadline: float = np.inf) -> Array | None:
        """A decision of least scores·x, or nearly; None if the domain is proved empty."""
        if self.is_budget:
            budget = self.problem.budget
            return solve_knapsack(-scores, budget.cost, budget.limit, beam=BEAM)
        model, x, _ = self.model()
        model.cost[x] = scores
        return nearly_best(model, x, deadline)

    def greedy(self, scores: Array, deadline: float = np.inf) -> Array | None:
        """Under a lone budget, the best scores per unit of cost, one by one; else as `best`."""
        if not self.is_budget:
            return self.best(scores, deadline)
        cost, x = self.problem.budget.cost, np.zeros(len(scores))
        room = with_rounding(self.problem.budget.limit, np.count_nonzero(cost))
        waiting = np.argsort(scores / np.maximum(cost, 1e-12 * largest(cost)), kind="stable")
        waiting = waiting[scores[waiting] < 0]
        while len(waiting := waiting[cost[waiting] <= room]):
            fits = np.cumsum(cost[waiting]) <= room
            x[waiting[fits]] = 1.0
            room, waiting = room - cost[waiting[fits]].sum(), waiting[~fits]
        return x

    def nearest_zero(self, deadline: float = np.inf) -> Array | None:
        """A fixed decision: the one nearest 0 that is easy to find."""
        x = self.problem.x
        return self.best(np.sign(np.clip(0.0, x.lower, x.upper)) + (x.lower == 0), deadline)

    def from_printed(self, x: Array, deadline: float, digits: int = 8) -> Array | None:
        """The decision nearest to x that a solver could have printed as x, if there is one."""
        problem, x = self.problem, self.problem.x.snap(x)
        if not self.with_follower and problem.meets(problem.leader, x, 0 * problem.q):
            return x
        model, columns, _ = self.model()
        play = 10.0 ** (1 - digits) * np.abs(x) + 1e-6
        model.lower[columns], model.upper[columns] = map(problem.x.snap, (x - play, x + play))
        distance = model.add_columns(np.zeros(len(x)), np.inf, cost=1.0)
        for sign in (1.0, -1.0):
            model.add_rows([(1.0, distance), (sign, columns)], low=sign * x)
        return nearly_best(model, columns, deadline)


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
    return in_turns(order[span[order] > 0], raised)[:count]


def in_turns(order: Array, side: Array) -> Array:
    """The same order within each `side`, with the two sides taking turns."""
    turn = np.where(side[order], np.cumsum(side[order]), np.cumsum(~side[order]))
    return np.asarray(order[np.argsort(turn, kind="stable")])
