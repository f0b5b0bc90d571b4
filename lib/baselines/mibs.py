"""Run the external solver MibS, and verify what it says."""

import math
import re
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import sparse

from ..bilevel.interdiction import interdiction_in
from ..bilevel.leader import Domain, high_point
from ..bilevel.solve import Solve
from ..bilevel.ties import break_ties
from ..core import tolerances
from ..core.arrays import Array, decimal_gcd, row_index
from ..core.errors import OVERTIME, InputError, SolverError, seconds_left
from ..core.problem import Bilevel, Rows, Variables
from ..core.tolerances import ROUNDING
from ..files.writing import write
from ..solvers.programs import find_program, run_program

DIGITS = 6  # that MibS prints, of x too
TOLERANCE = 1e-5  # MibS takes costs that differ by less for equal, whatever their size
NUMBER = r"[-+]?[\d.]+(?:e[-+]?\d+)?"


@dataclass(frozen=True)
class Log:
    completed: bool
    cost: float | None
    x: Array | None


def mibs_binary() -> str | None:
    return find_program("GRAPH4BILO_MIBS", "mibs")


def parse_log(text: str, n: int) -> Log:
    """MibS lists nonzero values only. In the shorthand it gives x the names of the y's."""
    completed = "Search completed" in text
    if not completed and "Reached time limit" not in text:  # it exits with 0 on read errors too
        last = text.strip().rpartition("\n")[2]
        raise SolverError(f"MibS stopped without a result: {last or 'no output'}")
    answer = re.search(rf"^Cost = ({NUMBER})(.*?)(Second stage|^y\[|\Z)", text, re.S | re.M)
    if answer is None:
        return Log(completed, None, None)
    x = np.zeros(n)
    for index, value in re.findall(rf"^[xy]\[?(\d+)\]? = ({NUMBER})", answer[2], re.M):
        if int(index) >= n:
            raise SolverError("MibS reported a variable that the problem does not have")
        x[int(index)] = float(value)
    return Log(completed, float(answer[1]), x)


def _whole_costs(problem: Bilevel) -> bool:
    """Whether every solution's cost is a whole number."""
    cost = np.append(problem.f, problem.g)
    whole = np.allclose(cost, np.round(cost), rtol=ROUNDING, atol=0)
    return bool(whole and problem.variables.integer[cost != 0].all())


def _cost_scale(problem: Bilevel) -> float:
    """A power of ten that lifts the least cost past 100, but not the greatest past 10⁹."""
    if _whole_costs(problem):
        return 1.0
    cost = np.append(problem.f, problem.g)
    digits = np.ceil(np.log10(np.abs(cost[cost != 0])))
    return float(10 ** np.clip(min(3 - digits.min(), 9 - digits.max()), 0, 300))


def _fairest_form(problem: Bilevel) -> tuple[Bilevel, Array, bool]:
    """The problem as MibS solves it best, the order of its x, and whether its proof can hold.

    x follows y where that allows the shorthand. The follower's data is scaled to whole numbers:
    MibS's cuts assume them, and otherwise it can complete its search on a wrong optimum.
    """
    interdiction, x, rows = interdiction_in(problem), problem.x, problem.follower
    order = np.arange(len(x))
    if interdiction and np.array_equal(np.sort(interdiction.blocker), order):
        order = interdiction.blocker
    data = sparse.hstack([rows.matrix, sparse.csr_array(rows.limit[:, None])], "csr")
    units = [decimal_gcd(values) for values in [*np.split(data.data, data.indptr[1:-1]), problem.q]]
    scales = np.array([1 / min(unit or 1.0, 1.0) for unit in units])
    data.data *= scales[row_index(data)]
    q, whole = problem.q * scales[-1], None not in units
    if whole:
        data.data, q = np.round(data.data), np.round(q)
    fair = replace(
        problem,
        x=Variables(x.lower[order], x.upper[order], x.integer[order]),
        f=problem.f[order],
        q=q,
        leader=replace(problem.leader, on_x=problem.leader.on_x[:, order]),
        follower=Rows(data[:, order], data[:, len(x) : -1], data[:, [-1]].toarray().ravel()),
        offset=0.0,
        names=(),  # its log is read by position
    )
    return fair, order, whole


def solve_mibs(solve: Solve) -> None:
    problem, structure = solve.problem, solve.structure
    if (binary := mibs_binary()) is None:
        raise InputError("MibS was not found: put `mibs` on PATH, or name it in GRAPH4BILO_MIBS")
    if not structure.integer_linking:
        raise InputError("MibS needs integer leader variables in the follower's rows")
    scale = _cost_scale(problem)
    scaled = replace(problem, f=scale * problem.f, g=scale * problem.g)
    fair, order, whole = _fairest_form(scaled)
    with tempfile.TemporaryDirectory(prefix="graph4bilo-") as folder:
        write(fair, Path(folder, "problem.mps"))
        left = min(seconds_left(solve.deadline), 1e6)
        command = [
            binary,
            "-Alps_instance",
            "problem.mps",
            "-MibS_auxiliaryInfoFile",
            "problem.aux",
        ]
        # MibS looks at its clock only between nodes, so it is asked to stop a little early.
        command += ["-Alps_timeLimit", f"{0.95 * left:.3f}"]
        command += ["-Blis_optimalRelGap", "0"]  # else it completes its search at a gap of 1e-6
        log = parse_log(run_program("MibS", command, folder, left), len(order))
    if log.x is None or log.cost is None:
        return  # a claim of infeasibility cannot be verified, so the status stays unknown
    printed = log.x[np.argsort(order)]
    x = Domain(structure, with_follower=True).from_printed(printed, solve.last_moment, DIGITS)
    if x is not None and (reply := solve.repair(x)) is not None and not structure.linking.all():
        solve.offer(break_ties(solve.follower, reply, solve.deadline + OVERTIME))
    # Its proof is of its own decision, and no more precise than its tolerances.
    whole &= np.abs(printed[structure.linking]).max(initial=0) < 10**DIGITS
    model, x_columns, y_columns = high_point(problem)
    model.add_rows([(problem.q[None], y_columns)])
    if not whole or model.spread > tolerances.MAX_SPREAD:
        return
    if (problem.variables.lower < 0).any():  # MibS 1.2.2 can then cut off the optimum
        return
    if solve.best is None:
        raise SolverError("MibS returned a decision that fails verification")
    agrees = math.isclose(scale * solve.cost, log.cost, rel_tol=1e-5, abs_tol=TOLERANCE)
    bound = solve.cost if _whole_costs(fair) else solve.cost - TOLERANCE / scale
    if log.completed and agrees and solve.closes(bound):
        solve.prove(bound)
