"""An exact cutting method for problems whose linking variables are integer."""

import numpy as np

from ..bilevel.cuts import add_exclusion
from ..bilevel.interdiction import Packing, follower_of, zero_sum_packing
from ..bilevel.leader import Domain
from ..bilevel.prices import relaxation_prices
from ..bilevel.state import State
from ..core.errors import InputError, SolverError
from ..core.problem import Array, Bilevel, Reply, largest
from ..solvers.certify import bound_milp
from ..solvers.milp import Milp
from .table import MAX_TABLE_BYTES, solve_by_table, whole_items

SMALL_MASTER = 100  # columns; HiGHS's presolve has lost optima there, and a second run is cheap


def solve_exact(state: State) -> None:
    """Solve a relaxation for a bound, repair its x for a solution, cut, and repeat."""
    problem, follower = state.problem, follower_of(state.problem)
    if not problem.x.integer[problem.linking].all():
        raise InputError("the exact method needs integer leader variables in the follower's rows")
    state.prove(problem.least_cost)
    packing, items = zero_sum_packing(problem), whole_items(problem)
    master = Master(state) if packing is None else ValueMaster(state, packing)
    x = master.first_decision()
    if items is not None and items.table_bytes <= MAX_TABLE_BYTES and x is not None:
        state.repair(x)
        solve_by_table(state, items)
        return

    seen: dict[bytes, Reply | None] = {}
    excluded = set()
    while x is not None:
        if (key := x[problem.linking].tobytes()) not in seen:
            reply = seen[key] = state.repair(x)
            if reply is not None:
                master.cut(reply)
            elif follower.is_unbounded(state.last_moment):
                break
        else:  # rounding let x slip past its cut, so settle x and shut it out
            if (reply := seen[key]) is not None:
                state.offer(follower.break_ties(reply, state.last_moment))
            add_exclusion(master.model, master.x, problem, x)
            excluded.add(key)
        if state.closed:
            return
        model = master.relaxation()
        confirm = len(model.cost) <= SMALL_MASTER and _is_thin(problem)
        outcome = bound_milp(model, state.last_moment, confirm)
        inside = state.best is not None and state.best.x[problem.linking].tobytes() not in excluded
        if inside and state.contradicts(outcome.bound):
            raise SolverError("a relaxation's bound contradicts a verified solution")
        # The bound is only as precise as the costs are small, and a later solution may be smaller.
        state.prove(outcome.bound, precision=1e-8 * largest(model.cost))
        if state.closed or outcome.values is None:
            return
        x = outcome.values[master.x]
    state.prove(np.inf)


def _is_thin(problem: Bilevel) -> bool:
    """Whether a solution may only just fit: through a continuous y, or an equality."""
    probe = np.random.default_rng(0).random(len(problem.variables))
    # An equality is stored as a row and its negative.
    marks = [rows.matrix @ probe + rows.limit for rows in (problem.leader, problem.follower)]
    return not problem.y.integer.all() or any(np.isin(-mark, mark).any() for mark in marks)


class Master:
    """The rows of both levels, plus the cuts that stand in for the follower's optimality."""

    with_follower = True

    def __init__(self, state: State) -> None:
        self.state, self.problem = state, state.problem
        self.domain = Domain(self.problem, self.with_follower)
        self.model, self.x, self.y = self.domain.model()
        self.model.cost[self.x] = self.problem.f

    def first_decision(self) -> Array | None:
        return self.domain.nearest_zero(self.state.last_moment)

    def cut(self, reply: Reply) -> None:
        follower_of(self.problem).add_cut(self.model, self.x, self.y, reply, self.state.last_moment)

    def relaxation(self) -> Milp:
        self.model.cost[self.y] = self.problem.g
        return self.model


class ValueMaster(Master):
    """In zero-sum packing the leader needs only the follower's value, not y."""

    with_follower = False

    def __init__(self, state: State, follower: Packing) -> None:
        super().__init__(state)
        self.follower, self.gains = follower, np.zeros((0, len(self.problem.y)))

    def first_decision(self) -> Array | None:
        problem, deadline = self.problem, self.state.last_moment
        harm = (problem.opposition or 1.0) * relaxation_prices(problem, deadline).harm
        return self.domain.best(problem.f - harm, deadline)

    def cut(self, reply: Reply) -> None:
        self.gains = np.vstack([self.gains, self.problem.g * reply.y])

    def relaxation(self) -> Milp:
        """Cap each gain at the best known value.

        That cuts off the same decisions, and keeps a huge profit from drowning the small ones.
        """
        worst = self.state.cost - self.problem.x.least(self.problem.f)
        cap = min(worst, largest(self.gains)) or 1.0
        totals, lost = zip(*map(self.follower.cut, np.minimum(self.gains / cap, 1)), strict=True)
        model = self.model.copy()
        value = model.add_columns(0.0, np.inf, cost=cap)
        model.add_rows([(np.ones((len(lost), 1)), value), (np.array(lost), self.x)], low=totals)
        return model
