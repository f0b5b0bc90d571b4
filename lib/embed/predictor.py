"""A trained network on one instance: φ_G as a function of the decision alone."""

from collections.abc import Sequence
from contextlib import suppress

from ..bilevel.follower import Follower
from ..core.arrays import Array
from ..core.problem import Reply, Variables
from ..gnn.circuit import Circuit
from ..gnn.model import Model, graph_for
from ..gnn.trace import TooLarge
lazy from ..bilevel.estimates import Estimate, linear_estimate

MAX_UNITS = 2000  # of a circuit whose ranges are quick to find


class Predictor:
    """The network is traced whole only where that gives a small circuit."""

    def __init__(self, model: Model, follower: Follower, deadline: float) -> None:
        self.model, self.graph = model, graph_for(follower, model.settings, deadline)
        self.whole: Circuit | None = None
        with suppress(TooLarge):
            self.whole = model.circuit(
                self.graph, follower.problem.x, deadline, max_units=MAX_UNITS
            )

    def linearise(self, x: Array) -> tuple[float, Array]:
        """φ_G(x), and its slope in each variable."""
        return self.whole.linearise(x) if self.whole else self.model.tangent(self.graph, x)

    def circuit(self, box: Variables, deadline: float, max_units: float) -> Circuit:
        return self.whole or self.model.circuit(self.graph, box, deadline, max_units=max_units)

    def move_to(self, reply: Reply, deadline: float) -> None:
        """Only an anchored network is shown a reply."""

    def learn_from(self, replies: Sequence[Reply]) -> None:
        """Only an anchored network is refitted."""

    def estimate(self, x: Array) -> Estimate:
        """Of the change in the prediction."""
        return linear_estimate(self.linearise(x)[1])
