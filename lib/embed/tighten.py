"""Shrink the units' ranges to those of decisions that are at least as good as an incumbent."""

from contextlib import suppress

import numpy as np

from ..bilevel.estimates import least_decided
from ..bilevel.leader import BEAM, Domain
from ..bilevel.structure import Structure
from ..core.arrays import Array
from ..core.problem import Variables
from ..core.tolerances import with_rounding
from ..gnn.trace import TooLarge
from ..solvers.knapsack import solve_knapsack
from .predictor import MAX_UNITS
from .ranges import Ranges, Region
from .surrogate import Candidate, Surrogate

MAX_ROUNDS = 40
STALL = 0.97  # a round that leaves this share of the units undecided has stalled
FEW_UNITS = 20  # CBC settles this many faster than another round would
MANY_UNITS = 150  # and this many slower than splitting the box would
FEW_FREE = 1  # variables
MAX_SPLITS = 2000
MARGIN = 1e-6  # in units of prediction: keeps the incumbent clear of the solver's tolerances
CORES = ((14, 1.0), (10, 1.0), (7, 1.0), (5, 1.0), (3, 1.0), (3, 0.3), (1, 0.3), (0, 0.0))


def core(structure: Structure, incumbent: Candidate, size: int, share: float) -> Variables:
    """Fix all but `size` variables, and let those move by a `share` of their range."""
    x, box, play = incumbent.x, structure.problem.x, np.zeros(len(incumbent.x))
    free = least_decided(structure, x, incumbent.scores, size)
    play[free] = share * (box.upper - box.lower)[free]
    play = np.where(box.integer, np.ceil(play), play)
    return Variables(np.maximum(x - play, box.lower), np.minimum(x + play, box.upper), box.integer)


class Tightening:
    def __init__(
        self, surrogate: Surrogate, domain: Domain, incumbent: Candidate, deadline: float
    ) -> None:
        self.surrogate, self.domain, self.incumbent = surrogate, domain, incumbent
        self.structure, self.problem = surrogate.structure, surrogate.problem
        self.deadline = deadline

    def in_core(self) -> tuple[Variables, Ranges]:
        """A core around the incumbent, and its ranges.

        Where the whole circuit is large, the core shrinks until it leaves few units undecided.
        """
        for size, share in CORES:
            box = core(self.structure, self.incumbent, size, share)
            if self.surrogate.network.whole:
                return box, self.run(box)
            with suppress(TooLarge):
                self.circuit = self.surrogate.network.circuit(box, self.deadline, MAX_UNITS)
                ranges, _ = self.rounds(box)
                if ranges is not None and ranges.undecided <= MANY_UNITS:
                    return box, ranges
        raise AssertionError("with no free variable, a circuit is a constant")

    def run(self, box: Variables) -> Ranges:
        """Ranges over one polytope that holds every decision as good as the incumbent."""
        self.circuit = self.surrogate.network.circuit(box, self.deadline, np.inf)
        ranges, _ = self.rounds(box)
        assert ranges is not None, "the incumbent meets every cut"
        if not self.is_easy(ranges, MANY_UNITS) and (
            self.surrogate.minimised or self.structure.zero_sum
        ):
            ranges, _ = self.rounds(self.hull(ranges.region.box))
            assert ranges is not None, "the hull holds the incumbent"
        return ranges

    @staticmethod
    def is_easy(ranges: Ranges, units: int) -> bool:
        box = ranges.region.box
        return bool(
            ranges.undecided <= units or (box.integer & (box.lower < box.upper)).sum() <= FEW_FREE
        )

    def rounds(self, box: Variables) -> tuple[Ranges | None, Array]:
        """Cut until few units are undecided; None if no decision in the box is good enough.

        With ℓ ≤ φ_G on the region, each good decision meets f·x + weight·ℓ(x) ≤ U − floor. That
        cut narrows the ranges, which makes the next ℓ tighter. Also returns the last cut's slope.
        """
        surrogate, budget, slope = self.surrogate, self.structure.budget, np.zeros(len(box))
        overspent = budget.cost @ box.lower > with_rounding(budget.limit, len(box))
        if overspent and not box.contain(self.incumbent.x):  # which has passed the rows' own check
            return None, slope
        ranges = Ranges(self.circuit, Region(box, budget.cost, budget.limit), self.deadline)
        ceiling = (self.incumbent.value - surrogate.floor) / surrogate.weight
        ceiling += MARGIN * max(1.0, abs(ceiling))
        for _ in range(MAX_ROUNDS if np.isfinite(ceiling) else 0):
            if ranges.undecided <= FEW_UNITS and box.contain(self.incumbent.x):
                break
            slope, constant = ranges.underestimate(self.incumbent.x)
            slope += self.problem.f / surrogate.weight
            region = ranges.region.cut(slope, ceiling - constant)
            if region is None:
                return None, slope
            wider, ranges = ranges, Ranges(self.circuit, region, self.deadline, ranges)
            if ranges.undecided >= STALL * wider.undecided:
                break
        return ranges, slope

    def hull(self, box: Variables) -> Variables:
        """Where the rounds stall, split the box; return one around all the parts that remain."""
        lower, upper, parts = self.incumbent.x, self.incumbent.x, [box]
        splits = 0
        while parts:
            part = parts.pop()
            if (part.lower >= lower).all() and (part.upper <= upper).all():
                continue
            ranges, slope = self.rounds(part)
            if ranges is None:
                continue
            part = ranges.region.box
            if self.improves(part, slope):  # parts kept so far may now be ruled out
                lower, upper, parts = self.incumbent.x, self.incumbent.x, [box]
            elif splits < MAX_SPLITS and not self.is_easy(ranges, FEW_UNITS):
                splits += 1
                parts += self.halves(part, slope)
            else:
                lower, upper = np.minimum(lower, part.lower), np.maximum(upper, part.upper)
        return Variables(lower, upper, box.integer)

    def halves(self, box: Variables, slope: Array) -> list[Variables]:
        """Split on the variable that moves the cut most; the half that it favours comes last."""
        span = (box.upper - box.lower) * box.integer
        j = np.argmax((np.abs(slope) + 1e-12) * span)
        below, above = box.upper.copy(), box.lower.copy()
        below[j] = np.floor((box.lower[j] + box.upper[j]) / 2)
        above[j] = below[j] + 1
        halves = [
            Variables(box.lower, below, box.integer),
            Variables(above, box.upper, box.integer),
        ]
        return halves if slope[j] < 0 else halves[::-1]

    def improves(self, box: Variables, slope: Array) -> bool:
        """Try the part's most promising decision as the incumbent."""
        budget, free = self.structure.budget, box.lower < box.upper
        room = budget.limit - budget.cost @ box.lower
        if not self.domain.is_budget or room < 0:
            return False
        x = box.lower + solve_knapsack(-slope * free, budget.cost, room, beam=BEAM)
        found = self.surrogate.evaluate(self.domain, x, self.deadline)
        if found.value >= self.incumbent.value - MARGIN * self.surrogate.weight:
            return False
        self.incumbent = found
        return True
