"""The end of a solve: the last check, and the status that the result has earned."""

from dataclasses import replace

import numpy as np

from .audit import audit
from .result import Findings, Result
from .solve import Solve, checked_residual

# For a later solve. More replies would take it longer to go through than to find again.
KEPT_REPLIES, KEPT_VALUES = 300, 1_000_000


def result_of(solve: Solve) -> Result:
    problem, notes = solve.given, solve.notes
    if notes.unbounded:
        solve.best, solve.bound = None, -np.inf
    audit(solve)
    if solve.contradicts(solve.bound):
        solve.bound, notes.message = -np.inf, "a bound contradicted the solution, and was dropped"
    best, progress, status = solve.best, solve.progress, _status(solve)
    if status == "unknown" and notes.failure:
        raise notes.failure
    if status == "feasible" and solve.closed:
        notes.message = notes.message or "no second solver confirmed the follower's reply"
    own = None if notes.network_cost is None else problem.reported(notes.network_cost)
    result = Result(
        status,
        progress.objective,
        progress.bound,
        progress.gap,
        x=None if best is None else best.x,
        y=None if best is None else best.y,
        x_names=problem.x_names,
        y_names=problem.y_names,
        residual=None if best is None else checked_residual(problem, best),
        seconds=progress.seconds,
        follower_solves=len(solve.replies) - notes.taken_over,
        found_by=None if best is None else notes.found_by,
        network_objective=own,
        model=notes.model,
        surrogate=notes.surrogate,
        timings=notes.timings,
        message=notes.message,
        follower_objective=None if best is None else problem.follower_objective(best.x, best.y),
    )
    result.memory.findings.append(_findings(solve))
    return result


def _findings(solve: Solve) -> Findings:
    """Without the user's oracle and PuLP's objects, so that a result can be pickled."""
    problem = replace(solve.given, oracle=None, pulp_variables=(), pulp_model=None)
    replies = sorted(filter(None, solve.replies.values()), key=lambda reply: reply.cost)
    count = min(KEPT_REPLIES, KEPT_VALUES // len(problem.variables))
    return Findings(problem, [*filter(None, [solve.best]), *replies[:count]], solve.bound)


def _status(solve: Solve) -> str:
    if solve.best is not None:
        return "optimal" if solve.closed and solve.notes.confirmed else "feasible"
    if solve.closed:
        return "infeasible"
    return "unbounded" if solve.notes.unbounded else "unknown"
