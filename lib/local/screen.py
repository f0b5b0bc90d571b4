"""Known replies reject most moves without a solve, whoever ranks them."""

from collections.abc import Iterator

import numpy as np

from ..bilevel.interdiction import Interdiction
from ..bilevel.mending import MAX_ADDED
from ..bilevel.pool import CutPool
from ..bilevel.solve import Solve
from ..core.arrays import Array
from ..core.errors import seconds_left
from ..core.problem import Reply
from ..core.tolerances import with_rounding
from ..solvers.knapsack import profit_ratio
from .moves import Moves

SHORTLIST = 48  # moves whose replies are guessed at once; that costs about one exact reply
MAX_SHORTLISTS = 60  # a move that ranks lower still is not worth a guess
UNSURE_CHOICE = 8  # where guesses are no bounds, they must not overrule the ranking by more
MAX_ENTRIES = 2_000_000  # decisions × items × rows; more make a guess slower than a solve


def screen_for(solve: Solve) -> Screen:
    interdiction = solve.structure.interdiction
    if interdiction and interdiction.is_packing and not solve.structure.coupled:
        return PackingScreen(solve, interdiction)
    return CutScreen(solve) if solve.structure.mending else Screen(solve)


class Screen:
    """Where the objectives oppose, the leader pays at least g·ŷ wherever ŷ stays feasible."""

    def __init__(self, solve: Solve) -> None:
        self.solve, self.problem = solve, solve.problem
        self.replies, self.threshold = list[Array](), np.inf

    def add(self, reply: Reply) -> None:
        self.replies.append(reply.y)

    def passed(self, moves: Moves, change: Array) -> Iterator[int]:
        """The moves that may cost less than `threshold`, by least `change` as it stands."""
        problem, applied = self.problem, 0
        own = problem.f @ moves.x + moves.along(problem.f)
        floor, guessed = np.full(len(moves), -np.inf), np.zeros(len(moves), bool)
        alive = np.arange(len(moves))
        while True:
            if self.solve.structure.zero_sum and applied < len(self.replies):
                paid = self.least_paid(applied, moves[alive])
                floor[alive] = np.maximum(floor[alive], own[alive] + paid)
                applied = len(self.replies)
            alive = alive[floor[alive] < self.threshold]
            ranked = alive[np.argsort(change[alive], kind="stable")]
            if (choice := self.choose(moves, ranked, own, floor, guessed)) is None:
                return
            floor[choice] = np.inf
            yield choice

    def least_paid(self, first: int, moves: Moves) -> Array:
        """Each move's bound on g·y, from the replies that came from the `first` on."""
        replies = np.array(self.replies[first:])
        rows, paid = self.problem.follower, np.full(len(moves), -np.inf)
        push = rows.on_x[:, moves.variables].toarray() * moves.steps
        rooms = rows.limit - rows.on_x @ moves.x - replies @ rows.on_y.T + 1e-9
        least, most = np.minimum(push, 0).sum(axis=1), np.maximum(push, 0).sum(axis=1)
        for reply, room in zip(replies, rooms, strict=True):
            if (least <= room).all():
                fits = (moves.taken @ push[most > room].T <= room[most > room]).all(axis=1)
                paid[fits] = np.maximum(paid[fits], self.problem.g @ reply)
        return paid

    def choose(
        self, moves: Moves, ranked: Array, own: Array, floor: Array, guessed: Array
    ) -> int | None:
        return int(ranked[0]) if len(ranked) else None


class CutScreen(Screen):
    """A reply still bounds the cost where some of it is blocked."""

    def __init__(self, solve: Solve) -> None:
        super().__init__(solve)
        self.pool = CutPool(solve)

    def least_paid(self, first: int, moves: Moves) -> Array:
        self.pool.update()
        cuts = np.arange(len(self.pool.totals)).reshape(-1, self.pool.blocks)[first:]
        least = self.pool.after_moves(cuts, moves.x, moves.variables, (moves.taken * moves.steps).T)
        return self.solve.structure.kappa * least


