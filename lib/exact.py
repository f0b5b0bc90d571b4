"""An exact cutting method for problems whose linking variables are integer."""

import numpy as np

from .clock import OVERTIME
from .cuts import add_value_cut, forbid_overrun, interdiction_cut
from .errors import InputError, SolverError
from .exact_knapsack import MAX_TABLE_BYTES, solve_by_table, whole_items
from .follower import Reply, repair
from .leader import Domain
from .milp import Milp, solve_highs
from .prices import relaxation_prices
from .problem import Bilevel, largest
from .result import Progress
from .structure import interdiction, zero_sum_packing


def solve_exact(problem: Bilevel, progress: Progress, deadline: float) -> None:
    """Solve a relaxation for a bound, repair its x for a solution, cut, and repeat."""
    if not problem.x.integer[problem.linking].all():
        raise InputError("the exact method needs integer leader variables in the follower's rows")
    progress.bound = problem.x.least(problem.f) + problem.y.least(problem.g)
    items = whole_items(problem)
    master = Master(problem)
    # This first solution may run over, so that even the shortest limit gives one.
    if master.domain.with_follower:
        x = master.domain.anchor(deadline + OVERTIME)
    else:
        harm = (problem.opposition or 1.0) * relaxation_prices(problem, deadline + OVERTIME).harm
        x = master.domain.best(problem.f - harm, deadline + OVERTIME)
    if items is not None and items.table_bytes <= MAX_TABLE_BYTES and x is not None:
        progress.record(repair(problem, x, deadline + OVERTIME))
        solve_by_table(problem, items, progress, deadline)
        return

    seen = set()
    while x is not None:
        if not forbid_overrun(master.model, master.x, problem, x):
            if x.tobytes() in seen:
                return  # out of time, or rounding keeps the gap open; solution and bound stand
            seen.add(x.tobytes())
            reply = repair(problem, x, deadline + OVERTIME)
            if reply is None:
                _require_unbounded_follower(problem)
                break
            progress.record(reply)
            master.cut(reply)
        if progress.closed(problem):
            return
        model = master.current(progress.cost)
        outcome = solve_highs(model, deadline + OVERTIME * (progress.best is None))
        if outcome.status == "infeasible":
            break
        earlier, progress.bound = progress.bound, outcome.bound
        if progress.closed(problem):
            return
        # The bound is only as precise as the costs are small, and a later solution may be smaller.
        progress.bound = max(earlier, outcome.bound - 1e-8 * np.abs(model.cost).max())
        if outcome.values is None:
            return
        x = problem.x.snap(outcome.values[master.x])
    if progress.best is not None:
        raise SolverError("HiGHS called a relaxation infeasible that holds a verified solution")
    progress.bound = np.inf


def _require_unbounded_follower(problem: Bilevel) -> None:
    """A ray that improves q·y does not depend on x, so then the follower never has an optimum."""
    y, model = problem.y, Milp()
    ray = model.add_columns(-1.0 * np.isinf(y.lower), 1.0 * np.isinf(y.upper), cost=-problem.q)
    model.add_rows([(problem.follower.on_y, ray)], high=0.0)
    if solve_highs(model, np.inf).bound > -1e-9 * largest(problem.q):
        raise SolverError("the follower has no optimal reply where its rows can be met")


class Master:
    """The rows of both levels, plus the cuts that stand in for the follower's optimality."""

    def __init__(self, problem: Bilevel) -> None:
        self.problem, self.view = problem, interdiction(problem)
        # In zero-sum packing the leader needs only the follower's value, not y.
        self.domain = Domain(problem, with_follower=zero_sum_packing(problem) is None)
        self.model, self.x, self.y = self.domain.model()
        self.model.cost[self.x] = problem.f
        if self.domain.with_follower:
            self.model.cost[self.y] = problem.g
        self.gains = np.zeros((0, len(problem.y)))

    def cut(self, reply: Reply) -> None:
        problem, view = self.problem, self.view
        if view is None or not view.packing:
            add_value_cut(self.model, self.x, self.y, problem, reply, self.domain.least_value)
        elif self.domain.with_follower:
            total, lost = interdiction_cut(view, problem.q * reply.y, len(self.x))
            self.model.add_rows([(problem.q[None], self.y), (lost[None], self.x)], low=total)
        else:
            self.gains = np.vstack([self.gains, problem.g * reply.y])

    def current(self, best_cost: float) -> Milp:
        """In zero-sum packing, cap each gain at the best known value.

        That cuts off the same decisions, and keeps a huge profit from drowning the small ones.
        """
        if self.view is None or self.domain.with_follower:
            return self.model
        cap = min(best_cost - self.problem.x.least(self.problem.f), largest(self.gains)) or 1.0
        cuts = [
            interdiction_cut(self.view, np.minimum(row / cap, 1), len(self.x)) for row in self.gains
        ]
        model = self.model.copy()
        value = model.add_columns(0.0, np.inf, cost=cap)
        for total, lost in cuts:
            model.add_rows([(1.0, value), (lost[None], self.x)], low=total)
        return model
