"""A master with its cuts so far, and what is done at a point of it whose integers are whole.

The tree and the cutting-plane loop share this, and differ only in how they find such points.
"""

from collections.abc import Iterable
from itertools import chain

import numpy as np

from ..bilevel.ties import break_ties
from ..core import tolerances
from ..core.arrays import Array
from ..core.errors import seconds_left
from ..core.problem import Bilevel, Reply
from ..cuts.disjunction import Disjunction, Linearisation
from ..cuts.master import Master
from ..cuts.no_good import no_good
from ..cuts.registry import SEPARATORS
from ..solvers.milp import Milp


def is_optimal(problem: Bilevel, y: Array, reply: Reply) -> bool:
    return bool(
        reply.value - problem.q @ y <= tolerances.MILP_PRECISION * np.abs(problem.q) @ np.abs(y)
    )


class Separation:
    def __init__(self, master: Master) -> None:
        self.master, self.solve = master, master.solve
        valid = (kind for kind in SEPARATORS if kind.with_products or not master.problem.products)
        self.separators = [kind(master) for kind in valid if kind.applies(master)]
        at_root = [separator.at_root() for separator in self.separators]
        self.cuts = Linearisation(master.model)  # now that the master has all of its columns
        for cut in chain(*at_root):
            seconds_left(self.solve.last_moment)
            self.cuts.add(cut)
        self.reached = np.inf  # the least true cost of a decision that a point has led to
        self.excluded = set[bytes]()  # values of the linking variables

    def relaxation(self) -> Milp:
        """Each solution in the box that beats `reached` has a point in it that costs no more."""
        model = self.master.model.copy()
        self.cuts.write_to(model)
        return model

    def add(self, cuts: Iterable[Disjunction]) -> bool:
        """Returns whether the master has gained a row."""
        known = len(self.cuts.rows)
        for cut in cuts:
            self.cuts.add(cut)
        return len(self.cuts.rows) > known

    def quick_cuts(self, point: Array, fractional: bool = False) -> list[Disjunction]:
        """Those of the first separator that has any. They are not added."""
        for separator in self.separators:
            if fractional and not separator.every_node:
                continue
            if cuts := separator.at_any_point(point):
                return cuts
        return []

    def separate(self, point: Array) -> bool:
        """Repair the point's x, and add cuts against the point. Returns whether there are any."""
        solve, master = self.solve, self.master
        if (reply := solve.repair(point[master.x])) is None:
            if solve.best is None and solve.follower.milp.is_unbounded(solve.last_moment):
                solve.prove(np.inf)
            return False
        self.reached = min(self.reached, reply.cost)
        if not master.projected and is_optimal(master.problem, point[master.y], reply):
            return False
        cut_off = False
        for separator in self.separators:
            cut_off |= self.add(separator.at_integral(point, reply, cut_off))
        return cut_off

    def settle(self, point: Array) -> None:
        """Find the best solution that has the point's values of the linking variables."""
        solve, master = self.solve, self.master
        if (reply := solve.repair(point[master.x])) is not None:
            reply = break_ties(solve.follower, reply, solve.last_moment)
            self.reached = min(self.reached, reply.cost)
            solve.offer(reply)

    def exclude(self, point: Array) -> bool:
        """Add a no-good cut against a settled point, if that is possible and new."""
        structure, x = self.master.structure, point[self.master.x]
        if not structure.integer_linking or self.excludes(x):
            return False
        self.excluded.add(x[structure.linking].tobytes())
        return self.add([no_good(structure, x)])

    def excludes(self, x: Array) -> bool:
        return x[self.master.structure.linking].tobytes() in self.excluded
