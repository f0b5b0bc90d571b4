"""Improving directions (Fischetti, Ljubić, Monaci and Sinnl, 2017).

Inequality:  L_r·x + F_r·y > rhs_r − F_r·w  for some row r with F_r·w > 0.
             The bounds of y count as rows.
Condition:   q·w > 0, and w is whole in the integer variables.
Proof:       Otherwise y + w is feasible and earns more, so y is not an optimal reply.

Where a row's sum moves in whole steps, the strict inequality is rounded up to the next one, and
elsewhere it is relaxed to ≥. A direction in continuous variables alone can be as short as we like,
so one of its rows must be tight.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse

from ..bilevel.structure import Structure
from ..core.arrays import Array, Sparse, decimal_gcd, largest, row_index, row_max
from ..core.errors import OutOfTime
from ..core.problem import Bilevel, Reply, Rows, Variables
from ..core.tolerances import CANCELLED, ROUNDING
from ..solvers.certify import guess_milp
from ..solvers.milp import Inequality, Milp
from .disjunction import Disjunction
from .master import Master
from .separator import Separator
from .value_function import is_single_row

TIGHT = 1e-7  # of its terms: a smaller slack is none
TRIES = 12  # for continuous directions at one point, each under other random weights
SEARCH_SECONDS = 0.5  # for the directions at one point; a value-function cut can stand in
FEW_DECISIONS = 1024  # so few that a value-function cut for each is no burden
FEW_TERMS = 20  # a unit step whose cut has more is too weak to be added before it is needed


class ImprovingDirections(Separator):
    def __init__(self, master: Master) -> None:
        super().__init__(master)
        self.directions, self.points = Directions(self.problem), set[bytes]()

    @staticmethod
    def applies(master: Master) -> bool:
        """Directions are found in floating point, so on delicate numbers they are a last resort.

        With integer linking variables, value-function cuts alone end the search. They are also
        faster on a blocked flow, and in a zero-sum problem with single rows or few decisions.
        """
        structure = master.structure
        if master.projected:
            return False
        if not structure.integer_linking:
            return True
        if structure.flow_network:
            return False
        if structure.zero_sum and (is_single_row(structure) or few_decisions(structure)):
            return False
        return not master.delicate

    def at_root(self) -> Iterable[Disjunction]:
        """A unit step in each free variable, the way that it earns."""
        if self.master.pairs:  # they say the same, and SCIP is faster without the indicators
            return []
        q, free = self.problem.q, self.master.model.box(self.master.y).free
        steps = sparse.diags_array(np.sign(q), format="csr")[(q != 0) & free]
        return (cut for cut in self.directions.cuts(steps) if len(cut.terms) <= FEW_TERMS)

    def at_integral(self, point: Array, reply: Reply, cut_off: bool) -> Iterable[Disjunction]:
        if (key := point.round(7).tobytes()) in self.points:  # rounding let it pass its cuts
            return []
        self.points.add(key)
        x, y, found = point[self.master.x], point[self.master.y], []
        deadline = min(time.perf_counter() + SEARCH_SECONDS, self.master.solve.last_moment)
        with suppress(OutOfTime):
            found = self.directions.continuous(x, y, deadline)
            found = found or self.directions.integer(x, y, reply, deadline)
        return self.directions.cuts(sparse.csr_array(found)) if found else []


def few_decisions(structure: Structure) -> bool:
    """Whether the linking variables, which are integers, have so few values that all can be met."""
    x = structure.problem.x[structure.linking]
    return bool(np.log2(x.upper - x.lower + 1).sum() <= np.log2(FEW_DECISIONS))


def rows_and_bounds(problem: Bilevel) -> Rows:
    """The follower's rows, then y ≤ u, then −y ≤ −l, without those whose limit is infinite."""
    y, own = problem.y, problem.follower
    eye, limit = sparse.eye_array(len(y)), np.concatenate([own.limit, y.upper, -y.lower])
    on_x = sparse.vstack([own.on_x, sparse.csr_array((2 * len(y), len(problem.x)))], "csr")
    return Rows(on_x, sparse.vstack([own.on_y, eye, -eye], "csr"), limit)[limit < np.inf]


