"""Cheap replies: good ones with no proof, for a search that exact ones would starve.

On a 0-1 packing they are feasible, by tabu search where the rows are conflicts between items, and
else by a beam search. On any other follower they solve its LP relaxation.
"""

from contextlib import suppress
from functools import cached_property

import numpy as np
from scipy import sparse

from ..bilevel.follower import Follower
from ..bilevel.solve import Solve
from ..core.arrays import Array, Sparse, row_index
from ..core.errors import seconds_left
from ..core.problem import Reply
from ..solvers.knapsack import TooManyStates, solve_knapsack
from ..solvers.packing import solve_packing
from ..solvers.tabu import heavy_independent_set

STARTS, STEPS = 8, 50  # of the tabu search: the best known replies, and its moves from each
BEAM = 200
THOROUGH = 10  # times the effort, for a decision that looks like the best so far
MAX_CONFLICTS = 1_000_000


class CheapSolve(Solve):
    """The `exact` solve's problem and clock, with cheap replies. Its incumbent is only a guess.

    A search seeks out the decisions at which a heuristic reply is weakest: the winner's curse. So
    one that would give a new incumbent is made again with more effort, as `doubt` does later.
    """

    def __init__(self, exact: Solve) -> None:
        super().__init__(exact.problem)
        self.exact, self.structure, self.follower = exact, exact.structure, exact.follower
        self.notes, self.cheap = exact.notes, CheapFollower(exact.follower)

    @property
    def deadline(self) -> float:
        return self.exact.deadline

    def repair(self, x: Array) -> Reply | None:
        if (key := x.tobytes()) not in self.replies:
            seconds_left(self.deadline)
            reply = self.replies[key] = self.cheap.reply(x, self.deadline)
            if reply and reply.cost < self.cost:
                self.doubt(reply)
            self.offer(self.replies[key])
        return self.replies[key]

    def offer(self, reply: Reply | None) -> None:
        if reply and reply.cost < self.cost:
            self.best = reply

    def doubt(self, reply: Reply) -> None:
        if self.cheap.is_heuristic:
            again = self.cheap.reply(reply.x, self.deadline, THOROUGH)
            if again and again.value > reply.value:
                self._replace(again)

    def adopt(self, reply: Reply) -> None:
        """Take up an exact reply. Costs under the LP compare fairly only with one another."""
        if self.cheap.is_heuristic:
            self.cheap.remember(reply.y)
            self._replace(reply)
        else:
            self.repair(reply.x)

    def _replace(self, reply: Reply) -> None:
        self.replies[reply.x.tobytes()] = reply
        self.best = next(iter(self.cheapest_first()), None)

    def cheapest_first(self) -> list[Reply]:
        found = (reply for reply in self.replies.values() if reply and reply.cost < np.inf)
        return sorted(found, key=lambda reply: reply.cost)


class CheapFollower:
    def __init__(self, follower: Follower) -> None:
        self.follower, self.problem = follower, follower.problem
        found = follower.structure.interdiction
        self.packing = found if found and found.is_binary_packing else None
        self.known = np.zeros((STARTS, len(self.problem.y)), np.float32)  # replies, for tabu search
        self.rng = np.random.default_rng(0)

    @property
    def is_heuristic(self) -> bool:
        if self.packing is None:
            return False
        return self.conflicts is not None or self.packing.few_rows is not None

    def reply(self, x: Array, deadline: float, effort: int = 1) -> Reply | None:
        y = self._packed(x, deadline, effort)
        if y is None and (lp := self.follower.relaxation.at(x, deadline, warm=True)):
            y = lp.y
        return None if y is None else self.follower.with_cost(x, y, float(self.problem.q @ y))

    def remember(self, y: Array) -> None:
        if self.conflicts is not None:
            self.known = np.vstack([self.known, y], dtype=np.float32)

    def _packed(self, x: Array, deadline: float, effort: int) -> Array | None:
        if (packing := self.packing) is None:
            return None
        profit = self.problem.q * self.follower.structure.largest_y * packing.unblocked(x)
        beam = effort * BEAM
        if packing.is_knapsack:
            return solve_knapsack(profit, packing.weight, packing.capacity.sum(), deadline, beam)
        if self.conflicts is not None:
            starts = self.known[np.argsort(-self.known @ profit.astype(np.float32))[:STARTS]]
            y = heavy_independent_set(self.conflicts, profit, starts, effort * STEPS, self.rng)
            if not (starts == y).all(axis=1).any():
                self.remember(y)
            return y
        with suppress(TooManyStates):
            if packing.few_rows is not None:
                return solve_packing(profit, packing.few_rows, packing.capacity, deadline, beam)
        return None

    @cached_property
    def conflicts(self) -> Sparse | None:
        """Which items share a row, if no row has room for two of its items."""
        if self.packing is None or self.packing.is_knapsack:
            return None
        use = self.packing.use
        two_fit = 2 * use.data <= self.packing.capacity[row_index(use)]
        if two_fit.any() or (np.diff(use.indptr).astype(float) ** 2).sum() > MAX_CONFLICTS:
            return None
        shared = sparse.triu(use.T @ use, 1) != 0
        return sparse.csr_array(shared + shared.T, dtype=np.float32)
