"""The bilevel problem as one MILP, and how a step solves it."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..bilevel.solve import Solve
from ..core import tolerances
from ..core.arrays import Array, largest
from ..solvers.certify import bound_milp
from ..solvers.milp import Milp
from .cutoff import FIRST_SECONDS, cutoff_for

REPAIR_SHARE = 0.05  # of the time that is left, kept for the exact reply to the MILP's decision


@dataclass(frozen=True)
class Reformulation:
    model: Milp
    x: Array
    integrality_gap: float = 0.0  # the most by which its optimum can exceed the true one


def solve_reformulation(solve: Solve, single: Reformulation) -> Iterator[None]:
    seconds = FIRST_SECONDS
    while True:
        start = time.perf_counter()
        deadline = start + min(seconds, (1 - REPAIR_SHARE) * (solve.last_moment - start))
        outcome = bound_milp(single.model, deadline, cutoff_for(solve) + single.integrality_gap)
        if outcome.values is not None:
            solve.repair(outcome.values[single.x])
        if single.integrality_gap < np.inf:
            solve.check_bound(bound := outcome.bound - single.integrality_gap)
            solve.prove(bound, tolerances.BOUND_PRECISION * largest(single.model.cost))
        if time.perf_counter() < deadline:
            return
        # The run starts afresh, so the one that can end the solve gets nearly all the time.
        seconds *= 4 if single.integrality_gap else 30
        yield
