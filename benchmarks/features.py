"""Each feature as a whole process, by command and by Python, at a usual size and ten times it."""

import json
import shutil

import jobs
import numpy as np
import priced
from measuring import ROOT, WORK, process, show, stage
from specialists import job_problem

from lib import write
from lib.bilevel.result import percent
from lib.core.parallel import ordered_map
from lib.learning import generators
from lib.learning.instances import tang_knapsack

SEED = 7  # no setting was chosen on it


def tolls(trips, rng):
    """On a grid of 36 nodes, a fifth of the roads have a shorter twin with a toll."""
    arcs = [[a, b, int(rng.integers(5, 36)), 0] for a, b in jobs.grid(6)]
    arcs += [[a, b, length // 2, 1] for a, b, length, _ in arcs if rng.random() < 0.2]
    ends = (rng.choice(36, 2, replace=False).tolist() for _ in range(trips))
    demands = [[*pair, int(rng.integers(1, 100))] for pair in ends]
    return priced.tolls({"arcs": arcs, "trips": demands})


def subsidy(projects, rng):
    cost, worth, donor_worth = rng.integers(10, 101, (3, projects)).tolist()
    data = {"cost": cost, "worth": worth, "donor_worth": donor_worth}
    data |= {"outside_cost": sum(cost), "outside_worth": sum(worth)}
    return priced.subsidy(data | {"budget": sum(cost) // 4, "donor_budget": sum(cost) // 5})


SOLVES = (  # the second size has about ten times the variables
    (tang_knapsack, (100, 1000), {}),
    (tang_knapsack, (100, 1000), {"method": "gnn"}),
    (tang_knapsack, (100, 1000), {"alternatives": 3}),
    (jobs.max_flow, (20, 63), {}),
    (jobs.shortest_path, (12, 38), {}),
    (jobs.centroid, (20, 63), {}),
    (jobs.power, (100, 1000), {}),
    (jobs.grants, (12, 120), {}),
    (jobs.grants, (12, 120), {"ties": "pessimistic"}),
    (generators.regulator, (10, 100), {}),
    (generators.regulator, (10, 100), {"ties": "pessimistic"}),
    (tolls, (10, 100), {}),
    (subsidy, (20, 200), {}),
)
CHECKED, TRAINED, GROUPS = (jobs.max_flow, (20, 63)), (tang_knapsack, (100, 1000)), 20
SOLVED = "--json", "--out", "."


def folder_with(make, size, label):
    """A new one, which holds the instance as p.mps."""
    folder = WORK / "features" / f"{make.__name__}_{size}_{label}"
    shutil.rmtree(folder, ignore_errors=True)
    if make.__module__ == "jobs":
        problem = job_problem(make, size, SEED)
    else:
        problem = make(size, np.random.default_rng([SEED, size]))
    write(problem, folder / "p.mps")
    return folder, f"{len(problem.variables):,}"


def in_python(folder, code):
    start = f"import sys; sys.path.insert(0, {str(ROOT)!r}); import lib; p = lib.read('p.mps')"
    return process(folder, "-c", f"{start}; {code}")


def cells(*runs):
    """The seconds of the runs together, and their peak memory."""
    return [f"{sum(run[1] for run in runs):.1f}", f"{max(run[2] for run in runs):.0f}"]


def solved(task):
    make, size, options = task
    folder, variables = folder_with(make, size, "".join(options))
    flags = [f"--{name}={value}" for name, value in options.items()]
    command = stage(folder, "embed_solve", "p.mps", *SOLVED, *flags)
    python, result = in_python(folder, f"lib.solve(p, **{options})"), json.loads(command[0])
    outcome = result["status"] + f", {percent(result['gap'])}" * bool(result["gap"])
    title = " ".join(f"`{word}`" for word in (make.__name__, *flags))
    return [title, variables, outcome, *cells(command), *cells(python)]


def checked(size):
    folder, variables = folder_with(CHECKED[0], size, "check")
    stage(folder, "embed_solve", "p.mps", *SOLVED)
    command = stage(folder, "embed_solve", "p.mps", "--check", "p.sol")
    python = in_python(folder, "lib.evaluate(p, lib.read_solution('p.sol'))")
    title = f"`{CHECKED[0].__name__}` `--check`; `evaluate`"
    return [title, variables, "", *cells(command), *cells(python)]


def trained(size):
    folder, variables = folder_with(TRAINED[0], size, "train")
    labels = stage(folder, "gen_data", "--instances", "p.mps", "--groups", GROUPS, "--jobs", 1)
    fitted = stage(folder, "train", "--jobs", 1)
    python = in_python(folder, f"lib.train([p], groups={GROUPS})")
    title = f"`{TRAINED[0].__name__}`, training on {GROUPS} groups"
    return [title, variables, "", *cells(labels, fitted), *cells(python)]


def features(bench):
    tasks = [(make, size, options) for make, sizes, options in SOLVES for size in sizes]
    rows = [
        row
        for measure, some in ((solved, tasks), (checked, CHECKED[1]), (trained, TRAINED[1]))
        for row in ordered_map(measure, some, bench.executor)
    ]
    header = ["Feature", "Variables", "Result", "Command: s", "MB", "Python: s", "MB"]
    show("Whole processes, with no time limit", header, rows)
