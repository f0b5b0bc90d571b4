"""Network tolls and the donor-recipient problem, against their published values."""

import json

import numpy as np
import priced
from measuring import WORK, gaps, show
from scipy import optimize, sparse
from scipy.sparse import csgraph
from solving import BETTER

from lib.files.solution import write_solution

SECONDS = 20


def cheapest_trips(data, tolls):
    """What all trips cost their drivers, as a maximum."""
    tails, heads, length, tolled = np.transpose(data["arcs"])
    length[tolled > 0] += tolls
    graph = sparse.csr_array((length, (tails.astype(int), heads.astype(int))))
    distance = csgraph.dijkstra(graph)
    return -sum(distance[origin, goal] for origin, goal, _ in data["trips"])


def best_projects(data, shares):
    cost = np.append(data["cost"] * (1 - shares), data["outside_cost"])
    return -optimize.milp(
        -np.append(data["worth"], data["outside_worth"]),
        integrality=np.arange(len(cost)) < len(shares),
        bounds=optimize.Bounds(0, 1),
        constraints=optimize.LinearConstraint(cost, ub=data["budget"]),
        options={"mip_rel_gap": 0, "time_limit": 120},
    ).fun


def pricing(bench):
    """SciPy solves each follower again from the published tables, with none of our code."""
    for folder, followers_optimum in (("tolls", cheapest_trips), ("subsidy", best_projects)):
        cases, rows = bench.cases(folder, read=priced.from_json), []
        runs = bench.run(cases, time_limit=SECONDS)
        for case, (result, _) in zip(cases, runs, strict=True):
            data = json.loads((bench.instances / folder / case.name).read_text())
            name = case.name.removesuffix(".json")
            optimum = followers_optimum(data, result.x)
            assert np.isclose(case.problem.q @ result.y, optimum, rtol=1e-7), (
                f"{name}: a wrong reply"
            )
            assert case.gap(result.bound) < 1e-3, f"{name}: the bound cuts off a published solution"
            if case.gap(result.objective) < 10 * BETTER:
                write_solution(result, WORK / "solutions" / f"{name}.sol")
            values = case.best, result.objective, result.bound
            rows.append([f"`{name}`", *(f"{value:.0f}" for value in values)])
            rows[-1] += [
                f"{round(case.gap(result.objective), 2) + 0.0:.2f}",
                f"{result.seconds:.1f}",
            ]
        header = ["Instance", "Published (quoted)", "Ours", "Our bound", "Gap %", "Seconds"]
        show(f"`{folder}`, {SECONDS} s", header, rows, f"Mean gap {gaps(cases, runs).mean():.2f}%.")
