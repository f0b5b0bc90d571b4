"""The process in which SCIP's branch-and-bound tree lives; scip_tree.py is the other end.

It is run as a script and imports nothing of ours, so that it starts in a fraction of the time that
SciPy takes. It knows nothing of bilevel problems: a constraint handler shows each point to the
parent process, and does what the answer says. SCIP itself never accepts a solution.

    parent → worker   a model, as a dict; then one answer to each report
    worker → parent   the fields of a `Report` of scip_tree.py
    an answer         (cutoff, lasting rows, passing rows, prune), or None to abandon the tree
"""

import os
import pickle
import queue
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pyscipopt
from pyscipopt import SCIP_PARAMSETTING, SCIP_RESULT

PROGRESS_SECONDS = 0.02  # between reports where there is no point to show: a fraction of a turn
# Below the root, SCIP works so many times as long as an answer took before it shows the next
# fractional point. An answer that is as quick as a node is always worth asking for.
OWN_SHARE, QUICK_ANSWER = 4.0, 5e-4
LAST = -9_000_000  # a priority below all of SCIP's handlers, so a point meets every known row

# SCIP does not see the rows that are still to come, so it must not reason from their absence. Its
# weak dual reductions stay on: they rest on the cutoff, or on the locks that `conslock` sets.
LAZY_ROWS = frozendict(
    {
        "misc/allowstrongdualreds": False,
        "misc/usesymmetry": 0,
        "constraints/components/maxprerounds": 0,
        "constraints/components/propfreq": -1,
        "presolving/implint/maxrounds": 0,
        "presolving/maxrestarts": 0,
        "estimation/restarts/restartpolicy": "n",
    }
)
SETTINGS = frozendict(
    {
        "constraints/linear/sepafreq": 1,  # a row that has aged out of the LP returns when needed
        "separating/maxrounds": 1,  # below the root, branching gains more than a second round
        "misc/catchctrlc": False,
        "timing/statistictiming": False,
    }
)
# With few rows a node's LP is quick, and SCIP's bookkeeping would take most of the time.
FEW_ROWS = frozendict(
    {
        "branching/pscost/priority": 100_000,  # above all other rules
        "conflict/enable": False,
        "constraints/linear/propfreq": -1,
        "propagating/redcost/freq": -1,
        "lp/scaling": 0,  # the rows come scaled
        "lp/cleanuprows": False,
        "lp/rowagelimit": 40,
    }
)


class Parent:
    """The pipes to the parent process. When they close, this process ends, even inside SCIP."""

    def __init__(self) -> None:
        self.output = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # whatever SCIP prints must not reach the pipe
        self.messages = queue.SimpleQueue[Any]()
        threading.Thread(target=self._listen).start()

    def _listen(self) -> None:
        try:
            while True:
                self.messages.put(pickle.load(sys.stdin.buffer))
        finally:
            os._exit(0)

    def send(self, kind: str, bound: float, point: object = None) -> None:
        pickle.dump((kind, bound, point), self.output)
        self.output.flush()


def fatal_on_error[**P, T](function: Callable[P, T]) -> Callable[P, T]:
    """PySCIPOpt swallows what a callback raises, and SCIP would then take the point as feasible."""

    def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return function(*args, **kwargs)
        except BaseException:
            os._exit(1)

    return guarded


