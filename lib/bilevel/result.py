"""What a solve tells its user."""

from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.problem import Bilevel, Reply

INTERRUPTED = "interrupted"


@dataclass(frozen=True)
class SurrogateReport:
    """What the embedded network did. `binaries` counts its ReLU binaries, not x and y."""

    status: str  # of the surrogate: optimal, core_optimal, time_limit or unverified
    predicted: float
    error: float | None
    binaries: int
    rows: int
    variables: int


@dataclass
class Notes:
    """What a solve records on its way, for the audit and for its result."""

    step: str = ""  # the one that is running
    found_by: str = ""
    timings: dict[str, float] = field(default_factory=dict)
    network_cost: float | None = None  # of the network's own decision
    taken_over: int = 0  # replies, from an earlier solve
    reply_seconds: list[float] = field(default_factory=list)  # of each exact reply
    ranked_gains: int = 0  # moves of a local search that gave a new best
    model: str | None = None
    surrogate: SurrogateReport | None = None
    unbounded: bool = False
    message: str | None = None
    failure: Exception | None = None
    raised_by_callback: Exception | None = None
    disputed: Reply | None = None  # by a relaxation's bound
    audited: Reply | None = None
    confirmed: bool = False  # whether a second opinion on that reply came in time


@dataclass(frozen=True)
class Progress:
    """A better solution or bound, and the step that gave it."""

    seconds: float
    objective: float | None
    bound: float | None
    gap: float | None
    step: str

    def __str__(self) -> str:
        figures = f"objective {number(self.objective)}  bound {number(self.bound)}"
        return f"{self.seconds:7.2f} s  {figures}  gap {percent(self.gap)}  {self.step}"


@dataclass(frozen=True)
class Alternative:
    objective: float
    x: Array
    y: Array

    def __getitem__(self, key: str) -> Any:
        """As in the JSON object."""
        return vars(self)[key]


@dataclass(frozen=True)
class Findings:
    """What a solve of one problem leaves to a later solve."""

    problem: Bilevel
    replies: list[Reply]  # the cheapest first
    bound: float


@dataclass
class Memory:
    findings: list[Findings] = field(default_factory=list)
    pulp_names: dict[tuple[int, str], str] = field(default_factory=dict)  # PuLP's can collide
    rows_at_risk: str = ""  # the leader's rows that another optimal reply breaks


@dataclass(frozen=True, repr=False)
class Result:
    status: str  # optimal, feasible, infeasible, unbounded or unknown
    objective: float | None
    bound: float | None
    gap: float | None
    x: Array | None
    y: Array | None
    x_names: tuple[str, ...]
    y_names: tuple[str, ...]
    residual: float | None
    seconds: float
    follower_solves: int
    found_by: str | None
    network_objective: float | None  # of the network's own decision, repaired but not refined
    model: str | None
    surrogate: SurrogateReport | None
    timings: dict[str, float]
    message: str | None  # why a step or the solve stopped early, or why there is no solution
    follower_objective: float | None = None
    worst_objective: float | None = None  # if the follower breaks its ties against the leader
    alternatives: list[Alternative] | None = None

    @cached_property
    def memory(self) -> Memory:
        """It is no field, so that it stays out of the JSON object and of comparisons."""
        return Memory()

    def amended(self, **changes: Any) -> Result:
        """With the same memory."""
        result = replace(self, **changes)
        vars(result)["memory"] = self.memory
        return result

    def to_dict(self) -> dict[str, Any]:
        """The object that --json prints, but for `instance`."""
        return dict(_plain(asdict(self)))

    @cached_property
    def values(self) -> dict[str, float]:
        """Every variable's value by name; empty where there is no solution."""
        if self.x is None or self.y is None:
            return {}
        return dict(
            zip(self.x_names + self.y_names, self.x.tolist() + self.y.tolist(), strict=True)
        )

    def __getitem__(self, variable: Any) -> float:
        """By name, or by PuLP's variable."""
        name = getattr(variable, "name", variable)
        name = self.memory.pulp_names.get((hash(variable), name), name)
        if self.x is None:
            raise KeyError(f"{name!r} has no value, because the status is {self.status}")
        return self.values[name]

    def decision(self, most: int) -> list[str]:
        """The leader's variables that are not 0, and a count of those past the `most`."""
        found = [f"{name} = {number(self[name])}" for name in self.x_names if self[name]]
        rest = [f"and {len(found) - most:,} more"] * (len(found) > most)
        return found[:most] + rest or ["all 0"]

    def remarks(self) -> list[str]:
        """On ties that could go against the leader, and on the next best decisions."""
        lines = []
        if self.worst_objective not in (None, self.objective):
            worst = number(self.worst_objective)
            lines.append(f"If the follower breaks its ties against you, the objective is {worst}.")
        if rows := self.memory.rows_at_risk:
            lines.append(f"Another optimal reply of the follower's breaks {rows}.")
        if lines:
            lines[-1] += " Pessimistic ties guard against that."
        for rank, other in enumerate((self.alternatives or [])[1:], 2):
            leader = ", ".join(replace(self, x=other.x, y=other.y).decision(12))
            lines.append(f"Alternative {rank}, with objective {number(other.objective)}: {leader}")
        return lines

    def __repr__(self) -> str:
        lines = [f"{self.status} after {self.seconds:.2f} s"]
        if self.x is not None:
            lines[0] += f": objective {number(self.objective)}, found by {self.found_by}"
            proof = f"bound {number(self.bound)}, gap {percent(self.gap)}"
            lines += ["no bound" if self.bound is None else proof]
            lines += [f"leader: {', '.join(self.decision(12))}", *self.remarks()]
        return "\n".join([*lines, *filter(None, [self.message])])


def summed_timings(results: list[Result]) -> dict[str, float]:
    steps = dict.fromkeys(step for result in results for step in result.timings)
    return {step: sum(result.timings.get(step, 0.0) for result in results) for step in steps}


def _plain(value: Any) -> Any:
    """Of JSON's own types, among which there is no infinity."""
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
    return None if value in (np.inf, -np.inf) else value


def gap(objective: float, optimum: float) -> float:
    """To a reference value, for a minimising leader."""
    return (objective - optimum) / max(abs(optimum), 1.0)


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:.10g}"


def percent(share: float | None) -> str:
    """In significant digits, so that only a closed gap reads as 0."""
    return "-" if share is None else f"{100 * share:.{3 if share < 9 else 6}g}%"
