"""The optimistic rule: of its optimal replies, the follower takes the one best for the leader."""

from dataclasses import replace

import numpy as np

from ..core import tolerances
from ..core.arrays import Array, decimal_gcd
from ..core.errors import SolverError, Unbounded
from ..core.problem import Reply
from ..core.tolerances import sum_error
from ..solvers.certify import bound_milp, exact_effort, is_feasible, proved_point, solve_milp
from ..solvers.milp import Milp
from ..solvers.rational import solve_rational, within_reach
from .follower import Follower
from .leader import high_point
from .structure import Structure

ROOM_SHARES = 1e-4, 1e-2, 1.0  # of the most room for a tie


def lexicographic_profit(structure: Structure) -> Array:
    """One whose maximum is the leader's favourite optimal reply; q where there is none."""
    problem = structure.problem
    if structure.coupled or not structure.linking.all():
        return problem.q
    joint = lexicographic(structure, -problem.g)
    return problem.q if joint is None else joint


def lexicographic(structure: Structure, second: Array) -> Array | None:
    """W·q + second, whose maximum is the optimal reply of most second·y; None if no W is exact.

    In whole units, W exceeds any change in second·y, so the least gain in q·y still comes first.
    Each part that is solved by itself has its own.
    """
    problem, y = structure.problem, structure.problem.y
    if not (y.integer.all() and y.finite):
        return None
    q_unit, unit = decimal_gcd(problem.q), decimal_gcd(second)
    if q_unit is None or unit is None:
        return None
    q, second = np.round(problem.q / q_unit), np.round(second / unit)
    parts = structure.components.to_solve()
    joint = (parts.sums(np.abs(second) * (y.upper - y.lower)) + 1)[parts.of_y] * q + second
    size = parts.sums(np.abs(joint) * np.maximum(np.abs(y.lower), np.abs(y.upper))).max()
    resolves_one_unit = size * tolerances.MILP_PRECISION < 0.1
    return np.asarray(joint) if resolves_one_unit else None


def _tied_replies(follower: Follower, reply: Reply) -> tuple[Milp, Array, Array]:
    """With the columns of x and y. Its last row is q·y ≥ φ(x)."""
    problem, linking = follower.problem, follower.structure.linking
    model, x, y = high_point(problem)
    model.fix(x[linking], reply.x[linking])
    model.add_rows([(problem.q[None], y)], low=reply.value)
    return model, x, y


def no_tie_is_cheaper(follower: Follower, reply: Reply, cutoff: float, deadline: float) -> bool:
    """Whether `break_ties` is proved to cost at least `cutoff`; often in a third of its time."""
    model, _, _ = _tied_replies(follower, reply)
    model.low[-1] -= tolerances.TIE_ROOM * np.abs(follower.problem.q) @ (np.abs(reply.y) + 1)
    return bound_milp(model, deadline, cutoff, confirm=True).bound >= cutoff


def break_ties(
    follower: Follower, reply: Reply, deadline: float, proved: bool = True, room: float = 0.0
) -> Reply:
    """min f·x + g·y over all rows and q·y ≥ φ(x), with the linking part of x fixed.

    Unless it must be `proved` the least, any solution will do where time or precision runs out.
    With `room`, replies count as tied that differ by that share of their terms.
    """
    if follower.problem.products:
        return follower.substitution.break_ties(reply, deadline, proved)
    problem, linking = follower.problem, follower.structure.linking
    model, x, y = _tied_replies(follower, reply)

    value, exact = reply.value, None
    effort = exact_effort(model)  # the last digit of φ can move y far, so try to keep them all
    # A continuous x is itself rounded, so exact arithmetic would only judge that rounding.
    if within_reach(model, effort) and not (room or (reply.x[linking] % 1).any()):
        own = solve_rational(follower.milp.at(reply.x, problem.q), effort, deadline)
        if own is not None and own.exact is not None:
            value, model.exact_low = -own.bound, {len(model.low) - 1: -own.exact}
            exact = solve_rational(model, effort, deadline)
    model.low[-1] -= (sum_error(len(y)) + room) * np.abs(problem.q) @ np.abs(reply.y)
    outcome = exact or solve_milp(model, deadline)
    if outcome.status == "infeasible" and reply.cost < np.inf and not exact:
        # The reply itself is a solution, so the solvers need more room on the row q·y ≥ φ(x).
        # The leader's cost gains from all the room that there is, so the least comes first.
        low, terms = model.low[-1], np.abs(problem.q) @ np.maximum(np.abs(reply.y), 1)
        for share in ROOM_SHARES:
            model.low[-1] = low - share * tolerances.TIE_ROOM * terms
            if (outcome := solve_milp(model, deadline)).status != "infeasible":
                break
        if outcome.status == "infeasible" and proved:
            raise SolverError("the solvers miss a tied reply that is known")

    if outcome.status == "unbounded" and is_feasible(model, deadline):
        raise Unbounded
    good_enough = not proved and outcome.values is not None
    values = outcome.values if good_enough else proved_point(outcome)
    if values is None:  # only exact arithmetic may overrule a reply that passed the check
        return replace(reply, cost=np.inf) if exact else reply
    best = follower.with_cost(values[x], values[y], value)
    if best.cost == np.inf:
        raise SolverError("the leader's favourite reply failed the check of its rows")
    noise = tolerances.MILP_PRECISION * np.abs(problem.g) @ np.abs(reply.y)
    return best if exact or best.cost < reply.cost - noise else reply
