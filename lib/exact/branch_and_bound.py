"""Branch on the leader's integers, with an LP at each node and the exact reply at each leaf.

It wins where few decisions pass the LP, and dense rows make the cuts slow. This is a tree of our
own, because the same search in SCIP's is slower: see docs/bounds.md. Its bounds follow from weak
duality, so they also hold on numbers on which one run of a solver is no proof.
"""

import heapq
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
from scipy import sparse

from ..bilevel.solve import Solve
from ..bilevel.step import Step
from ..bilevel.structure import Structure
from ..bilevel.ties import break_ties, no_tie_is_cheaper
from ..core import tolerances
from ..core.arrays import Array, largest, row_index, row_max
from ..core.errors import seconds_left
from ..core.problem import Variables
from ..cuts.directions import few_decisions
from ..solvers.lp import solve_lp
from ..solvers.presolve import implied_bounds
from .cutoff import cutoff_for
from .unbounded import useful_box

# It gives up where more nodes stay open than so many and a share of those done, or LPs are slow.
FEW_OPEN, OPEN_SHARE, LP_SECONDS = 25, 1 / 3, 1.0
MAX_ENTRIES = 5e6  # open nodes × variables
NOISE = 1e-11  # of a sum's terms: far more than rounding can add to it
PENALTY = 1e4  # for breaking the rows, relative to the largest cost


@dataclass(frozen=True)
class Node:
    box: Array  # lower and upper, on x and y
    least_sum: float  # of the linking variables


class BranchAndBound(Step):
    name, proves, gives_up = "branching", True, True

    def applies(self, structure: Structure) -> bool:
        return structure.integer_linking and not structure.zero_sum

    def work(self, solve: Solve) -> Iterator[None]:
        if (box := useful_box(solve)).finite:
            yield from _best_first(solve, box)


def _best_first(solve: Solve, box: Variables) -> Iterator[None]:
    """`box` is finite, and the linking variables are integers."""
    tree, order = Branching(solve, box), count()
    allowed = np.inf if few_decisions(solve.structure) else FEW_OPEN
    nodes = [(-np.inf, next(order), Node(np.array([box.lower, box.upper]), -np.inf))]
    while nodes and not solve.closes(nodes[0][0]):
        solve.prove(nodes[0][0])
        if len(nodes) > min(allowed := allowed + OPEN_SHARE, MAX_ENTRIES / len(box)):
            return
        yield
        inherited, _, node = heapq.heappop(nodes)
        if (relaxed := tree.relax(node, -np.inf)) is not None:
            bound, node, point = relaxed
            for child in tree.split(node, point):
                heapq.heappush(nodes, (max(bound, inherited), next(order), child))
    solve.prove(np.inf)


