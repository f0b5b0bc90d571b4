"""An exact cutting method for problems whose linking variables are integer."""

import numpy as np

from .certify import solve_milp
from .clock import OVERTIME
from .cuts import add_exclusion, add_value_cut, allowance, interdiction_cut
from .errors import InputError, SolverError
from .exact_knapsack import MAX_TABLE_BYTES, solve_by_table, whole_items
from .follower import Reply, favourite, repair
from .leader import Domain, least_value
from .milp import Milp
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
    master = Master(problem, deadline + OVERTIME)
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

    replies: dict[bytes, Reply | None] = {}
    excluded = set()
    while x is not None:
        key = x[problem.linking].tobytes()
        if key not in replies:
            reply = replies[key] = repair(problem, x, deadline + OVERTIME)
            progress.record(reply)
            if reply is not None:
                master.cut(reply)
            elif _follower_is_unbounded(problem, deadline):
                break
        else:  # rounding let x slip past its cut, so settle x and shut it out
            if (reply := replies[key]) is not None:
                progress.record(favourite(problem, reply, deadline))
            add_exclusion(master.model, master.x, problem, x)
            excluded.add(key)
        if progress.closed(problem):
            return
        model = master.current(progress.cost)
        outcome = solve_milp(model, deadline + OVERTIME * (progress.best is None))
        best = progress.best
        inside = best is not None and best.x[problem.linking].tobytes() not in excluded
        if inside and outcome.bound > progress.cost + 1e-5 * max(abs(progress.cost), 1):
            raise SolverError("a relaxation's bound contradicts a verified solution")
        earlier, progress.bound = progress.bound, min(outcome.bound, progress.cost)
        if progress.closed(problem):
            return
        # The bound is only as precise as the costs are small, and a later solution may be smaller.
        progress.bound = max(earlier, progress.bound - 1e-8 * np.abs(model.cost).max())
        if outcome.values is None:
            return
        x = outcome.values[master.x]
    progress.bound = progress.cost


def _follower_is_unbounded(problem: Bilevel, deadline: float) -> bool:
    """A ray that improves q·y does not depend on x, so then the follower never has an optimum."""
    y, model = problem.y, Milp()
    ray = model.add_columns(-1.0 * np.isinf(y.lower), 1.0 * np.isinf(y.upper), cost=-problem.q)
    model.add_rows([(problem.follower.on_y, ray)], high=0.0)
    outcome = solve_milp(model, deadline)
    return outcome.status == "optimal" and outcome.bound < -1e-6 * largest(problem.q)


class Master:
    """The rows of both levels, plus the cuts that stand in for the follower's optimality."""

    def __init__(self, problem: Bilevel, deadline: float) -> None:
        self.problem, self.view = problem, interdiction(problem)
        # In zero-sum packing the leader needs only the follower's value, not y.
        self.domain = Domain(problem, with_follower=zero_sum_packing(problem) is None)
        self.model, self.x, self.y = self.domain.model()
        self.model.cost[self.x] = problem.f
        if self.domain.with_follower:
            self.model.cost[self.y] = problem.g
        if self.view is None or not self.view.packing:
            self.least_value = least_value(problem, deadline)
        self.gains = np.zeros((0, len(problem.y)))

    def cut(self, reply: Reply) -> None:
        problem, view = self.problem, self.view
        if view is None or not view.packing:
            add_value_cut(self.model, self.x, self.y, problem, reply, self.least_value)
        elif self.domain.with_follower:
            total, lost = interdiction_cut(view, problem.q * reply.y, len(self.x))
            total -= 2 * allowance(problem, reply)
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
