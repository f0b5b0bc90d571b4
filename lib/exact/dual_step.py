"""The dual reformulation of dual.py as a step."""

import time
from collections.abc import Iterator

import numpy as np

from ..bilevel.solve import Solve
from ..bilevel.step import Step
from ..bilevel.structure import Structure
from ..core import tolerances
from ..core.arrays import largest
from ..solvers.certify import bound_milp
from .cutoff import FIRST_SECONDS, cutoff_for
from .dual import dual_of
from .items import is_plain_knapsack

REPAIR_SHARE = 0.05  # of the time that is left, kept for the exact reply to the dual's decision


class DualReformulation(Step):
    """With `exact`, only where the dual has the follower's true value; else only where it has not.

    The second kind is a heuristic, although in a packing it also gives a weak bound.
    """

    def __init__(self, exact: bool) -> None:
        self.name, self.proves = "bounding" if exact else "dual", exact

    def applies(self, structure: Structure) -> bool:
        return structure.zero_sum and not is_plain_knapsack(structure)

    def work(self, solve: Solve) -> Iterator[None]:
        dual, seconds = dual_of(solve.structure), FIRST_SECONDS
        if dual is None or self.proves != (dual.integrality_gap == 0):
            return
        while True:
            start = time.perf_counter()
            deadline = start + min(seconds, (1 - REPAIR_SHARE) * (solve.last_moment - start))
            outcome = bound_milp(dual.model, deadline, cutoff_for(solve) + dual.integrality_gap)
            if outcome.values is not None:
                solve.repair(outcome.values[dual.x])
            if dual.integrality_gap < np.inf:
                solve.check_bound(bound := outcome.bound - dual.integrality_gap)
                solve.prove(bound, tolerances.BOUND_PRECISION * largest(dual.model.cost))
            if time.perf_counter() < deadline:
                return
            # The run starts afresh, so the one that can end the solve gets nearly all the time.
            seconds *= 30 if self.proves else 4
            yield
