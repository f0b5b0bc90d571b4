"""Everything that touches PuLP and CBC."""

import re
import tempfile
import time
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
lazy import cbcbox
lazy import pulp

from ..core import interrupts
from ..core.errors import OutOfTime, SolverError, describe, seconds_left, timed
from .milp import Milp, Outcome
from .programs import find_program, run_program

# On the small models that the reduction leaves, plain branching beats everything else.
QUICK = ("-preprocess", "off", "-cuts", "off", "-heuristicsOnOff", "off")
CAREFUL = ("-preprocess", "off")
STANDARD = ()
SMALL_MODEL = 60  # binaries
TOLERANCES = ("-ratio", "0", "-allow", "1e-8", "-increment", "1e-8", "-integerT", "1e-8")
# With round costs, CBC 2.929 can take a continuous objective for a stepped one and stop early.
UNROUND = 2**0.25
WRITING_COST = 4.0  # PuLP's uninterruptible write takes up to this many times the build


def load_pulp() -> None:
    """It imports every solver that is installed, which is too slow to do on a solve's clock."""
    with interrupts.deferred():  # those imports can swallow a KeyboardInterrupt
        import_module("pulp")


def expression(pairs: list[tuple[Any, float]]) -> Any:
    """The constructor accepts pairs too, but its expression then breaks on first use."""
    return pulp.LpAffineExpression.from_list(pairs)


@cache
def _packaged_cbc() -> str:
    try:
        return str(cbcbox.cbc_bin_path())
    except (ValueError, RuntimeError) as error:  # CBCBOX_BUILD names no build that is there
        raise SolverError(str(error)) from error


def add_to_pulp(
    target: Any, model: Milp, prefix: str, existing: Mapping[int, Any], deadline: float = np.inf
) -> list[Any]:
    """Add the columns, except the `existing` ones, and the rows to a PuLP problem."""
    columns = zip(model.lower.tolist(), model.upper.tolist(), model.integer.tolist(), strict=True)
    variables = [
        existing[j]
        if j in existing
        else target.add_variable(
            f"{prefix}{j}",
            None if lower == -np.inf else lower,
            None if upper == np.inf else upper,
            "Integer" if integer else "Continuous",
        )
        for j, (lower, upper, integer) in enumerate(columns)
    ]
    matrix, lows, highs = model.scaled_rows()
    starts = matrix.indptr.tolist()
    for i, (low, high) in enumerate(zip(lows.tolist(), highs.tolist(), strict=True)):
        seconds_left(deadline)
        span = slice(starts[i], starts[i + 1])
        if span.start == span.stop and low <= 1e-9 and high >= -1e-9:
            continue
        used = map(variables.__getitem__, matrix.indices[span].tolist())
        pairs = list(zip(used, matrix.data[span].tolist(), strict=True)) or [(variables[0], 0.0)]
        row = expression(pairs)
        if low == high:
            target.addConstraint(row == low)
            continue
        if low > -np.inf:
            target.addConstraint(row >= low)
        if high < np.inf:
            target.addConstraint(row <= high)
    return variables


def cbc_options(model: Milp) -> list[Sequence[str]]:
    """The settings to try in turn, the likeliest to be quick and right first."""
    small = (model.integer & (model.lower < model.upper)).sum() <= SMALL_MODEL
    return [QUICK, CAREFUL, STANDARD] if small else [CAREFUL, QUICK, STANDARD]


def solve_pulp(
    model: Milp,
    deadline: float,
    timings: dict[str, float],
    options: Sequence[str] = STANDARD,
    solver: Any = None,
) -> Outcome:
    """Build the PuLP problem and solve it with CBC, or with another PuLP `solver`."""
    problem = pulp.LpProblem("surrogate", pulp.LpMinimize)
    rest, free = model.without_fixed()
    try:
        with tempfile.TemporaryDirectory(prefix="graph4bilo-") as folder:
            with timed(timings, "pulp"):
                last_moment = time.perf_counter() + seconds_left(deadline) / (1 + WRITING_COST)
                variables = add_to_pulp(problem, rest, "v", {}, last_moment)
                # Zero costs are listed too: PuLP leaves out a variable that occurs nowhere.
                costs = (rest.cost * rest.cost_scale * UNROUND).tolist()
                problem.setObjective(expression(list(zip(variables, costs, strict=True))))
                if solver is None:
                    problem.writeMPS(str(Path(folder, "model.mps")))
            with timed(timings, "solver"):
                if solver is None:
                    outcome = _parse(_run_cbc(folder, options, deadline), len(variables), deadline)
                else:
                    outcome = _run_other(problem, variables, solver, deadline)
    except OutOfTime:
        return Outcome("stopped")
    except OSError as error:  # such as a full disk, which the other solvers can do without
        raise SolverError(f"CBC's files cannot be written: {describe(error)}") from error
    if outcome.values is None:
        return outcome
    values = model.lower.copy()
    values[free] = outcome.values
    return Outcome(outcome.status, values)


def _run_cbc(folder: str, options: Sequence[str], deadline: float) -> str:
    """PuLP's own launcher cannot kill CBC, leaves files behind and splits paths at spaces."""
    left = min(seconds_left(deadline), 1e6)
    if (binary := find_program("GRAPH4BILO_CBC", _packaged_cbc())) is None:
        raise SolverError("CBC was not found: check GRAPH4BILO_CBC, or reinstall pulp[cbc]")
    limit = ("-sec", f"{left:.3f}", "-timeMode", "elapsed")
    command = [binary, "model.mps", *limit, *TOLERANCES, *options, "-solve", "-solu", "answer"]
    run_program("CBC", command, folder, left)
    if not (answer := Path(folder, "answer")).exists():
        raise SolverError("CBC wrote no answer")
    return answer.read_text(errors="replace")


def _parse(answer: str, columns: int, deadline: float) -> Outcome:
    verdict = answer.partition("\n")[0]
    values = np.zeros(columns)
    for column, value in re.findall(r"\sv(\d+)\s+(-?\d+\.?\d*(?:e[-+]\d+)?)\s", answer):
        if int(column) >= columns:
            raise SolverError("CBC reported a variable that the model does not have")
        values[int(column)] = float(value)
    if verdict.startswith("Optimal"):
        return Outcome("optimal", values)
    if verdict.startswith("Stopped"):
        return Outcome("stopped", None if "no integer" in verdict else values)
    if "nfeasible" in verdict:
        # CBC also says this when its time runs out during preprocessing.
        return Outcome("infeasible" if time.perf_counter() < deadline else "stopped")
    raise SolverError(f"CBC answered {verdict!r}")


def _run_other(problem: Any, variables: list[Any], solver: Any, deadline: float) -> Outcome:
    own_limit = solver.timeLimit
    # Some, such as GLPK, take whole seconds only.
    solver.timeLimit = max(round(min(seconds_left(deadline), own_limit or 1e6)), 1)
    try:
        stats = problem.solve(solver)
    except pulp.PulpSolverError as error:
        raise SolverError(str(error)) from error
    finally:
        solver.timeLimit = own_limit
    if stats.status.name == "Infeasible":
        return Outcome("infeasible")
    proved, found = stats.status.name in ("Optimal", "GapLimit"), stats.has_solution
    values = np.array([variable.value() or 0.0 for variable in variables]) if found else None
    return Outcome("optimal" if proved else "stopped", values)
