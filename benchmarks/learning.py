"""What the network adds to the search, on families that it has met and that it has not."""

import copy
from dataclasses import replace

import numpy as np
from measuring import Case, gaps, show, trained

from gen_data import make_dataset
from lib import load_model, solve
from lib.bilevel.bounds import bounded
from lib.bilevel.solve import Solve
from lib.bilevel.status import result_of
from lib.bilevel.structure import Structure
from lib.bilevel.turns import turn
from lib.core.parallel import ordered_map
from lib.exact.dual import dual_of
from lib.gnn.model import new_network
from lib.learning.families import family_in_mix
from lib.learning.generators import assignment
from lib.learning.instances import preset_for
from lib.learning.run import Run
from lib.local.dual_start import DualStart
from lib.local.moves import dual_scorer
from lib.local.refine import refine
from lib.local.walk import WALK_STEPS, walk
from lib.studies.tables import number
from train import fit

SETS = {  # by the family that resembles them: folder, files and seconds
    "indep": ("families", "indep", 3),
    "cover": ("families", "cover", 3),
    "steer": ("families", "steer", 3),
    "multiknapsack": ("multiknapsack", "", 3),
    "regulator": ("applications", "regulator", 3),
    "defence": ("critical_node/test", "", 2),
    "max_flow": ("applications", "max_flow", 3),
    "shortest_path": ("applications", "shortest_path", 3),
    "shared_rows": ("library", "^T1|^miblp", 3),
    "knapsack": ("tang", "^n100", 3),
    "assignment": (None, "", 3),
}
LEFT_OUT = {"groups": 1200, "epochs": 12, "rounds": 0}  # an eighth of the shipped model's labels


def cases_of(bench, family):
    folder, pattern, _ = SETS[family]
    if folder:
        return bench.cases(folder, pattern)
    problems = [assignment(6, np.random.default_rng([6, i, 0, 1])) for i in range(4)]
    proofs = [solve(problem, method="exact") for problem in problems]
    assert all(proof.status == "optimal" for proof in proofs)
    return [Case(family, p, proof.objective) for p, proof in zip(problems, proofs, strict=True)]


def hand_made(problem, time_limit, callback, steps=0, solves=None):
    """`--method gnn` with LP duals in the network's place, and a walk of so many `steps`."""
    search = Solve(bounded(problem), time_limit, callback=callback)
    with turn(search, "refinement"):
        DualStart().run(search, np.inf)
        score = dual_scorer(search.follower)
        if steps and search.best:
            search.repair(walk(search, score, search.best.x, steps))
        refine(search, score, solves, limited=True)
    return result_of(search)


def control(bench, cases, seconds):
    """With the walk or without, whichever is better on these cases."""
    runs = (bench.run(cases, hand_made, time_limit=seconds, steps=n) for n in (0, WALK_STEPS))
    return min(runs, key=lambda results: gaps(cases, results).mean())


def without(task):
    run, family = copy.copy(task[0]), task[1]
    run.examples = copy.copy(run.examples)
    run.examples.examples = [
        example
        for example in run.examples.examples
        if family_in_mix(np.random.default_rng([run.seed, 0, example.group.index])) != family
    ]
    run.begin()
    return fit(run)


def network(bench):
    shipped = load_model()
    blank = new_network(shipped.settings, shipped.inputs)
    blank.initialise(np.random.default_rng(0))
    settings = replace(preset_for("default", "mix"), **LEFT_OUT)
    run = Run(make_dataset(settings, 1, (), bench.executor), settings, 1, bench.executor)
    run.examples.executor = None
    strangers = list(ordered_map(without, [(run, family) for family in SETS], bench.executor))

    rows = []
    for (family, (_, _, seconds)), stranger in zip(SETS.items(), strangers, strict=True):
        cases = cases_of(bench, family)
        runs = [
            bench.run(cases, model=model, method="gnn", time_limit=seconds)
            for model in (shipped, stranger, replace(shipped, weights=blank.weights))
        ]
        runs.append(control(bench, cases, seconds))
        if dual_of(Structure(bounded(cases[0].problem))):
            runs.append(bench.run(cases, method="relaxation", time_limit=seconds))
        cells = [number(gaps(cases, each).mean(), 2) for each in runs]
        rows.append([f"`{family}`", f"{len(cases)}, {seconds} s", *cells, ""][:7])
    header = ["Family", "Instances", "Shipped", "Family left out", "Untrained", "Hand-made"]
    show("After the search: mean gap in % to the best known", [*header, "LP dual"], rows)


def alone(bench):
    rows = []
    for family in SETS:
        cases = cases_of(bench, family)
        runs = bench.run(cases, refine=0, walk=0), bench.run(cases, refine=0)
        runs += (bench.run(cases, hand_made, time_limit=60, steps=WALK_STEPS, solves=0),)
        assert all(result.follower_solves <= 3 for result, _ in runs[1])
        cells = [number(gaps(cases, each).mean(), 2) for each in runs]
        seconds = np.mean([result.seconds for result, _ in runs[1]])
        rows.append([f"`{family}`", *cells, number(seconds, 2)])
    header = ["Family", "With no walk", "Own decision", "The duals' walk", "Its seconds"]
    show("The network alone: mean gap in % to the best known", header, rows)


def tuning(bench):
    folder, cases = bench.instances / "critical_node", bench.cases("critical_node/test")
    model, minutes = trained("critical_node", "--instances", folder / "train", "--groups", 150)
    runs = bench.run(cases, model=model, method="gnn", time_limit=2)
    means = [gaps(cases, runs, field).mean() for field in ("network_objective", "objective")]
    header = ["Minutes for 9,600 labels and training", "Network alone, gap %", "In 2 s, gap %"]
    show("Tuned on the critical node game", header, [[number(v, 2) for v in (minutes, *means)]])
