"""The truth about a drawn problem: every decision is tried, with both HiGHS and SCIP.

Nothing here uses the product's code. Of the two solvers' points, the better one that meets the
rows counts, so both would have to miss an optimum.
"""

from functools import cache

import highspy
import numpy as np
import pyscipopt
from scipy import sparse

TOLERANCE, PRECISE = 1e-6, 1e-9


def by_highs(cost, matrix, low, high, lower, upper, integer):
    highs = highspy.Highs()
    settings = {"output_flag": False, "presolve": "off", "mip_rel_gap": 0.0, "threads": 1}
    settings |= {"mip_feasibility_tolerance": 1e-8, "mip_heuristic_effort": 0.0}
    for heuristic in ("rins", "rens", "feasibility_jump", "root_reduced_cost"):
        settings[f"mip_heuristic_run_{heuristic}"] = False
    for name, value in settings.items():
        highs.setOptionValue(name, value)
    columns, rows = np.arange(len(cost)), sparse.csr_array(matrix)
    highs.addVars(len(cost), lower, upper)
    highs.changeColsCost(len(cost), columns, cost)
    highs.changeColsIntegrality(len(cost), columns, integer.astype(np.uint8))
    highs.addRows(len(low), low, high, rows.nnz, rows.indptr[:-1], rows.indices, rows.data)
    highs.run()
    solved = highs.getModelStatus() == highspy.HighsModelStatus.kOptimal
    return np.array(highs.getSolution().col_value) if solved else None


@cache
def the_scip():
    """A new one takes longer to set up than most of these problems take to solve."""
    scip = pyscipopt.Model()
    scip.hideOutput()
    scip.setParam("numerics/feastol", 1e-7)
    scip.setParam("limits/nodes", 100_000)  # on a rare thin problem it branches without end
    scip.setHeuristics(pyscipopt.SCIP_PARAMSETTING.OFF)
    scip.setSeparating(pyscipopt.SCIP_PARAMSETTING.OFF)
    return scip


def by_scip(cost, matrix, low, high, lower, upper, integer):
    scip = the_scip()
    scip.freeProb()
    scip.createProbBasic()
    columns = zip(integer, lower, upper, cost, strict=True)
    v = [scip.addVar(vtype="I" if i else "C", lb=a, ub=b, obj=c) for i, a, b, c in columns]
    for row, a, b in zip(matrix, low, high, strict=True):
        total = pyscipopt.quicksum(row[j] * v[j] for j in np.flatnonzero(row))
        scip.addCons(pyscipopt.ExprCons(total, a, b))
    try:
        scip.optimize()
    except Exception:  # its LP solver has given up, so HiGHS's point stands alone
        return None
    return np.array([scip.getVal(each) for each in v]) if scip.getStatus() == "optimal" else None


def meets(point, matrix, low, high, tolerance=TOLERANCE):
    sums = matrix @ point
    return bool(((low - tolerance <= sums) & (sums <= high + tolerance)).all())


def least(cost, rows, box):
    """The minimum of cost·v; infinite where neither solver finds a point."""
    points = (solver(cost, *rows, *box) for solver in (by_highs, by_scip))
    rounded = [np.where(box[2], point.round(), point) for point in points if point is not None]
    rounded = [point.clip(*box[:2]) for point in rounded]
    # Times a large penalty, a solver's tolerance can buy a better cost, so precise points go first.
    for tolerance in (PRECISE, TOLERANCE):
        if costs := [cost @ point for point in rounded if meets(point, *rows, tolerance)]:
            return min(costs)
    return np.inf


def rows_of(model, chosen, x):
    """With a row for each product, which is linear at this x."""
    matrix = np.zeros((len(chosen) + len(model.products), len(model.lower)))
    for i, row in enumerate(chosen):
        matrix[i, list(row.terms)] = list(row.terms.values())
    for i, (w, k, j) in enumerate(model.products, len(chosen)):
        matrix[i, [w, j]] = 1, -x[k]
    sides = [(row.low, row.high) for row in chosen] + [(0, 0)] * len(model.products)
    return matrix, *np.transpose(sides).astype(float)


def with_row(rows, terms, low):
    matrix, lows, highs = rows
    return np.vstack([matrix, terms]), np.append(lows, low), np.append(highs, np.inf)


def true_costs(model, pessimistic=False):
    """x → (φ(x), the leader's least cost), for each decision to which the follower has a reply."""
    cost, profit = np.array(model.cost, float), np.array(model.profit, float)
    own = [row for row in model.rows if row.follower]
    zero_sum = model.leader == model.linking and (cost == profit)[model.leader :].all()
    coupled = any(max(row.terms) >= model.leader for row in model.rows if not row.follower)
    found = {}
    for x in model.decisions():
        lower, upper = np.array([model.lower, model.upper], float)
        lower[: len(x)] = upper[: len(x)] = x
        box, rows = (lower, upper, np.array(model.integer)), rows_of(model, own, x)
        if (phi := -least(-profit, rows, box)) == -np.inf:
            continue
        floor = phi - 1e-12 * abs(phi)
        if zero_sum and not coupled:
            found[x] = phi, cost[: len(x)] @ x + phi
        elif pessimistic:
            found[x] = phi, worst_cost(model, x, with_row(rows, profit, floor), box)
        else:
            optimal = with_row(rows_of(model, model.rows, x), profit, floor)
            found[x] = phi, least(cost, optimal, box)
    return found


def worst_cost(model, x, optimal, box):
    """Over the `optimal` replies; infinite if one of them breaks a row of the leader's."""
    is_y = np.arange(len(model.cost)) >= model.leader
    leaders = rows_of(model, [row for row in model.rows if not row.follower], x)
    for terms, high in zip(leaders[0], leaders[2], strict=True):
        if terms[is_y].any() and -least(-terms, optimal, box) > high + TOLERANCE:
            return np.inf
    return least(model.cost * ~is_y, leaders, box) - least(-1.0 * is_y * model.cost, optimal, box)


def false_claim(model, truth, result):
    """What is wrong with the result, or None."""
    optimum = min((cost for _, cost in truth.values()), default=np.inf)
    slack = TOLERANCE * (abs(optimum) + 100) if optimum < np.inf else 0.0
    if result.status == "unbounded" or (result.status == "infeasible" and optimum < np.inf):
        return f"{result.status}, where the optimum is {optimum}"
    if result.bound is not None and result.bound > optimum + slack:
        return f"{result.status} with a bound of {result.bound}, where the optimum is {optimum}"
    if result.x is None:
        return None
    point, x = np.append(result.x, result.y), tuple(result.x[: model.linking])
    if x not in truth or not meets(point, *rows_of(model, model.rows, x)):
        return f"a solution that breaks a row, at {x}"
    phi, cost = truth[x]
    if point @ model.profit < phi - TOLERANCE * (abs(phi) + 100):
        return f"a reply worth {point @ model.profit}, where the follower can have {phi}"
    if result.objective < cost - slack or abs(point @ model.cost - result.objective) > slack:
        return f"{result.objective} for a decision that costs {cost}"
    return None
