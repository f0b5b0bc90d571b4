"""Exact repair: the follower's optimal reply to a decision, checked outside the solver."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from .errors import InputError, OutOfTime, SolverError
from .knapsack import TooManyStates, solve_knapsack
from .milp import Milp, solve_highs
from .packing import solve_packing
from .problem import Array, Bilevel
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
    value = float(problem.q @ y)
    ties_matter = problem.coupled or not problem.opposition
    if ties_matter and problem.oracle is None:
        x, y = _break_ties(problem, x, value, deadline) or (x, y)
    if not (problem.y.contain(y) and problem.meets(problem.follower, x, y)):
        if problem.oracle is not None:
            raise InputError("the oracle's reply breaks the follower's rows, bounds or integrality")
        raise SolverError("the follower's reply failed the check of its rows; rescale them")
    if value - problem.q @ y > 1e-6 * (np.abs(problem.q) @ np.maximum(np.abs(y), 1)):
        raise SolverError("the follower's reply failed the residual check")
    allowed = problem.x.contain(x) and problem.meets(problem.leader, x, y)
    return Reply(x, y, value, float(problem.f @ x + problem.g @ y) if allowed else np.inf)


def _best_reply(problem: Bilevel, x: Array, deadline: float) -> Array | None:
    """argmax { q·y : F·y ≤ rhs − L·x }, by the fastest exact method that the structure allows."""
    if problem.oracle is not None:
        y = problem.oracle(problem, x)
        if y is not None and np.shape(y) != problem.q.shape:
            raise InputError(f"the oracle must return {len(problem.y)} values, not {np.shape(y)}")
        return None if y is None else np.asarray(y, float)
    view, rows = interdiction(problem), problem.follower
    if view is not None and view.packing and problem.y.integer.all() and (view.upper <= 1).all():
        profit = problem.q * view.upper * view.unblocked(x)
        with suppress(TooManyStates):
            if view.weight is not None:
                return solve_knapsack(profit, view.weight, float(view.capacity.sum()), deadline)
            if len(view.capacity) * len(profit) <= MAX_DENSE:
                return solve_packing(profit, view.use.toarray(), view.capacity, deadline)
    model = Milp()
    columns = model.add_variables(problem.y, -problem.q)
    model.add_rows([(rows.on_y, columns)], high=rows.limit - rows.on_x @ x)
    values = _proved_optimum(model, deadline)
    return None if values is None else problem.y.snap(values)


def _break_ties(
    problem: Bilevel, x: Array, value: float, deadline: float
) -> tuple[Array, Array] | None:
    """min f·x + g·y over all rows and q·y ≥ φ(x), with the linking part of x fixed."""
    model, x_columns, y_columns = high_point(problem)
    model.cost[x_columns], model.cost[y_columns] = problem.f, problem.g
    fixed = x_columns[problem.linking]
    model.lower[fixed] = model.upper[fixed] = x[problem.linking]
    model.add_rows([(problem.q[None], y_columns)], low=value)
    if (values := _proved_optimum(model, deadline)) is None:
        model.low[-1] -= 1e-11 * abs(value)  # rounding may have hidden a tie
        if (values := _proved_optimum(model, deadline)) is None:
            return None
    return problem.x.snap(values[x_columns]), problem.y.snap(values[y_columns])


def high_point(problem: Bilevel) -> tuple[Milp, Array, Array]:
    """The rows of both levels without the follower's optimality, and the columns of x and y."""
    model = Milp()
    x, y = model.add_variables(problem.x), model.add_variables(problem.y)
    model.add_level(problem.leader, x, y)
    model.add_level(problem.follower, x, y)
    return model, x, y


def _proved_optimum(model: Milp, deadline: float) -> Array | None:
    outcome = solve_highs(model, deadline)
    if outcome.status == "stopped":
        raise OutOfTime
    return outcome.values if outcome.status == "optimal" else None
