"""Every headline figure, with the peers measured in the same run.

    python benchmarks/run.py INSTANCES [scale] [knapsack] [training] [general] [exact]

INSTANCES holds the public folders tang, knapsack, general, multiknapsack and critical_node, each
with its reference.csv. Solves run one at a time; leave the machine otherwise idle.
"""

import argparse
import csv
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from ablate import Scale, set_network, train_once
from lib import SolverError, cli, load_model, read, solve
from lib.baselines.mibs import mibs_binary
from lib.bilevel.state import gap
from lib.core.parallel import one_blas_thread
from lib.exact.table import lower_bound
from lib.learning.generators import assignment
from lib.studies.tables import Table, number
from lib.studies.trials import study_instance

ROOT = Path(__file__).resolve().parent.parent
WORK = Path("artifacts", "benchmark").resolve()
SLOW_PEER = {"every": 18, "time_limit": 5}
STEPS = {
    "graph": "Features and graph",
    "circuit": "Tracing the circuit",
    "descent": "Descent to an incumbent",
    "embedding": "Tightening and the reduced MILP",
    "pulp": "PuLP model and its file",
    "solver": "CBC, start-up included",
    "check": "Check against the forward pass",
    "repair": "Repair",
    "refinement": "Refinement",
}


def references(folder):
    with open(folder / "reference.csv") as file:
        return list(csv.DictReader(file))


def cases(folder, keep=lambda name: True, value=lambda row: float(row["optimum"])):
    rows = [row for row in references(folder) if keep(row["file"])]
    return [(read(folder / row["file"]), value(row)) for row in rows]


def measure(pairs, model=None, every=1, **options):
    """Cells for the count, the mean and worst gap in %, and the mean and worst seconds."""
    gaps, seconds = [], []
    for problem, best in pairs[::every]:
        try:
            result = solve(replace(problem), model, **options)  # a copy has no cached prices
        except SolverError as error:
            cli.say(str(error))
            continue
        if result.objective is not None:
            gaps.append(100 * problem.sense * gap(result.objective, best))
            seconds.append(result.seconds)
    figures = [
        summary(values or [np.nan]) for values in (gaps, seconds) for summary in (np.mean, max)
    ]
    return [f"{len(gaps)} of {len(pairs[::every])}", *(number(value, 3) for value in figures)]


def show(title, rows, first="Method", note=""):
    header = [first, "Solutions", "Mean gap %", "Worst gap %", "Mean s", "Worst s"]
    print(Table(title, header, rows, note).markdown(), flush=True)


def stage(folder, name, *arguments):
    """Run a stage as users do; return its output, its seconds and its peak memory in MB."""
    folder.mkdir(parents=True, exist_ok=True)
    command = [sys.executable, ROOT / f"{name}.py", *map(str, arguments)]
    start = time.perf_counter()
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{name} failed")
    return output, time.perf_counter() - start, usage.ru_maxrss / 1024


