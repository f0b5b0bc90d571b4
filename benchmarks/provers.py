"""Each prover by itself, to see whether those of our own earn their place beside SCIP's tree."""

from contextlib import closing

import numpy as np
from measuring import show
from solving import check, proved

from lib.bilevel.bounds import with_derived_bounds
from lib.bilevel.solve import Solve
from lib.bilevel.status import result_of
from lib.bilevel.turns import turn
from lib.exact.branch_and_bound import BranchAndBound
from lib.exact.branch_and_cut import BranchAndCut
from lib.exact.cutting import CuttingPlanes
from lib.exact.table import KnapsackTable
from lib.local.dual_start import DualStart

SECONDS = 10
PROVERS = {
    "Branch and cut": BranchAndCut,
    "Cutting planes": CuttingPlanes,
    "Branch and bound on x": BranchAndBound,
    "Knapsack table": KnapsackTable,
}
GROUPS = {  # a folder, and a pattern for the names of its files
    "Knapsack interdiction": ("knapsack", "(dcs100|fms100|largecap)_0[1-3]"),
    "Multi-knapsack interdiction": ("library", "weish|sento|pb7"),
    "Firefighter": ("library", "tree-|rndgraph"),
    "General integer": ("library", "T1|miblp"),
    "Dense mixed-integer": ("library", "bmilplib"),
}


def alone(problem, callback, prover):
    """From the decision of the LP's duals. None if the prover does not apply."""
    solve = Solve(with_derived_bounds(problem.frozen()), SECONDS, callback=callback)
    with closing(prover()) as step:
        if not step.applies(solve.structure):
            return None
        for each in (DualStart(), step):
            with turn(solve, each.name):
                each.run(solve, solve.end - solve.start - solve.progress.seconds)
    return result_of(solve)


def provers(bench):
    rows = []
    for group, files in GROUPS.items():
        cases = bench.cases(*files)
        rows.append([f"{group}: {len(cases)}"])
        for prover in PROVERS.values():
            runs = bench.run(cases, alone, prover=prover)
            check(cases, runs)
            if not any(result for result, _ in runs):
                rows[-1].append("")
                continue
            times = [result.seconds if result else SECONDS for result, _ in runs]
            seconds = np.where(proved(runs), times, SECONDS).mean()
            rows[-1].append(f"{proved(runs).sum()} in {seconds:.2f} s")
    note = f"The number proved, and the mean time, in which no proof counts as {SECONDS} s."
    show(f"The provers alone, {SECONDS} s", ["Instances", *PROVERS], rows, note)
