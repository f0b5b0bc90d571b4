"""Interdiction cuts from shortest paths, at any point (Israeli and Wood, 2002).

Inequality:  That of projected.py, with loss_j = M_j·ŷ_j.
Condition:   Zero-sum interdiction of shortest paths, in which blocking an arc delays it by M_j.
Proof:       Any paths ŷ can still be taken at x, with the delay of each blocked arc.

The most violated cut at x* is that of the shortest paths under the delays M_j·x*_j.
"""

import numpy as np

from ..bilevel.flow_followers import ShortestPaths
from ..core.arrays import Array
from .disjunction import Disjunction
from .master import Master
from .projected import violated
from .separator import Separator


class PathCuts(Separator):
    every_node = True

    @staticmethod
    def applies(master: Master) -> bool:
        return master.projected and isinstance(master.structure.flow_follower, ShortestPaths)

    def at_any_point(self, point: Array) -> list[Disjunction]:
        structure, x = self.master.structure, point[self.master.x]
        paths, mending, penalties = structure.flow_follower, structure.mending, structure.penalties
        assert isinstance(paths, ShortestPaths) and mending
        if (y := paths.under(penalties * np.clip(paths.blocking.blockers @ x, 0, 1))) is None:
            return []
        totals, lost = mending.cuts(y).linearised(x)
        return violated(self.master, point, np.arange(len(totals)), totals, lost.toarray())