class Directions:
    """Finds improving directions at a point, and gives their cuts."""

    def __init__(self, problem: Bilevel) -> None:
        self.problem, self.rows = problem, rows_and_bounds(problem)
        self.rng = np.random.default_rng(0)

    @cached_property
    def steps(self) -> Array:
        """In which each row's sum moves; 0 where it is not known to move in steps."""
        matrix, count = self.rows.matrix, len(self.rows)
        row, integer = row_index(matrix), self.problem.variables.integer[matrix.indices]
        stepped = np.bincount(row, ~integer, count) == 0
        steps = 1.0 * stepped
        for i in np.flatnonzero(stepped & (row_max(row, np.abs(matrix.data) - 1, count) > 0)):
            steps[i] = decimal_gcd(matrix.data[matrix.indptr[i] : matrix.indptr[i + 1]]) or 0.0
        return np.asarray(steps)

    def cuts(self, W: Sparse) -> Iterator[Disjunction]:
        """One for each direction, which is a row of W."""
        rows = self.rows
        push = sparse.csr_array(W @ rows.on_y.T)
        push = sparse.csr_array(push * (push > CANCELLED * (abs(W) @ abs(rows.on_y).T)))
        push.eliminate_zeros()
        moves_integers = abs(W) @ self.problem.y.integer > 0
        room = rows.limit[push.indices] - push.data * moves_integers[row_index(push)]
        step = self.steps[push.indices]
        count = np.floor((room + ROUNDING / 10 * np.abs(room)) / np.where(step > 0, step, 1.0)) + 1
        threshold = np.where(step > 0, count * step, room)
        for first, end in pairwise(push.indptr):
            pushed = zip(push.indices[first:end], threshold[first:end], strict=True)
            yield Disjunction([Inequality.from_row(rows.matrix, r, low) for r, low in pushed])

    def slack(self, x: Array, y: Array) -> Array:
        rows, point = self.rows, np.append(x, y)
        slack = rows.limit - rows.matrix @ point
        terms = abs(rows.matrix) @ np.abs(point) + np.abs(rows.limit)
        return np.asarray(np.where(slack > TIGHT * terms, slack, 0.0))

    def continuous(self, x: Array, y: Array, deadline: float) -> list[Array]:
        """Some in the continuous variables alone, which push on no tight row and on few others."""
        integer, slack, found = self.problem.y.integer, self.slack(x, y), list[Array]()
        span, room = np.where(integer, 0.0, np.inf), np.where(slack > 0, np.inf, 0.0)
        for _ in range(0 if integer.all() else TRIES):
            box = Variables(-span, span, np.zeros(len(y), bool))
            w = self._using_least_slack(box, room, slack, largest(self.problem.q), deadline)
            if w is None:
                break
            if not any(np.allclose(w, other) for other in found):
                found.append(w)
        return found

    def integer(self, x: Array, y: Array, reply: Reply, deadline: float) -> list[Array]:
        """One that moves integers and fits the slack, and takes a small share of each row."""
        problem, bounds, slack = self.problem, self.problem.y, self.slack(x, y)
        if not bounds.integer.any():
            return []
        gain = min(decimal_gcd(problem.q) or 1e-3 * largest(problem.q), reply.value - problem.q @ y)
        box = Variables(bounds.lower - bounds.upper, bounds.upper - bounds.lower, bounds.integer)
        room = np.where(self.steps > 0, slack, 0.9 * slack)  # a term with ≥ includes its own edge
        w = self._using_least_slack(box, room, slack, gain, deadline)
        return [] if w is None else [w]

    def _using_least_slack(
        self, box: Variables, room: Array, slack: Array, gain: float, deadline: float
    ) -> Array | None:
        """A w with q·w ≥ gain and F·w ≤ room. The less slack it uses, the more its cut removes."""
        q, model = self.problem.q, Milp()
        weight = np.exp(self.rng.standard_normal(len(slack))) / np.where(slack > 0, slack, np.inf)
        w = model.add_variables(box)
        used = model.add_columns(0.0, room, cost=weight / largest(weight))
        model.add_rows([(self.rows.on_y, w), (-1.0, used)], high=0.0)
        model.add_rows([(q[None], w)], low=gain)
        if (values := guess_milp(model, deadline, gap=0.3).values) is None:
            return None
        found = np.where(np.abs(values[w]) > 1e-11 * largest(values[w]), values[w], 0.0)
        return found if q @ found > TIGHT * np.abs(q) @ np.abs(found) else None
