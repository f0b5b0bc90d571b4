"""Value-function cuts (Lozano and Smith, 2017).

Inequality:  q·y ≥ q·ŷ,  or  L_r·x > rhs_r − F_r·ŷ for some row r of the follower.
Condition:   ŷ is any point that meets the follower's bounds and integrality, such as a reply.
Proof:       If no row r is broken, the follower could choose ŷ at x, so its optimum earns as much.

Each independent follower has its own cut, on its own rows and its own part of y. With products,
q·ŷ and F·ŷ are taken at x, and so are linear in it.

A strict inequality is no row of a MILP. Where L_r·x moves in whole steps, it is rounded up to the
next one. With continuous x it is relaxed to ≥, which can leave the gap open.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from scipy import sparse

from ..bilevel.blocks import Block
from ..bilevel.envelope import own_rows
from ..bilevel.follower_milp import FollowerMilp
from ..bilevel.outside import outside_options
from ..bilevel.structure import Structure
from ..core.arrays import Array, decimal_gcd
from ..core.problem import Bilevel, Reply, Rows
from ..core.tolerances import ROUNDING, sum_error
from ..solvers.milp import Inequality
from .disjunction import Disjunction
from .duality import Duality
from .master import Master
from .separator import Separator

CONTINUOUS_NOISE = 1e-9  # of a term in a continuous variable: the solvers' tolerance on a reply
AT_ROOT = 20  # replies
MOST_STEPS = 1e6  # in a coefficient; with more, a solver's tolerance would swallow a step


class ValueFunctionCuts(Separator):
    with_products = True

    def __init__(self, master: Master) -> None:
        super().__init__(master)
        self.met, self.cut = set[bytes](), set[tuple[int, bytes]]()  # decisions; with a block
        self.single_rows, self.blocks = is_single_row(master.structure), master.structure.blocks
        if self.blocks.count == 1:  # the leader's rows can then raise its least value
            whole = Block(master.x, master.y - len(master.x), self.problem)
            self.parts = [(whole, master.solve.follower.milp)]
        else:
            self.parts = [(block, FollowerMilp(Structure(block.problem))) for block in self.blocks]

    @staticmethod
    def applies(master: Master) -> bool:
        """An interdiction cut is stronger, where there is one. So is duality in the tree."""
        return master.structure.mending is None and not (master.sos1 and Duality.applies(master))

    def at_root(self) -> Iterable[Disjunction]:
        """In pricing each is one row, and without the first the master may be unbounded."""
        if self.master.structure.pricing is None:
            return []
        replies = list(filter(None, self.master.solve.replies.values()))[-AT_ROOT:]
        cuts = (self._of_block(b, reply) for reply in replies for b in range(self.blocks.count))
        return filter(None, cuts)

    def at_integral(self, point: Array, reply: Reply, cut_off: bool) -> Iterable[Disjunction]:
        """It can need an indicator for each row, so it waits until other cuts let its x return."""
        returned = reply.x.tobytes() in self.met and self.problem.y.integer.any()
        self.met.add(reply.x.tobytes())
        if cut_off and not (self.single_rows or returned):
            return []
        short = self.blocks.sums(self.problem.q * (reply.y - point[self.master.y])) > 0
        return [cut for b in np.flatnonzero(short).tolist() if (cut := self._of_block(b, reply))]

    def _of_block(self, number: int, reply: Reply) -> Disjunction | None:
        master, (block, follower) = self.master, self.parts[number]
        x, y = reply.x[block.x], reply.y[block.y]
        if (key := (number, x.tobytes())) in self.cut:
            return None
        deadline = master.solve.last_moment
        least = -np.inf if block.problem.products else follower.least_value(deadline)
        self.cut.add(key)
        own = Reply(x, y, float(block.problem.q @ y), np.nan)
        cut = value_function_cut(block.problem, own, least, master.margin)
        columns = np.append(master.x[block.x], master.y[block.y])
        terms = [term._replace(columns=columns[term.columns]) for term in cut.terms]
        return replace(cut, terms=terms)


def is_single_row(structure: Structure) -> bool:
    """Whether the cut needs no indicators: each row of the follower holds at most one binary x."""
    problem = structure.problem
    one_each = (np.diff(problem.follower.on_x.indptr) <= 1).all()
    return bool(one_each and problem.x.binary[structure.linking].all())


def value_function_cut(
    problem: Bilevel, reply: Reply, least_value: float, margin: float = 0.0
) -> Disjunction:
    """`least_value` is a lower bound on φ.

    With a `margin`, a continuous x must break a row by that share of its range. That loses some
    solutions, but lets a heuristic move on.
    """
    on_x, low = np.zeros(len(problem.x)), reply.value - allowance(problem, reply)
    if problem.products:
        problem, reply, on_x = _with_factors_held(problem, reply)
        low, least_value = low + on_x @ reply.x, -np.inf
    earns_as_much = Inequality.from_dense(np.append(on_x, problem.q), low)
    return Disjunction([earns_as_much, *_broken_rows(problem, reply, margin)], least_value)


def _with_factors_held(problem: Bilevel, reply: Reply) -> tuple[Bilevel, Reply, Array]:
    """Products are then linear in x, and an outside option takes up each change in its row.

    Returns the rows that ŷ must meet, ŷ without those columns, and what a unit of x costs it.
    """
    assert problem.products
    T, rows = problem.products.given_y(reply.y, len(problem.x)), own_rows(problem)
    held = Rows(sparse.csr_array(rows.on_x + rows.on_y @ T), rows.on_y, rows.limit).frozen()
    outside = outside_options(problem)
    y = reply.y * (problem.products.others(len(reply.y)) & ~outside.is_outside)
    loss = outside.rate @ held.on_x - problem.q @ T
    return replace(problem, follower=held, products=None), replace(reply, y=y), loss


def allowance(problem: Bilevel, reply: Reply) -> float:
    """How far rounding may have lifted q·ŷ; a cut must ask for that much less."""
    terms = np.abs(problem.q * reply.y)
    rounding = sum_error(len(terms)) if (terms % 1).any() else 0.0
    return float(terms @ np.where(problem.y.integer, rounding, CONTINUOUS_NOISE))


def _broken_rows(problem: Bilevel, reply: Reply, margin: float) -> list[Inequality]:
    """Inequalities in x, of which one holds wherever ŷ is infeasible."""
    rows, x = problem.follower, problem.x
    # ŷ is feasible at x̂. Of the slack beyond that, count only what rounding cannot have made.
    point, integer = np.append(reply.x, reply.y), problem.variables.integer
    error = abs(rows.matrix) @ (np.abs(point) * np.where(integer, -ROUNDING / 10, CONTINUOUS_NOISE))
    slack = np.maximum(rows.limit - rows.matrix @ point - np.maximum(error, -0.1), 0.0)
    weakest: dict[tuple[bytes, bytes], Inequality] = {}

    def note(columns: Array, coefficients: Array, rise: float) -> None:
        key = columns.tobytes(), coefficients.tobytes()
        low = coefficients @ reply.x[columns] + rise
        if key not in weakest or low < weakest[key].low:
            weakest[key] = Inequality(columns, coefficients, float(low))

    # A row that no x in the box can break needs no term; the last factor allows for rounding.
    most = x.activity_bounds(rows.on_x)[1]
    noise = CONTINUOUS_NOISE * (np.abs(most) + abs(rows.on_x) @ np.abs(reply.x))
    breakable = most - rows.on_x @ reply.x + noise >= slack
    for r in np.flatnonzero(breakable & (abs(rows.on_x) @ x.free > 0)).tolist():
        entries = slice(*rows.on_x.indptr[r : r + 2])
        columns, values = rows.on_x.indices[entries], rows.on_x.data[entries]
        if not x.integer[columns].all():
            reach = np.abs(values) @ (x.upper - x.lower)[columns]
            note(columns, values, slack[r] + (margin * reach if margin else 0.0))
            continue
        step = abs(values[0]) if len(values) == 1 and values[0] % 1 == 0 else decimal_gcd(values)
        if step is not None and np.abs(values).max() <= MOST_STEPS * step:
            note(columns, np.round(values / step), np.floor(slack[r] / step) + 1)
            continue
        # The step is unknown, but the row breaks only if one of its terms grows.
        for i, value in enumerate(values):
            note(columns[i : i + 1], np.sign([value]), 1.0)
    return list(weakest.values())
