"""Cutting planes: solve the master for a bound, repair its x for a solution, cut, and repeat.

It is slower than the tree, but `bound_milp` certifies each bound. So it takes the masters on which
one floating-point run is no proof.
"""

import time
from collections.abc import Iterator

import numpy as np

from ..bilevel.solve import Solve
from ..bilevel.step import Step
from ..core import tolerances
from ..core.arrays import largest
from ..core.problem import Bilevel, Variables
from ..cuts.master import Master
from ..solvers.certify import bound_milp
from ..solvers.milp import Milp
from .cutoff import FIRST_SECONDS, cutoff_for
from .separation import Separation
from .unbounded import bound_by_branching, useful_box

SMALL_MASTER = 100  # columns; HiGHS's presolve has lost optima there, and a second run is cheap
LOOSE = 0.3  # of the open gap: how near its optimum a master is solved while it gives cuts


class CuttingPlanes(Step):
    name, proves = "bounding", True

    def work(self, solve: Solve) -> Iterator[None]:
        box = useful_box(solve)
        if box.finite or solve.problem.products:
            yield from _cut_and_solve(solve, box)
        else:
            yield from bound_by_branching(solve)


def _cut_and_solve(solve: Solve, box: Variables) -> Iterator[None]:
    separation, seconds, cutting = Separation(Master(solve, box)), FIRST_SECONDS, True
    while True:
        if separation.master.badly_scaled:
            separation = Separation(Master(solve, box, pool=separation.master.pool))
        model, start = separation.relaxation(), time.perf_counter()
        confirm, gap = needs_two_runs(separation.master, model), solve.cost - solve.bound
        slack = LOOSE * gap if cutting and gap < np.inf and not confirm else 0.0
        deadline = min(start + seconds, solve.last_moment)
        outcome = bound_milp(model, deadline, cutoff_for(solve), slack, confirm)
        late = time.perf_counter() >= deadline
        seconds = max(seconds, 4 * (time.perf_counter() - start))

        if solve.best is not None and not separation.excludes(solve.best.x):
            solve.check_bound(outcome.bound)
        # The bound is only as precise as the costs are small, and a later solution may be smaller.
        precision = tolerances.BOUND_PRECISION * largest(model.cost)
        solve.prove(outcome.bound, precision)
        if solve.closed or (outcome.values is None and not late):
            return

        if outcome.values is not None:
            point = outcome.values[: separation.master.size]
            if not (cutting := separation.separate(point)):
                # The point is a solution, or rounding has let it slip past its cut.
                separation.settle(point)
                solve.prove(outcome.bound, precision)
                if not (slack or late or separation.exclude(point)):
                    return
        yield


def needs_two_runs(master: Master, model: Milp) -> bool:
    """Even where its numbers are ordinary."""
    if master.projected and master.problem.x.integer.all():  # η alone is continuous, and can rise
        return False
    return len(model.cost) <= SMALL_MASTER and _may_have_no_interior(master.problem)


def _may_have_no_interior(problem: Bilevel) -> bool:
    """Whether a solution may only just fit: through a continuous y, or an equality."""
    probe = np.random.default_rng(0).random(len(problem.variables))
    # An equality is stored as a row and its negative.
    marks = [rows.matrix @ probe + rows.limit for rows in (problem.leader, problem.follower)]
    return not problem.y.integer.all() or any(np.isin(-mark, mark).any() for mark in marks)
