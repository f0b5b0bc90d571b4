"""What a reply and the LP relaxation say about the decisions next to it, with no learning."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from ..core.problem import Array, Bilevel, largest, row_index, row_max
from .interdiction import follower_of

NUDGE = 1e-3  # towards the box's centre: on a bound, the duals are not unique
ZERO = 1e-7  # relative


@dataclass(frozen=True)
class Duals:
    """Of the follower's LP relaxation at one decision."""

    y: Array
    follower: Array  # π: what a unit of room in each row adds to q·y
    leader: Array  # λ: what it adds to g·y, while the LP keeps its basis


def duals_near(problem: Bilevel, x: Array, deadline: float) -> Duals:
    """All zeros where the LP has no optimum."""
    follower, centre = follower_of(problem), (problem.x.lower + problem.x.upper) / 2
    solved = follower.prices(x + NUDGE * (centre - x), deadline) or follower.prices(x, deadline)
    return duals_from(problem, *(solved or (np.zeros(len(problem.follower)), 0 * problem.q)))


def duals_from(problem: Bilevel, prices: Array, y: Array) -> Duals:
    """λ solves Fᵀλ = g on the basic variables and the priced rows, by least squares."""
    if problem.opposition:
        return Duals(y, prices, problem.opposition * prices)
    F, leader = problem.follower.on_y, np.zeros(len(prices))
    size = row_max(row_index(F), F.data, len(prices))
    priced = prices * size > ZERO * largest(problem.q)
    basic = np.abs(problem.q - prices @ F) <= ZERO * largest(problem.q)
    if priced.any() and basic.any():
        block = sparse.diags_array(1 / size[priced]) @ F[priced][:, basic]
        normal = sparse.csc_array(block @ block.T + ZERO * sparse.eye_array(block.shape[0]))
        leader[priced] = spsolve(normal, block @ problem.g[basic]) / size[priced]
    return Duals(y, prices, leader)


class Strain:
    """How hard a step in one variable, of either level, presses on a point (x, y)."""

    def __init__(self, problem: Bilevel, x: Array, y: Array) -> None:
        rows, F = problem.follower, problem.follower.on_y
        self.matrix, self.row = rows.matrix, row_index(rows.matrix)
        self.slack = np.maximum(rows.limit - rows.matrix @ np.append(x, y), 0.0)
        # Each y_j can retreat towards the bound that relieves a row.
        row, j = row_index(F), F.indices
        ends = np.where(F.data > 0, problem.y.lower[j], problem.y.upper[j])
        reach = follower_of(problem).reach[j]
        retreat = np.clip(y[j] - ends, -reach, reach)
        self.relief, self.q_held, self.g_held = (
            np.bincount(row, retreat * weight, len(rows))
            for weight in (F.data, problem.q[j], problem.g[j])
        )

    def of(self, steps: Array) -> tuple[Array, Array, Array]:
        """Per variable: the rows that its step breaks, and the q·y and g·y that must retreat."""
        row, column = self.row, self.matrix.indices
        push = self.matrix.data * steps[column]
        excess = np.where(push * (1 - ZERO) > self.slack[row], push - self.slack[row], 0.0)
        share = excess / np.maximum(np.maximum(self.relief[row], excess), 1e-300)
        broken, q, g = (
            np.bincount(column, terms, len(steps))
            for terms in (excess > 0, share * self.q_held[row], share * self.g_held[row])
        )
        return broken, q, g
