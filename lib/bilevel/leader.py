"""The decisions among which the leader chooses, and its best choice under linear scores."""

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from ..core import tolerances
from ..core.arrays import Array, largest
from ..core.problem import Bilevel
from ..core.tolerances import with_rounding
from ..solvers.knapsack import solve_knapsack
from ..solvers.milp import Milp
from .solve import Solve
from .structure import Structure
lazy from ..solvers.certify import good_point

BEAM = 200  # states of the knapsack DP; scores are estimates, so a near-best choice will do


def high_point(problem: Bilevel) -> tuple[Milp, Array, Array]:
    """The high-point relaxation: the rows of both levels, without the follower's optimality.

    Returns it with the columns of x and of y, and with the leader's objective.
    """
    model = Milp()
    x, y = model.add_variables(problem.x, problem.f), model.add_variables(problem.y, problem.g)
    model.add_level(problem.leader, x, y)
    model.add_level(problem.follower, x, y)
    return model, x, y


class Domain:
    """The leader's own rows or, `with_follower`, the high-point relaxation."""

    def __init__(self, structure: Structure, with_follower: bool) -> None:
        self.structure, self.problem = structure, structure.problem
        self.with_follower = with_follower
        self.is_budget = structure.budget.alone and not with_follower
        self.no_good_cuts = 0

    @cached_property
    def rows(self) -> tuple[Milp, Array, Array]:
        """The domain as a MILP with the columns of x and y; y has none without the follower."""
        if self.with_follower:
            model, x, y = high_point(self.problem)
            model.cost[:] = 0.0
            return model, x, y
        model = Milp()
        x = model.add_variables(self.problem.x)
        model.add_rows([(self.problem.leader.on_x, x)], high=self.problem.leader.limit)
        return model, x, x[:0]

    def model(self) -> tuple[Milp, Array, Array]:
        """A copy of `rows`, to build on."""
        model, x, y = self.rows
        return model.copy(), x, y

    def best(self, scores: Array, deadline: float = np.inf) -> Array | None:
        """A decision of least scores·x, or nearly; None if the domain is proved empty."""
        if self.is_budget:
            budget = self.structure.budget
            return solve_knapsack(-scores, budget.cost, budget.limit, beam=BEAM)
        model, x, _ = self.model()
        model.cost[x] = scores
        return good_point(model, x, deadline)

    def greedy(self, scores: Array, deadline: float = np.inf) -> Array | None:
        """Under a lone budget, the best scores per unit of cost, one by one; else as `best`."""
        if not self.is_budget:
            return self.best(scores, deadline)
        cost, x = self.structure.budget.cost, np.zeros(len(scores))
        room = with_rounding(self.structure.budget.limit, np.count_nonzero(cost))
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
        return self.nearest(x, deadline, 10.0 ** (1 - digits) * np.abs(x) + tolerances.GIVEN_VALUE)

    def nearest(self, x: Array, deadline: float, play: Array | float = np.inf) -> Array | None:
        """The decision of least Σ |distance| from x, with none above its `play`."""
        problem, (model, columns, _) = self.problem, self.model()
        model.lower[columns], model.upper[columns] = map(problem.x.snap, (x - play, x + play))
        distance = model.add_columns(np.zeros(len(x)), np.inf, cost=1.0)
        for sign in (1.0, -1.0):
            model.add_rows([(1.0, distance), (sign, columns)], low=sign * x)
        return good_point(model, columns, deadline)


def greedy_decisions(solve: Solve, draws: Iterable[Array]) -> Iterator[Iterator[Array | None]]:
    """For each draw of scores, the greedy decision in each domain."""
    domains = domains_of(solve.structure)
    for scores in draws:
        yield (domain.greedy(scores, solve.deadline) for domain in domains)


def domains_of(structure: Structure) -> list[Domain]:
    """In the order to try them: the follower's rows make a choice slower, so they come last."""
    with_follower = Domain(structure, True)
    return [with_follower] if structure.coupled else [Domain(structure, False), with_follower]
