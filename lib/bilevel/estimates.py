"""Estimates of what a change in the decision is worth, and orders of variables that they give."""

from collections.abc import Callable, Sequence

import numpy as np

from ..core.arrays import Array, Sparse
from ..core.problem import Reply
from ..solvers.knapsack import fractional_knapsack
from .structure import Structure

# (variables, a step for each, moves as 0-1 rows over those steps) → each move's change in cost.
type Estimate = Callable[[Array, Array, Sparse], Array]
# (a reply, the latest replies to learn from, a deadline) → the estimate near that reply.
type Scorer = Callable[[Reply, Sequence[Reply], float], Estimate]


def linear_estimate(scores: Array) -> Estimate:
    return lambda variables, steps, moves: moves @ (scores[variables] * steps)


def least_decided(structure: Structure, x: Array, scores: Array, count: int) -> Array:
    """The variables of least reduced cost under the budget, up and down moves in turns."""
    box, budget = structure.problem.x, structure.budget
    span, raised = box.upper - box.lower, x >= box.upper
    _, dual = fractional_knapsack(-scores * span, budget.cost * span, budget.limit)
    reduced_cost = np.where(raised, -1.0, 1.0) * (scores + dual * budget.cost) * span
    order = np.argsort(reduced_cost, kind="stable")
    return in_turns(order[span[order] > 0], raised)[:count]


def in_turns(order: Array, side: Array) -> Array:
    """The same order within each `side`, with the two sides taking turns."""
    place = np.where(side[order], np.cumsum(side[order]), np.cumsum(~side[order]))
    return np.asarray(order[np.argsort(place, kind="stable")])
