"""Find the network's own decision: descend, tighten, embed, and let CBC decide."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .cbc import CAREFUL, QUICK, STANDARD, solve_pulp
from .clock import OVERTIME, timed
from .embedding import embed_plain, embed_reduced
from .errors import OutOfTime
from .graph import reported_unit
from .leader import Domain, marginal
from .milp import Milp
from .problem import Array, Variables
from .surrogate import Candidate, Surrogate
from .tighten import Tightening

CORE_SIZE = 14
SMALL_MODEL = 60  # binaries
MAX_ERROR = 1e-5


@dataclass(frozen=True)
class Report:
    """What the embedded network did. `binaries` counts its ReLU binaries, not x and y."""

    status: str  # "optimal" or "core_optimal" for the surrogate, "time_limit" or "unverified"
    predicted: float
    error: float | None
    binaries: int
    rows: int
    variables: int


class Search:
    def __init__(
        self, surrogate: Surrogate, domain: Domain, deadline: float, timings: dict[str, float]
    ) -> None:
        self.surrogate, self.domain, self.deadline = surrogate, domain, deadline
        self.problem, self.timings = surrogate.problem, timings

    def core(self, incumbent: Candidate) -> Variables:
        """Fix the variables whose scores are decisive."""
        free = marginal(self.problem, incumbent.x, incumbent.scores, CORE_SIZE)
        lower, upper, x = incumbent.x.copy(), incumbent.x.copy(), self.problem.x
        lower[free], upper[free] = x.lower[free], x.upper[free]
        return Variables(lower, upper, x.integer)

    def build(
        self, box: Variables, tightening: Tightening, plain: bool
    ) -> tuple[Milp, Array, Array, int]:
        """The MILP, its columns for x and for the prediction, and its number of ReLU binaries."""
        surrogate = self.surrogate
        model, x, prediction = surrogate.outer_model(self.domain, literal=plain)
        if plain:
            circuit = surrogate.model.circuit(self.problem, surrogate.graph, reduce=False)
            model.lower[x], model.upper[x] = box.lower, box.upper
            return model, x, prediction, embed_plain(model, x, prediction, circuit, box)
        ranges = tightening.run(box)
        return model, x, prediction, embed_reduced(model, x, prediction, ranges, surrogate.direct)

    def run(
        self, incumbent: Candidate, full: bool, plain: bool, solver: Any = None
    ) -> tuple[Candidate, Report]:
        box = self.problem.x if full else self.core(incumbent)
        whole = np.array_equal([box.lower, box.upper], [self.problem.x.lower, self.problem.x.upper])
        tightening = Tightening(self.surrogate, self.domain, incumbent, self.deadline)
        size = 0, 0, 0
        try:
            with timed(self.timings, "embedding"):
                model, x, prediction, binaries = self.build(box, tightening, plain)
            size = binaries, len(model.low), int((model.lower < model.upper).sum())
            best, status, error = self.solve(model, x, prediction, tightening.incumbent, solver)
        except OutOfTime:
            best, status, error = tightening.incumbent, "time_limit", None
        status = "core_optimal" if status == "optimal" and not whole else status
        unit = reported_unit(self.problem, self.surrogate.model.settings, self.surrogate.graph)
        return best, Report(status, best.prediction * unit, error, *size)

    def solve(
        self, model: Milp, x: Array, prediction: Array, incumbent: Candidate, solver: Any
    ) -> tuple[Candidate, str, float | None]:
        """CBC's decision, its status, and its error against the forward pass.

        CBC can call a wrong answer optimal, so an answer that fails a check is tried again. If
        none passes, the incumbent stands.
        """
        surrogate = self.surrogate
        small = (model.integer & (model.lower < model.upper)).sum() <= SMALL_MODEL
        for options in (QUICK, CAREFUL, STANDARD) if small else (CAREFUL, QUICK, STANDARD):
            outcome = solve_pulp(model, self.deadline, self.timings, options, solver)
            values, found = outcome.values, incumbent
            decision = (
                None if values is None else self.domain.settled(values[x], self.deadline + OVERTIME)
            )
            if values is not None and decision is not None:
                found = surrogate.linearised(decision)
                if not surrogate.direct:
                    found = replace(found, value=float(model.cost @ values))
            if outcome.status == "stopped":
                return (found if found.value < incumbent.value else incumbent), "time_limit", None
            if values is None or decision is None:
                continue
            with timed(self.timings, "check"):
                forward = float(surrogate.model.predict(surrogate.graph, decision[None])[0])
            error = abs(values[prediction].item() - forward) / max(1.0, abs(forward))
            allowance = MAX_ERROR * max(surrogate.weight, abs(incumbent.value))
            if error < MAX_ERROR and found.value <= incumbent.value + allowance:
                return found, "optimal", error
        return incumbent, "unverified", None
