"""What a reply and the LP relaxation say about the decisions next to it, with no learning."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from ..core import tolerances
from ..core.arrays import Array, largest, ratio, row_index, row_max
from .follower import Follower
from .relaxation import LpSolution
from .structure import Structure

NUDGE = 1e-3  # towards the box's centre: on a bound, the duals are not unique
ZERO = tolerances.LP_FEASIBILITY  # a relative size that the LP solver cannot tell from 0


@dataclass(frozen=True)
class Duals:
    """Of the follower's LP relaxation at one decision."""

    y: Array
    follower: Array  # π: what a unit of room in each row adds to q·y
    leader: Array  # λ: what it adds to g·y, while the LP keeps its basis


def duals_near(follower: Follower, x: Array, deadline: float) -> Duals:
    """All zeros where the LP has no optimum."""
    problem, relaxation = follower.problem, follower.relaxation
    nudged = x + NUDGE * ((problem.x.lower + problem.x.upper) / 2 - x)
    lp = relaxation.at(nudged, deadline) or relaxation.at(x, deadline)
    lp = lp or LpSolution(np.zeros(len(problem.follower)), 0 * problem.q)
    return duals_from(follower.structure, lp.duals, lp.y)


def duals_from(structure: Structure, duals: Array, y: Array) -> Duals:
    """λ solves Fᵀλ = g on the basic variables and the binding rows, by least squares."""
    if structure.zero_sum:
        return Duals(y, duals, structure.kappa * duals)
    problem = structure.problem
    F, leader = problem.follower.on_y, np.zeros(len(duals))
    size = row_max(row_index(F), F.data, len(duals))
    binding = duals * size > ZERO * largest(problem.q)
    basic = np.abs(problem.q - duals @ F) <= ZERO * largest(problem.q)
    if binding.any() and basic.any():
        block = sparse.diags_array(1 / size[binding]) @ F[binding][:, basic]
        normal = sparse.csc_array(block @ block.T + ZERO * sparse.eye_array(block.shape[0]))
        leader[binding] = spsolve(normal, block @ problem.g[basic]) / size[binding]
    return Duals(y, duals, leader)


class Violation:
    """The rows that a step in one variable would violate at (x, y), and what mending them costs.

    A row is mended by moving its y_j towards the bounds that lower its activity. Moving all of
    them frees `relief` of the row, and gives up `q_held` of q·y and `g_held` of g·y.
    """

    def __init__(self, structure: Structure, x: Array, y: Array) -> None:
        problem = structure.problem
        rows, F = problem.follower, problem.follower.on_y
        self.matrix, self.row = rows.matrix, row_index(rows.matrix)
        self.slack = np.maximum(rows.limit - rows.matrix @ np.append(x, y), 0.0)
        row, j = row_index(F), F.indices
        bounds = np.where(F.data > 0, problem.y.lower[j], problem.y.upper[j])
        distance = np.clip(y[j] - bounds, -structure.largest_y[j], structure.largest_y[j])
        self.relief, self.q_held, self.g_held = (
            np.bincount(row, distance * weight, len(rows))
            for weight in (F.data, problem.q[j], problem.g[j])
        )

    def of(self, steps: Array) -> tuple[Array, Array, Array]:
        """Per variable: how many rows its step violates, and the q·y and g·y given up for them."""
        row, column = self.row, self.matrix.indices
        rise = self.matrix.data * steps[column]
        excess = np.where(rise * (1 - ZERO) > self.slack[row], rise - self.slack[row], 0.0)
        share = ratio(excess, np.maximum(self.relief[row], excess))
        violated, q, g = (
            np.bincount(column, terms, len(steps))
            for terms in (excess > 0, share * self.q_held[row], share * self.g_held[row])
        )
        return violated, q, g
