"""What several floating-point runs on one MILP prove together.

One run is trusted only if it returns a point and the numbers are ordinary. Any other verdict, such
as `infeasible`, needs two runs that agree. A run that fails has no vote, and nor has one whose
bound lies above a verified solution.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..core import tolerances
from ..core.arrays import Array, row_index, row_max
from ..core.problem import Variables
from . import highs, scip
from .milp import Milp, Outcome
from .presolve import tightened
from .supervisor import run
from .task import Options, Solver, Task
from .warm import WarmStart

FRAGILE_ROWS = 1000  # HiGHS's presolve has crashed on a larger master with nearly parallel rows


class Opinions:
    """Iterate to run the solvers one by one, and stop when `bound` is good enough."""

    def __init__(
        self,
        model: Milp,
        options: Options,
        deadline: float,
        confirm: bool = False,
        claimed: Array | None = None,
    ) -> None:
        """`confirm` asks for two runs on any numbers. A `claimed` optimum stands for the first."""
        self.options, self.deadline, self.claimed = options, deadline, claimed
        self.cost, self.runs = model.cost, list[Outcome]()
        self.confirm = confirm or claimed is not None
        self.relaxation: tuple[Milp, float] | None = model, 0.0
        if model.spread > tolerances.MAX_SPREAD:
            self.relaxation = tightened(model)
            self.confirm |= (
                self.relaxation is not None and self.relaxation[0].spread > tolerances.MAX_SPREAD
            )

    def __iter__(self) -> Iterator[Outcome]:
        for outcome in filter(None, self._attempts()):
            self.runs.append(outcome)
            yield outcome
            if outcome.status == "stopped":
                return

    def _attempts(self) -> Iterator[Outcome | None]:
        if self.relaxation is None:  # the rows' implied bounds cross, whatever the rounding
            yield Outcome("infeasible", None, np.inf)
            return
        (model, constant), options, deadline = self.relaxation, self.options, self.deadline
        if self.claimed is None:
            yield run_once(highs.solve, model, options, deadline, constant, warm=model.warm)
        else:
            yield Outcome("optimal", self.claimed, float(self.cost @ self.claimed))
        yield run_once(scip.solve, model, options, deadline, constant, self.claimed)
        # Presolve and tight tolerances have each lost solutions; a wide one lets a big-M leak.
        # This one leaks at most a thousandth of a unit, and is no wider than the solvers' default.
        widest = min(1e-3 / model.spread, 1e-6) if model.integer.any() else 0.0
        tolerance = max(widest, tolerances.MILP_FEASIBILITY)
        cautious = replace(options, presolve=False, tolerance=tolerance)
        for solver in (highs.solve, scip.solve):
            yield run_once(solver, _widened(model), cautious, deadline, constant)

    @property
    def needed(self) -> int:
        """How many runs must agree."""
        if self.relaxation is None:
            return 1
        first = self.runs[0] if self.runs else Outcome("stopped")
        has_point = first.values is not None
        if has_point and self.options.gap:  # the caller wants a good point, and no proof
            return 1
        return 1 if not self.confirm and (has_point or first.status == "stopped") else 2

    @property
    def unbounded(self) -> bool:
        return sum(outcome.status == "unbounded" for outcome in self.runs) >= 2

    def standing(self, verified: float = np.inf) -> list[Outcome]:
        """The runs that a solution of this cost does not refute, from the highest bound down."""
        runs = [
            outcome for outcome in self.runs if outcome.bound <= verified + self._noise(outcome)
        ]
        return sorted(runs, key=lambda outcome: -outcome.bound)

    def bound(self, verified: float = np.inf) -> float:
        """The highest that enough of those runs support."""
        if len(runs := self.standing(verified)) < self.needed:
            return -np.inf
        highest, weakest = runs[0], runs[self.needed - 1]
        agree = highest.values is not None and weakest.bound + self._noise(weakest) >= highest.bound
        return highest.bound if agree else weakest.bound

    def _noise(self, outcome: Outcome) -> float:
        if outcome.values is None:
            return 0.0
        finest = np.abs(self.cost[self.cost != 0]).min(initial=1.0)
        return tolerances.AGREEMENT * float(np.abs(self.cost) @ np.abs(outcome.values) + finest)


def run_once(
    solver: Solver,
    model: Milp,
    options: Options,
    deadline: float,
    constant: float = 0.0,
    start: Array | None = None,
    warm: WarmStart | None = None,
) -> Outcome | None:
    """On the model scaled to suit a solver's tolerances; `constant` is added to its objective."""
    scale, (matrix, low, high) = model.cost_scale, model.scaled_rows()
    scaled = replace(
        options,
        cutoff=(options.cutoff - constant) * scale,
        absolute_gap=options.absolute_gap * scale,
    )
    columns = Variables(model.lower, model.upper, model.integer)
    task = Task(model.cost * scale, columns, matrix, low, high, scaled, start, warm)
    outcome = run(solver, task, deadline, apart=options.master and len(low) > FRAGILE_ROWS)
    if outcome is None:
        return None
    return Outcome(
        outcome.status, outcome.values, min(outcome.bound / scale + constant, options.cutoff)
    )


def _widened(model: Milp) -> Milp:
    """A solver that branches can miss a solution that only just fits."""
    if not (model.integer & (model.lower < model.upper)).any():
        return model
    model, matrix = model.copy(), model.matrix
    share = np.where(model.integer, 1e-12, 1e-8)[matrix.indices]
    margin = row_max(row_index(matrix), share * matrix.data, len(model.low))
    model.low, model.high = model.low - margin, model.high + margin
    return model
