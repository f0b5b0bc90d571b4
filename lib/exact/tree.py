"""Branch and cut: one tree of SCIP's over a master, with cuts added as its points call for them."""

import numpy as np

from ..core import tolerances
from ..core.arrays import Array
from ..solvers.milp import Inequality
from ..solvers.scip_tree import ScipTree, Search
from .cutoff import cutoff_for, just_below
from .separation import Separation

SPARE_COLUMNS = 100  # for indicators, at least. When they run out, the tree starts again with more


class Tree:
    """It can be left and resumed. Whether its bound is a proof is for the caller to judge."""

    def __init__(self, separation: Separation) -> None:
        self.separation, self.master, self.solve = separation, separation.master, separation.solve
        self.open_bound = -np.inf  # on the nodes that are still open
        self.pruned_bound = np.inf  # on those that were left with a point that no cut removes
        self.delicate = False  # whether the numbers spread too far for one run to be a proof
        self.stopped = False  # by numerical trouble
        self._start()

    def _start(self) -> None:
        """SCIP takes new rows during its search, but the columns must be there from the start."""
        model, cuts, master = self.separation.relaxation(), self.separation.cuts, self.master
        self.delicate |= model.spread > tolerances.MAX_SPREAD
        # One is always spare: if presolve could fix every column, SCIP would show us no point.
        spare = 1 if master.projected else max(SPARE_COLUMNS, len(cuts.indicators))
        model.add_binaries(spare)
        self.most_indicators, self.rows_sent = len(cuts.indicators) + spare, len(cuts.rows)
        search = Search(
            shown=master.size,
            every_node=any(separator.every_node for separator in self.separation.separators),
            mostly_lazy=master.projected,
            few_rows=master.structure.needs_few_cuts,
        )
        self.scip = ScipTree(model, master.pairs, master.products, self.cutoff, search)

    @property
    def cutoff(self) -> float:
        """A prover must come upon the incumbent itself before it looks only for better ones."""
        if self.master.margin:
            return just_below(self.solve.cost, self.solve.structure)
        return min(
            cutoff_for(self.solve), just_below(self.separation.reached, self.solve.structure)
        )

    @property
    def bound(self) -> float:
        """On all solutions in the box."""
        return min(self.open_bound, self.pruned_bound, self.cutoff)

    @property
    def exhausted(self) -> bool:
        return self.open_bound == np.inf

    def advance(self, deadline: float) -> None:
        """Deal with SCIP's next report, unless the deadline comes first."""
        if (report := self.scip.advance(deadline)) is None:
            return
        self.open_bound, self.master.cutoff = max(self.open_bound, report.bound), self.cutoff
        match report.kind:
            case "progress":
                self.scip.answer(self.cutoff)
            case "fractional":
                self._separate(report.point)
            case "integral":
                self._enforce(report.point)
            case "exhausted" | "stopped":
                self.stopped = report.kind == "stopped"
                self.close()

    def _separate(self, point: Array) -> None:
        """A cut that is one row stays in the LP only while it binds. The others join the master."""
        passing = []
        for cut in self.separation.quick_cuts(point, fractional=True):
            if len(cut.terms) != 1 or not cut.passing:
                self.separation.cuts.add(cut)
            elif cut.terms[0].spread <= tolerances.MAX_SPREAD:
                passing += cut.terms
        self._answer(passing, must_cut=False)

    def _enforce(self, values: Array) -> None:
        """Cut the point off, or prune its node. The point is the optimum of the node's LP."""
        separation, model = self.separation, self.master.model
        cost = float(model.cost[: len(values)] @ values)
        point = model.box(np.arange(len(values))).snap(values)
        cut_off = separation.add(separation.quick_cuts(point)) or separation.separate(point)
        if not cut_off and cost < self.cutoff:
            # The point is a solution, or rounding has let it slip past its cut.
            separation.settle(point)
            if cost < self.cutoff and not separation.exclude(point):
                self.pruned_bound = min(self.pruned_bound, cost)
        self._answer([], must_cut=True)

    def _answer(self, passing: list[Inequality], must_cut: bool) -> None:
        """With the master's new rows. If a point `must` be cut off and is not, its node ends."""
        cuts = self.separation.cuts
        if len(cuts.indicators) > self.most_indicators:
            self.close()
            self._start()
            return
        lasting, self.rows_sent = cuts.rows[self.rows_sent :], len(cuts.rows)
        self.delicate |= any(row.spread > tolerances.MAX_SPREAD for row in lasting)
        self.scip.answer(self.cutoff, lasting, passing, prune=must_cut and not lasting)

    def close(self) -> None:
        self.scip.close()
