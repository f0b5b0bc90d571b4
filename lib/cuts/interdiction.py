"""Interdiction cuts, which are Benders cuts (Fischetti, Ljubić, Monaci and Sinnl, 2019).

Inequality:  q·y ≥ q·ŷ − Σ lost_k·x_k.
Condition:   x_k = 1 forces some y_j to 0, and the follower's other rows are use·y ≤ capacity with
             capacity ≥ 0. ŷ meets those rows. lost_k is at least what ŷ earns from the items that
             x_k blocks, and from all that need one of those to make room for them.
Proof:       Take those items out of ŷ, for each k with x_k = 1. What is left is feasible at x, and
             earns at least the right-hand side.

In a packing, where use ≥ 0, no item needs another, and the cut is q·y ≥ Σ q_j·ŷ_j·(1 − x_j).
bilevel/interdiction_cuts.py works out the coefficients, because local search uses them too.
"""

from collections.abc import Iterable

import numpy as np

from ..bilevel.interdiction import Interdiction
from ..bilevel.interdiction_cuts import interdiction_cut
from ..core.arrays import Array
from ..core.problem import Bilevel, Reply
from ..solvers.milp import Inequality
from .disjunction import Disjunction, row
from .master import Master
from .separator import Separator
from .value_function import allowance

A_ROUND = 40  # known cuts that join the master at the root, and after a reply
A_NODE = 3  # known cuts at any other point; more slow the LP more than they raise its bound
LEAST_VIOLATION = 1e-3  # of η's unit; a smaller one is not worth another LP
CAP = 2.0  # of η's unit: a gain that large alone rules a decision out


def benders_cut(problem: Bilevel, interdiction: Interdiction, reply: Reply) -> Disjunction:
    total, lost = interdiction_cut(interdiction, reply.y, problem.q)
    return row(np.append(lost, problem.q), total - 2 * allowance(problem, reply))


class InterdictionCuts(Separator):
    """On the high-point relaxation."""

    def __init__(self, master: Master) -> None:
        super().__init__(master)
        self.cut = set[bytes]()  # decisions

    @staticmethod
    def applies(master: Master) -> bool:
        return master.interdiction is not None and not master.projected

    def at_integral(self, point: Array, reply: Reply, cut_off: bool) -> Iterable[Disjunction]:
        assert self.master.interdiction
        if reply.x.tobytes() in self.cut:
            return []
        self.cut.add(reply.x.tobytes())
        return [benders_cut(self.problem, self.master.interdiction, reply)]


class ProjectedInterdictionCuts(Separator):
    """With η in the place of g·y = κ·q·y. The cuts come from the replies of all steps."""

    every_node = True

    def __init__(self, master: Master) -> None:
        super().__init__(master)
        self.pool = master.pool
        self.added: list[int] = []  # the cuts that are rows of the master

    @staticmethod
    def applies(master: Master) -> bool:
        return master.projected

    def at_root(self) -> Iterable[Disjunction]:
        best = self.master.solve.best
        return [] if best is None else self._add(self._most_violated(best.x, -np.inf, A_ROUND))

    def at_integral(self, point: Array, reply: Reply, cut_off: bool) -> Iterable[Disjunction]:
        value = self.master.unit * point[-1] * (1 + 1e-12)
        return self._add(self._most_violated(point[:-1], value, A_ROUND))

    def at_any_point(self, point: Array) -> list[Disjunction]:
        value = self.master.unit * (point[-1] + LEAST_VIOLATION)
        rows = map(self._row, self._most_violated(point[:-1], value, A_NODE))
        # Capped gains can take the violation away.
        return [Disjunction([row]) for row in rows if row.violation(point) > LEAST_VIOLATION / 2]

    def _most_violated(self, x: Array, value: float, count: int) -> list[int]:
        """Of the cuts that are no rows yet, those that ask for the most beyond `value` at x."""
        totals, lost = self.pool.arrays()
        asked = totals - lost @ x
        asked[self.added] = -np.inf
        (violated,) = (asked > value).nonzero()
        return list(violated[np.argsort(-asked[violated], kind="stable")[:count]])

    def _add(self, chosen: list[int]) -> list[Disjunction]:
        self.added += chosen
        return [Disjunction([self._row(i)]) for i in chosen]

    def _row(self, i: int) -> Inequality:
        """In a packing the gains are capped, so that a huge profit cannot drown the small ones."""
        found, unit = self.master.interdiction, self.master.unit
        totals, losses = self.pool.arrays()
        total, lost = totals[i], losses[i]
        if found and found.is_packing and lost.max(initial=0.0) > CAP * unit:
            gains = np.minimum(self.problem.g * self.pool.replies[i], CAP * unit)
            total, lost = interdiction_cut(found, gains, np.ones(len(gains)))
        return Inequality.from_dense(np.append(lost / unit, 1.0), total / unit)
