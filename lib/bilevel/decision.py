"""A decision that the user brings, and the exact reply to it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from ..core import tolerances
from ..core.arrays import Array
from ..core.errors import InputError, OutOfTime, SolverError, Unbounded
from ..core.problem import Bilevel, Reply, Variables
from ..core.rows import breaches
from .conflicts import all_of, clashing_rows, follower_rows
from .follower import Follower
from .leader import Domain
from .result import Result
from .structure import Structure
from .worst import extreme_reply

type Decision = Mapping[str, float] | Result | ArrayLike


def decision_from(problem: Bilevel, given: Decision) -> Array:
    """From values in the order of x, or by name; then a leader variable that is left out is 0."""
    given, names = given.values if isinstance(given, Result) else given, problem.x_names
    if isinstance(given, Mapping):
        if unknown := given.keys() - {*names, *problem.y_names}:
            raise InputError(f"the problem has no variable named {min(unknown, key=str)!r}")
        given = [given.get(name, 0.0) for name in names]
    try:
        x = np.asarray(given, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"a decision must hold numbers: {error}") from error
    if x.shape != (len(names),):
        raise InputError(f"the leader has {len(names)} variables, but the shape is {x.shape}")
    return checked_values(problem.x, names, x)


def checked_values(box: Variables, names: Sequence[str], x: Array) -> Array:
    play = tolerances.GIVEN_VALUE * np.where(box.integer, 1.0, np.maximum(np.abs(x), 1))
    wrong = ~np.isfinite(x) | ~np.isclose(x, box.snap(x), rtol=0, atol=np.nan_to_num(play))
    if wrong.any():
        j = int(np.argmax(wrong))
        kind = "a whole number" if box.integer[j] else "a number"
        raise InputError(
            f"{names[j]} is {x[j]:g}, but must be {kind} from {box.lower[j]:g} to {box.upper[j]:g}"
        )
    return box.snap(x)


def reply_to(problem: Bilevel, given: Decision, deadline: float) -> Reply:
    """A continuous x that rounding has put just outside the rows is moved back inside."""
    x = decision_from(problem, given)
    try:
        return _reply_at(problem, x, deadline)
    except InputError:
        if problem.x.integer.all():
            raise
        meant = Domain(Structure(problem), with_follower=True).from_printed(x, deadline)
        if meant is None:
            raise
        return _reply_at(problem, meant, deadline)


def _reply_at(problem: Bilevel, x: Array, deadline: float) -> Reply:
    """With all of x held, also the variables that the follower does not see."""
    rows, y, held = problem.leader[~problem.leader.has_y], 0 * problem.q, problem.held_at(x)
    if (broken := problem.broken(rows, x, y)).any():
        raise InputError(f"the decision breaks the leader's {breaches(rows, broken, x, y)}")
    follower = Follower(Structure(held))
    if (reply := follower.reply(x, deadline)) is None:
        raise InputError(f"the follower has no optimal reply to the decision{_why(held, deadline)}")
    if reply.cost == np.inf:
        raise InputError(f"every optimal reply to the decision {_breach(held, reply, deadline)}")
    return reply


def _why(held: Bilevel, deadline: float) -> str:
    if held.oracle is not None:
        return ", as the oracle returned none"
    with suppress(OutOfTime, SolverError):
        if (rows := clashing_rows(held, follower_rows(held), deadline)) is None:
            return ": its objective is unbounded"
        return f": it cannot meet {all_of(held, rows)}"
    return ""


def _breach(held: Bilevel, reply: Reply, deadline: float) -> str:
    """A row that no optimal reply meets or, failing that, those that this one breaks."""
    rows, x = held.leader, reply.x
    broken = held.broken(rows, x, reply.y)
    for r in np.argwhere(broken):
        with suppress(OutOfTime, SolverError, Unbounded):
            y = extreme_reply(held, reply, -rows[r].on_y.toarray()[0], deadline)
            if not held.meets(rows[r], x, y):
                return f"breaks the leader's {breaches(rows, r, x, y)} or more"
    return f"breaks one of the leader's rows; one breaks {breaches(rows, broken, x, reply.y)}"