class Branching:
    def __init__(self, solve: Solve, box: Variables) -> None:
        """The rows of both levels, then Σ linking x ≥ `least_sum`, then q·y ≥ a value."""
        problem, self.solve, self.integer = solve.problem, solve, box.integer
        self.cost = np.append(problem.f, problem.g)
        self.linking = np.flatnonzero(solve.structure.linking)
        own = [
            np.append(solve.structure.linking, 0 * problem.q),
            np.append(0 * problem.f, problem.q),
        ]
        levels = [problem.leader.matrix, problem.follower.matrix, -sparse.csr_array(own)]
        matrix, size = sparse.vstack(levels, "csr"), np.maximum(abs(box.lower), abs(box.upper))
        self.scale = row_max(row_index(matrix), matrix.data, matrix.shape[0])
        self.scale[self.scale == 0] = 1.0
        self.matrix = sparse.csc_array(sparse.diags_array(1 / self.scale) @ matrix)
        self.limit = np.append(problem.leader.limit, problem.follower.limit)
        self.margin = NOISE * (abs(self.matrix) @ size)
        self.error, self.worst = NOISE * abs(self.cost) @ size, abs(self.cost) @ size + 1

    def relax(self, node: Node, value: float) -> tuple[float, Node, Array] | None:
        """A bound, a smaller node and the LP's point; None if it holds no better solution.

        With any duals π ≥ 0, cost·v ≥ (cost + πᵀA)·v − π·b, so no bound rests on the solver.
        """
        solve, box = self.solve, node.box.copy()
        free = np.flatnonzero(box[0] < box[1])
        limit = np.append(self.limit, [-node.least_sum, -value]) / self.scale
        rows, point = np.flatnonzero(limit < np.inf), np.where(box[0] < box[1], 0.0, box[0])
        limit = (limit + NOISE * abs(limit) + self.margin - self.matrix @ point)[rows]
        matrix = sparse.csr_array(self.matrix[:, free])[rows]
        implied = implied_bounds(matrix, limit, box[:, free], self.integer[free])
        box[:, free] = np.maximum(box[0, free], implied[0]), np.minimum(box[1, free], implied[1])
        if (box[0] > box[1]).any():
            return None

        unit = largest(self.cost)
        deadline = min(time.perf_counter() + LP_SECONDS, solve.last_moment)
        lp = solve_lp(
            np.append(self.cost[free] / unit, PENALTY),  # so that there are always duals
            sparse.hstack([matrix, -np.ones((len(rows), 1))]),
            limit,
            (np.append(box[0, free], 0.0), np.append(box[1, free], np.inf)),
            deadline,
            presolve=False,
        )
        seconds_left(deadline)
        duals, point[free], reduced = 0 * limit, box[0, free], self.cost.copy()
        if lp is not None and lp.values is not None and lp.duals is not None:
            duals, point[free] = unit * lp.duals, lp.values[:-1]
        reduced[free] += duals @ matrix
        bound = float((reduced * box).min(axis=0).sum() - duals @ limit - self.error)
        if solve.closes(bound) or (room := min(solve.cost, self.worst) - bound) < 0:
            return None
        # An integer cannot move so far from its cheaper bound that it costs more than the room.
        dear = self.integer & (abs(reduced) * (box[1] - box[0]) > room)
        play = np.floor(room / abs(reduced[dear]) + 1e-9)
        low, high = box[:, dear]
        box[:, dear] = np.where(reduced[dear] > 0, [low, low + play], [high - play, high])
        return bound, replace(node, box=box), np.clip(point, *box)

    def split(self, node: Node, point: Array) -> list[Node]:
        """In two, on the linking variable that is furthest above its lower bound.

        If none is, that decision is settled, and the rest of the node has a larger sum.
        """
        lower, upper = node.box[:, self.linking]
        raised = point[self.linking] - lower
        if raised.max(initial=0.0) < 1e-6 and node.least_sum <= lower.sum():
            self.settle(node)
            return [replace(node, least_sum=lower.sum() + 1)] * bool((lower < upper).any())
        if (lower == upper).all():
            return []
        i = np.argmax(np.where(lower < upper, raised, -1))
        below, above = node.box.copy(), node.box.copy()
        above[0, self.linking[i]] = lower[i] + max(np.ceil(raised[i] - 1e-6), 1)
        below[1, self.linking[i]] = above[0, self.linking[i]] - 1
        return [replace(node, box=above), replace(node, box=below)]

    def settle(self, node: Node) -> None:
        """The best solution at the node's lowest decision. Often φ alone shows that it is poor."""
        solve, box, follower = self.solve, node.box.copy(), self.solve.follower
        box[1, self.linking], x = box[0, self.linking], box[0, : len(solve.problem.x)] + 0.0
        reply = solve.replies.get(x.tobytes()) or follower.any_reply(x, solve.last_moment)
        if reply is None:
            return
        solve.offer(reply)
        # A reply that passes the check may be a little better than φ.
        doubt = tolerances.CONTINUOUS_GAIN * abs(solve.problem.q) @ (abs(reply.y) + 1)
        may_gain = self.relax(Node(box, -np.inf), reply.value - doubt) is not None
        if may_gain and solve.structure.coupled and solve.best is not None:
            cutoff = cutoff_for(solve)
            may_gain = not no_tie_is_cheaper(follower, reply, cutoff, solve.last_moment)
        if may_gain:
            reply = break_ties(follower, reply, solve.last_moment)
        solve.adopt(reply)
