"""Descent on the interdiction cuts of the known replies, in zero-sum interdiction.

With no solve, the cuts give a lower bound on the cost of each decision:

    f·x + max over the cuts k of (total_k − lost_k·x).

A decision at which that is below the incumbent is either better, or its reply gives a new cut.
"""

import time

import numpy as np

from ..bilevel.estimates import linear_estimate
from ..bilevel.pool import CutPool
from ..bilevel.solve import Solve
from ..core.arrays import Array
from .moves import ranked_moves

# Of the cuts that ask for the most at x. More would cost as much time as the reply that follows.
FOR_SLOPES = 10  # their mean picks the variables that may move
FOR_MOVES = 100  # each move is held against these, and only the best against all


def descend_on_cuts(solve: Solve, pool: CutPool, x: Array, until: float) -> None:
    """Move to the neighbour with the least bound and repair it, while that could be a gain."""
    f, kappa = solve.problem.f, solve.structure.kappa
    while time.perf_counter() < until:
        highest = np.argsort(-pool.at(x), axis=0)[:FOR_MOVES]
        cuts = highest * pool.blocks + np.arange(pool.blocks)
        _, lost = pool.linearised(cuts[:FOR_SLOPES].ravel(), x)
        slopes = f - kappa * pool.blocks * lost.mean(axis=0)
        moves = ranked_moves(solve.structure, x, linear_estimate(slopes), 1.0)
        if not len(moves):
            return
        least = pool.after_moves(cuts, x, moves.variables, (moves.taken * moves.steps).T)
        (x,) = moves.decisions((moves.along(f) + kappa * least).argmin(keepdims=True))
        if f @ x + kappa * pool.at(x).max(axis=0).sum() >= solve.cost or solve.has_tried(x):
            return
        solve.repair(x)
