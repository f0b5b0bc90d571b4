"""Solve a relaxation for a bound, repair its x for a solution, cut, and repeat."""

import time
from collections.abc import Iterator

import numpy as np

from ..bilevel.cuts import add_exclusion
from ..bilevel.interdiction import follower_of
from ..bilevel.state import State
from ..core.problem import Bilevel, Variables, largest
from ..solvers.certify import bound_milp
from .dual import Dual
from .masters import master_for

SMALL_MASTER = 100  # columns; HiGHS's presolve has lost optima there, and a second run is cheap
FIRST_SLICE = 0.45  # seconds. A MILP cannot be resumed, so one that overruns gets more next time
LOOSE = 0.3  # of the open gap: how near its optimum a master is solved while it gives cuts


def cutoff_for(state: State) -> float:
    """A little above the incumbent, so that a solver that misses it gives itself away."""
    return state.cost + 1e-4 * max(abs(state.cost), 1)


def bound_by_cuts(state: State, box: Variables) -> Iterator[bool]:
    """Yields whether the master was solved in its time."""
    problem, follower, master = state.problem, follower_of(state.problem), master_for(state, box)
    seconds, loose, thin, excluded = FIRST_SLICE, True, _is_thin(problem), set[bytes]()
    while True:
        model, start = master.relaxation(), time.perf_counter()
        small, gap = len(model.cost) <= SMALL_MASTER, state.cost - state.bound
        slack = LOOSE * gap if loose and gap < np.inf and not (small and thin) else 0.0
        deadline = min(start + seconds, state.last_moment)
        outcome = bound_milp(model, deadline, cutoff_for(state), slack, small and thin)
        late = time.perf_counter() >= deadline
        seconds = max(seconds, 4 * (time.perf_counter() - start))
        inside = state.best is not None and state.best.x[problem.linking].tobytes() not in excluded
        if inside:
            state.check_bound(outcome.bound)
        # The bound is only as precise as the costs are small, and a later solution may be smaller.
        precision = 1e-8 * largest(model.cost)
        state.prove(outcome.bound, precision)
        if state.closed or (outcome.values is None and not late):
            return
        if outcome.values is not None:
            reply = state.repair(x := outcome.values[master.x])
            if reply is None and follower.is_unbounded(state.last_moment):
                state.prove(np.inf)
            if not (loose := reply is not None and master.separate(outcome.values, reply)):
                # The point is a solution, or rounding let it slip past its cut: settle x.
                if reply is not None:
                    state.offer(follower.break_ties(reply, state.last_moment))
                state.prove(outcome.bound, precision)
                if not (slack or late):
                    if not problem.integer_linking:
                        return
                    add_exclusion(master.model, master.x, problem, x)
                    excluded.add(x[problem.linking].tobytes())
        yield not late


def _is_thin(problem: Bilevel) -> bool:
    """Whether a solution may only just fit: through a continuous y, or an equality."""
    probe = np.random.default_rng(0).random(len(problem.variables))
    # An equality is stored as a row and its negative.
    marks = [rows.matrix @ probe + rows.limit for rows in (problem.leader, problem.follower)]
    return not problem.y.integer.all() or any(np.isin(-mark, mark).any() for mark in marks)


def bound_by_dual(state: State, dual: Dual) -> Iterator[bool]:
    """One MILP, started again with more time until it is solved."""
    seconds = FIRST_SLICE
    while True:
        start = time.perf_counter()  # some time is kept for the repair
        deadline = start + min(seconds, 0.95 * (state.last_moment - start))
        outcome = bound_milp(dual.model, deadline, cutoff_for(state) + dual.loss)
        if outcome.values is not None:
            state.repair(outcome.values[dual.x])
        state.check_bound(outcome.bound - dual.loss)
        if dual.loss < np.inf:
            state.prove(outcome.bound - dual.loss, precision=1e-8 * largest(dual.model.cost))
        if time.perf_counter() < deadline:
            return
        seconds *= 4 if dual.loss else 30
        yield True
