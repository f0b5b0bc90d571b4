"""Solve a MILP, and claim only what the precision carries.

A solution is checked against the rows as given. On ill-scaled numbers, a small model is solved in
exact arithmetic; a larger one needs two runs that agree, and is split where a solution fails its
check.
"""

import time
from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..core import tolerances
from ..core.arrays import Array, row_index, row_max
from ..core.errors import OutOfTime
from ..core.problem import broken_rows
from . import highs
from .milp import Milp, Outcome
from .opinions import Opinions, run_once
from .presolve import WIDEST_COSTS, tightened
from .programs import GRACE
from .rational import solve_rational
from .task import Options

TINY, BRIEF, FULL = 20_000, 200_000, 5_000_000  # efforts in exact arithmetic; the last takes 0.5 s
MAX_PARTS = 500  # a model that needs more splits is beyond floating point
GOOD_GAP = 1e-3  # where the costs are themselves estimates
GOOD_SECONDS, ANY_GAP = 0.45, 0.5  # under a deadline, a search for that ends early with any point


def solve_milp(
    model: Milp, deadline: float, gap: float = 0.0, claimed: Array | None = None
) -> Outcome:
    """`optimal` is within the relative `gap`. What time or precision leaves open is `stopped`.

    A `claimed` optimum, from an earlier run, is confirmed or beaten by another solver.
    """
    outcome, effort = Outcome("stopped"), exact_effort(model)
    with suppress(OutOfTime):
        if exact := solve_rational(model, effort, deadline):
            return exact
        outcome = _search(model, deadline, gap, claimed)
        if outcome.status == "stopped" and effort < FULL:
            return solve_rational(model, FULL, deadline) or outcome
    return outcome


def bound_milp(
    model: Milp, deadline: float, cutoff: float, slack: float = 0.0, confirm: bool = False
) -> Outcome:
    """A proved bound on a master, and the rounded point behind it, which is not checked.

    The search may skip all that costs more than `cutoff`, and leave a gap of `slack` open.
    `confirm` asks for a second opinion even where the numbers are ordinary.
    """
    if exact := solve_rational(model, exact_effort(model), deadline):
        return exact
    options = Options(cutoff=cutoff, absolute_gap=slack, master=True)
    opinions = Opinions(model, options, deadline, confirm)
    if opinions.relaxation and opinions.relaxation[0].cost_spread > WIDEST_COSTS:
        return Outcome("stopped")  # both solvers would overlook the small costs, and agree
    for _ in opinions:
        if len(opinions.runs) >= opinions.needed:
            break
    runs = sorted(opinions.runs, key=lambda run: run.bound) or [Outcome("stopped")]
    points = [model.snap(run.values) for run in runs if run.values is not None]
    bound = opinions.bound()
    if len(runs) > 1:  # runs that agree may still differ, and a point that passes refutes the other
        for point in points:
            if not broken_rows(*model.upper_rows, point, model.integer).any():
                bound = min(bound, float(model.cost @ point))
    return replace(runs[0], values=points[0] if points else None, bound=bound)


def guess_milp(model: Milp, deadline: float, cutoff: float = np.inf, gap: float = 1e-4) -> Outcome:
    """One run that proves nothing, for a heuristic."""
    (rest, free), values = model.without_fixed(), model.lower.copy()
    if not free.any():
        return solve_milp(model, deadline)
    options = Options(tolerances.LP_FEASIBILITY, gap=gap, cutoff=cutoff, master=True)
    constant = float(model.cost[~free] @ values[~free])
    outcome = run_once(highs.solve, rest, options, deadline, constant) or Outcome("stopped")
    if outcome.values is None:
        return Outcome(outcome.status)
    values[free] = outcome.values
    return Outcome(outcome.status, model.snap(values))


