"""One run of a solver, described in terms that HiGHS and SCIP share."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..core import tolerances
from ..core.arrays import Array, Sparse
from ..core.problem import Variables
from .milp import Outcome
from .warm import WarmStart


@dataclass(frozen=True)
class Options:
    tolerance: float = tolerances.MILP_FEASIBILITY  # on rows and integrality
    presolve: bool = True
    gap: float = 0.0  # relative
    absolute_gap: float = 0.0
    cutoff: float = np.inf  # the search may skip all that costs more
    master: bool = False  # a relaxation of the bilevel problem, which is solved many times
    primal: bool = False  # for an LP in which only costs change, so its basis stays feasible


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
    warm: WarmStart | None = None  # of earlier tasks with this matrix; only HiGHS uses it

    @property
    def integer(self) -> Array:
        """The columns that need branching, as a fixed one does not."""
        return np.asarray(self.columns.integer & self.columns.free)


# Given so many seconds. None if the run fails, or cannot tell unbounded from infeasible.
type Solver = Callable[[Task, float], Outcome | None]
