"""Run HiGHS or SCIP so that a deadline or Ctrl-C always stops it.

Neither hears Python's signals, and HiGHS's presolve ignores the clock. So only a short try on a
small model runs in this process; the rest goes to a helper process, which can be killed.
"""

import pickle
import time
from dataclasses import replace

import numpy as np

from ..core.errors import SolverError, seconds_left
from .helper_pool import HelperPool
from .milp import Outcome
from .programs import killed_after
from .task import Solver, Task

SHORT_TRY = 0.5  # seconds
SMALL = 50_000  # nonzeros
LONG_ROWS = 5e6  # Σ length² over the rows, with which presolve's time grows; this is 0.3 s
HELPER = """
import os, pickle, queue, sys, threading, time
answers, tasks = os.fdopen(os.dup(1), "wb"), queue.SimpleQueue()
os.dup2(2, 1)
def listen():
    try:
        while True:
            tasks.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)
threading.Thread(target=listen).start()
try:
    while True:
        solver, task, end = tasks.get()
        pickle.dump(solver(task, max(end - time.time(), 0.0)), answers)
        answers.flush()
finally:
    os._exit(1)
"""
helpers = HelperPool("-c", HELPER)


def run(solver: Solver, task: Task, deadline: float, apart: bool = False) -> Outcome | None:
    """`apart` keeps the solver out of this process, so that a crash is only an error."""
    seconds = min(seconds_left(deadline), SHORT_TRY)
    long_rows = np.square(np.diff(task.matrix.indptr), dtype=float).sum() / LONG_ROWS
    if long_rows > 20:
        task = replace(task, options=replace(task.options, presolve=False))
    outcome: Outcome | None = Outcome("stopped")
    # Once a run has needed the helper, the next is likely to; but a warm LP takes a few pivots.
    likely_short = not helpers.idle or (task.warm is not None and not task.integer.any())
    if task.matrix.nnz <= SMALL and long_rows <= 1 and likely_short and not apart:
        outcome = solver(task, seconds)
    if outcome is None or outcome.status != "stopped" or time.perf_counter() >= deadline:
        return outcome

    helper = helpers.take()
    left = min(max(deadline - time.perf_counter(), 0.0), 1e6)
    with killed_after(helper, left) as killed:
        try:
            assert helper.stdin and helper.stdout
            pickle.dump((solver, task, time.time() + left), helper.stdin)
            helper.stdin.flush()
            outcome = pickle.load(helper.stdout)
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            if not killed.is_set():
                raise SolverError("a MILP solver crashed") from error
    if not killed.is_set():
        helpers.idle.append(helper)
    return outcome
