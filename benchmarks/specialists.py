"""The default method beside the model that a specialist would write for each job in jobs.py."""

import time
from dataclasses import dataclass

import jobs
import numpy as np
from measuring import WORK, show

from lib import Result, read, solve
from lib.bilevel.result import gap
from lib.core.parallel import ordered_map

SECONDS, SEEDS = 20, (1, 2, 3)
WORSE = 0.1  # per cent
EVERYDAY = {
    jobs.max_flow: (20, 50, 100),
    jobs.scenarios: (8,),
    jobs.shortest_path: (12, 25),
    jobs.trips: (8,),
    jobs.centroid: (20, 50),
    jobs.power: (30, 100),
    jobs.grants: (3, 12),
}
FURTHER = {jobs.project: (400,), jobs.matching: (100,), jobs.hazmat: (6,)}
FURTHER |= {jobs.commodities: (12,), jobs.shelf: (40,), jobs.supply: (40,)}


@dataclass
class Match:
    ours: Result
    objective: float  # the rest is the specialist's
    proved: bool
    seconds: float

    @property
    def gap(self):
        """In per cent; negative where we are better."""
        found = self.ours.objective
        return np.inf if found is None else 100 * gap(found, self.objective)


def as_problem(model, name):
    """By way of its files, as a user would bring it."""
    path = WORK / "jobs" / f"{name}.mps"
    path.parent.mkdir(parents=True, exist_ok=True)
    model.write(path)
    return read(path)


def job_problem(job, size, seed):
    return as_problem(jobs.instance(job, size, seed)[0], f"{job.__name__}_{size}_{seed}")


def match(task):
    """Both run in one process, one after the other. Neither's time includes reading a file."""
    job, size, seed = task
    model, specialist = jobs.instance(job, size, seed)
    problem = as_problem(model, name := f"{job.__name__}_{size}_{seed}")
    start = time.perf_counter()
    x, proved = specialist(SECONDS)
    seconds = time.perf_counter() - start
    found = Match(solve(problem, time_limit=SECONDS), model.cost(x), proved, seconds)
    assert gap(found.ours.bound or -np.inf, found.objective) < 1e-5, f"{name}: a false bound"
    assert not proved or found.gap > -1e-3, f"{name}: the specialist's proof is beaten"
    return found


def shifted_mean(seconds):
    """Geometric, shifted by 1 s."""
    return np.expm1(np.log1p(seconds).mean())


def compare(bench, title, sizes):
    groups = [(job, size) for job in sizes for size in sizes[job]]
    tasks = [(*group, seed) for group in groups for seed in SEEDS]
    matches, rows = list(ordered_map(match, tasks, bench.executor)), []
    for (job, size), own in zip(groups, np.reshape(matches, (len(groups), -1)), strict=True):
        counts = sum(m.ours.status == "optimal" for m in own), sum(m.proved for m in own)
        seconds = [m.ours.seconds for m in own], [m.seconds for m in own]
        gaps = [m.gap for m in own]
        rows.append([f"`{job.__name__}` {size}", *map(str, counts)])
        rows[-1] += [f"{shifted_mean(each):.1f}" for each in seconds]
        rows[-1] += [f"{round(each, 1) + 0.0:.1f}" for each in (min(gaps), max(gaps))]

    theirs = [m for m in matches if m.proved]
    times = (
        shifted_mean([m.ours.seconds for m in theirs]),
        shifted_mean([m.seconds for m in theirs]),
    )
    note = (
        f"We are over {WORSE}% worse on {sum(m.gap > WORSE for m in matches)} of {len(matches)}, "
        f"and have {sum(m.ours.status == 'optimal' for m in theirs)} of the specialists' "
        f"{len(theirs)} proofs. On those we take {times[0]:.2f} s against {times[1]:.2f} s."
    )
    header = ["Job", "Proved", "Specialist's", "Seconds", "Specialist's", "Least gap %", "Most"]
    show(f"{title}: {len(SEEDS)} seeds each, {SECONDS} s", header, rows, note)


def specialists(bench):
    compare(bench, "Everyday jobs", EVERYDAY)


def further(bench):
    compare(bench, "Further jobs", FURTHER)
