"""Solve a MILP, and claim only what the precision carries.

A solution is checked against the rows as given. On delicate numbers, a small model is solved in
exact arithmetic; a larger one is tamed, solved twice, and split where a solution fails its check.
"""

from contextlib import suppress
from dataclasses import astuple, dataclass, replace

import numpy as np
from scipy import optimize

from ..core.errors import OutOfTime
from ..core.problem import Array, broken_rows, row_index, row_max
from .highs import run_highs
from .milp import Milp, Outcome
from .presolve import tamed
from .programs import GRACE
from .rational import solve_rational

DELICATE = 1e5  # the spread of a model's numbers past which one run of HiGHS is no proof
PERILOUS = 1e7  # and past which, if taming leaves it, two runs have been wrong together
TINY, BRIEF, FULL = 20_000, 200_000, 5_000_000  # efforts in exact arithmetic; the last takes 0.5 s
MAX_PARTS = 500
FRAGILE_ROWS = 1000  # HiGHS's presolve has crashed on a larger master with nearly parallel rows
PRECISION = 1e-9  # of an optimum, relative to its terms
OPTIONS = {
    "mip_abs_gap": 1e-9,
    "mip_feasibility_tolerance": 1e-9,
    # On problems of a follower's size these cost several times the search that they save.
    "mip_heuristic_effort": 0.0,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
    "mip_heuristic_run_feasibility_jump": False,
    "mip_pool_soft_limit": 10,
}
# On masters, branching on pseudocosts and keeping few cuts saves about a third.
LEAN = {"mip_pscost_minreliable": 0, "mip_pool_soft_limit": 1}
LEAN |= {"mip_lp_age_limit": 1, "mip_pool_age_limit": 1}


@dataclass(frozen=True)
class Leeway:
    """A master's search may skip all that costs more than `cutoff`, and leave `slack` open."""

    cutoff: float = np.inf
    slack: float = 0.0


def solve_milp(model: Milp, deadline: float, gap: float = 0.0) -> Outcome:
    """`optimal` is within the relative `gap`. What time or precision leaves open is `stopped`."""
    outcome, effort = Outcome("stopped"), exact_effort(model)
    with suppress(OutOfTime):
        if exact := solve_rational(model, effort, deadline):
            return exact
        outcome = _search(model, effort > TINY, deadline, gap)
        if outcome.status == "stopped" and effort < FULL:
            return solve_rational(model, FULL, deadline) or outcome
    return outcome


def bound_milp(model: Milp, deadline: float, leeway: Leeway, confirm: bool = False) -> Outcome:
    """A proved bound, and the rounded point behind it, which is not checked.

    `confirm` asks for a second opinion even where the numbers are ordinary.
    """
    effort = exact_effort(model)
    if exact := solve_rational(model, effort, deadline):
        return exact
    runs = _opinions(model, effort > TINY, confirm, deadline, 0.0, leeway)
    runs.sort(key=lambda run: run.bound)
    points = (model.snap(run.values) for run in runs if run.values is not None)
    return replace(runs[0], values=next(points, None))


def guess_milp(model: Milp, deadline: float, cutoff: float = np.inf, gap: float = 1e-4) -> Outcome:
    """One run that proves nothing, for a heuristic."""
    options = OPTIONS | {"mip_rel_gap": gap, "mip_feasibility_tolerance": 1e-7}
    (rest, free), values = model.without_fixed(), model.lower.copy()
    if not free.any():
        return solve_milp(model, deadline)
    leeway = Leeway(cutoff - float(model.cost[~free] @ values[~free]))
    outcome = _run(rest, 0.0, options, deadline, leeway) or Outcome("stopped")
    if outcome.values is None:
        return Outcome(outcome.status)
    values[free] = outcome.values
    return Outcome(outcome.status, model.snap(values))


def exact_effort(model: Milp) -> int:
    """How much exact arithmetic is worth trying before floating point."""
    if (spread := model.spread) <= DELICATE:
        return TINY
    few_branches = (model.integer & (model.lower < model.upper)).sum() <= 16
    relaxation = tamed(model) if spread > PERILOUS and few_branches else None
    return FULL if relaxation and relaxation[0].spread > PERILOUS else BRIEF


def _search(model: Milp, delicate: bool, deadline: float, gap: float) -> Outcome:
    best, least, unsettled = None, np.inf, []
    parts = [(model, -np.inf)]
    with suppress(OutOfTime):
        for _ in range(MAX_PARTS):
            if not parts:
                break
            part, bound = parts[-1]
            runs = _opinions(part, delicate, False, deadline, gap)
            if any(run.status == "unbounded" for run in runs):
                return Outcome("unbounded")
            bound = max(bound, min(run.bound for run in runs))
            parts[-1] = part, bound
            points = [run.values for run in runs if run.values is not None]
            for point in points:
                found = _checked(part, point, deadline)
                if found is not None and model.cost @ found < least:
                    best, least = found, float(model.cost @ found)
            parts.pop()
            size = 0.0 if best is None else float(np.abs(model.cost) @ np.abs(best))
            finest = np.abs(model.cost[model.cost != 0]).min(initial=1.0)
            if bound >= least - (gap + PRECISION) * (size + finest):
                continue
            finished = all(run.status != "stopped" for run in runs)
            pieces = _split(part, min(points, key=model.cost.dot)) if finished and points else []
            parts += [(piece, bound) for piece in pieces]
            unsettled += [bound] * (not pieces)
    if unsettled := unsettled + [bound for _, bound in parts]:
        return Outcome("stopped", best, min(least, *unsettled))
    if best is None:
        return Outcome("infeasible", None, np.inf)
    return Outcome("optimal", best, least - gap * float(np.abs(model.cost) @ np.abs(best)))


