"""No-good cuts on the linking variables (Tahernejad, Ralphs and DeNegre, 2020).

Inequality:  Σ (x_j − l_j) over the j with x̂_j = l_j, plus Σ (u_j − x_j) where x̂_j = u_j, is ≥ 1;
             or x_j ≤ x̂_j − 1, or x_j ≥ x̂_j + 1, for some j with l_j < x̂_j < u_j.
Condition:   The linking variables are integers, and x̂ is settled: the best solution with these
             values of them has been found, or there is none.
Proof:       Integers that differ from x̂ do so by at least 1 in some place.

For binaries it is one row. Unlike the other cuts, it removes bilevel-feasible points, but none that
beats the incumbent. Its coefficients are ±1, so no rounding lets x̂ come back.
"""

import numpy as np

from ..bilevel.structure import Structure
from ..core.arrays import Array
from ..core.problem import Variables
from ..solvers.milp import Inequality
from .disjunction import Disjunction

CONTINUOUS_STEP = 1e-3  # of its range: how far a continuous x must move. Only heuristics ask that


def no_good(structure: Structure, decision: Array) -> Disjunction:
    return differs(structure.problem.x, structure.linking, decision)


def differs(box: Variables, among: Array, decision: Array) -> Disjunction:
    movable = among & box.free
    at_lower = movable & box.integer & (decision == box.lower)
    at_upper = movable & box.integer & (decision == box.upper)
    inward = 1.0 * at_lower - at_upper
    terms = [Inequality.from_dense(inward, inward @ decision + 1)]

    steps = np.where(box.integer, 1.0, CONTINUOUS_STEP * (box.upper - box.lower))
    for j in np.flatnonzero(movable & (inward == 0)):
        for sign in (1.0, -1.0):
            terms.append(Inequality(np.array([j]), np.array([sign]), sign * decision[j] + steps[j]))
    return Disjunction(terms)
