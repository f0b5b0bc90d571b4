"""Ten budgets, each started from the last result, against ten cold solves."""

import jobs
import numpy as np
from measuring import show
from specialists import SECONDS, job_problem

from lib import solve
from lib.core.parallel import ordered_map
from lib.studies.tables import number

SWEEPS = (  # the budgets end at or a little above the job's own
    (jobs.grants, 3, range(90, 190, 10)),
    (jobs.centroid, 20, range(1, 11)),
    (jobs.shortest_path, 12, range(1, 11)),
)


def sweep(task):
    job, size, budgets = task
    problem, seconds, cold = job_problem(job, size, 1), [], {}
    for order, warm in ((budgets, False), (budgets, True), (budgets[::-1], True)):
        result, spent = None, 0.0
        for budget in order:
            changed = problem.with_limit(problem.leader.names[0], budget)
            result = solve(changed, time_limit=SECONDS, start=result if warm else None)
            other, spent = cold.setdefault(budget, result), spent + result.seconds
            if result.status == other.status == "optimal":
                assert np.isclose(result.objective, other.objective), f"{job.__name__} {budget}"
        seconds.append(number(spent, 2))
    return [f"`{job.__name__}` {size}", f"{budgets[0]} to {budgets[-1]}", *seconds]


def sweeps(bench):
    rows = list(ordered_map(sweep, SWEEPS, bench.executor))
    show("Seconds for ten budgets", ["Job", "Budgets", "Cold", "Up", "Down"], rows)
