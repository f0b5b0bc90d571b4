"""One `solve` for every method."""

import time
from numbers import Real
from typing import Any

from .bounds import bounded
from .cbc import LpSolver
from .clock import OVERTIME
from .errors import InputError, OutOfTime, SolverError, describe, expect
from .exact import solve_exact
from .heuristics import solve_greedy, solve_relaxation
from .instances import read
from .learned import solve_learned
from .mibs import solve_mibs
from .model import Model, load_model
from .problem import Bilevel
from .result import Progress, Result, conclude
from .threads import one_blas_thread

BASELINES = {
    "exact": solve_exact,
    "relaxation": solve_relaxation,
    "greedy": solve_greedy,
    "mibs": solve_mibs,
}
METHODS = ("gnn", *BASELINES)
SEARCHES = ("core", "full")
FORMULATIONS = ("reduced", "plain")
REFINE = 31  # with the repair, 32 follower solves
TIME_LIMIT = 60.0


@one_blas_thread()
def solve(
    problem: Bilevel,
    model: Model | None = None,
    *,
    method: str = "gnn",
    search: str | None = None,
    formulation: str = "reduced",
    refine: int = REFINE,
    time_limit: float = TIME_LIMIT,
    solver: Any = None,
) -> Result:
    """Solve one problem, and verify the answer outside the solver.

    `model` defaults to the shipped one. `search` defaults to "core", and to "full" for the plain
    formulation. `solver` is a PuLP solver to use on the embedded network in place of CBC.
    """
    search = search or ("full" if formulation == "plain" else "core")
    for value, choices in ((method, METHODS), (search, SEARCHES), (formulation, FORMULATIONS)):
        if value not in choices:
            raise InputError(f"{value!r} is not one of {', '.join(choices)}")
    expect("the problem", problem, Bilevel)
    expect("time_limit", time_limit, Real)
    if solver is not None:
        expect("solver", solver, LpSolver)
    if refine < 0 or not time_limit > 0:
        raise InputError("refine must not be negative, and time_limit must be positive")
    if method == "gnn" and model is None:
        model = load_model()
    if model is not None:
        expect("the model", model, Model)
    start, progress = time.perf_counter(), Progress()
    deadline = start + min(time_limit, 1e9)
    try:
        problem = bounded(problem, deadline + OVERTIME)
        if method == "gnn" and model is not None:
            full, plain = search == "full", formulation == "plain"
            solve_learned(problem, progress, deadline, model, full, plain, refine, solver)
        else:
            BASELINES[method](problem, progress, deadline)
    except OutOfTime:
        pass
    except (SolverError, OSError, MemoryError) as error:
        if progress.best is None:
            raise
        progress.message = f"stopped early: {describe(error)}"
    return conclude(problem, progress, time.perf_counter() - start)


def attempt(
    source: str | Bilevel, aux: str | None, model: Model | None, options: dict[str, Any]
) -> Result | Exception:
    """Solve a file or a problem, and return a failure as a value so that a batch goes on."""
    try:
        return solve(read(source, aux) if isinstance(source, str) else source, model, **options)
    except (InputError, SolverError, OSError, MemoryError) as error:
        return error
