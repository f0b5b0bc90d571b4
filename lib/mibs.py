"""Run the external solver MibS, and verify what it says."""

import os
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from .clock import OVERTIME, seconds_left
from .errors import InputError, SolverError
from .follower import repair
from .problem import Array, Bilevel, Rows, Variables
from .result import Progress
from .structure import interdiction
from .writing import write

NUMBER = r"[-+]?[\d.]+(?:e[-+]?\d+)?"


@dataclass(frozen=True)
class Log:
    completed: bool
    cost: float | None
    x: Array | None


def mibs_binary() -> str | None:
    found = shutil.which(os.environ.get("GRAPH4BILO_MIBS") or "mibs")
    return found and os.path.abspath(found)


def parse_log(text: str, n: int) -> Log:
    """MibS lists nonzero values only. In the shorthand it gives x the names of the y's."""
    completed = "Search completed" in text
    if not completed and "Reached time limit" not in text:  # it exits with 0 on read errors too
        last = text.strip().rpartition("\n")[2]
        raise SolverError(f"MibS stopped without a result: {last or 'no output'}")
    answer = re.search(rf"Cost = ({NUMBER})\s+First stage(.*?)Second stage", text, re.DOTALL)
    if answer is None:
        return Log(completed, None, None)
    x = np.zeros(n)
    for index, value in re.findall(rf"^[xy]\[?(\d+)\]? = ({NUMBER})", answer[2], re.MULTILINE):
        if int(index) >= n:
            raise SolverError("MibS reported a variable that the problem does not have")
        x[int(index)] = float(value)
    return Log(completed, float(answer[1]), x)


def _aligned(problem: Bilevel) -> tuple[Bilevel, Array]:
    """Reorder x to match y where that allows the shorthand; also return the order."""
    view, x = interdiction(problem), problem.x
    order = np.arange(len(x))
    if view is not None and np.array_equal(np.sort(view.blocker), order):
        order = view.blocker
    leader, follower = (
        Rows(rows.on_x[:, order], rows.on_y, rows.limit)
        for rows in (problem.leader, problem.follower)
    )
    x = Variables(x.lower[order], x.upper[order], x.integer[order])
    return replace(
        problem, x=x, f=problem.f[order], leader=leader, follower=follower, offset=0
    ), order


def solve_mibs(problem: Bilevel, progress: Progress, deadline: float) -> None:
    if (binary := mibs_binary()) is None:
        raise InputError("MibS was not found: put `mibs` on PATH, or name it in GRAPH4BILO_MIBS")
    if not problem.x.integer[problem.linking].all():
        raise InputError("MibS needs integer leader variables in the follower's rows")
    aligned, order = _aligned(problem)
    with tempfile.TemporaryDirectory(prefix="graph4bilo-") as folder:
        write(aligned, Path(folder, "problem.mps"))
        left = min(seconds_left(deadline), 1e6)
        command = [
            binary,
            "-Alps_instance",
            "problem.mps",
            "-MibS_auxiliaryInfoFile",
            "problem.aux",
        ]
        # MibS looks at its clock only between nodes, so it is asked to stop a little early.
        command += ["-Alps_timeLimit", f"{0.95 * left:.3f}", "-Alps_clockType", "2"]
        try:
            run = subprocess.run(
                command,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
                timeout=left + OVERTIME / 2,
            )
        except subprocess.TimeoutExpired:
            return
        except OSError as error:
            raise SolverError(f"MibS could not be started: {error.strerror}") from error
    if run.returncode != 0:
        last = run.stdout.strip().rpartition("\n")[2]
        raise SolverError(f"MibS crashed with exit status {run.returncode}: {last}")

    log = parse_log(run.stdout, len(order))
    if log.x is None or log.cost is None:
        return  # a claim of infeasibility cannot be verified, so the status stays unknown
    x = problem.x.snap(log.x[np.argsort(order)])
    progress.record(repair(problem, x, deadline + OVERTIME))
    agrees = abs(progress.cost - log.cost) <= 1e-5 * max(abs(log.cost), 1)  # it prints six digits
    if progress.best is None:
        raise SolverError("MibS returned a decision that fails verification")
    if log.completed and agrees:
        progress.bound = progress.cost
