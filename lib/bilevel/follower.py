"""The follower of any problem: its exact reply, its prices, and the cut that a reply gives.

interdiction.py holds the kinds that can do better, and `follower_of`, which chooses the kind.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ..core.errors import InputError, OutOfTime, SolverError, Unbounded, seconds_left
from ..core.problem import Array, Bilevel, Reply, grain, largest, row_index, row_max, sum_error
from ..solvers.certify import PRECISION, exact_effort, solve_milp
from ..solvers.lp import solve_lp
from ..solvers.milp import Milp, Outcome
from ..solvers.opinions import DELICATE
from ..solvers.rational import solve_rational, within_reach
from .audit import beats
from .cuts import add_value_cut

EDGE = 5e-13  # of a row's terms in fractional x; the check of a reply allows twice that


class Follower:
    """Solves max { q·y : F·y ≤ rhs − L·x } as a MILP, or asks the user's oracle."""

    structure = "general linking rows"
    quick = False  # whether a reply takes well under a millisecond

    def __init__(self, problem: Bilevel) -> None:
        self.problem = problem
        self._least_value: float | None = None

    def reply(self, x: Array, deadline: float = np.inf) -> Reply | None:
        """The repair: the optimal reply that suits the leader best; None if there is no optimum."""
        problem, reply = self.problem, self.any_reply(x, deadline)
        if problem.oracle is None:
            unsettled = problem.coupled or (not problem.opposition and self.profit is problem.q)
        else:  # it breaks ties itself, but cannot set the leader's variables that it does not see
            unsettled = problem.coupled and not problem.linking.all()
        return self.break_ties(reply, deadline, proved=False) if reply and unsettled else reply

    def any_reply(self, x: Array, deadline: float) -> Reply | None:
        """An optimal reply, checked against the follower's rows."""
        problem = self.problem
        y = self.optimum(x, deadline) if problem.oracle is None else problem.oracle(problem, x)
        if y is None:
            return None
        if np.shape(y) != problem.q.shape:
            raise InputError(f"the oracle must return {len(problem.y)} values, not {np.shape(y)}")
        y = np.asarray(y, float)
        if not (problem.y.contain(y) and problem.meets(problem.follower, x, y)):
            if problem.oracle is not None:
                raise InputError(
                    "the oracle's reply breaks the follower's rows, bounds or integrality"
                )
            raise SolverError("the follower's reply failed the check of its rows")
        return self._costed(x, y, float(problem.q @ y))

    def second_opinion(self, reply: Reply, rival: Array | None, deadline: float) -> Reply:
        """The same reply if another solver cannot beat it, and else the true one.

        `rival` is a y that is known to beat it. Without one, an oracle is taken at its word.
        """
        problem, x = self.problem, reply.x
        if problem.oracle is not None and rival is None:
            return reply
        y = self.optimum(x, deadline, claimed=reply.y if rival is None else rival)
        if y is None or not beats(problem, y, reply):
            if rival is not None:
                raise SolverError("the solvers miss a reply that is known")
            return reply
        held = Follower(problem.held_at(x))
        return held.break_ties(self._costed(x, y, float(problem.q @ y)), deadline, proved=False)

    @cached_property
    def profit(self) -> Array:
        """What `optimum` maximises: q, or where that settles ties in the same solve, W·q − g.

        In whole units, W exceeds any change in g·y, so the least gain in q·y still comes first.
        """
        problem, y = self.problem, self.problem.y
        if problem.opposition or problem.coupled or not (problem.linking.all() and y.integer.all()):
            return problem.q
        q_unit, g_unit, span = grain(problem.q), grain(problem.g), y.upper - y.lower
        if q_unit is None or g_unit is None or np.isinf(span).any():
            return problem.q
        q, g = np.round(problem.q / q_unit), np.round(problem.g / g_unit)
        joint = (np.abs(g) @ span + 1) * q - g
        size = np.abs(joint) @ np.maximum(np.abs(y.lower), np.abs(y.upper))
        return np.asarray(joint) if size * PRECISION < 0.1 else problem.q

    def optimum(self, x: Array, deadline: float, claimed: Array | None = None) -> Array | None:
        """With a `claimed` optimum, a second solver confirms or beats it."""
        model = self._own_milp(x, self.profit if claimed is None else self.problem.q)
        point = None if claimed is None else np.append(x, claimed)
        values = _proved(solve_milp(model, deadline, claimed=point))
        if values is None and (x % 1).any():
            # A solver's x on the edge of the follower's region may have been rounded out of it.
            fractional = np.abs(x * (x % 1 > 0))
            model.high = model.high + EDGE * abs(self.problem.follower.on_x) @ fractional
            values = _proved(solve_milp(model, deadline, claimed=point))
        return None if values is None else values[len(x) :]

    def break_ties(self, reply: Reply, deadline: float, proved: bool = True) -> Reply:
        """min f·x + g·y over all rows and q·y ≥ φ(x), with the linking part of x fixed.

        Unless it must be `proved` the least, any solution will do where time or precision runs out.
        """
        problem, value, exact = self.problem, reply.value, None
        model, x, y = high_point(problem)
        model.cost[x], model.cost[y] = problem.f, problem.g
        model.fix(x[problem.linking], reply.x[problem.linking])
        model.add_rows([(problem.q[None], y)], low=value)
        effort = exact_effort(model)  # the last digit of φ can move y far, so try to keep them all
        # A continuous x is itself rounded, so exact arithmetic would only judge that rounding.
        if within_reach(model, effort) and not (reply.x[problem.linking] % 1).any():
            own = solve_rational(self._own_milp(reply.x, problem.q), effort, deadline)
            if own is not None and own.exact is not None:
                value, model.exact_low = -own.bound, {len(model.low) - 1: -own.exact}
                exact = solve_rational(model, effort, deadline)
        model.low[-1] -= sum_error(len(y)) * np.abs(problem.q) @ np.abs(reply.y)
        outcome = exact or solve_milp(model, deadline)
        if outcome.status == "unbounded" and is_feasible(model, deadline):
            raise Unbounded
        settle = not proved and outcome.values is not None
        values = outcome.values if settle else _proved(outcome)
        if values is None:  # only exact arithmetic may overrule a reply that passed the check
            return replace(reply, cost=np.inf) if exact else reply
        if (best := self._costed(values[x], values[y], value)).cost == np.inf:
            raise SolverError("the leader's favourite reply failed the check of its rows")
        noise = PRECISION * np.abs(problem.g) @ np.abs(reply.y)
        return best if exact or best.cost < reply.cost - noise else reply

    def _costed(self, x: Array, y: Array, value: float) -> Reply:
        problem = self.problem
        allowed = problem.x.contain(x) and problem.meets(problem.leader, x, y)
        return Reply(x, y, value, float(problem.f @ x + problem.g @ y) if allowed else np.inf)

    def _own_milp(self, x: Array, profit: Array) -> Milp:
        """x stays a column, because rhs − L·x in floating point can lose the digits that matter."""
        problem, model = self.problem, Milp()
        fixed = model.add_columns(x, x, problem.x.integer)
        model.add_level(problem.follower, fixed, model.add_variables(problem.y, -profit))
        return model

    def prices(self, x: Array, deadline: float) -> tuple[Array, Array] | None:
        """The rows' duals and the solution, without integrality; x may be fractional."""
        problem, rows = self.problem, self.problem.follower
        scale = row_max(row_index(rows.on_y), rows.on_y.data, len(rows))
        scale[scale == 0] = 1.0
        matrix, limit = sparse.diags_array(1 / scale) @ rows.on_y, rows.limit - rows.on_x @ x
        unit, bounds = largest(problem.q), (problem.y.lower, problem.y.upper)
        lp = solve_lp(-problem.q / unit, matrix, limit / scale, bounds, deadline)
        if lp is not None and lp.status == "stopped":
            raise OutOfTime
        if lp is None or lp.values is None or lp.duals is None:
            return None
        return lp.duals * unit / scale, lp.values

    def add_cut(
        self, model: Milp, x: Array, y: Array, reply: Reply, deadline: float, margin: float = 0.0
    ) -> None:
        """Rows that every optimal reply meets, and that ask for q·y ≥ φ at the reply's own x."""
        least = max(self.least_value(deadline), model.box(y).least(self.problem.q))
        if least == -np.inf:
            raise OutOfTime
        add_value_cut(model, x, y, self.problem, reply, least, margin)

    def least_value(self, deadline: float) -> float:
        if self._least_value is None:
            self._least_value = _least_value(self.problem, deadline)
        return self._least_value

    def is_unbounded(self, deadline: float) -> bool:
        """A ray that improves q·y does not depend on x, so then there is never an optimum."""
        y, q, model = self.problem.y, self.problem.q, Milp()
        ray = model.add_columns(-1.0 * np.isinf(y.lower), 1.0 * np.isinf(y.upper), cost=-q)
        model.add_rows([(self.problem.follower.on_y, ray)], high=0.0)
        outcome = solve_milp(model, deadline)
        return outcome.status == "optimal" and outcome.bound < -1e-6 * largest(q)

    @cached_property
    def reach(self) -> Array:
        """How large each variable can be."""
        size = np.maximum(np.abs(self.problem.y.lower), np.abs(self.problem.y.upper))
        return np.where(np.isfinite(size), size, 1.0)


