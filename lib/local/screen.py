"""Known replies reject most moves without a solve, whoever ranks them."""

from collections.abc import Iterator

import numpy as np

from ..bilevel.interdiction import Packing, follower_of
from ..core.problem import Array, Bilevel, Reply, with_rounding
from ..solvers.knapsack import profit_ratio
from .moves import Moves

SHORTLIST = 48  # moves whose replies are guessed at one time
MAX_SHORTLISTS = 60
UNSURE_CHOICE = 8  # where guesses are no bounds, they choose among only so many
MAX_ENTRIES = 2_000_000  # of the decisions × items × rows block in a greedy completion


def screen_for(problem: Bilevel) -> "Screen":
    follower = follower_of(problem)
    if isinstance(follower, Packing) and not problem.coupled:
        return PackingScreen(problem, follower)
    return Screen(problem)


class Screen:
    """Where the objectives oppose, the leader pays at least g·ŷ wherever ŷ stays feasible."""

    def __init__(self, problem: Bilevel) -> None:
        self.problem, self.replies, self.threshold = problem, list[Array](), np.inf

    def add(self, reply: Reply) -> None:
        self.replies.append(reply.y)

    def passed(self, moves: Moves, change: Array) -> Iterator[int]:
        """The moves that may cost less than `threshold`, by least `change` as it stands."""
        problem, applied = self.problem, 0
        own, floor = problem.f @ moves.x + moves.along(problem.f), np.full(len(moves), -np.inf)
        while True:
            if problem.opposition and applied < len(self.replies):
                fresh, applied = np.array(self.replies[applied:]), len(self.replies)
                floor = np.maximum(floor, own + self.least_paid(fresh, moves))
            alive = np.flatnonzero(floor < self.threshold)
            if (choice := self.choose(moves, alive[np.argsort(change[alive])], own, floor)) is None:
                return
            floor[choice] = np.inf
            yield choice

    def least_paid(self, replies: Array, moves: Moves) -> Array:
        rows, paid = self.problem.follower, np.full(len(moves), -np.inf)
        push = rows.on_x[:, moves.variables].toarray() * moves.steps
        rooms = rows.limit - rows.on_x @ moves.x - replies @ rows.on_y.T + 1e-9
        least, most = np.minimum(push, 0).sum(axis=1), np.maximum(push, 0).sum(axis=1)
        for reply, room in zip(replies, rooms, strict=True):
            if (least <= room).all():
                fits = (moves.taken @ push[most > room].T <= room[most > room]).all(axis=1)
                paid[fits] = np.maximum(paid[fits], self.problem.g @ reply)
        return paid

    def choose(self, moves: Moves, ranked: Array, own: Array, floor: Array) -> int | None:
        return int(ranked[0]) if len(ranked) else None


class PackingScreen(Screen):
    """A reply less its blocked items is still feasible, and filled up it is nearly optimal."""

    def __init__(self, problem: Bilevel, follower: Packing) -> None:
        super().__init__(problem)
        self.follower = follower
        self.marks = np.random.default_rng(0).integers(
            2**30, size=len(problem.y)
        )  # to hash replies
        self.gains = np.zeros((0, len(problem.y)))

    def add(self, reply: Reply) -> None:
        super().add(reply)
        self.gains = np.vstack([self.gains, reply.y * (self.problem.q > 0)])

    def least_paid(self, replies: Array, moves: Moves) -> Array:
        totals, lost = map(
            np.array, zip(*map(self.follower.cut, replies * self.problem.g), strict=True)
        )
        return np.asarray(((totals - lost @ moves.x)[:, None] - moves.along(lost)).max(axis=0))

    def choose(self, moves: Moves, ranked: Array, own: Array, floor: Array) -> int | None:
        """From the first shortlist that has one, the move whose guessed reply costs least."""
        for first in range(0, min(len(ranked), SHORTLIST * MAX_SHORTLISTS), SHORTLIST):
            some = ranked[first : first + SHORTLIST]
            guesses = self.guessed_replies(moves.decisions(some))
            cost = own[some] + guesses @ self.problem.g
            opposed = bool(self.problem.opposition)
            # Else a guess is no bound, but one that is a known reply is nearly always right.
            sure = opposed | np.isin(guesses @ self.marks, self.gains @ self.marks)
            floor[some[sure]] = cost[sure]
            left = np.flatnonzero(floor[some] < self.threshold)[
                : None if opposed else UNSURE_CHOICE
            ]
            if len(left):
                return int(some[left[cost[left].argmin()]])
        return None

    def guessed_replies(self, decisions: Array) -> Array:
        """A good reply to each decision: the best known one or the greedy one, then filled up."""
        follower, q = self.follower, self.problem.q
        available = follower.unblocked(decisions) * (q > 0)
        known = self.gains[np.argmax((available * q) @ self.gains.T, axis=1)] * available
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
