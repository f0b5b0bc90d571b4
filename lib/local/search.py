"""Improve the incumbent with exact solves, on the moves that a scorer ranks."""

import heapq
import time
from collections.abc import Iterator
from itertools import islice

import numpy as np

from ..bilevel.interdiction import follower_of
from ..bilevel.state import State
from ..core.errors import seconds_left
from ..core.problem import Array, Reply, sum_error
from .moves import Moves, Scorer, ranked_moves, strides_for
from .screen import screen_for

DOUBT = 0.12  # of a typical move's change in cost
LEAST_SOLVES, SEARCH_SECONDS = 31, 2.0  # where the user sets no limit
PATIENCE = 500  # solves without a gain


class LocalSearch:
    """Best first: move on from the cheapest reply, which looks dearer with each move that it tries.

    So a gain is followed at once, and a local optimum is left by way of its best neighbours.
    """

    def __init__(self, state: State, score: Scorer) -> None:
        self.state, self.problem, self.score = state, state.problem, score
        self.frontier: list[tuple[float, int, Reply, Iterator[Array]]] = []
        self.met, self.last_gain, self.changes = 0, 0, [0.0]
        self.screen = screen_for(state)
        # On a zero-sum knapsack, a decision that no move improves is nearly always optimal.
        self.hasty = follower_of(self.problem).quick and self.problem.opposition

    def run(self, solves: float = np.inf, until: float = np.inf) -> bool:
        """At most so many solves, none begun after `until`. False once the moves have run out."""
        state, last = self.state, len(self.state.replies) + solves
        while len(state.replies) < last and time.perf_counter() < until:
            if state.done or not self.step() or self.met - self.last_gain > PATIENCE:
                return False
        return True

    def step(self) -> bool:
        """Solve one move, if there is one."""
        state = self.state
        for reply in islice(state.replies.values(), self.met, None):
            self.met += 1
            if reply is not None:
                self.meet(reply)
        while self.frontier:
            seconds_left(state.deadline)
            key, rank, start, candidates = heapq.heappop(self.frontier)
            if (x := next((x for x in candidates if not state.has_tried(x)), None)) is None:
                if self.hasty and start.cost <= state.cost:
                    return False
                continue
            reply = state.repair(x)
            if reply is not None and start.cost != reply.cost < np.inf:
                self.changes.append(abs(reply.cost - start.cost))
            if not self.hasty:
                key += DOUBT * float(np.median(self.changes[-50:])) + 1e-9 * abs(key)
            heapq.heappush(self.frontier, (key, rank, start, candidates))
            return True
        return False

    def meet(self, reply: Reply) -> None:
        """Take up a reply that any step has found."""
        self.state.offer(reply)
        self.screen.add(reply)
        if reply.cost < self.screen.threshold:
            self.screen.threshold = reply.cost - 100 * sum_error(len(reply.y)) * abs(reply.cost)
            self.last_gain = self.met
        if reply.cost < np.inf:
            heapq.heappush(self.frontier, (reply.cost, self.met, reply, self.candidates(reply)))

    def candidates(self, start: Reply) -> Iterator[Array]:
        """The strides take turns. Nothing is scored before the first candidate is asked for."""
        estimate = self.score(start, self.state.deadline)
        streams = [
            self.revised(start, ranked_moves(self.problem, start.x, estimate, stride))
            for stride in strides_for(self.problem)
        ]
        while streams:
            seconds_left(self.state.deadline)
            if (x := next(stream := streams.pop(0), None)) is not None:
                streams.append(stream)
                yield x

    def revised(self, start: Reply, moves: Moves) -> Iterator[Array]:
        """Each move's error is shared out over its steps, by recursive least squares."""
        change, P = moves.change.copy(), np.eye(len(moves.steps))
        for choice in self.screen.passed(moves, change):
            yield (x := self.problem.x.snap(moves.decisions(np.array([choice]))[0]))
            reply, taken = self.state.replies.get(x.tobytes()), moves.taken[choice]
            cost = np.inf if reply is None else reply.cost
            error = cost - start.cost - change[choice] if cost < np.inf else np.ptp(moves.change)
            gain = P @ taken / (taken @ P @ taken + 1)
            change += moves.taken @ gain * error
            P -= np.outer(gain, taken @ P)
