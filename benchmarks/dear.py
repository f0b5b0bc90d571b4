"""What the network adds where an exact reply takes seconds, and on kinds that it has never met."""

import jobs
import numpy as np
import priced
from learning import control
from measuring import Case, gaps, show
from specialists import job_problem

from lib.studies.tables import number

SEEDS, SECONDS = range(1, 6), 15
DEAR = (jobs.independent, 150), (jobs.independent, 220), (jobs.facility, 40), (jobs.facility, 70)
UNSEEN, UNSEEN_SECONDS = ((jobs.facility, 40), (jobs.centroid, 50)), 5
SUBSIDY_SECONDS = 3


def cases_of(job, size):
    return [Case(job.__name__, job_problem(job, size, seed), np.nan) for seed in SEEDS]


def against(cases, reference):
    for case, (result, _) in zip(cases, reference, strict=True):
        case.best = result.objective


def dear(bench):
    rows, means = [], []
    for job, size in DEAR:
        cases = cases_of(job, size)
        against(cases, bench.run(cases, method="exact", time_limit=2 * SECONDS))
        found = gaps(cases, runs := bench.run(cases, time_limit=SECONDS))
        replies = np.mean([result.follower_solves for result, _ in runs])
        cells = [number(of(found), 2) for of in (np.mean, min, max)]
        rows.append([f"`{job.__name__}` {size}", *cells, number(replies, 1)])
        means.append(found.mean())
    title = f"The default in {SECONDS} s against `--method exact` in {2 * SECONDS} s"
    header = ["Job", "Mean gap %", "Least", "Most", "Exact replies"]
    show(title, header, rows, f"Mean gap {np.mean(means):.2f}%.")


def transfer(bench):
    rows = []
    for job, size in UNSEEN:
        cases = cases_of(job, size)
        against(cases, bench.run(cases, method="exact", time_limit=SECONDS))
        runs = bench.run(cases, method="gnn", time_limit=UNSEEN_SECONDS)
        columns = gaps(cases, runs, "network_objective"), gaps(cases, runs)
        columns += (gaps(cases, control(bench, cases, UNSEEN_SECONDS)),)
        rows.append([f"`{job.__name__}` {size}", *(number(each.mean(), 2) for each in columns)])
    title = f"Kinds that are kept out of training: gap in % to `--method exact` in {SECONDS} s"
    show(title, ["Job", "Own decision", f"In {UNSEEN_SECONDS} s", "Hand-made"], rows)

    cases, rows = bench.cases("subsidy", "donor15", priced.from_json), []
    for method in ("auto", "exact", "gnn"):
        found = gaps(cases, bench.run(cases, method=method, time_limit=SUBSIDY_SECONDS))
        rows.append([f"`{method}`", number(found.mean(), 2), number(found.max(), 2)])
    title = f"Subsidy set 15 in {SUBSIDY_SECONDS} s, against Neur2BiLO's quoted values"
    show(title, ["Method", "Mean gap %", "Most"], rows)
