"""Interdiction cuts on a projected master, and the covering inequality that the cutoff gives each.

Inequality:  η_b ≥ total − lost·x, which is the cut of interdiction.py in the leader's units; and
             Σ min(lost_k, excess)·x_k ≥ excess, where excess = total − (cutoff − least f·x).
Condition:   For the second, the follower is one block, and the solution costs at most the cutoff.
Proof:       Then η ≤ cutoff − least f·x, so lost·x ≥ excess. Any x_k = 1 with lost_k ≥ excess meets
             that alone, so its coefficient can be lowered (Israeli and Wood, 2002).
"""

from collections.abc import Iterable

import numpy as np

from ..core import tolerances
from ..core.arrays import Array
from ..core.problem import Reply
from ..solvers.milp import Inequality
from .disjunction import Disjunction
from .master import Master
from .separator import Separator

A_ROUND = 40  # known cuts that join the master at the root, and after a reply
A_NODE = 3  # known cuts at any other point; more slow the LP more than they raise its bound
LEAST_VIOLATION = 1e-3  # of η's unit; a smaller one is not worth another LP
CAP = 2.0  # of η's unit: a gain that large alone rules a decision out


def value_row(master: Master, block: int, total: float, lost: Array) -> Inequality:
    """`total` and `lost` are in the follower's units."""
    scale = master.structure.kappa / master.unit
    most = max(scale * total - master.model.lower[master.eta[block]], 0.0)
    coefficients = np.append(np.minimum(scale * lost, most), np.arange(len(master.eta)) == block)
    return Inequality.from_dense(coefficients, scale * total)


def covering_rows(master: Master, total: float, lost: Array) -> list[Inequality]:
    """One, scaled to a right-hand side of 1, if it says more than the cut itself."""
    kappa = master.structure.kappa
    excess = total - (master.cutoff - master.least_own_cost) / kappa
    excess -= tolerances.MILP_PRECISION * abs(total)
    if len(master.eta) > 1 or not 0 < excess < lost.max(initial=0.0):
        return []
    return [Inequality.from_dense(np.minimum(lost / excess, 1.0), 1.0)]


def violated(
    master: Master, point: Array, blocks: Array, totals: Array, lost: Array
) -> list[Disjunction]:
    """For each cut, its covering row if the point clearly breaks it, or else likewise its own."""
    found = []
    for block, total, coefficients in zip(blocks, totals, lost, strict=True):
        rows = [*covering_rows(master, total, coefficients)]
        rows += [value_row(master, block, total, coefficients)]
        found += [row for row in rows if row.violation(point) > LEAST_VIOLATION][:1]
    return [Disjunction([row], passing=not master.structure.needs_few_cuts) for row in found]


class PooledInterdictionCuts(Separator):
    """From the replies of all steps."""

    every_node = True

    def __init__(self, master: Master) -> None:
        super().__init__(master)
        assert master.pool
        self.pool = master.pool
        self.added: list[int] = []  # the cuts that are rows of the master
        self.written = set[tuple[int, int]]()  # so that rounding cannot ask for one row for ever

    @staticmethod
    def applies(master: Master) -> bool:
        return master.projected

    def at_root(self) -> Iterable[Disjunction]:
        if (best := self.master.solve.best) is None:
            return []
        return self._add(best.x, np.full(self.pool.blocks, -np.inf))

    def at_integral(self, point: Array, reply: Reply, cut_off: bool) -> Iterable[Disjunction]:
        eta = point[self.master.eta]
        return self._add(point[self.master.x], eta + 1e-12 * np.abs(eta))

    def at_any_point(self, point: Array) -> list[Disjunction]:
        x, eta = point[self.master.x], point[self.master.eta]
        if not len(cuts := self._most_violated(x, eta + LEAST_VIOLATION, A_NODE)):
            return []
        return violated(self.master, point, cuts % self.pool.blocks, *self._linearised(cuts, x))

    def _most_violated(self, x: Array, eta: Array, count: int) -> Array:
        """Of the cuts that are no rows yet, those that ask for the most beyond `eta` at x."""
        asked = self.pool.at(x) * (self.master.structure.kappa / self.master.unit)
        asked.flat[self.added] = -np.inf
        replies = np.argsort(-asked, axis=0, kind="stable")[: max(count // len(eta), 1)]
        cuts = replies * len(eta) + np.arange(len(eta))
        return np.asarray(cuts[asked.flat[cuts] > eta])

    def _add(self, x: Array, eta: Array) -> list[Disjunction]:
        cuts, rows = self._most_violated(x, eta, A_ROUND), []
        if not self.pool.numbers:  # a cut with a min in it is another row at another point
            self.added += cuts.tolist()
        for cut, total, lost in zip(cuts, *self._linearised(cuts, x), strict=True):
            if (key := (cut, hash(lost.tobytes()))) not in self.written:
                self.written.add(key)
                rows += [value_row(self.master, cut % len(eta), total, lost)]
                rows += covering_rows(self.master, total, lost)
        return [Disjunction([row]) for row in rows]

    def _linearised(self, cuts: Array, x: Array) -> tuple[Array, Array]:
        """In a packing the gains are capped, so that a huge profit cannot drown the small ones."""
        totals, lost = self.pool.linearised(cuts, x)
        structure = self.master.structure
        packing, most = structure.zero_sum_packing, CAP * self.master.unit / structure.kappa
        if packing and self.pool.blocks == 1:
            for i in np.flatnonzero(lost.max(axis=1, initial=0.0) > most):
                gains = np.clip(self.problem.q * self.pool.replies[cuts[i]], 0, most)
                totals[i], lost[i] = gains.sum(), packing.per_blocker(gains)
        return totals, lost