class LazyRows(pyscipopt.Conshdlr):  # type: ignore[misc]
    def __init__(self, parent: Parent, variables: list[Any], task: dict[str, Any]) -> None:
        self.parent, self.variables = parent, variables
        self.shown = variables[: task["shown"]]
        self.every_node, self.cutoff = task["every_node"], task["cutoff"]
        self.reported, self.abandoned = time.perf_counter(), False
        self.next_point = 0.0  # the time before which no fractional point is shown

    @fatal_on_error
    def conslock(self, constraint: Any, kind: int, positive: int, negative: int) -> None:
        """A future row may hold any variable, with either sign."""
        for variable in self.variables:
            self.model.addVarLocksType(variable, kind, positive + negative, positive + negative)

    def conscheck(self, *_: object) -> dict[str, int]:
        return {"result": SCIP_RESULT.INFEASIBLE}

    def consenfops(self, *_: object) -> dict[str, int]:
        return {"result": SCIP_RESULT.SOLVELP}

    @fatal_on_error
    def consenfolp(self, *_: object) -> dict[str, int]:
        result = self.ask("integral")
        if result not in (SCIP_RESULT.CUTOFF, SCIP_RESULT.CONSADDED):
            raise ValueError("an integral point must be cut off, or its node pruned")
        return {"result": result}

    @fatal_on_error
    def conssepalp(self, *_: object) -> dict[str, int]:
        start = time.perf_counter()
        if self.every_node and (start >= self.next_point or self.model.getDepth() == 0):
            result = self.ask("fractional")
            self.next_point = self.reported + OWN_SHARE * max(
                self.reported - start - QUICK_ANSWER, 0
            )
            return {"result": result}
        if time.perf_counter() > self.reported + PROGRESS_SECONDS:
            return {"result": self.ask("progress")}
        return {"result": SCIP_RESULT.DIDNOTRUN}

    def ask(self, kind: str) -> Any:
        """Report, rest until the answer comes, and carry it out. Returns SCIP's word for that."""
        if not self.abandoned:
            self.report(kind)
            answer = self.parent.messages.get()
            self.reported, self.abandoned = time.perf_counter(), answer is None
        if self.abandoned:
            self.model.interruptSolve()
            return SCIP_RESULT.CUTOFF

        cutoff, lasting, passing, prune = answer
        if cutoff < self.cutoff:
            self.cutoff = cutoff
            self.model.setObjlimit(cutoff)
        for columns, coefficients, low in lasting:
            variables = [self.variables[j] for j in columns]
            self.model.addConsLinear(variables, coefficients, low, removable=True)
        for row in passing:
            prune |= self.add_to_lp(*row)
        if prune:
            return SCIP_RESULT.CUTOFF
        if lasting:
            return SCIP_RESULT.CONSADDED
        return SCIP_RESULT.SEPARATED if passing else SCIP_RESULT.DIDNOTFIND

    def report(self, kind: str) -> None:
        point, bound = None, self.model.getDualbound()
        if kind != "progress":
            point = np.array([variable.getLPSol() for variable in self.shown])
        if self.model.isInfinity(-bound):
            bound = -np.inf
        self.parent.send(kind, bound, point)

    def add_to_lp(self, columns: list[int], coefficients: list[float], low: float) -> bool:
        """Returns whether the row alone makes the node infeasible."""
        row = self.model.createEmptyRowUnspec(lhs=low, local=False)
        self.model.cacheRowExtensions(row)
        for j, coefficient in zip(columns, coefficients, strict=True):
            self.model.addVarToRow(row, self.variables[j], coefficient)
        self.model.flushRowExtensions(row)
        infeasible = self.model.addCut(row, forcecut=True)
        self.model.releaseRow(row)
        return bool(infeasible)


def search(parent: Parent, task: dict[str, Any]) -> None:
    model = pyscipopt.Model()
    model.hideOutput()
    model.setHeuristics(SCIP_PARAMSETTING.OFF)  # no point of theirs would be accepted
    model.setPresolve(SCIP_PARAMSETTING.FAST)
    if task["mostly_lazy"]:  # presolve, cuts and much strong branching are wasted on so few rows
        model.setPresolve(SCIP_PARAMSETTING.OFF)
        model.setSeparating(SCIP_PARAMSETTING.OFF)
        model.setParam("branching/relpscost/maxreliable", 1)
    if task["few_rows"]:
        model.setParams(dict(FEW_ROWS))
    model.setParams({**LAZY_ROWS, **SETTINGS, "numerics/feastol": task["feasibility"]})

    variables = [
        model.addVar(vtype="I" if integer else "C", lb=lower, ub=upper, obj=cost)
        for lower, upper, integer, cost in zip(*task["columns"], strict=True)
    ]
    starts, columns, coefficients = task["matrix"]
    for i, (low, high) in enumerate(zip(*task["sides"], strict=True)):
        row = slice(starts[i], starts[i + 1])
        model.addConsLinear([variables[j] for j in columns[row]], coefficients[row], low, high)
    for pair in task["pairs"]:
        model.addConsSOS1([variables[j] for j in pair])
    for product, first, second in task["products"]:
        model.addCons(variables[product] == variables[first] * variables[second])
    if task["cutoff"] < np.inf:
        model.setObjlimit(task["cutoff"])

    handler = LazyRows(parent, variables, task)
    priorities = {"enfopriority": LAST, "chckpriority": LAST}
    model.includeConshdlr(handler, "lazy", "", sepafreq=1, needscons=False, **priorities)
    with suppress(Exception):  # its LP solver has given up; PySCIPOpt raises nothing more specific
        model.optimizeNogil()
    # As no point is ever accepted, a tree that has been searched to its end is "infeasible".
    exhausted = model.getStatus() == "infeasible" and not handler.abandoned
    parent.send("exhausted" if exhausted else "stopped", np.inf if exhausted else -np.inf)
    model.free()


@fatal_on_error
def main() -> None:
    parent = Parent()
    while True:
        search(parent, parent.messages.get())


if __name__ == "__main__":
    main()
