"""Why a problem has no solution, with a small set of the rows at fault."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from ..bilevel.conflicts import all_of, clashing_rows, follower_rows, rows_clash, shrunk
from ..bilevel.result import INTERRUPTED
from ..core.arrays import Array
from ..core.errors import InputError, OutOfTime, SolverError
from ..core.problem import Bilevel
from .request import Method, Request


def explain(method: Method, problem: Bilevel, pessimistic: bool, deadline: float) -> str:
    """The problem has been proved infeasible. Each cause that is named is proved too."""
    with suppress(OutOfTime, SolverError, InputError):
        return _clash(problem, deadline) or _by_optimality(method, problem, pessimistic, deadline)
    return "the cause was not found in time"


def _clash(problem: Bilevel, deadline: float) -> str | None:
    """Of the high-point relaxation, where the follower's optimality plays no part."""
    own, theirs = np.arange(len(problem.leader)), follower_rows(problem)
    if not rows_clash(problem, every := np.append(own, theirs), deadline):
        return None
    for rows, cause in (
        (own, "the leader's rows clash"),
        (theirs, "the follower has no reply to any decision, as its rows clash"),
        (every, "the rows of both levels clash"),
    ):
        if (found := clashing_rows(problem, rows, deadline)) is not None:
            return f"{cause}: no values within the bounds meet {all_of(problem, found)}"
    return None


def _by_optimality(method: Method, problem: Bilevel, pessimistic: bool, deadline: float) -> str:
    """With no cost, a solve ends at its first solution."""
    coupling = problem.leader.has_y
    free = replace(problem, f=0 * problem.f, g=0 * problem.g, oracle=None)

    def clashes(chosen: Array) -> bool:
        kept = ~coupling | np.isin(np.arange(len(coupling)), chosen)
        result = method(replace(free, leader=problem.leader[kept]), Request(deadline))
        if result.message == INTERRUPTED:
            raise KeyboardInterrupt
        if result.status == "unknown":
            raise OutOfTime
        return result.status == "infeasible"

    rows = np.flatnonzero(coupling)
    if pessimistic and not clashes(rows):
        return "each decision has optimal replies that cost the leader ever more"
    if not len(rows) or clashes(rows[:0]):
        # The high-point relaxation is feasible. It holds products only loosely.
        cause = "its objective is unbounded" + ", or its rows clash" * bool(problem.products)
        cause = "the oracle returned none" if problem.oracle and not len(rows) else cause
        return f"the follower has no optimal reply to any decision: {cause}"
    rows = shrunk(rows, clashes, deadline)
    names = all_of(problem, rows, "the leader's ")
    question = f"{'Was it' if len(rows) == 1 else 'Were they'} meant to be the follower's?"
    if pessimistic:
        return f"for no decision does every optimal reply meet {names}. {question}"
    return f"no optimal reply meets {names}. {question}"
