"""The default method against its control and MibS, on problems of every kind."""

import importlib.util
from pathlib import Path

import numpy as np
from measuring import WORK, gaps, show

from lib.baselines.mibs import mibs_binary
from lib.files.solution import solution_paths, write_solution
from lib.portfolio.ranking import network_seconds
from lib.studies.tables import number

SETS = {"library": 20, "applications": 20, "families": 3}  # seconds an instance
NAMES = {"auto": "Default", "exact": "`--method exact`", "mibs": "MibS"}
BETTER = -1e-4  # per cent: past the rounding of the published values
RANKED = "anchor", "network", "refinement", "cheap search"
OPEN_SECONDS = 120
CAP = 100  # per cent: the gap of an instance that has no solution yet


def proved(runs):
    return np.array([result is not None and result.status == "optimal" for result, _ in runs])


def check(cases, runs):
    """No bound may cut off a published solution, and no solution may beat a published proof."""
    for case, bound, found in zip(
        cases, gaps(cases, runs, "bound"), gaps(cases, runs), strict=True
    ):
        settled = case.row.get("proved", "1") == "1"
        assert not (bound > 1e-3 or settled and found < -1e-3), f"{case.name} disagrees"


def general(bench):
    for folder, seconds in SETS.items():
        cases, methods = bench.cases(folder), [m for m in NAMES if m != "mibs" or mibs_binary()]
        runs = {m: bench.run(cases, method=m, time_limit=seconds) for m in methods}
        rows, notes = [], []
        for method, results in runs.items():
            check(cases, results)
            found, proofs = gaps(cases, results), proved(results)
            counts = [sum(c) for c in (found < np.inf, found <= 1, proofs, found < BETTER)]
            rows.append([NAMES[method], *map(str, counts), number(np.nanmean(found), 2)])
        found, proofs = gaps(cases, runs["auto"]), proved(runs["auto"])
        for what, chosen in (
            ("Over 1% with the default", ~(found <= 1)),
            ("Proved by MibS alone", proved(runs.get("mibs", runs["auto"])) & ~proofs),
            ("Not proved", ~proofs & (folder == "applications")),
        ):
            names = [
                f"`{cases[i].name.partition('.mps')[0]}` ({found[i]:.1f}%)"
                for i in np.flatnonzero(chosen)
            ]
            notes += [f"{what}: {', '.join(names)}."] * bool(names)
        shares = [
            network_seconds(r.timings) / seconds
            for r, _ in runs["auto"]
            if r.found_by not in RANKED
        ]
        over = np.greater(shares, 0.05).sum()
        notes.append(
            f"Where another step found the solution, the network took {np.mean(shares or 0):.1%} "
            f"of the limit on average, and over 5% on {over} of {len(shares)}."
        )
        header = ["Method", "Solutions", "Within 1%", "Proved", "Better", "Mean gap %"]
        show(f"`{folder}`: {len(cases)} instances, {seconds} s", header, rows, " ".join(notes))
        if folder == "library" and importlib.util.find_spec("matplotlib"):
            draw(cases, runs, seconds, WORK / "library.svg")


def draw(cases, runs, seconds, path):
    from matplotlib.figure import Figure

    figure, times = Figure((9, 3.4), layout="constrained"), np.geomspace(0.1, seconds + 1, 120)
    left, right = figure.subplots(1, 2)
    for method, results in runs.items():
        ends = np.array([result.seconds if result else np.inf for result, _ in results])
        curves = np.full((len(cases), len(times)), float(CAP))
        for curve, case, (_, gains) in zip(curves, cases, results, strict=True):
            for gain in gains:
                curve[times >= gain.seconds] = np.fmin(case.gap(gain.objective), CAP)
        label = NAMES[method].strip("`")
        left.step(times, (ends[proved(results), None] <= times).sum(0), where="post", label=label)
        if method == "mibs":  # it reports only at its end
            right.plot(seconds, curves[:, -1].mean(), "o", color=left.lines[-1].get_color())
        else:
            right.step(times, curves.mean(axis=0), where="post")
    left.set(xscale="log", xlabel="seconds", ylabel=f"instances proved, of {len(cases)}")
    right.set(xscale="log", xlabel="seconds", ylabel=f"mean gap %; no solution counts {CAP}")
    left.legend()
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, metadata={"Date": None})


def unsolved(bench):
    """The library's open instances. A solution that beats the published one is kept."""
    cases, rows = [case for case in bench.cases("library") if case.row["proved"] == "0"], []
    files = solution_paths(WORK / "solutions", [case.name for case in cases])
    runs = bench.run(cases, time_limit=OPEN_SECONDS)
    check(cases, runs)
    for case, (result, _) in zip(cases, runs, strict=True):
        if case.gap(result.objective) < BETTER:
            write_solution(result, files[case.name])
        quoted = case.best, float(case.row["published_bound"] or "nan")
        values = np.array([quoted[0], result.objective, quoted[1], result.bound], float)
        rows.append([f"`{Path(files[case.name]).stem}`", *(number(v, 0) for v in values)])
    header = ["Instance", "Published (quoted)", "Ours", "Published bound (quoted)", "Our bound"]
    show(f"Open instances, {OPEN_SECONDS} s", header, rows)


def proofs(bench):
    rows = []
    for folder in ("tang", "knapsack", "general"):
        cases = bench.cases(folder)
        runs = bench.run(cases)
        check(cases, runs)
        seconds = [result.seconds for result, _ in runs]
        figures = gaps(cases, runs).max(), np.median(seconds), max(seconds)
        count = f"{proved(runs).sum()} of {len(cases)}"
        rows.append([f"`{folder}`", count, *(number(value, 2) for value in figures)])
    show("With no flags", ["Set", "Proved", "Worst gap %", "Median s", "Worst s"], rows)
