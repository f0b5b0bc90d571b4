"""What the steps of one solve share, and the result that it returns."""

import time
from dataclasses import dataclass

import numpy as np

from ..core.errors import OVERTIME, SolverError
from ..core.problem import Array, Bilevel, Reply
from .interdiction import follower_of

GAP_TOLERANCE = 1e-7  # relative; a closed gap is what `optimal` means


@dataclass(frozen=True)
class SurrogateReport:
    """What the embedded network did. `binaries` counts its ReLU binaries, not x and y."""

    status: str  # of the surrogate: optimal, core_optimal, time_limit or unverified
    predicted: float
    error: float | None
    binaries: int
    rows: int
    variables: int


@dataclass(frozen=True)
class Result:
    status: str  # optimal, feasible, infeasible or unknown
    objective: float | None
    bound: float | None
    x: Array | None
    y: Array | None
    residual: float | None
    seconds: float
    follower_solves: int
    network_objective: float | None  # of the network's own decision, repaired but not refined
    surrogate: SurrogateReport | None
    timings: dict[str, float]
    message: str | None  # why the solve stopped early, if a step failed


class State:
    """The incumbent, a bound that only rises, and every reply. A step that stops loses nothing."""

    def __init__(self, problem: Bilevel, time_limit: float = np.inf) -> None:
        self.problem, self.start = problem, time.perf_counter()
        self.allow(time_limit)
        self.best: Reply | None = None
        self.bound = -np.inf  # on f·x + g·y; infinite once the problem is proved infeasible
        self.replies: dict[bytes, Reply | None] = {}
        self.network_cost: float | None = None
        self.surrogate: SurrogateReport | None = None
        self.timings: dict[str, float] = {}
        self.message: str | None = None

    def allow(self, seconds: float) -> None:
        self.deadline = time.perf_counter() + min(seconds, 1e9)

    @property
    def cost(self) -> float:
        return np.inf if self.best is None else self.best.cost

    @property
    def last_moment(self) -> float:
        """The deadline, but later until there is a solution: even the shortest limit gives one."""
        return self.deadline + OVERTIME * (self.best is None)

    def has_tried(self, x: Array) -> bool:
        return x.tobytes() in self.replies or (
            self.best is not None and np.array_equal(self.best.x, x)
        )

    def repair(self, x: Array) -> Reply | None:
        """The follower's exact reply to x, solved once; it may become the incumbent."""
        if (key := x.tobytes()) not in self.replies:
            self.replies[key] = follower_of(self.problem).reply(x, self.last_moment)
            self.offer(self.replies[key])
        return self.replies[key]

    def offer(self, reply: Reply | None) -> None:
        if reply is not None and reply.cost < self.cost:
            self.best = reply
            if reply.cost <= self.problem.least_cost:
                self.prove(reply.cost)

    def prove(self, bound: float, precision: float = 0.0) -> None:
        """Nothing that beats the incumbent costs less than `bound`, give or take `precision`."""
        bound = min(bound, self.cost)
        self.bound = max(self.bound, bound if self.closes(bound) else bound - precision)

    def closes(self, bound: float) -> bool:
        if self.best is None:
            return bound == np.inf
        problem, best = self.problem, self.best
        size = float(np.abs(problem.f) @ np.abs(best.x) + np.abs(problem.g) @ np.abs(best.y))
        return self.cost - bound <= min(GAP_TOLERANCE * size, 1e-3 + 1e-12 * size)

    def contradicts(self, bound: float) -> bool:
        return bound > self.cost + 1e-5 * max(abs(self.cost), 1)

    @property
    def closed(self) -> bool:
        return self.closes(self.bound)

    def result(self, problem: Bilevel) -> Result:
        """Check the solution against the problem as it was given, and give it its earned status."""
        best = self.best
        if self.contradicts(self.bound):
            self.bound, self.message = -np.inf, "a bound contradicted the solution, and was dropped"
        bound = self.cost if self.closed else self.bound
        proved = problem.reported(bound) if np.isfinite(bound) else None
        own = None if self.network_cost is None else problem.reported(self.network_cost)
        seconds = time.perf_counter() - self.start
        rest = seconds, len(self.replies), own, self.surrogate, self.timings, self.message
        if best is None:
            status = "infeasible" if self.closed else "unknown"
            return Result(status, None, proved, None, None, None, *rest)
        inside = problem.variables.contain(np.append(best.x, best.y))
        levels = problem.leader, problem.follower
        if not (inside and all(problem.meets(rows, best.x, best.y) for rows in levels)):
            raise SolverError("the solution failed its final check")
        residual = max(best.value - float(problem.q @ best.y), 0.0)
        if residual > 1e-6 * (np.abs(problem.q) @ np.maximum(np.abs(best.y), 1)):
            raise SolverError("the follower's reply failed the residual check")
        status = "optimal" if self.closed else "feasible"
        return Result(status, problem.reported(best.cost), proved, best.x, best.y, residual, *rest)


def gap(objective: float, optimum: float) -> float:
    """For a minimising leader."""
    return (objective - optimum) / max(abs(optimum), 1.0)
