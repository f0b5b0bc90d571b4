"""Linear programs that are solved for their duals. No proof rests on such a run."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..core import tolerances
from ..core.arrays import Array, Sparse
from ..core.problem import Variables
from . import highs
from .milp import Outcome
from .supervisor import run
from .task import Options, Task
from .warm import WarmStart


def solve_lp(
    cost: Array,
    matrix: Sparse | Array,
    limit: Array,
    bounds: tuple[ArrayLike, ArrayLike],
    deadline: float,
    presolve: bool = True,
    warm: WarmStart | None = None,
) -> Outcome | None:
    """min cost·v subject to matrix·v ≤ limit and the bounds, with duals ≥ 0.

    None if the run fails.
    """
    lower, upper = (np.full(len(cost), side, float) for side in bounds)
    columns = Variables(lower, upper, np.zeros(len(cost), bool))
    low, options = np.full(len(limit), -np.inf), Options(tolerances.LP_FEASIBILITY, presolve)
    task = Task(cost, columns, sparse.csr_array(matrix), low, limit, options, warm=warm)
    outcome = run(highs.solve, task, deadline)
    if outcome is None or outcome.duals is None:
        return outcome
    return replace(outcome, duals=np.maximum(-outcome.duals, 0))
