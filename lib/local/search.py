"""Improve the incumbent with exact solves, on the moves that a scorer ranks."""

import heapq
import time
from collections.abc import Iterator
from itertools import islice

import numpy as np

from ..bilevel.estimates import Scorer
from ..bilevel.solve import Solve
from ..bilevel.step import Step
from ..core.arrays import Array
from ..core.errors import seconds_left
from ..core.problem import Reply
from ..core.tolerances import sum_error
from .moves import Moves, ranked_moves, strides_for
from .screen import screen_for

PENALTY = 0.12  # of a typical move's change in cost: about eight failed moves outweigh one
PATIENCE = 500  # solves without a gain, after which the other steps use the time better
SEARCH_SECONDS = 2.0  # where the user sets no limit: a wait that still feels quick


class Refinement(Step):
    """The local search as a step. It has new moves whenever any step has found a new reply."""

    name, repeats = "refinement", True

    def __init__(self, score: Scorer) -> None:
        self.score = score
        self.search: LocalSearch | None = None

    def work(self, solve: Solve) -> Iterator[None]:
        self.search = self.search or LocalSearch(solve, self.score)
        while self.search.run(solves=1):
            yield


class LocalSearch:
    """Best first: move on from the cheapest reply, which looks dearer with each move that it tries.

    So a gain is followed at once, and a local optimum is left by way of its best neighbours.
    """

    def __init__(self, solve: Solve, score: Scorer) -> None:
        self.solve, self.problem, self.score = solve, solve.problem, score
        self.frontier: list[tuple[float, int, Reply, Iterator[Array]]] = []
        self.met, self.last_gain, self.changes = 0, 0, [0.0]
        self.screen = screen_for(solve)
        # On a zero-sum knapsack, a decision that no move improves is nearly always optimal.
        self.hasty = solve.follower.quick and solve.structure.zero_sum

    def run(self, solves: float = np.inf, until: float = np.inf) -> bool:
        """At most so many solves, none begun after `until`. False once the moves have run out."""
        solve, last = self.solve, len(self.solve.replies) + solves
        while len(solve.replies) < last and time.perf_counter() < until:
            if solve.done or not self.step() or self.met - self.last_gain > PATIENCE:
                return False
        return True

    def step(self) -> bool:
        """Solve one move, if there is one."""
        solve = self.solve
        for reply in islice(solve.replies.values(), self.met, None):
            self.met += 1
            if reply is not None:
                self.meet(reply)
        while self.frontier:
            seconds_left(solve.deadline)
            key, rank, start, candidates = heapq.heappop(self.frontier)
            if (x := next((x for x in candidates if not solve.has_tried(x)), None)) is None:
                if self.hasty and start.cost <= solve.cost:
                    return False
                continue
            if (reply := solve.repair(x)) is solve.best:
                solve.notes.ranked_gains += 1
            if reply is not None and start.cost != reply.cost < np.inf:
                self.changes.append(abs(reply.cost - start.cost))
            if not self.hasty:
                key += PENALTY * float(np.median(self.changes[-50:])) + 1e-9 * abs(key)
            heapq.heappush(self.frontier, (key, rank, start, candidates))
            return True
        return False

    def meet(self, reply: Reply) -> None:
        """Take up a reply that any step has found."""
        self.solve.offer(reply)
        self.screen.add(reply)
        if reply.cost < self.screen.threshold:
            self.screen.threshold = reply.cost - 100 * sum_error(len(reply.y)) * abs(reply.cost)
            self.last_gain = self.met
        if reply.cost < np.inf:
            heapq.heappush(self.frontier, (reply.cost, self.met, reply, self.candidates(reply)))

    def candidates(self, start: Reply) -> Iterator[Array]:
        """The strides take turns. Nothing is scored before the first candidate is asked for."""
        estimate = self.score(start, self.solve.latest_replies(), self.solve.deadline)
        streams = [
            self.revised(start, ranked_moves(self.solve.structure, start.x, estimate, stride))
            for stride in strides_for(self.problem)
        ]
        while streams:
            seconds_left(self.solve.deadline)
            if (x := next(stream := streams.pop(0), None)) is not None:
                streams.append(stream)
                yield x

    def revised(self, start: Reply, moves: Moves) -> Iterator[Array]:
        """Each move's error is shared out over its steps, by recursive least squares."""
        change, P = moves.change.copy(), np.eye(len(moves.steps))
        for choice in self.screen.passed(moves, change):
            yield (x := self.problem.x.snap(moves.decisions(np.array([choice]))[0]))
            reply, taken = self.solve.replies.get(x.tobytes()), moves.taken[choice]
            cost = np.inf if reply is None else reply.cost
            error = cost - start.cost - change[choice] if cost < np.inf else np.ptp(moves.change)
            gain = P @ taken / (taken @ P @ taken + 1)
            change += moves.taken @ gain * error
            P -= np.outer(gain, taken @ P)
