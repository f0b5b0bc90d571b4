"""How a prover hands a relaxation to a MILP solver."""

import numpy as np

from ..bilevel.solve import Solve
from ..bilevel.structure import Structure
from ..core import tolerances

FIRST_SECONDS = 0.45  # for a first run: just short enough to stay in this process


def cutoff_for(solve: Solve) -> float:
    """A little above the incumbent, so that a solver that misses it gives itself away."""
    return solve.cost + 10 * tolerances.BOUND_NOISE * max(abs(solve.cost), 1)


def just_below(cost: float, structure: Structure) -> float:
    """A bound that would prove a solution of this cost optimal, with little to spare.

    See `Solve.closes` and `Solve.prove`: it is within half the gap's tolerance, or else so far
    above the next lower cost that it is rounded up.
    """
    if cost == np.inf:
        return cost
    margin = min(tolerances.RELATIVE_GAP * abs(cost), tolerances.ABSOLUTE_GAP) / 2
    if structure.objective_step:
        step, terms = structure.objective_step
        margin = max(margin, 0.99 * step - 2 * tolerances.step_noise(cost, step, terms))
    return cost - margin
