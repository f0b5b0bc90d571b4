"""SCIP, through PySCIPOpt: the second opinion, because it shares no code with HiGHS."""

from itertools import pairwise
from typing import Any

import numpy as np
lazy import pyscipopt

from .milp import Outcome
from .task import Options, Task

FINEST_TOLERANCE = 1e-7  # SCIP may ask its LP solver for a thousandth of this, its least
LONGEST = 1e20  # seconds: SCIP's infinity


def solve(task: Task, seconds: float) -> Outcome | None:
    model = pyscipopt.Model()
    model.hideOutput()
    model.setParams(_settings(task.options, seconds))
    # Its heuristics and cuts cost far more than they save on a model that HiGHS has solved.
    model.setHeuristics(pyscipopt.SCIP_PARAMSETTING.OFF)
    model.setSeparating(pyscipopt.SCIP_PARAMSETTING.FAST)
    if not task.options.presolve:
        model.setPresolve(pyscipopt.SCIP_PARAMSETTING.OFF)
    try:
        variables = _load(model, task)
        model.optimizeNogil()
    except Exception:  # PySCIPOpt raises nothing more specific
        return None
    return _outcome(model, variables, task.options)


def _settings(options: Options, seconds: float) -> dict[str, object]:
    return {
        "limits/time": min(seconds, LONGEST),
        "limits/gap": options.gap,
        "limits/absgap": options.absolute_gap,
        "numerics/feastol": max(options.tolerance, FINEST_TOLERANCE),
        "misc/catchctrlc": False,
    }


def _load(model: Any, task: Task) -> list[Any]:
    columns, matrix = task.columns, task.matrix
    variables = [
        model.addVar(vtype="I" if integer else "C", lb=lower, ub=upper, obj=cost)
        for integer, lower, upper, cost in zip(
            columns.integer, columns.lower, columns.upper, task.cost, strict=True
        )
    ]
    terms = [pyscipopt.scip.Term(variable) for variable in variables]
    entries = list(zip([terms[j] for j in matrix.indices], matrix.data.tolist(), strict=True))
    for (first, end), low, high in zip(pairwise(matrix.indptr), task.low, task.high, strict=True):
        model.addCons(pyscipopt.ExprCons(pyscipopt.Expr(dict(entries[first:end])), low, high))
    if task.options.cutoff < np.inf:
        model.setObjlimit(task.options.cutoff)
    if task.start is not None:
        start = model.createSol()
        for variable, value in zip(variables, task.start, strict=True):
            start[variable] = value
        model.addSol(start)
    return variables


def _outcome(model: Any, variables: list[Any], options: Options) -> Outcome | None:
    values, bound = None, model.getDualbound()
    if model.getNSols():
        best = model.getBestSol()
        values = np.array([model.getSolVal(best, variable) for variable in variables])
    match model.getStatus():
        case "optimal" | "gaplimit":
            return Outcome("optimal", values, bound if options.absolute_gap else model.getObjVal())
        case "timelimit":
            return Outcome("stopped", values, -np.inf if model.isInfinity(abs(bound)) else bound)
        case "infeasible":
            return Outcome("infeasible", None, np.inf)
        case "unbounded":
            return Outcome("unbounded")
    return None
