"""One solve: its clock, the replies so far, the incumbent and the bound."""

import time
from collections.abc import Callable
from itertools import islice

import numpy as np

from ..core import tolerances
from ..core.arrays import Array, largest
from ..core.errors import OVERTIME, SolverError
from ..core.problem import Bilevel, Reply
from .follower import Follower
from .result import Notes, Progress
from .structure import Structure

REPLY_SHARE = 0.15  # of the time limit, for one reply in a problem with products
TIMED_REPLIES = 5  # the latest; replies get harder as decisions get better
LATEST_REPLIES = 32  # that a scorer may learn from; older ones are seldom near


class Solve:
    """Steps share it, and change it only through `repair`, `adopt`, `offer` and `prove`.

    The incumbent only improves and the bound only rises, so a step that stops loses nothing.
    """

    def __init__(
        self,
        problem: Bilevel,
        time_limit: float = np.inf,
        wanted_gap: float = 0.0,
        callback: Callable[[Progress], object] | None = None,
    ) -> None:
        self.start = self.improved_at = self.raised_at = time.perf_counter()
        self.allow(time_limit)
        self.limit, self.turn_ends = self.end, np.inf  # `end` may come forward; `limit` stays
        self.given = problem  # against which solutions are checked
        self.restate(problem)
        self.wanted_gap, self.callback, self.notes = wanted_gap, callback, Notes()
        self.replies: dict[bytes, Reply | None] = {}
        self.best: Reply | None = None
        self.bound = -np.inf  # on f·x + g·y; infinite once the problem is proved infeasible
        self._tolerance: tuple[Reply | None, float] = None, 0.0

    def restate(self, problem: Bilevel) -> None:
        """Go on with the same problem under tighter bounds, which keep an optimal solution."""
        self.problem, self.structure = problem, Structure(problem)
        self.follower = Follower(self.structure)

    def allow(self, seconds: float) -> None:
        self.end = time.perf_counter() + min(seconds, 1e9)

    @property
    def deadline(self) -> float:
        return min(self.end, self.turn_ends)

    @property
    def last_moment(self) -> float:
        """The deadline, but later until there is a solution: even the shortest limit gives one."""
        return self.deadline + OVERTIME * (self.best is None)

    @property
    def cost(self) -> float:
        return np.inf if self.best is None else self.best.cost

    @property
    def reply_seconds(self) -> float:
        """How long the next exact reply may be expected to take."""
        return float(np.median(self.notes.reply_seconds[-TIMED_REPLIES:] or 0.0))

    def latest_replies(self) -> list[Reply]:
        return list(filter(None, islice(reversed(self.replies.values()), LATEST_REPLIES)))

    def has_tried(self, x: Array) -> bool:
        is_incumbent = self.best is not None and np.array_equal(self.best.x, x)
        return is_incumbent or x.tobytes() in self.replies

    def repair(self, x: Array) -> Reply | None:
        """The follower's exact reply to x, solved once; it may become the incumbent.

        It may outlast a step's turn, because a reply cut short is worth nothing.
        """
        if self.problem.products:
            if largest(x) > tolerances.MOST_PRICE:
                return None
            x = self.problem.x.snap(np.where(np.abs(x) < tolerances.LEAST_PRICE, 0.0, x))
        if (key := x.tobytes()) not in self.replies:
            deadline = self.end + OVERTIME * (self.best is None)
            if self.problem.products and self.best:  # some prices make a very hard follower
                deadline = min(
                    deadline, time.perf_counter() + REPLY_SHARE * (self.limit - self.start)
                )
            start = time.perf_counter()
            self.replies[key] = self.follower.reply(x, deadline)
            self.notes.reply_seconds.append(time.perf_counter() - start)
            self.offer(self.replies[key])
        return self.replies[key]

    def adopt(self, reply: Reply) -> None:
        """Take up a reply that was solved elsewhere."""
        self.offer(reply)
        self.replies[reply.x.tobytes()] = reply

    def offer(self, reply: Reply | None) -> None:
        """It becomes the incumbent if it is cheaper, and passes the check."""
        if reply is None or reply.cost >= self.cost:
            return
        checked_residual(self.given, reply)
        self.best, self.improved_at = reply, time.perf_counter()
        self.notes.found_by = self.notes.step
        if reply.cost <= self.structure.least_cost:
            self.bound = reply.cost
        self.announce()

    def prove(self, bound: float, precision: float = 0.0) -> None:
        """Nothing that beats the incumbent costs less than `bound`, give or take `precision`."""
        if self.problem.products and bound < -tolerances.MOST_PRICE:  # SCIP's −∞, in a product
            return
        bound = bound if self.closes(bound) else bound - precision
        if np.isfinite(bound) and self.structure.objective_step:  # round up to a possible cost
            step, terms = self.structure.objective_step
            noise = tolerances.step_noise(bound, step, terms)
            bound = max(bound, step * np.ceil((bound - noise) / step))
        if (bound := float(min(bound, self.cost))) > self.bound:
            self.bound, self.raised_at = bound, time.perf_counter()
            self.announce()

    def check_bound(self, bound: float) -> None:
        """Of a relaxation that holds the incumbent. If it is higher, one of the two is wrong."""
        if self.contradicts(bound):
            self.notes.disputed = self.best
            raise SolverError("a relaxation's bound contradicts a verified solution")

    def contradicts(self, bound: float) -> bool:
        return bound > self.cost + tolerances.BOUND_NOISE * max(abs(self.cost), 1)

    def closes(self, bound: float) -> bool:
        """Whether this bound would close the gap, by the formula in tolerances.py."""
        if self.best is None:
            return bound == np.inf
        if self._tolerance[0] is not self.best:  # a tree asks at every node
            self._tolerance = self.best, _gap_tolerance(self.problem, self.best)
        return bool(self.cost - bound <= self._tolerance[1])

    @property
    def closed(self) -> bool:
        return self.closes(self.bound)

    @property
    def done(self) -> bool:
        gap = self.progress.gap if self.wanted_gap else None
        return self.closed or (gap is not None and gap <= self.wanted_gap)

    @property
    def progress(self) -> Progress:
        """In the user's own units and sense."""
        objective, bound = (
            self.problem.reported(cost) if np.isfinite(cost) else None
            for cost in (self.cost, self.cost if self.closed else self.bound)
        )
        gap = None
        if objective is not None and bound is not None:
            gap = abs(objective - bound) / max(abs(objective), 1)
        return Progress(time.perf_counter() - self.start, objective, bound, gap, self.notes.step)

    def announce(self) -> None:
        try:
            if self.callback is not None:
                self.callback(self.progress)
        except Exception as error:
            self.notes.raised_by_callback = error
            raise


