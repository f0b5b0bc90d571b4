"""What a solve returns."""

from dataclasses import dataclass, field

import numpy as np

from .errors import SolverError
from .follower import Reply
from .problem import Array, Bilevel
from .search import Report

GAP_TOLERANCE = 1e-7  # relative; a closed gap is what `optimal` means


@dataclass
class Progress:
    """A method's findings so far. It writes here as it goes, so a deadline loses nothing."""

    best: Reply | None = None
    bound: float = -np.inf  # proved, on f·x + g·y; infinite if the problem is proved infeasible
    follower_solves: int = 0
    network_cost: float | None = None
    surrogate: Report | None = None
    timings: dict[str, float] = field(default_factory=dict)
    message: str | None = None

    @property
    def cost(self) -> float:
        return np.inf if self.best is None else self.best.cost

    def record(self, reply: Reply | None) -> None:
        self.follower_solves += 1
        if reply is not None and reply.cost < self.cost:
            self.best = reply

    def closed(self, problem: Bilevel) -> bool:
        if self.best is None:
            return self.bound == np.inf
        terms = np.abs(np.append(problem.f * self.best.x, problem.g * self.best.y))
        size = float(terms.sum())
        return self.cost - self.bound <= min(GAP_TOLERANCE * size, 1e-3 + 1e-12 * size)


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
    surrogate: Report | None
    timings: dict[str, float]
    message: str | None  # why the solve stopped early, if a step failed


def conclude(problem: Bilevel, progress: Progress, seconds: float) -> Result:
    """Check the solution once more, outside any solver, and give it the status it has earned."""
    best, closed = progress.best, progress.closed(problem)
    own = None if progress.network_cost is None else problem.reported(progress.network_cost)
    rest = (
        seconds,
        progress.follower_solves,
        own,
        progress.surrogate,
        progress.timings,
        progress.message,
    )
    bound = progress.cost if closed else progress.bound
    proved = problem.reported(bound) if np.isfinite(bound) else None
    if best is None:
        return Result("infeasible" if closed else "unknown", None, proved, None, None, None, *rest)
    inside = problem.x.contain(best.x) and problem.y.contain(best.y)
    levels = (problem.leader, problem.follower)
    if not (inside and all(problem.meets(rows, best.x, best.y) for rows in levels)):
        raise SolverError("the solution failed its final check")
    if progress.bound > best.cost + 1e-5 * max(abs(best.cost), 1):
        raise SolverError("the solver's bound contradicts a verified solution")
    residual = max(best.value - float(problem.q @ best.y), 0.0)
    status = "optimal" if closed else "feasible"
    return Result(status, problem.reported(best.cost), proved, best.x, best.y, residual, *rest)


def gap(objective: float, optimum: float) -> float:
    """For a minimising leader."""
    return (objective - optimum) / max(abs(optimum), 1.0)
