"""A first bound where products stand in rows, before any reply, as one can be very dear there."""

import time
from collections.abc import Iterator

from ..bilevel.solve import Solve
from ..bilevel.step import Step
from ..bilevel.structure import Structure
from ..core import tolerances
from ..core.arrays import largest
from ..cuts.master import Master
from ..solvers.certify import bound_milp
from .cutoff import cutoff_for
from .separation import Separation

SECONDS = 1.0


class RootBound(Step):
    name = "bounding"

    def applies(self, structure: Structure) -> bool:
        return structure.problem.products is not None and structure.pricing is None

    def leads(self, structure: Structure) -> bool:
        return True

    def work(self, solve: Solve) -> Iterator[None]:
        """The LP of the master, with the cuts that need no point."""
        model = Separation(Master(solve, solve.problem.variables)).relaxation()
        model.integer = model.integer & False
        deadline = min(time.perf_counter() + SECONDS, solve.last_moment)
        bound = bound_milp(model, deadline, cutoff_for(solve), confirm=True).bound
        solve.prove(bound, tolerances.BOUND_PRECISION * largest(model.cost))
        yield