def _gap_tolerance(problem: Bilevel, best: Reply) -> float:
    size = float(np.abs(problem.f) @ np.abs(best.x) + np.abs(problem.g) @ np.abs(best.y))
    # A continuous variable at 0 is still only as precise as the solver.
    costs = np.abs(np.append(problem.f[~problem.x.integer], problem.g[~problem.y.integer]))
    size += float(costs[costs > 0].min()) if costs.any() else 0.0
    relative = tolerances.RELATIVE_GAP * size
    return min(relative, tolerances.ABSOLUTE_GAP + tolerances.FINEST_GAP * size)


def checked_residual(problem: Bilevel, reply: Reply) -> float:
    """φ(x) − q·y, once the bounds, the rows and the cost have been checked outside any solver."""
    x, y = reply.x, reply.y
    inside = problem.x.contain(x) and problem.y.contain(y)
    feasible = inside and all(
        problem.meets(rows, x, y) for rows in (problem.leader, problem.follower)
    )
    if not feasible or not np.isclose(reply.cost, problem.f @ x + problem.g @ y):
        raise SolverError("a solution failed its check")
    residual = max(reply.value - float(problem.q @ y), 0.0)
    if residual > tolerances.CONTINUOUS_GAIN * (np.abs(problem.q) @ np.maximum(np.abs(y), 1)):
        raise SolverError("the follower's reply failed the residual check")
    return residual