def warm_guess(model: Milp, deadline: float) -> Array | None:
    """As `guess_milp`, for an LP that is solved again and again with other costs."""
    options = Options(presolve=False, primal=True)
    outcome = run_once(highs.solve, model, options, deadline, warm=model.warm)
    return None if outcome is None else outcome.values


def good_point(model: Milp, columns: Array, deadline: float) -> Array | None:
    """These columns of a checked solution that is nearly optimal; None if there is none."""
    brief = deadline if deadline == np.inf else min(time.perf_counter() + GOOD_SECONDS, deadline)
    outcome = solve_milp(model, brief, GOOD_GAP)
    if outcome.status == "stopped" and outcome.values is None:
        outcome = solve_milp(model, deadline, ANY_GAP)
    if outcome.values is None and outcome.status != "infeasible":
        raise OutOfTime
    return None if outcome.values is None else outcome.values[columns]


def proved_point(outcome: Outcome) -> Array | None:
    """The optimum, or None if there is proved to be none."""
    if outcome.status == "stopped":
        raise OutOfTime
    return outcome.values


def is_feasible(model: Milp, deadline: float) -> bool:
    model = model.copy()
    model.cost[:] = 0.0
    return proved_point(solve_milp(model, deadline)) is not None


def exact_effort(model: Milp) -> int:
    """How much exact arithmetic is worth trying before floating point."""
    if (spread := model.spread) <= tolerances.MAX_SPREAD:
        return TINY
    few_branches = (model.integer & (model.lower < model.upper)).sum() <= 16
    relaxation = (
        tightened(model) if spread > tolerances.MAX_TIGHTENED_SPREAD and few_branches else None
    )
    return FULL if relaxation and relaxation[0].spread > tolerances.MAX_TIGHTENED_SPREAD else BRIEF


def _search(model: Milp, deadline: float, gap: float, claimed: Array | None) -> Outcome:
    best, least, unsettled = None, np.inf, []
    finest = np.abs(model.cost[model.cost != 0]).min(initial=1.0)

    def closes(bound: float) -> bool:
        size = 0.0 if best is None else float(np.abs(model.cost) @ np.abs(best))
        return bool(bound >= least - (gap + tolerances.MILP_PRECISION) * (size + finest))

    parts = [(model, -np.inf)]
    with suppress(OutOfTime):
        for _ in range(MAX_PARTS):
            if not parts:
                break
            part, bound = parts[-1]
            first = claimed if part is model else None
            opinions = Opinions(part, Options(gap=gap), deadline, claimed is not None, first)
            verified = np.inf  # the least cost of a checked point in this part
            for run in opinions:
                found = None if run.values is None else _checked(part, run.values, deadline)
                if found is not None:
                    verified = min(verified, float(model.cost @ found))
                    if verified < least:
                        best, least = found, verified
                if opinions.unbounded:
                    return Outcome("unbounded")
                standing = opinions.standing(verified)
                if len(standing) < opinions.needed or run.status == "unbounded":
                    continue
                # Another run helps only if it could confirm a bound that would close the part.
                if closes(opinions.bound(verified)) or not closes(standing[0].bound):
                    break
            parts.pop()
            if closes(bound := max(bound, opinions.bound(verified))):
                continue
            points = [run.values for run in opinions.runs if run.values is not None]
            finished = all(run.status != "stopped" for run in opinions.runs)
            pieces = _split(part, min(points, key=model.cost.dot)) if finished and points else []
            parts += [(piece, bound) for piece in pieces]
            unsettled += [bound] * (not pieces)
    if unsettled := unsettled + [bound for _, bound in parts]:
        return Outcome("stopped", best, min(least, *unsettled))
    if best is None:
        return Outcome("infeasible", None, np.inf)
    return Outcome("optimal", best, least - gap * float(np.abs(model.cost) @ np.abs(best)))


def _checked(model: Milp, point: Array, deadline: float) -> Array | None:
    """The point with its integers rounded, and the rest solved again if a row needs that."""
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
