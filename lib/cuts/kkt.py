"""The Karush-Kuhn-Tucker conditions of an LP follower (Fortuny-Amat and McCarl, 1981).

Inequality:  Fᵀπ = q and π ≥ 0, and for each row r: π_r = 0 or s_r = 0, where s = rhs − L·x − F·y.
             The bounds of y count as rows.
Condition:   All of y is continuous.
Proof:       By LP duality, y is optimal just if some dual solution π is complementary to it.

Each (π_r, s_r) is an SOS1 pair, on which SCIP branches. That takes no big-M and no bounds. A solver
without SOS1 gets indicator variables instead, but only if `dual_bounds` proves a big-M for π.
"""

from collections.abc import Iterable

import numpy as np

from ..core.arrays import Array, row_index, row_max
from ..core.problem import Bilevel
from ..solvers.milp import Inequality
from .directions import ImprovingDirections, rows_and_bounds
from .disjunction import Disjunction
from .master import Master
from .separator import Separator

WIDENING = 1 + 1e-9  # of a derived bound: far more than rounding can have taken from it


class Complementarity(Separator):
    @staticmethod
    def applies(master: Master) -> bool:
        """Complementarity is what the directions of an LP say, so it pays where they do."""
        if master.problem.y.integer.any() or not ImprovingDirections.applies(master):
            return False
        return master.sos1 or dual_bounds(master.problem) is not None

    def at_root(self) -> Iterable[Disjunction]:
        master, model, q = self.master, self.master.model, self.problem.q
        rows, most = rows_and_bounds(self.problem), dual_bounds(self.problem)
        duals = model.add_columns(np.zeros(len(rows)), np.inf if most is None else most)
        model.add_rows([(rows.on_y.T, duals)], q, q)
        if master.sos1:
            slacks = model.add_columns(np.zeros(len(rows)), np.inf)
            terms = [(rows.on_x, master.x), (rows.on_y, master.y), (1.0, slacks)]
            model.add_rows(terms, rows.limit, rows.limit)
            master.pairs += zip(duals.tolist(), slacks.tolist(), strict=True)
            return []
        cuts = []
        for r, dual in enumerate(duals):
            no_dual = Inequality(np.array([dual]), np.array([-1.0]), 0.0)
            cuts.append(Disjunction([no_dual, Inequality.from_row(rows.matrix, r, rows.limit[r])]))
        return cuts


def dual_bounds(problem: Bilevel) -> Array | None:
    """Upper bounds that some optimal dual keeps, whatever x is; None if none are known.

    Let each column of F have one sign. A row whose dual is above every q_j / F_rj sends all of its
    variables to the bounds that relieve it, so lowering the dual to that level loses nothing.
    """
    F, y, q = problem.follower.on_y, problem.y, problem.q
    positive, negative = F.maximum(0), F.minimum(0)
    if not y.finite or (positive.sum(axis=0) * negative.sum(axis=0)).any():
        return None
    on_rows = row_max(row_index(F), np.maximum(q[F.indices] / F.data, 0), F.shape[0])
    on_bounds = np.maximum([q - on_rows @ negative, on_rows @ positive - q], 0)
    return np.asarray(np.append(on_rows, on_bounds) * WIDENING)