def _opinions(
    model: Milp,
    delicate: bool,
    confirm: bool,
    deadline: float,
    gap: float,
    leeway: Leeway | None = None,
) -> list[Outcome]:
    """One run where that is proof, else two."""
    relaxation = tamed(model) if delicate else (model, 0.0)
    if relaxation is None:
        return [Outcome("infeasible", None, np.inf)]
    model, constant = relaxation
    first = _run(model, constant, OPTIONS | {"mip_rel_gap": gap}, deadline, leeway)
    confirm |= delicate and model.spread > DELICATE
    if first and first.status == "stopped":  # no time is left to confirm its bound
        return [replace(first, bound=-np.inf) if confirm else first]
    if first and first.values is not None and (gap or not confirm):
        return [first]
    # Presolve and tight tolerances have each lost solutions; a wide one lets a big-M leak.
    options = {"mip_feasibility_tolerance": min(max(1e-3 / model.spread, 1e-9), 1e-6)}
    if (model.integer & (model.lower < model.upper)).any():
        # Solvers miss a solution that only just fits, so widen the rows.
        model, matrix = model.copy(), model.matrix
        share = np.where(model.integer, 1e-12, 1e-8)[matrix.indices]
        margin = row_max(row_index(matrix), share * matrix.data, len(model.low))
        model.low, model.high = model.low - margin, model.high + margin
    options |= {"presolve": False, "mip_rel_gap": gap}
    second = _run(model, constant, OPTIONS | options, deadline, leeway)
    if first and second and first.values is not None and second.values is not None:
        # Its wider tolerances gain it a little, which refutes nothing.
        slack = 1e-5 * float(np.abs(model.cost) @ np.abs(second.values))
        if second.bound + slack >= first.bound:
            second = Outcome(second.status, second.values, first.bound)
    # A run that fails confirms nothing, but ordinary numbers need only the cautious one.
    runs = [first, second] if first or confirm else [second]
    return [run or Outcome("stopped") for run in runs]


def _run(
    model: Milp,
    constant: float,
    options: dict[str, float],
    deadline: float,
    leeway: Leeway | None,
) -> Outcome | None:
    """None if HiGHS fails, or cannot tell unbounded from infeasible."""
    scale, (matrix, low, high) = model.cost_scale, model.scaled_rows()
    cutoff, slack = astuple(leeway or Leeway())
    if leeway:
        options = options | LEAN | {"objective_bound": (cutoff - constant) * scale}
    if slack:
        options = options | {"mip_abs_gap": slack * scale}
    if not model.integer.any():  # SciPy is slow to check options, so pass only those for an LP
        options = {"primal_feasibility_tolerance": 1e-9, "presolve": options.get("presolve", True)}
    result = run_highs(
        "milp",
        matrix,
        deadline,
        leeway is not None and len(low) > FRAGILE_ROWS,
        c=model.cost * scale,
        integrality=model.integer,
        bounds=(model.lower, model.upper),
        constraints=optimize.LinearConstraint(matrix, low, high),
        options=options,
    )
    if result.status not in (0, 1):
        verdicts = {2: Outcome("infeasible", None, cutoff), 3: Outcome("unbounded")}
        return verdicts.get(result.status)
    bound = result.get("mip_dual_bound")
    if result.status == 0 and not (slack and model.integer.any()):
        bound = result.fun
    bound = -np.inf if bound is None else min(bound / scale + constant, cutoff)
    return Outcome("stopped" if result.status else "optimal", result.x, bound)


def _checked(model: Milp, point: Array, deadline: float) -> Array | None:
    """The point with its integers rounded, and the rest solved again if it leans on a tolerance."""
    rounded = model.snap(point)
    settled = model.integer.all() or (model.lower == model.upper)[model.integer].all()
    if not broken_rows(*model.upper_rows, rounded, model.integer | (not settled)).any():
        return rounded
    if settled:
        return None
    rest = model.copy()
    rest.fix(model.integer, rounded[model.integer])
    return solve_milp(rest, deadline + GRACE).values


def _split(model: Milp, point: Array) -> list[Milp]:
    """Below, above and at the point's value of the integer that hides the most."""
    rounded = model.snap(point)
    matrix, limit = model.upper_rows
    broken = broken_rows(matrix, limit, rounded, model.integer)[row_index(matrix)]
    blame = row_max(matrix.indices, matrix.data * np.where(broken, 1.0, 1e-12), len(point))
    blame = np.maximum(blame, np.abs(model.cost) * (not broken.any()))
    blame *= model.integer & (model.lower < model.upper)
    if not blame.any():
        return []
    j, pieces = int(np.argmax(blame)), []
    at = rounded[j]
    for lower, upper in ((model.lower[j], at - 1), (at + 1, model.upper[j]), (at, at)):
        if lower <= upper:
            pieces.append(model.copy())
            pieces[-1].lower[j], pieces[-1].upper[j] = lower, upper
    return pieces
