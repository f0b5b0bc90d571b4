"""The decisions next to a reply's, in the order of a scorer's estimates."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations

import numpy as np
from scipy import sparse

from ..bilevel.estimates import Estimate, Scorer, in_turns
from ..bilevel.follower import Follower
from ..bilevel.sensitivity import Violation, duals_near
from ..bilevel.structure import Structure
from ..core.arrays import Array, Sparse
from ..core.problem import Bilevel, Reply
from ..core.tolerances import with_rounding
from ..solvers.knapsack import fractional_knapsack

# Steps taken at once: among how many of the best. Each size then has a thousand moves or two.
MOVE_SIZES = {1: 40, 2: 40, 3: 20, 4: 16}
STRIDES = (0.4, 0.15, 0.05, 0.015)  # of a typical range, coarse to fine, where x is not binary


def dual_scorer(follower: Follower) -> Scorer:
    """Hand-made: LP duals at the reply, less the gains of steps that leave that reply feasible."""
    problem = follower.problem
    column_sums = problem.follower.on_x.T @ np.ones(len(problem.follower))

    def score(reply: Reply, latest: Sequence[Reply], deadline: float) -> Estimate:
        slopes = -duals_near(follower, reply.x, deadline).leader @ problem.follower.on_x
        violation = Violation(follower.structure, reply.x, reply.y)

        def estimate(variables: Array, steps: Array, moves: Sparse) -> Array:
            change = slopes[variables] * steps
            matters = column_sums[variables] * steps < 0  # the step loosens the follower's rows
            for side in (steps > 0, steps < 0):
                one_way = np.bincount(variables[side], steps[side], len(problem.variables))
                matters |= side & (violation.of(one_way)[0][variables] > 0)
            return np.asarray(moves @ (problem.f[variables] * steps + change * matters))

        return estimate

    return score


@cache
def _subsets(count: int) -> Array:
    """0-1 rows over `count` steps."""
    blocks = [np.zeros((0, count))]
    for size, among in MOVE_SIZES.items():
        chosen = np.array(list(combinations(range(min(among, count)), size)), int)
        blocks.append(np.eye(count)[chosen.reshape(-1, size)].sum(axis=1))
    return np.concatenate(blocks)


@dataclass(frozen=True)
class Moves:
    """Each row of `taken` is a move, which takes some of the `steps` of the `variables`."""

    x: Array
    variables: Array
    steps: Array
    taken: Array
    change: Array  # as estimated, ascending

    def __len__(self) -> int:
        return len(self.taken)

    def __getitem__(self, chosen: Array) -> Moves:
        return Moves(self.x, self.variables, self.steps, self.taken[chosen], self.change[chosen])

    def along(self, weights: Array) -> Array:
        """Each move's change in weights·x."""
        return np.asarray((weights[..., self.variables] * self.steps) @ self.taken.T)

    def decisions(self, chosen: Array) -> Array:
        decisions = np.tile(self.x, (len(chosen), 1))
        np.add.at(decisions.T, self.variables, (self.taken[chosen] * self.steps).T)
        return decisions


def strides_for(problem: Bilevel) -> tuple[float, ...]:
    box = problem.x
    return STRIDES if (box.upper - box.lower > 2 * box.integer).any() else STRIDES[:1]


def ranked_moves(structure: Structure, x: Array, estimate: Estimate, stride: float) -> Moves:
    """Combinations of the best steps that some y could go with, row by row."""
    variables, steps = _best_steps(structure, x, estimate, stride)
    taken = _subsets(len(steps))
    first, second = np.nonzero(np.triu(variables[:, None] == variables, 1))
    taken = taken[~(taken[:, first] * taken[:, second]).any(axis=1)] if len(first) else taken
    on_x, limit = structure.rows_on_x
    block = on_x[:, variables].toarray() * steps
    room = with_rounding(limit, np.diff(on_x.indptr)) - on_x @ x
    for row in np.flatnonzero(np.maximum(block, 0).sum(axis=1) > room):
        taken = taken[taken @ block[row] <= room[row]]
    change = estimate(variables, steps, taken)
    order = np.argsort(change, kind="stable")
    return Moves(x, variables, steps, taken[order], change[order])


def _best_steps(
    structure: Structure, x: Array, estimate: Estimate, stride: float
) -> tuple[Array, Array]:
    """Up and down in turns, by their reduced cost under the budget."""
    box, budget = structure.problem.x, structure.budget
    span = box.upper - box.lower
    size, paid = stride * span, budget.cost * span > 0
    if paid.any():  # steps that cost the same can be traded for one another
        size[paid] = stride * np.median((budget.cost * span)[paid]) / budget.cost[paid]
    up, down = (
        np.minimum(np.where(box.integer, np.maximum(whole(size), 1), size), room)
        for whole, room in ((np.floor, box.upper - x), (np.ceil, x - box.lower))
    )
    steps = np.append(up, -down)
    variables, steps = np.flatnonzero(steps) % len(x), steps[steps != 0]
    change = estimate(variables, steps, sparse.eye_array(len(steps), format="csr"))
    slopes = np.bincount(variables, change * np.sign(steps), len(x)) / np.maximum(up + down, 1e-300)
    _, dual = fractional_knapsack(-slopes * span, budget.cost * span, budget.limit)
    order = np.argsort(change + dual * budget.cost[variables] * steps, kind="stable")
    best = in_turns(order, steps > 0)[: max(MOVE_SIZES.values())]
    return variables[best], steps[best]
