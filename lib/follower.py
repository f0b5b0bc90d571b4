"""Exact repair: the follower's optimal reply to a decision, checked outside the solver."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from .certify import BRIEF_EFFORT, DELICATE, solve_milp
from .errors import InputError, OutOfTime, SolverError
from .knapsack import TooManyStates, solve_knapsack
from .milp import Milp, Outcome
from .packing import solve_packing
from .problem import ROUNDING, Array, Bilevel
from .rational import solve_rational
from .structure import interdiction

MAX_DENSE = 100_000  # rows × items


@dataclass(frozen=True)
class Reply:
    x: Array
    y: Array
    value: float  # φ(x), the follower's optimum
    cost: float  # f·x + g·y; infinite where no optimal reply meets the leader's rows


def repair(problem: Bilevel, x: Array, deadline: float = np.inf) -> Reply | None:
    """The optimal reply that suits the leader best; None if the follower has no optimum."""
    y = _best_reply(problem, x, deadline)
    if y is None:
        return None
    if not (problem.y.contain(y) and problem.meets(problem.follower, x, y)):
        if problem.oracle is not None:
            raise InputError("the oracle's reply breaks the follower's rows, bounds or integrality")
        raise SolverError("the follower's reply failed the check of its rows")
    reply = _costed(problem, x, y, float(problem.q @ y))
    ties_matter = problem.coupled or not problem.opposition
    return favourite(problem, reply, deadline) if ties_matter and not problem.oracle else reply


def _costed(problem: Bilevel, x: Array, y: Array, value: float) -> Reply:
    allowed = problem.x.contain(x) and problem.meets(problem.leader, x, y)
    return Reply(x, y, value, float(problem.f @ x + problem.g @ y) if allowed else np.inf)


def _best_reply(problem: Bilevel, x: Array, deadline: float) -> Array | None:
    """argmax { q·y : F·y ≤ rhs − L·x }, by the fastest exact method that the structure allows."""
    if problem.oracle is not None:
        y = problem.oracle(problem, x)
        if y is not None and np.shape(y) != problem.q.shape:
            raise InputError(f"the oracle must return {len(problem.y)} values, not {np.shape(y)}")
        return None if y is None else np.asarray(y, float)
    view = interdiction(problem)
    if view is not None and view.packing and problem.y.integer.all() and (view.upper <= 1).all():
        profit = problem.q * view.upper * view.unblocked(x)
        with suppress(TooManyStates):
            if view.weight is not None:
                return solve_knapsack(profit, view.weight, float(view.capacity.sum()), deadline)
            if len(view.capacity) * len(profit) <= MAX_DENSE:
                return solve_packing(profit, view.use.toarray(), view.capacity, deadline)
    values = _proved(solve_milp(_own_problem(problem, x), deadline)).values
    return None if values is None else values[len(x) :]


def _own_problem(problem: Bilevel, x: Array) -> Milp:
    """x stays a column, because rhs − L·x in floating point can lose the digits that matter."""
    model = Milp()
    fixed, y = (
        model.add_columns(x, x, problem.x.integer),
        model.add_variables(problem.y, -problem.q),
    )
    model.add_level(problem.follower, fixed, y)
    return model


def favourite(problem: Bilevel, reply: Reply, deadline: float) -> Reply:
    """min f·x + g·y over all rows and q·y ≥ φ(x), with the linking part of x fixed."""
    model, x, y = high_point(problem)
    model.cost[x], model.cost[y] = problem.f, problem.g
    model.lower[x[problem.linking]] = model.upper[x[problem.linking]] = reply.x[problem.linking]
    model.add_rows([(problem.q[None], y)], low=reply.value)
    value, outcome = reply.value, None
    if model.spread > DELICATE:  # then the last digit of φ can move y far
        own = solve_rational(_own_problem(problem, reply.x), BRIEF_EFFORT, deadline)
        if own is not None and own.exact is not None:
            value, model.exact_low = -own.bound, {len(model.low) - 1: -own.exact}
            outcome = solve_rational(model, BRIEF_EFFORT, deadline)
    if outcome is None:
        model.low[-1] -= ROUNDING * np.abs(problem.q) @ np.abs(reply.y)
        outcome = _proved(solve_milp(model, deadline))
    if outcome.values is None:
        # Only exact arithmetic may overrule a reply that passed the check.
        return replace(reply, cost=np.inf) if model.exact_low else reply
    return _costed(problem, outcome.values[x], outcome.values[y], value)


def high_point(problem: Bilevel) -> tuple[Milp, Array, Array]:
    """The rows of both levels without the follower's optimality, and the columns of x and y."""
    model = Milp()
    x, y = model.add_variables(problem.x), model.add_variables(problem.y)
    model.add_level(problem.leader, x, y)
    model.add_level(problem.follower, x, y)
    return model, x, y


def _proved(outcome: Outcome) -> Outcome:
    if outcome.status == "stopped":
        raise OutOfTime
    return outcome
