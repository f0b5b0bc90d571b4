"""Solve a relaxation for a bound, repair its x for a solution, cut, and repeat."""

import time
from collections.abc import Iterator

import numpy as np

from ..bilevel.cuts import add_no_good_cut
from ..bilevel.pool import CutPool
from ..bilevel.solve import Solve
from ..bilevel.step import Step
from ..bilevel.ties import break_ties
from ..core import tolerances
from ..core.arrays import largest
from ..core.problem import Bilevel, Variables
from ..solvers.certify import bound_milp
from .cutoff import FIRST_SECONDS, cutoff_for
from .endless import bound_by_branching, useful_box
from .masters import master_for

SMALL_MASTER = 100  # columns; HiGHS's presolve has lost optima there, and a second run is cheap
LOOSE = 0.3  # of the open gap: how near its optimum a master is solved while it gives cuts


class CuttingPlanes(Step):
    name, proves = "bounding", True

    def work(self, solve: Solve) -> Iterator[None]:
        box = useful_box(solve)
        for _ in bound_by_cuts(solve, box) if box.finite else bound_by_branching(solve):
            yield


def bound_by_cuts(solve: Solve, box: Variables) -> Iterator[bool]:
    """Yields whether the master was solved in its time."""
    problem, follower, master = (
        solve.problem,
        solve.follower,
        master_for(solve, box, CutPool(solve)),
    )
    seconds, loose, thin, excluded = FIRST_SECONDS, True, _is_thin(problem), set[bytes]()
    while True:
        model, start = master.relaxation(), time.perf_counter()
        small, gap = len(model.cost) <= SMALL_MASTER, solve.cost - solve.bound
        slack = LOOSE * gap if loose and gap < np.inf and not (small and thin) else 0.0
        deadline = min(start + seconds, solve.last_moment)
        outcome = bound_milp(model, deadline, cutoff_for(solve), slack, small and thin)
        late = time.perf_counter() >= deadline
        seconds = max(seconds, 4 * (time.perf_counter() - start))
        inside = (
            solve.best is not None
            and solve.best.x[solve.structure.linking].tobytes() not in excluded
        )
        if inside:
            solve.check_bound(outcome.bound)
        # The bound is only as precise as the costs are small, and a later solution may be smaller.
        precision = tolerances.BOUND_PRECISION * largest(model.cost)
        solve.prove(outcome.bound, precision)
        if solve.closed or (outcome.values is None and not late):
            return
        if outcome.values is not None:
            reply = solve.repair(x := outcome.values[master.x])
            if reply is None and follower.milp.is_unbounded(solve.last_moment):
                solve.prove(np.inf)
            if not (loose := reply is not None and master.separate(outcome.values, reply)):
                # The point is a solution, or rounding let it slip past its cut: settle x.
                if reply is not None:
                    solve.offer(break_ties(follower, reply, solve.last_moment))
                solve.prove(outcome.bound, precision)
                if not (slack or late):
                    if not solve.structure.integer_linking:
                        return
                    add_no_good_cut(master.model, master.x, solve.structure, x)
                    excluded.add(x[solve.structure.linking].tobytes())
        yield not late


def _is_thin(problem: Bilevel) -> bool:
    """Whether a solution may only just fit: through a continuous y, or an equality."""
    probe = np.random.default_rng(0).random(len(problem.variables))
    # An equality is stored as a row and its negative.
    marks = [rows.matrix @ probe + rows.limit for rows in (problem.leader, problem.follower)]
    return not problem.y.integer.all() or any(np.isin(-mark, mark).any() for mark in marks)
