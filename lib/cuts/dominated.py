"""Dominated columns (Fischetti, Ljubić, Monaci and Sinnl, 2017).

Inequality:  y_j ≥ u_j, its upper bound.
Condition:   q_j > 0, and F_rj ≤ 0 in every row r of the follower.
Proof:       If y_j < u_j, raising y_j breaks no row and earns more, so y is not an optimal reply.

Likewise y_j ≤ l_j, if q_j < 0 and F_rj ≥ 0 in every row.
"""

from collections.abc import Iterable

import numpy as np

from ..core.arrays import unlocked
from ..core.problem import Bilevel, Variables
from .disjunction import Disjunction
from .master import Master
from .separator import Separator


def undominated(problem: Bilevel) -> Variables:
    """The bounds of y, with each dominated column fixed."""
    y, q = problem.y, problem.q
    may_fall, may_rise = unlocked(problem.follower.on_y)
    at_upper = (q > 0) & may_rise & (y.upper < np.inf)
    at_lower = (q < 0) & may_fall & (y.lower > -np.inf)
    lower, upper = np.where(at_upper, y.upper, y.lower), np.where(at_lower, y.lower, y.upper)
    return Variables(lower, upper, y.integer)


class DominatedColumns(Separator):
    @staticmethod
    def applies(master: Master) -> bool:
        return not master.projected

    def at_root(self) -> Iterable[Disjunction]:
        """As bounds and not as rows, so that the big-Ms of later cuts shrink too."""
        model, y, box = self.master.model, self.master.y, undominated(self.problem)
        model.lower[y] = np.maximum(model.lower[y], box.lower)
        model.upper[y] = np.minimum(model.upper[y], box.upper)
        return ()