def knapsack(instances):
    scale, shipped = Scale(quick=False, time_limit=30), load_model()
    small, untrained, unpriced = (
        train_once(cli.STUDIES, scale.recipe("default", **changes))
        for changes in ({"n": 20}, {"epochs": 0}, {"features": "unpriced"})
    )
    for title, n in (("n = 100", 100), ("n ≤ 30", 20)):

        def keep(name, large=n == 100):
            return name.startswith("n100") == large

        pairs = cases(instances / "tang", keep)
        rival = train_once(cli.STUDIES, set_network(scale, n))
        runs = {
            "Default": (shipped, {}),
            "Network alone": (shipped, {"refine": 0}),
            "Network alone, trained on n = 20": (small, {"refine": 0}),
            "Network alone, without price features": (unpriced, {"refine": 0}),
            "Untrained, alone": (untrained, {"refine": 0}),
            "Untrained, refined": (untrained, {}),
            "LP relaxation": (None, {"method": "relaxation"}),
            "Greedy": (None, {"method": "greedy"}),
            "Exact": (None, {"method": "exact"}),
            "Set network, big-M as published": (
                rival,
                {"refine": 0, "formulation": "plain"} | SLOW_PEER,
            ),
            "Set network, with our reduction": (rival, {"refine": 0, "search": "full"}),
        }
        if mibs_binary():
            runs["MibS"] = None, {"method": "mibs"} | SLOW_PEER
        rows = [
            [name, *measure(pairs, model, **options)] for name, (model, options) in runs.items()
        ]
        quoted = [row for row in references(instances / "tang") if keep(row["file"])]
        gaps = [100 * gap(float(row["neur2bilo"]), float(row["optimum"])) for row in quoted]
        seconds = [float(row["neur2bilo_seconds"]) for row in quoted]
        figures = (
            number(summary(values), 3) for values in (gaps, seconds) for summary in (np.mean, max)
        )
        rows.append(["Neur2BiLO with Gurobi (quoted)", f"{len(gaps)} of {len(gaps)}", *figures])
        show(
            f"Tang instances, {title}", rows, note="Big-M and MibS: every 18th instance, 5 s each."
        )
        if n == 100:
            timings = [solve(replace(problem), shipped).timings for problem, _ in pairs]
            means = {step: 1000 * np.mean([t.get(step, 0) for t in timings]) for step in STEPS}
            rows = [[STEPS[step], number(mean, 1)] for step, mean in means.items()]
            print(
                Table("Where a default solve's time goes, n = 100", ["Step", "ms"], rows).markdown()
            )

    rows, folder = [], instances / "knapsack"
    for group in dict.fromkeys(row["file"].partition("_")[0] for row in references(folder)):
        pairs = cases(folder, lambda name, group=group: name.startswith(f"{group}_"))
        rows.append([group, *measure(pairs, shipped, time_limit=10)])
        rows.append([f"{group}, network alone", *measure(pairs, shipped, refine=0)])
    show("General costs and other scales", rows, "Group")


def scale(_):
    rows = []
    for n in (1000, 10_000):
        records, peaks, gaps = [], [], []
        for share in (0.25, 0.5, 0.75):
            problem = study_instance(n, share, 0)
            weight, capacity = problem.follower.on_y[[0]].toarray()[0], problem.follower.limit[0]
            lines = [n], [capacity], [problem.budget.limit], weight, problem.budget.cost, problem.q
            WORK.mkdir(parents=True, exist_ok=True)
            (WORK / "large.ki").write_text("\n".join(" ".join(map(str, line)) for line in lines))
            output, seconds, peak = stage(WORK, "embed_solve", "large.ki", "--json", "--jobs", 1)
            records.append((json.loads(output)["seconds"], seconds))
            peaks.append(peak)
            gaps.append(
                100 * gap(json.loads(output)["objective"], lower_bound(problem))
                if n == 1000
                else np.nan
            )
        seconds = (number(value, 3) for value in np.mean(records, axis=0))
        rows.append([f"{n:,}", number(np.mean(gaps), 3), *seconds, number(max(peaks), 0)])
    header = ["n", "Gap over the lower bound %", "Solve s", "Whole command s", "Peak MB"]
    print(Table("Large knapsacks", header, rows, "Budgets of n/4, n/2 and 3n/4.").markdown())


def trained(name, *flags):
    """Run the first two stages; return the model, its untrained twin and the minutes."""
    folder = WORK / name
    shutil.rmtree(folder, ignore_errors=True)  # or the stages would reuse what they find
    seconds = stage(folder, "gen_data", *flags)[1] + stage(folder, "train")[1]
    stage(folder, "train", "--epochs", 0, "--out", "untrained.npz")
    models = (load_model(folder / file) for file in ("artifacts/model.npz", "untrained.npz"))
    return *models, f"Labels and training took {seconds / 60:.1f} minutes."


def training(_):
    model, _, note = trained("default")
    same = np.array_equal(model.weights, load_model().weights)
    note += f" The weights {'equal' if same else 'differ from'} the shipped ones."
    rows = []
    if importlib.util.find_spec("torch_geometric"):
        from pyg_peer import epoch_seconds

        ours, theirs = epoch_seconds()
        rows = [["NumPy", number(ours, 2)], ["PyTorch Geometric", number(theirs, 2)]]
    header = ["One epoch of the paper preset, one thread", "Seconds"]
    print(Table("Training", header, rows, f"Default commands: {note}").markdown(), flush=True)


