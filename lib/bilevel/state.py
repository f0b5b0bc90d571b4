"""What the steps of one solve share."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

import numpy as np

from ..core.errors import OVERTIME, OutOfTime, SolverError, describe, timed
from ..core.problem import Array, Bilevel, Reply
from .interdiction import follower_of
from .pool import CutPool
from .result import Progress, Result, SurrogateReport

GAP_TOLERANCE = 1e-7  # relative; a closed gap is what `optimal` means
DOUBT = 1e-5  # relative; a bound this near a possible cost is not rounded up past it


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
        self.turn_ends = np.inf
        self.best: Reply | None = None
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
            with suppress(OutOfTime), timed(self.timings, name):
                yield
        except (SolverError, OSError, MemoryError) as error:
            self.message, self.failure = f"{name} stopped early: {describe(error)}", error
        finally:
            self.turn_ends = np.inf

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
        if self.callback is not None:
            self.callback(self.progress)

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
        if self.contradicts(self.bound):
            self.bound, self.message = -np.inf, "a bound contradicted the solution, and was dropped"
        best, progress = self.best, self.progress
        if best is None:
            status = "infeasible" if self.closed else "unbounded" if self.unbounded else "unknown"
            if status == "unknown" and self.failure:
                raise self.failure
        else:
            status = "optimal" if self.closed else "feasible"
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
