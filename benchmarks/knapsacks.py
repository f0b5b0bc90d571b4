"""Knapsack interdiction: the public sets, large sizes, and the learned peers."""

import importlib.util
import json

import numpy as np
from measuring import WORK, gaps, show, stage, trained

from ablate import Scale, set_network, train_once
from lib import cli
from lib.baselines.mibs import mibs_binary
from lib.bilevel.result import gap
from lib.bilevel.structure import Structure
from lib.studies.tables import number
from lib.studies.trials import study_instance

SUMMARY = ["Solutions", "Mean gap %", "Worst gap %", "Mean s", "Worst s"]
TANG = {"n = 100": "^n100", "n ≤ 30": "^(?!n100)"}


def knapsack(bench):
    runs = {
        "Default": {},
        "`--method exact`": {"method": "exact"},
        "`--method gnn`": {"method": "gnn"},
        "Network alone": {"refine": 0},
        "Network alone, with no walk": {"refine": 0, "walk": 0},
        "LP relaxation": {"method": "relaxation"},
        "Greedy": {"method": "greedy"},
    }
    for title, pattern in TANG.items():
        cases = bench.cases("tang", pattern)
        rows = [[name, *bench.summary(cases, **options)] for name, options in runs.items()]
        quoted = [case.gap(float(case.row["neur2bilo"])) for case in cases]
        seconds = [float(case.row["neur2bilo_seconds"]) for case in cases]
        figures = (number(of(values), 3) for values in (quoted, seconds) for of in (np.mean, max))
        rows.append(["Neur2BiLO with Gurobi (quoted)", f"{len(cases)} of {len(cases)}", *figures])
        show(f"Tang instances, {title}", ["Method", *SUMMARY], rows)


def peers(bench):
    """Slow peers get every 18th instance, and 5 s for each."""
    for (title, pattern), n in zip(TANG.items(), (100, 20), strict=True):
        cases = bench.cases("tang", pattern)
        model = train_once(cli.STUDIES, set_network(Scale(quick=False, time_limit=10), n))
        plain = bench.summary(cases[::18], model=model, refine=0, formulation="plain", time_limit=5)
        reduced = bench.summary(cases, model=model, refine=0, search="full")
        rows = [["Set network, big-M as published", *plain], ["With our reduction", *reduced]]
        if mibs_binary():
            rows.append(["MibS", *bench.summary(cases[::18], method="mibs", time_limit=5)])
        show(f"Peers on the Tang instances, {title}", ["Method", *SUMMARY], rows)


def scale(_):
    rows = []
    for n in (1000, 10_000):
        records = []
        for share in (0.25, 0.5, 0.75):
            problem = study_instance(n, share, 0)
            weight, capacity = problem.follower.on_y[[0]].toarray()[0], problem.follower.limit[0]
            budget = Structure(problem).budget
            lines = [n], [capacity], [budget.limit], weight, budget.cost, problem.q
            WORK.mkdir(parents=True, exist_ok=True)
            (WORK / "large.ki").write_text("\n".join(" ".join(map(str, line)) for line in lines))
            output, seconds, peak = stage(WORK, "embed_solve", "large.ki", "--json")
            result = json.loads(output)
            alone = 100 * gap(result["network_objective"], result["objective"])
            network = result["timings"]["network"]
            records.append((alone, network, 100 * result["gap"], seconds, peak))
        rows.append([f"{n:,}", *(number(value, 3) for value in np.mean(records, axis=0))])
    header = ["n", "Network alone, % over", "Its s", "Proved gap %", "Whole command s", "Peak MB"]
    show("Large knapsacks", header, rows, "Means over budgets of n/4, n/2 and 3n/4.")


def training(bench):
    cases, notes = bench.cases("tang", "^n100"), []
    budgets = np.array([case.problem.leader.limit[0] for case in cases])
    for name, flags in (("default", ()), ("small", ("--sizes", 20))):
        model, minutes = trained(name, *flags)
        notes.append(f"The {name} knapsack commands took {minutes:.1f} minutes. At n = 100,")
        for walk in (None, 0):
            found = gaps(cases, bench.run(cases, model=model, refine=0, walk=walk))
            means = (f"{found[budgets == k].mean():.2f}%" for k in np.unique(budgets))
            notes.append(f"by budget{' with no walk' * (walk == 0)}: {', '.join(means)}.")
    rows = []
    if importlib.util.find_spec("torch_geometric"):
        from pyg_peer import epoch_seconds

        ours, theirs = epoch_seconds()
        rows = [["NumPy", number(ours, 2)], ["PyTorch Geometric", number(theirs, 2)]]
    show(
        "Training", ["One epoch of the paper preset, one thread", "Seconds"], rows, " ".join(notes)
    )
