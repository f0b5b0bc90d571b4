"""What the benchmark's parts share."""

import csv
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from lib import Bilevel, InputError, SolverError, cli, load_model, read, solve
from lib.bilevel.result import gap
from lib.core.parallel import ordered_map
from lib.studies.tables import Table, number

ROOT = Path(__file__).resolve().parent.parent
WORK = Path("artifacts", "benchmark").resolve()
PUBLISHED = ("neur2bilo_upper", "neur2bilo_lower", "branch_and_cut")  # values of a maximum
# A process inherits the peak memory of the one that starts it, so that one must be small.
LAUNCHER = """
import os, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)
print(time.perf_counter() - start, usage.ru_maxrss / 1024)
sys.exit(status != 0)
"""


@dataclass
class Case:
    name: str
    problem: Bilevel
    best: float
    row: dict = field(default_factory=dict)

    def gap(self, objective):
        """In per cent; negative where the objective beats the reference."""
        return np.nan if objective is None else 100 * self.problem.sense * gap(objective, self.best)


@dataclass
class Bench:
    instances: Path
    executor: object  # None, or a pool with one solve on each core

    def cases(self, folder, pattern="", read=read):
        with open(self.instances / folder / "reference.csv") as file:
            rows = [row for row in csv.DictReader(file) if re.search(pattern, row["file"])]
        found = []
        for row in rows:
            files = [self.instances / folder / row[key] for key in ("file", "aux") if key in row]
            best = row.get("optimum") or row.get("best_known")
            best = float(best) if best else max(float(row[key]) for key in PUBLISHED)
            found.append(Case(row["file"], read(*files), best, row))
        return found

    def run(self, cases, solver=solve, **options):
        """For each case, its result and the gains on the way there."""
        return list(ordered_map(_solve, [(case, solver, options) for case in cases], self.executor))

    def summary(self, cases, **options):
        """Cells for the count, the mean and worst gap in %, and the mean and worst seconds."""
        runs = zip(cases, self.run(cases, **options), strict=True)
        found = [(case.gap(r.objective), r.seconds) for case, (r, _) in runs if r and r.values]
        columns = np.transpose(found or [(np.nan, np.nan)])
        figures = [number(of(column), 3) for column in columns for of in (np.mean, max)]
        return [f"{len(found)} of {len(cases)}", *figures]


def _solve(task):
    (case, solver, options), gains = task, []
    try:
        return solver(case.problem, callback=gains.append, **options), gains
    except (InputError, SolverError) as error:
        cli.say(f"{case.name}: {error}")
        return None, gains


def gaps(cases, runs, field="objective"):
    pairs = zip(cases, runs, strict=True)
    return np.array([case.gap(getattr(result, field, None)) for case, (result, _) in pairs])


def show(title, header, rows, note=""):
    print(Table(title, header, rows, note).markdown(), flush=True)


def stage(folder, name, *arguments):
    return process(folder, ROOT / f"{name}.py", *arguments)


def process(folder, *arguments):
    """Run Python as users do; return its output, its seconds and its peak memory in MB."""
    folder.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, "-S", "-c", LAUNCHER, sys.executable, *map(str, arguments)]
    run = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True)
    output, _, last = run.stdout.rstrip().rpartition("\n")
    return output, *map(float, last.split())


def trained(name, *flags):
    """Run the first two stages; return the model and the minutes."""
    folder = WORK / name
    shutil.rmtree(folder, ignore_errors=True)  # or the stages would reuse what they find
    seconds = stage(folder, "gen_data", *flags)[1] + stage(folder, "train")[1]
    return load_model(folder / cli.MODEL), seconds / 60
