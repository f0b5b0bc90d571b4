"""Interdiction cuts from a greedy packing (Fischetti, Ljubić, Monaci and Sinnl, 2019).

Inequality:  g·y ≥ Σ g_j·ŷ_j·(1 − x_j).
Condition:   Zero-sum interdiction of a 0-1 packing, and ŷ is any packing, optimal or not.
Proof:       ŷ without its blocked items is feasible at x.

The most violated cut at x* is the best packing under the profits g_j·(1 − x*_j). A greedy one costs
a hundredth of an exact reply, and x* may be fractional, so this runs at every node.
"""

from dataclasses import replace

import numpy as np

from ..bilevel.interdiction import MAX_DENSE
from ..core.arrays import Array
from .disjunction import Disjunction, row
from .master import Master
from .projected import CAP, LEAST_VIOLATION
from .separator import Separator

BLOCKED_WORTH = 1e-3  # of its profit: a blocked item comes last, but still strengthens the cut


class GreedyInterdictionCuts(Separator):
    every_node = True

    def __init__(self, master: Master) -> None:
        super().__init__(master)
        packing = master.structure.interdiction
        assert packing
        items = np.flatnonzero((self.problem.g > 0) & (packing.upper >= 1))
        self.use, self.capacity = packing.use.toarray().T[items], packing.capacity
        self.gain = np.minimum(self.problem.g[items] / master.unit, CAP)
        # An item that cannot be blocked points to η's place, which is then set to 0.
        self.blocker = packing.blocker[items] % master.size
        weight = self.use @ (1 / np.where(self.capacity > 0, self.capacity, 1.0))
        self.ratio = self.gain / np.maximum(weight, 1e-12)

    @staticmethod
    def applies(master: Master) -> bool:
        found = master.structure.zero_sum_packing
        if not (found and found.is_binary and len(master.eta) == 1):
            return False
        return len(found.capacity) * len(found.upper) <= MAX_DENSE

    def at_any_point(self, point: Array) -> list[Disjunction]:
        unblocked = 1 - np.append(point[:-1], 0.0)[self.blocker]
        packed = self._pack(np.argsort(-self.ratio * (unblocked + BLOCKED_WORTH)))
        gains = self.gain[packed]
        if gains @ unblocked[packed] < point[-1] + LEAST_VIOLATION:
            return []
        coefficients = np.bincount(self.blocker[packed], gains, len(point))
        coefficients[-1] = 1.0
        return [replace(row(coefficients, gains.sum()), passing=True)]

    def _pack(self, waiting: Array) -> Array:
        """Each item in this order that still fits. A whole run of them is taken at once."""
        packed, room = waiting[:0], self.capacity
        while len(waiting := waiting[(self.use[waiting] <= room).all(axis=1)]):
            load = self.use[waiting].cumsum(axis=0)
            count = (load <= room).all(axis=1).sum()
            packed, waiting = np.append(packed, waiting[:count]), waiting[count:]
            room = room - load[count - 1]
        return packed
