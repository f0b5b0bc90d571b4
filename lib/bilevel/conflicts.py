"""Small sets of rows that clash, by the deletion filter (Chinneck and Dravnieks, 1991)."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from ..core.arrays import Array
from ..core.errors import OutOfTime, SolverError, seconds_left
from ..core.problem import Bilevel
from ..core.rows import listed, names_of
from ..solvers.certify import is_feasible
from .envelope import with_envelope
from .leader import high_point


def shrunk(conflict: Array, clashes: Callable[[Array], bool], deadline: float) -> Array:
    """Leave out ever smaller runs of the `conflict`, wherever the rest is proved to clash still.

    What is left clashes whenever time runs out. Given time, each of its members is needed.
    """
    size = len(conflict)
    with suppress(OutOfTime, SolverError):
        while size:
            size, at = (size + 1) // 2, 0
            while at < len(conflict):
                seconds_left(deadline)
                if clashes(rest := np.delete(conflict, slice(at, at + size))):
                    conflict = rest
                else:
                    at += size
            size *= size > 1
    return conflict


def rows_clash(problem: Bilevel, rows: Array, deadline: float) -> bool:
    """Whether no x and y within their bounds meet them. The leader's rows are numbered first."""
    count = len(problem.leader)
    leader = problem.leader[rows[rows < count]]
    follower = problem.follower[rows[rows >= count] - count]
    model, _, _ = high_point(with_envelope(replace(problem, leader=leader, follower=follower)))
    return not is_feasible(model, deadline)


def clashing_rows(problem: Bilevel, rows: Array, deadline: float) -> Array | None:
    """Few of these that clash; None if all can be met."""
    clashes = partial(rows_clash, problem, deadline=deadline)
    return shrunk(rows, clashes, deadline) if clashes(rows) else None


def all_of(problem: Bilevel, rows: Array, whose: str = "") -> str:
    names = np.append(names_of(problem.leader), names_of(problem.follower))[rows]
    if len(set(names)) == 1:
        return f"{whose}row {names[0]}"
    return f"all of {whose}rows {listed(names)}"


def follower_rows(problem: Bilevel) -> Array:
    return len(problem.leader) + np.arange(len(problem.follower))
