"""How a prover hands a relaxation to a MILP solver."""

from ..bilevel.solve import Solve
from ..core import tolerances

FIRST_SECONDS = 0.45  # for a first run: just short enough to stay in this process


def cutoff_for(solve: Solve) -> float:
    """A little above the incumbent, so that a solver that misses it gives itself away."""
    return solve.cost + 10 * tolerances.BOUND_NOISE * max(abs(solve.cost), 1)