class PackingScreen(CutScreen):
    """A reply less its blocked items is still feasible, and filled up it is nearly optimal."""

    def __init__(self, solve: Solve, packing: Interdiction) -> None:
        super().__init__(solve)
        self.packing, q = packing, solve.problem.q
        self.gains = np.zeros((0, len(q)))
        self.marks = np.random.default_rng(0).integers(2**30, size=len(q))  # to hash replies
        self.capacity = with_rounding(packing.capacity, np.diff(packing.use.indptr))
        weight = (1 / np.where(self.capacity, self.capacity, 1)) @ packing.use
        self.order = np.argsort(-profit_ratio(q, weight))
        self.order = self.order[q[self.order] > 0]
        small = SHORTLIST * len(q) * len(self.capacity) <= MAX_ENTRIES
        self.use = packing.use.toarray() if small else None

    def add(self, reply: Reply) -> None:
        super().add(reply)
        self.gains = np.vstack([self.gains, reply.y * (self.problem.q > 0)])

    def choose(
        self, moves: Moves, ranked: Array, own: Array, floor: Array, guessed: Array
    ) -> int | None:
        """From the first shortlist that has one, the move whose guessed reply costs least."""
        for first in range(0, min(len(ranked), SHORTLIST * MAX_SHORTLISTS), SHORTLIST):
            seconds_left(self.solve.deadline)
            some = ranked[first : first + SHORTLIST]
            if not self.solve.structure.zero_sum:
                # A guess is no bound here, but one that is a known reply is nearly always right.
                guesses = self.guessed_replies(moves.decisions(some))
                cost = own[some] + guesses @ self.problem.g
                known = np.isin(guesses @ self.marks, self.gains @ self.marks)
                floor[some[known]] = cost[known]
                left = np.flatnonzero(floor[some] < self.threshold)[:UNSURE_CHOICE]
            else:
                if 2 * len(fresh := some[~guessed[some]]) > len(some):
                    paid = self.guessed_replies(moves.decisions(fresh)) @ self.problem.g
                    floor[fresh], guessed[fresh] = np.maximum(floor[fresh], own[fresh] + paid), True
                cost = np.where(guessed[some], floor[some], np.inf)
                left = np.flatnonzero(floor[some] < self.threshold)
            if len(left):
                return int(some[left[cost[left].argmin()]])
        return None

    def guessed_replies(self, decisions: Array) -> Array:
        """A good reply to each decision: the best known one or the greedy one, then filled up."""
        available, q = self.packing.unblocked(decisions), self.problem.q
        guesses = self.gains[np.argmax((available * q) @ self.gains.T, axis=1)] * available
        if self.use is None:
            return np.asarray(guesses)
        items = self.order[available.sum(axis=0)[self.order] > 0]
        units, q = np.floor(self.solve.structure.largest_y[items]) * available[:, items], q[items]
        rows, greedy = list(zip(self.use[:, items], self.capacity, strict=True)), units.copy()
        for weight, limit in rows:
            greedy *= np.cumsum(greedy * weight, axis=1) <= limit
        Y, units = np.concatenate([guesses[:, items], greedy]), np.concatenate([units, units])
        active = np.arange(len(Y))
        for _ in range(MAX_ADDED):
            packed = Y[active]
            fits: Array = packed + 1 <= units[active]
            for weight, limit in rows:
                fits &= weight <= (limit - packed @ weight)[:, None]
            if not len(some := np.flatnonzero(fits.any(axis=1))):
                break
            active, fits = active[some], fits[some]
            Y[active, np.argmax(fits * q, axis=1)] += 1
        first, second = np.split(Y, 2)
        guesses[:, items] = np.where((first @ q >= second @ q)[:, None], first, second)
        return np.asarray(guesses)
