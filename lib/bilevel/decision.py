"""A decision that the user brings, and the exact reply to it."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from ..core import tolerances
from ..core.arrays import Array
from ..core.errors import InputError
from ..core.problem import Bilevel, Reply
from .follower import Follower
from .leader import Domain
from .result import Result
from .structure import Structure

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
    box = problem.x
    wrong = ~np.isclose(x, box.snap(x), rtol=0, atol=tolerances.GIVEN_VALUE) | np.isinf(x)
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
    rows = problem.leader
    if not problem.meets(rows[~rows.has_y], x, 0 * problem.q):
        raise InputError("the decision breaks one of the leader's rows")
    if (reply := Follower(Structure(problem.held_at(x))).reply(x, deadline)) is None:
        raise InputError("the follower has no optimal reply to the decision")
    if reply.cost == np.inf:
        raise InputError("every optimal reply to the decision breaks one of the leader's rows")
    return reply