def with_control(pairs, model, untrained, **options):
    return [
        ["Default", *measure(pairs, model, **options)],
        ["Network alone", *measure(pairs, model, refine=0, **options)],
        ["Untrained, alone", *measure(pairs, untrained, refine=0, **options)],
        ["Untrained, refined", *measure(pairs, untrained, **options)],
    ]


def general(instances):
    *models, note = trained("multiknapsack", "--family", "multiknapsack", "--sizes", 20, 30)
    pairs = cases(instances / "multiknapsack", value=lambda row: float(row["best_known"]))
    rows = with_control(pairs, *models, time_limit=6)
    for method in ["relaxation", "exact", *(["mibs"] if mibs_binary() else [])]:
        name = {"relaxation": "LP relaxation", "exact": "Exact", "mibs": "MibS"}[method]
        rows.append([name, *measure(pairs, method=method, time_limit=6)])
    show("Multi-knapsack, 50 items, against the best known, 6 s limit", rows, note=note)

    folder, published = (
        instances / "critical_node",
        ("neur2bilo_upper", "neur2bilo_lower", "branch_and_cut"),
    )
    *models, note = trained("critical_node", "--instances", folder / "train")
    pairs = cases(folder / "test", value=lambda row: max(float(row[key]) for key in published))
    rows = with_control(pairs, *models, time_limit=2)
    stage(WORK / "targets", "gen_data", "--instances", folder / "train", "--groups", 180)
    for target in ("leader", "follower"):
        stage(WORK / "targets", "train", "--target", target)
        model = load_model(WORK / "targets" / cli.MODEL)
        name = f"Network alone, 180 groups, `--target {target}`"
        rows.append([name, *measure(pairs, model, refine=0, time_limit=2)])
    show("Critical node game, 100 nodes, against the best published, 2 s limit", rows, note=note)

    *models, note = trained("assignment", "--family", "assignment")
    problems = [assignment(6, np.random.default_rng([6, i, 0, 1])) for i in range(4)]
    proofs = [solve(problem, method="exact", time_limit=600) for problem in problems]
    assert all(proof.status == "optimal" for proof in proofs)
    pairs = [(problem, proof.objective) for problem, proof in zip(problems, proofs, strict=True)]
    rows = [*with_control(pairs, *models), ["LP relaxation", *measure(pairs, method="relaxation")]]
    seconds = [proof.seconds for proof in proofs]
    rows.append(["Exact", "4 of 4", "", "", number(np.mean(seconds), 3), number(max(seconds), 3)])
    show("Assignment interdiction, 6 × 6, against the optimum", rows, note=note)


def exact(instances):
    folder, rows, seconds = instances / "general", [], []
    for row in references(folder):
        problem, optimum = read(folder / row["file"], folder / row["aux"]), float(row["optimum"])
        result = solve(problem, method="exact", time_limit=60)
        low, high = sorted((result.bound, result.objective))
        assert low - 1e-5 <= optimum <= high + 1e-5, f"{row['file']} disagrees with its reference"
        if result.status == "optimal":
            seconds.append(result.seconds)
        else:
            rows.append(
                [row["file"], *(f"{v:g}" for v in (result.bound, optimum, result.objective))]
            )
    note = (
        f"Proved {len(seconds)} of {len(seconds) + len(rows)} within 60 s each, in a median of "
        f"{np.median(seconds):.2f} s. No optimum or bound disagrees with the reference."
    )
    header = ["Not proved", "Bound", "Optimum (quoted)", "Solution"]
    print(Table("The exact method on general instances", header, rows, note).markdown())


PARTS = {part.__name__: part for part in (scale, knapsack, training, general, exact)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("instances", type=Path)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", default=list(PARTS), help=", ".join(PARTS)
    )
    arguments = parser.parse_args()
    cli.reserve_stdout()
    with one_blas_thread():  # as every command does
        for name in arguments.parts:
            PARTS[name](arguments.instances.resolve())
