"""Small sets of rows that clash, by the deletion filter (Chinneck and Dravnieks, 1991)."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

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


def clashing_rows(
    problem: Bilevel, rows: Array, deadline: float, shrink: bool = True
) -> Array | None:
    """Some of these that no x and y within their bounds can meet; None if all can be met.

    The leader's rows are numbered first, and then the follower's.
    """
    count = len(problem.leader)

    def clashes(chosen: Array) -> bool:
        leader = problem.leader[chosen[chosen < count]]
        follower = problem.follower[chosen[chosen >= count] - count]
        some = replace(problem, leader=leader, follower=follower)
        return not is_feasible(
            high_point(with_envelope(some) if some.products else some)[0], deadline
        )

    if not clashes(rows):
        return None
    return shrunk(rows, clashes, deadline) if shrink else rows


def all_of(problem: Bilevel, rows: Array, whose: str = "") -> str:
    names = np.append(names_of(problem.leader), names_of(problem.follower))[rows]
    if len(set(names)) == 1:
        return f"{whose}row {names[0]}"
    return f"all of {whose}rows {listed(names)}"


def follower_rows(problem: Bilevel) -> Array:
    return len(problem.leader) + np.arange(len(problem.follower))
