"""Interdiction cuts, which are Benders cuts (Fischetti, Ljubić, Monaci and Sinnl, 2019).

Inequality:  q_b·y_b ≥ q_b·ŷ_b − Σ_j loss_j·min(1, Σ x_k over the blockers k of j), for a block b.
Condition:   ŷ meets the follower's rows at x = 0, and its bounds and integrality. It can be mended
             for any x at a loss of at most loss_j for each blocked item j: see bilevel/mending.py.
Proof:       The mended ŷ is feasible at x, and earns at least the right-hand side.

Each min is replaced by whichever of its two sides is less at the point that is to be cut off.
"""

from collections.abc import Iterable

import numpy as np

from ..bilevel.structure import Structure
from ..core.arrays import Array
from ..core.problem import Reply
from .disjunction import Disjunction, row
from .master import Master
from .separator import Separator
from .value_function import allowance


def benders_cuts(structure: Structure, reply: Reply) -> list[Disjunction]:
    """On x and y, one for each block."""
    problem, mending = structure.problem, structure.mending
    assert mending
    totals, lost = mending.cuts(reply.y).linearised(reply.x)
    own = structure.blocks.of_y == np.arange(len(totals))[:, None]
    lows = totals - 2 * allowance(problem, reply)
    return list(map(row, np.hstack([lost.toarray(), own * problem.q]), lows, strict=True))


class InterdictionCuts(Separator):
    """On the high-point relaxation."""

    def __init__(self, master: Master) -> None:
        super().__init__(master)
        self.cut = set[bytes]()  # decisions

    @staticmethod
    def applies(master: Master) -> bool:
        return master.structure.mending is not None and not master.projected

    def at_integral(self, point: Array, reply: Reply, cut_off: bool) -> Iterable[Disjunction]:
        if reply.x.tobytes() in self.cut:
            return []
        self.cut.add(reply.x.tobytes())
        return benders_cuts(self.master.structure, reply)
