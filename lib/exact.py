"""An exact cutting method for problems whose linking variables are integer."""

import numpy as np

from .cuts import add_value_cut, interdiction_cut
from .errors import InputError, OutOfTime, SolverError
from .exact_knapsack import MAX_TABLE_BYTES, solve_by_table, whole_items
from .follower import Reply, repair
from .leader import Domain
from .learned import OVERTIME
from .milp import solve_highs
from .problem import Bilevel, largest
from .result import Progress
from .structure import interdiction, zero_sum_packing


def solve_exact(problem: Bilevel, progress: Progress, deadline: float) -> None:
    """Solve a relaxation for a bound, repair its x for a solution, cut, and repeat."""
    if not problem.x.integer[problem.linking].all():
        raise InputError("the exact method needs integer leader variables in the follower's rows")
    progress.bound = problem.x.least(problem.f) + problem.y.least(problem.g)
    items = whole_items(problem)
    if items is not None and items.table_bytes <= MAX_TABLE_BYTES:
        progress.record(repair(problem, problem.x.lower, deadline + OVERTIME))
        solve_by_table(problem, items, progress, deadline)
        return

    master, seen = Master(problem), set()
    while not progress.closed(problem):
        # The first pass may run over, so that even the shortest limit gives a solution.
        limit = deadline + OVERTIME * (progress.best is None)
        outcome = solve_highs(master.model, limit)
        if outcome.status == "infeasible":
            progress.bound = progress.cost
            return
        progress.bound = max(progress.bound, outcome.bound)
        if outcome.values is None:
            raise OutOfTime
        x = problem.x.snap(outcome.values[master.x])
        if progress.closed(problem):
            return
        if (key := x[problem.linking].tobytes()) in seen:
            if outcome.status == "optimal":
                return  # rounding keeps the gap open; the solution and the bound still stand
            raise OutOfTime
        seen.add(key)
        reply = repair(problem, x, limit)
        if reply is None:
            raise SolverError("the follower has no optimal reply where its rows can be met")
        progress.record(reply)
        master.cut(reply)


class Master:
    """The rows of both levels, plus the cuts that stand in for the follower's optimality."""

    def __init__(self, problem: Bilevel) -> None:
        self.problem, self.view = problem, interdiction(problem)
        # In zero-sum packing the leader needs only the follower's value, not y.
        self.domain = Domain(problem, with_follower=zero_sum_packing(problem) is None)
        self.model, self.x, self.y = self.domain.model()
        self.model.cost[self.x], self.value = problem.f, problem.q
        if self.domain.with_follower:
            self.model.cost[self.y] = problem.g
        else:
            self.value = np.array([largest(problem.q)])
            self.y = self.model.add_columns(0.0, np.inf, cost=largest(problem.g))

    def cut(self, reply: Reply) -> None:
        if self.view is not None and self.view.packing:
            total, lost = interdiction_cut(self.problem, self.view, reply.y)
            self.model.add_rows([(self.value[None], self.y), (lost[None], self.x)], low=total)
        else:
            add_value_cut(self.model, self.x, self.y, self.problem, reply, self.domain.least_value)
