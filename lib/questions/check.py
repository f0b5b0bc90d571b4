"""Check a whole solution: its bounds, its rows, the follower's optimality and its objective."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from ..bilevel.audit import beats
from ..bilevel.decision import checked_values, decision_from
from ..bilevel.follower import Follower
from ..bilevel.result import number
from ..bilevel.structure import Structure
from ..core import tolerances
from ..core.arrays import Array
from ..core.errors import InputError
from ..core.problem import Bilevel, Reply
from ..core.rows import breaches
from .pessimistic import worst_reply

PRINTED = 1e-7  # of an objective: CBC prints eight digits of it


def check(
    problem: Bilevel,
    values: Mapping[str, float],
    stated: float | None,
    pessimistic: bool,
    deadline: float,
) -> float:
    """Returns the objective; an `InputError` names the first fault. What is left out is 0."""
    x = decision_from(problem, values)
    y = _follower_values(problem, x, np.array([values.get(name, 0.0) for name in problem.y_names]))
    for level, rows in (("leader", problem.leader), ("follower", problem.follower)):
        excess = rows.matrix @ np.append(x, y) - rows.limit
        if (
            broken := problem.broken(rows, x, y)
            & (excess > abs(rows.matrix) @ _play(problem, x, y))
        ).any():
            raise InputError(f"the solution breaks the {level}'s {breaches(rows, broken, x, y)}")

    given = Reply(x, y, float(problem.q @ y), float(problem.f @ x + problem.g @ y))
    follower = Follower(Structure(problem.held_at(x)))
    if (first := follower.optimum(x, deadline)) is None:
        raise InputError("the follower has no optimal reply to the decision")
    for best in (first, follower.optimum(x, deadline, claimed=first)):
        if best is not None and _beats_clearly(problem, best, given, deadline):
            theirs, optimum = (number(problem.follower_objective(x, each)) for each in (y, best))
            raise InputError(
                f"the reply is not optimal: the follower gets {theirs}, but can get {optimum}"
            )

    typed = np.array([values.get(name, 0.0) for name in problem.x_names + problem.y_names])
    moved = _play(problem, x, y) + np.abs(typed - np.append(x, y))
    noise = np.abs(np.append(problem.f, problem.g)) @ moved
    objective = problem.reported(given.cost)
    if stated is not None and abs(stated - objective) > noise + PRINTED * abs(objective):
        raise InputError(f"the objective is {number(objective)}, not {number(stated)} as stated")
    if pessimistic and (
        worst := worst_reply(problem, x, deadline).cost
    ) > given.cost + noise + PRINTED * abs(worst):
        raise InputError(
            f"the reply is not a worst one: it gives {number(objective)}, "
            f"but under pessimistic ties the objective is {number(problem.reported(worst))}"
        )
    return objective


def _beats_clearly(problem: Bilevel, best: Array, given: Reply, deadline: float) -> bool:
    """A continuous y may fall short by the room that the printing of x has added to its rows."""
    x, rows, whole = given.x, problem.follower, problem.y.integer
    if not beats(problem, best, given):
        return False
    room = abs(rows.on_x) @ _play(problem, x, best)[: len(x)]
    if not room.any() or (best != given.y)[whole].any():
        return True
    tighter = replace(problem.held_at(x), follower=replace(rows, limit=rows.limit - room))
    other = Follower(Structure(tighter)).optimum(x, deadline)
    return other is None or beats(problem, other, given)


def _follower_values(problem: Bilevel, x: Array, given: Array) -> Array:
    y = checked_values(problem.y, problem.y_names, given)
    if (products := problem.products) is None:
        return y
    exact = products.completed(x, y[products.others(len(y))])
    if (
        wrong := ~np.isclose(y, exact, rtol=2 * tolerances.GIVEN_VALUE, atol=tolerances.GIVEN_VALUE)
    ).any():
        j = int(wrong.argmax())
        raise InputError(f"{problem.y_names[j]} is {y[j]:g}, but the product is {exact[j]:g}")
    return exact


def _play(problem: Bilevel, x: Array, y: Array) -> Array:
    """How far printing may have moved each continuous value."""
    return np.asarray(tolerances.GIVEN_VALUE * np.abs(np.append(x, y)) * ~problem.variables.integer)