def high_point(problem: Bilevel) -> tuple[Milp, Array, Array]:
    """The rows of both levels without the follower's optimality, and the columns of x and y."""
    model = Milp()
    x, y = model.add_variables(problem.x), model.add_variables(problem.y)
    model.add_level(problem.leader, x, y)
    model.add_level(problem.follower, x, y)
    return model, x, y


def _least_value(problem: Bilevel, deadline: float) -> float:
    """A lower bound on φ, from the rows of both levels."""
    model, _, y = high_point(problem)
    model.cost[y], model.integer = problem.q, np.zeros_like(model.integer)
    bound = max(solve_milp(model, deadline).bound, problem.y.least(problem.q))
    rows, safe = problem.follower, Milp()
    room = rows.limit - problem.x.span_of(rows.on_x)[1]
    # That can be far too low, so try a reply that suits every x.
    if (model.spread > DELICATE or bound == -np.inf) and np.isfinite(room).all():
        safe.add_rows([(rows.on_y, safe.add_variables(problem.y, -problem.q))], high=room)
        if (values := solve_milp(safe, deadline, gap=0.1).values) is not None:
            bound = max(bound, float(problem.q @ values))
    seconds_left(deadline)
    if bound == np.inf:  # the rows cannot be met, so any number will do
        return 0.0
    return bound if bound.is_integer() else bound - 1e-6 * (abs(bound) + largest(problem.q))


def is_feasible(model: Milp, deadline: float) -> bool:
    model = model.copy()
    model.cost[:] = 0.0
    return _proved(solve_milp(model, deadline)) is not None


def _proved(outcome: Outcome) -> Array | None:
    if outcome.status == "stopped":
        raise OutOfTime
    return outcome.values
