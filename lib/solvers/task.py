"""One run of a solver, described in terms that HiGHS and SCIP share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..core.problem import Array, Sparse, Variables
from .milp import Outcome


@dataclass(frozen=True)
class Options:
    tolerance: float = 1e-9  # on rows and integrality
    presolve: bool = True
    gap: float = 0.0  # relative
    absolute_gap: float = 0.0
    cutoff: float = np.inf  # the search may skip all that costs more
    master: bool = False  # a relaxation of the bilevel problem, which is solved many times


@dataclass(frozen=True)
class Task:
    """min cost·v subject to low ≤ matrix·v ≤ high and the columns' bounds and integrality."""

    cost: Array
    columns: Variables
    matrix: Sparse
    low: Array
    high: Array
    options: Options = Options()
    start: Array | None = None  # a known solution


# Given so many seconds. None if the run fails, or cannot tell unbounded from infeasible.
type Solver = Callable[[Task, float], Outcome | None]
