"""What the steps of one solve share."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

import numpy as np

from ..core.errors import (
    OVERTIME,
    InputError,
    OutOfTime,
    SolverError,
    Unbounded,
    describe,
    timed,
)
from ..core.problem import Array, Bilevel, Reply
from .audit import better_known_reply
from .interdiction import follower_of
from .pool import CutPool
from .result import INTERRUPTED, Progress, Result, SurrogateReport

GAP_TOLERANCE = 1e-7  # relative; a closed gap is what `optimal` means
DOUBT = 1e-5  # relative; a bound this near a possible cost is not rounded up past it
AUDIT_SECONDS = 0.3  # that the second opinion gets at least, even past the time limit


class State:
    """The incumbent, a bound that only rises, and every reply. A step that stops loses nothing."""

    def __init__(
        self,
        problem: Bilevel,
        time_limit: float = np.inf,
        wanted_gap: float = 0.0,
        callback: Callable[[Progress], object] | None = None,
    ) -> None:
        self.problem, self.wanted_gap, self.callback = problem, wanted_gap, callback
        self.start = self.gained = time.perf_counter()
        self.allow(time_limit)
        self.limit, self.turn_ends = self.end, np.inf  # `end` may come forward; `limit` stays
        self.best: Reply | None = None
        self.audited: Reply | None = None
        self.confirmed = False  # whether a second opinion on that reply came in time
        self.disputed: Reply | None = None  # by a relaxation's bound
        self.bound = -np.inf  # on f·x + g·y; infinite once the problem is proved infeasible
        self.unbounded = False
        self.replies: dict[bytes, Reply | None] = {}
        self.doing, self.found_by = "", ""
        self.network_cost: float | None = None
        self.model: str | None = None
        self.surrogate: SurrogateReport | None = None
        self.timings: dict[str, float] = {}
        self.message: str | None = None
        self.failure: Exception | None = None
        self.raised_by_callback: Exception | None = None

    def allow(self, seconds: float) -> None:
        self.end = time.perf_counter() + min(seconds, 1e9)

    @property
    def deadline(self) -> float:
        return min(self.end, self.turn_ends)

    @property
    def last_moment(self) -> float:
        """The deadline, but later until there is a solution: even the shortest limit gives one."""
        return self.deadline + OVERTIME * (self.best is None)

    @contextmanager
    def step(self, name: str, seconds: float = np.inf) -> Iterator[None]:
        """Credit the block with what is found in it. If it fails or overruns, only it ends."""
        self.doing, self.turn_ends = name, time.perf_counter() + seconds
        try:
            with self.surviving(name), timed(self.timings, name):
                yield
        finally:
            self.turn_ends = np.inf

    @contextmanager
    def surviving(self, name: str) -> Iterator[None]:
        """Note a failure and go on, unless it is a verdict or the user's to handle."""
        try:
            with suppress(OutOfTime):
                yield
        except Exception as error:
            if isinstance(error, InputError | Unbounded) or error is self.raised_by_callback:
                raise
            self.message, self.failure = f"{name} stopped early: {describe(error)}", error

    @cached_property
    def cuts(self) -> CutPool:
        return CutPool(self.problem, self.replies)

    @property
    def cost(self) -> float:
        return np.inf if self.best is None else self.best.cost

    def has_tried(self, x: Array) -> bool:
        return x.tobytes() in self.replies or (
            self.best is not None and np.array_equal(self.best.x, x)
        )

    def repair(self, x: Array) -> Reply | None:
        """The follower's exact reply to x, solved once; it may become the incumbent.

        It may outlast a step's turn, because a reply cut short is worth nothing.
        """
        if (key := x.tobytes()) not in self.replies:
            deadline = self.end + OVERTIME * (self.best is None)
            self.replies[key] = follower_of(self.problem).reply(x, deadline)
            self.offer(self.replies[key])
        return self.replies[key]

    def adopt(self, reply: Reply) -> None:
        """Take up a reply that was solved elsewhere."""
        self.replies[reply.x.tobytes()] = reply
        self.offer(reply)

    def offer(self, reply: Reply | None) -> None:
        if reply is not None and reply.cost < self.cost:
            self.best, self.found_by, self.gained = reply, self.doing, time.perf_counter()
            if reply.cost <= self.problem.least_cost:
                self.bound = reply.cost
            self.announce()

    def prove(self, bound: float, precision: float = 0.0) -> None:
        """Nothing that beats the incumbent costs less than `bound`, give or take `precision`."""
        bound = bound if self.closes(bound) else bound - precision
        if np.isfinite(bound) and self.problem.cost_grid:
            step, terms = self.problem.cost_grid
            doubt = DOUBT * (step + abs(bound)) + GAP_TOLERANCE * terms
            bound = max(bound, step * np.ceil((bound - doubt) / step))
        if (bound := float(min(bound, self.cost))) > self.bound:
            self.bound = bound
            self.announce()

    def announce(self) -> None:
        try:
            if self.callback is not None:
                self.callback(self.progress)
        except Exception as error:
            self.raised_by_callback = error
            raise

    def closes(self, bound: float) -> bool:
        if self.best is None:
            return bound == np.inf
        problem, best = self.problem, self.best
        size = float(np.abs(problem.f) @ np.abs(best.x) + np.abs(problem.g) @ np.abs(best.y))
        # A continuous variable at 0 is still only as precise as the solver.
        loose = np.abs(np.append(problem.f, problem.g))[~problem.variables.integer]
        size += float(loose[loose > 0].min()) if loose.any() else 0.0
        return bool(self.cost - bound <= min(GAP_TOLERANCE * size, 1e-3 + 1e-12 * size))

    def contradicts(self, bound: float) -> bool:
        return bound > self.cost + 1e-5 * max(abs(self.cost), 1)

    def check_bound(self, bound: float) -> None:
        """Of a relaxation that holds the incumbent. If it is higher, one of the two is wrong."""
        if self.contradicts(bound):
            self.disputed = self.best
            raise SolverError("a relaxation's bound contradicts a verified solution")

    def audit(self) -> bool:
        """Get a second opinion on the incumbent's reply. Returns whether a reply was corrected.

        An incumbent that is in doubt, and that no second opinion clears in time, is withdrawn.
        A proof may take up to the time limit for this, and a mere solution as long as it took.
        """
        now, corrected = time.perf_counter(), False
        wanted = np.inf if self.closed else 2 * now - self.start
        deadline = max(min(wanted, self.limit), now + AUDIT_SECONDS)
        if self.message == INTERRUPTED:
            deadline = now
        while (best := self.best) is not None and best is not self.audited:
            self.doing, verdict = "audit", None
            with timed(self.timings, "audit"):
                rival = better_known_reply(self.problem, best, filter(None, self.replies.values()))
                with suppress(Exception):  # a failure leaves the reply unconfirmed
                    verdict = follower_of(self.problem).second_opinion(best, rival, deadline)
            in_doubt = rival is not None or best is self.disputed or self.contradicts(self.bound)
            self.audited, self.confirmed = verdict or best, verdict is not None
            if verdict is not best and (verdict or in_doubt):
                self._replace(best, verdict)
                corrected |= verdict is not None
        return corrected

    def _replace(self, wrong: Reply, right: Reply | None) -> None:
        """The bound stays valid, because it never rose above the wrong reply's cost."""
        self.replies = {key: reply for key, reply in self.replies.items() if reply is not wrong}
        vars(self).pop("cuts", None)
        self.best, self.failure = None, None
        if self.message != INTERRUPTED:
            self.message = None if right else "a solution was contradicted, and was withdrawn"
        if right is not None:
            self.replies[right.x.tobytes()] = right
        if self.network_cost == wrong.cost:
            self.network_cost = right.cost if right and right.cost < np.inf else None
        self.offer(min(filter(None, self.replies.values()), key=lambda r: r.cost, default=None))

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
        return Progress(time.perf_counter() - self.start, objective, bound, gap, self.doing)

    def result(self, problem: Bilevel) -> Result:
        """Check the solution against the problem as it was given, and give it its earned status."""
        if self.unbounded:
            self.best, self.bound = None, -np.inf
        self.audit()
        if self.contradicts(self.bound):
            self.bound, self.message = -np.inf, "a bound contradicted the solution, and was dropped"
        best, progress = self.best, self.progress
        if best is None:
            status = "infeasible" if self.closed else "unbounded" if self.unbounded else "unknown"
            if status == "unknown" and self.failure:
                raise self.failure
        else:
            status = "optimal" if self.closed and self.confirmed else "feasible"
            if self.closed and status == "feasible":
                self.message = self.message or "no second solver confirmed the follower's reply"
        own = None if self.network_cost is None else problem.reported(self.network_cost)
        return Result(
            status,
            progress.objective,
            progress.bound,
            progress.gap,
            x=None if best is None else best.x,
            y=None if best is None else best.y,
            x_names=problem.x_names,
            y_names=problem.y_names,
            residual=None if best is None else _checked_residual(problem, best),
            seconds=progress.seconds,
            follower_solves=len(self.replies),
            found_by=None if best is None else self.found_by,
            network_objective=own,
            model=self.model,
            surrogate=self.surrogate,
            timings=self.timings,
            message=self.message,
        )


def _checked_residual(problem: Bilevel, reply: Reply) -> float:
    inside = problem.variables.contain(np.append(reply.x, reply.y))
    levels = problem.leader, problem.follower
    if not (inside and all(problem.meets(rows, reply.x, reply.y) for rows in levels)):
        raise SolverError("the solution failed its final check")
    residual = max(reply.value - float(problem.q @ reply.y), 0.0)
    if residual > 1e-6 * (np.abs(problem.q) @ np.maximum(np.abs(reply.y), 1)):
        raise SolverError("the follower's reply failed the residual check")
    return residual
