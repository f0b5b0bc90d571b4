"""Local search in zero-sum packing, where known replies reject most moves without a solve."""

from collections.abc import Iterator

import numpy as np

from ..bilevel.interdiction import Packing, zero_sum_packing
from ..bilevel.state import State
from ..core.errors import seconds_left
from ..core.problem import Array, Reply, with_rounding
from ..solvers.knapsack import profit_ratio
from .moves import LocalSearch, Scorer

SHORTLIST = 48  # moves whose replies are completed greedily at one time
MAX_SHORTLISTS = 60
MAX_ENTRIES = 2_000_000  # of the decisions × items × rows block in a greedy completion


def local_search(state: State, score: Scorer, solves: int) -> None:
    if state.best is None or state.cost <= state.problem.least_cost:
        return
    if (follower := zero_sum_packing(state.problem)) is None:
        LocalSearch(state, state.best, score).run(solves)
    else:
        ScreenedSearch(state, state.best, score, follower).run(solves)


class ScreenedSearch(LocalSearch):
    """Each known reply stays feasible when its blocked items are dropped, so it bounds φ."""

    def __init__(self, state: State, start: Reply, score: Scorer, follower: Packing) -> None:
        super().__init__(state, start, score)
        self.follower, self.shortlists, self.seen = follower, 0, 0
        self.replies = np.zeros((0, len(self.problem.y)))
        self.totals, self.losses = np.zeros(0), np.zeros((0, len(self.problem.x)))

    def candidates(self) -> Iterator[Array]:
        """Only moves whose lower bound beats the best; of a shortlist, the lowest bound first."""
        yield from self.total_blockade()
        problem, x, kappa = self.problem, self.best.x, self.problem.opposition or 1.0
        variables, moves = self.ranked_moves()
        own = problem.f @ x + moves @ problem.f[variables]
        floor, completed = np.full(len(moves), -np.inf), np.zeros(len(moves), bool)
        alive, applied = np.arange(len(moves)), 0

        def raise_floor(chosen: Array, values: Array) -> None:
            floor[chosen] = np.maximum(floor[chosen], own[chosen] + kappa * values)

        while True:
            seconds_left(self.state.deadline)
            if applied < (known := self.take_new_replies()):
                raise_floor(alive, self.known_values(x, variables, moves[alive], applied))
                applied = known
            if len(alive := np.flatnonzero(floor < self.threshold)) == 0:
                return
            shortlist = alive[:SHORTLIST]
            ready, fresh = shortlist[completed[shortlist]], shortlist[~completed[shortlist]]
            if len(fresh) > len(shortlist) // 2 and self.shortlists < MAX_SHORTLISTS:
                self.shortlists, completed[fresh] = self.shortlists + 1, True
                replies = self.greedy_replies(self.moved(variables, moves[fresh]))
                raise_floor(fresh, replies @ problem.q)
                continue
            choice = min(ready if len(ready) else shortlist, key=lambda move: floor[move])
            floor[choice] = np.inf
            yield self.moved(variables, moves[[choice]])[0]

    def total_blockade(self) -> Iterator[Array]:
        """Where the budget can block all that the follower could use, no search is needed."""
        problem = self.problem
        usable = self.follower.per_blocker(self.follower.reach * (problem.q > 0))
        everything = np.clip(usable > 0, problem.x.lower, problem.x.upper)
        if self.best.value > 0 and problem.meets(problem.leader, everything, 0 * problem.q):
            yield everything

    def take_new_replies(self) -> int:
        """Make a cut of each reply that any step has found since; return how many there are."""
        q, pool = self.problem.q, list(self.state.replies.values())
        for reply in filter(None, pool[self.seen :]):
            total, lost = self.follower.cut(q * reply.y)
            self.replies = np.vstack([self.replies, reply.y * (q > 0)])
            self.totals, self.losses = np.append(self.totals, total), np.vstack([self.losses, lost])
        self.seen = len(pool)
        return len(self.totals)

    def known_values(self, x: Array, variables: Array, moves: Array, since: int) -> Array:
        """The best bound on φ of the replies from `since` on, at x with each move added."""
        losses = self.losses[since:]
        at_x = self.totals[since:] - losses @ x
        return np.asarray((at_x[:, None] - losses[:, variables] @ moves.T).max(axis=0))

    def greedy_replies(self, decisions: Array) -> Array:
        """A good reply to each decision: the best known one or the greedy one, then filled up."""
        follower, q = self.follower, self.problem.q
        available = follower.unblocked(decisions) * (q > 0)
        known = self.replies[np.argmax(self.totals - decisions @ self.losses.T, axis=1)] * available
        if len(decisions) * len(q) * len(follower.capacity) > MAX_ENTRIES:
            return np.asarray(known)
        use, capacity = follower.use.toarray(), with_rounding(follower.capacity)
        units = np.floor(follower.reach) * available
        order = np.argsort(-profit_ratio(q, (1 / np.where(capacity, capacity, 1)) @ use))
        greedy = units[:, order]
        for weight, limit in zip(use[:, order], capacity, strict=True):
            greedy *= np.cumsum(greedy * weight, axis=1) <= limit
        Y = np.concatenate([known, greedy[:, np.argsort(order)]])
        units, active = np.concatenate([units, units]), np.arange(len(Y))
        for _ in range(len(q)):
            fits = Y[active] + 1 <= units[active]
            for weight, limit in zip(use, capacity, strict=True):
                fits &= weight <= (limit - Y[active] @ weight)[:, None]
            active, fits = active[fits.any(axis=1)], fits[fits.any(axis=1)]
            if len(active) == 0:
                break
            Y[active, np.argmax(fits * q, axis=1)] += 1
        first, second = np.split(Y, 2)
        return np.where((first @ q >= second @ q)[:, None], first, second)
