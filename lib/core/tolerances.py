"""The tolerances on which a solution, a bound or a status rests. See docs/proofs.md.

A margin that only steers a heuristic, or that only weakens a bound, stands beside its use.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

# Rounding. A row a·v ≤ b of n terms holds if
#     a·v − b ≤ min(sum_error(n)·(Σ |a_j·v_j| + |b|), MAX_ROUNDING) + s.
EPSILON = float(np.finfo(float).eps)
ROUNDING = 1e-14  # the relative error of a short sum: lets 0.1 + 0.2 fit a capacity of 0.3
MAX_ROUNDING = 0.25  # so that whole numbers of any size are compared exactly
# s is 0 in a row of integer variables. Otherwise, with j running over the continuous ones,
#     s = CONTINUOUS_ROW·min(1, min_k |a_k|) + CONTINUOUS_TERM·max_j |a_j·v_j|.
CONTINUOUS_ROW = 1e-7  # the feasibility tolerance of an LP solver
CONTINUOUS_TERM = 1e-12

# One run of a solver.
MILP_FEASIBILITY = 1e-9  # what we ask for, on rows and on integrality
LP_FEASIBILITY = 1e-7  # what we ask for where no proof rests on the run
# For min c·v, let S = Σ |c_j·v_j| + min(1, min |c_j|).
MILP_PRECISION = 1e-9  # it is solved once c·v − bound ≤ this·S
AGREEMENT = 1e-5  # two runs agree if their bounds differ by at most this·S
MAX_SPREAD = 1e5  # of a model's numbers: past it, one run is no proof
MAX_TIGHTENED_SPREAD = 1e7  # past it, even after presolve, two runs have been wrong together
LP_VALUE = 1e-6  # a bound z from an LP is moved outwards by this·(|z| + its unit)

# The gap. With T = Σ |f_i·x_i| + Σ |g_j·y_j| + the least cost of a continuous variable, it is
# closed once cost − bound ≤ min(RELATIVE_GAP·T, ABSOLUTE_GAP + FINEST_GAP·T).
RELATIVE_GAP = 1e-7
ABSOLUTE_GAP = 1e-3  # so that a large objective cannot hide a whole unit
FINEST_GAP = 1e-12  # doubles resolve little more
BOUND_NOISE = 1e-5  # a bound z may be too high by this·max(|z|, 1) without being wrong
BOUND_PRECISION = 1e-8  # a relaxation's bound that leaves a gap is lowered by this·max |c_j|

# The follower. y beats a reply ŷ if q·y − q·ŷ > Σ gain_j·|q_j|·max(|ŷ_j|, 1).
INTEGER_GAIN = 1e-9
CONTINUOUS_GAIN = 1e-6  # also the largest residual φ(x) − q·y, and the least gain of a ray
TIE_ROOM = 1e-8  # the same, for a tie, where the solvers find none without it
PRICE_ROOM = 1e-11  # the same, where a price that is no whole number stands in a product
LEAST_PRICE, MOST_PRICE = 1e-7, 1e15  # a solver's factor below or above these is its 0 or its ∞
CANCELLED = 1e-12  # for a direction w, F_r·w counts as 0 up to this·Σ |F_rj·w_j|
FLOW_VALUE = 1e-12  # a flow is maximal if a cut's capacity exceeds it by at most this share
ZERO_SUM = 1e-12  # the objectives oppose if |g_j − κ·q_j| ≤ this·|κ·q_j| for each j

# What the user gives.
GIVEN_VALUE = 1e-6  # another solver leaves a decision this far off a whole number or a bound
GIVEN_BOUND = 1e-9  # an integer variable's bound this near a whole number is that number

# The embedded network.
EMBEDDING_ERROR = 1e-5  # |φ_G in the MILP − the forward pass| ≤ this·max(|φ_G|, 1)
RANGE_PADDING = 1e-4  # added to each ReLU's range, as solvers mis-solve very narrow ones
TINY_WEIGHT = 1e-6  # a smaller weight is set to 0, as CBC mis-solves models that hold one


def sum_error(terms: ArrayLike) -> Any:
    """The relative error of a floating-point sum of so many terms, added in any order.

    |computed − exact| ≤ terms·ε·Σ|term| (Higham, Accuracy and Stability of Numerical Algorithms,
    section 4.2), with room to spare for the rounding of the typed decimals themselves.
    """
    return ROUNDING + EPSILON * np.asarray(terms)


def step_noise(bound: float, step: float, terms: float) -> float:
    """How far above a multiple of the costs' `step` a bound must be, to be rounded up."""
    return BOUND_NOISE * (step + abs(bound)) + RELATIVE_GAP * terms


def with_rounding[Limit: (float, NDArray[Any])](limit: Limit, terms: ArrayLike) -> Limit:
    """A capacity or budget, widened by the error of a sum of so many terms.

    That is about half of what a row is allowed, so a sum that fits also passes the check.
    """
    widened: Limit = limit + np.minimum(sum_error(terms) * np.abs(limit), MAX_ROUNDING)
    return widened
