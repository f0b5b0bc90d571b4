"""An anchored network on one instance. It gives a new function φ_G at each reply."""

from ..bilevel.estimates import Estimate
from ..bilevel.follower import Follower
from ..core.arrays import Array
from ..core.problem import Reply, Variables
from ..gnn.anchor import Anchors
from ..gnn.anchored import AnchoredNetwork
from ..gnn.circuit import Circuit
from ..gnn.model import Model
from .predictor import Predictor


class AnchoredPredictor(Predictor):
    """One pass over the graph settles all that does not depend on the decision."""

    def __init__(self, model: Model, follower: Follower, deadline: float) -> None:
        self.model, self.box, self.whole = model, follower.problem.x, None
        self.anchors = Anchors(follower, model.settings, deadline)
        self._anchor_at(None, deadline)

    def _anchor_at(self, reply: Reply | None, deadline: float) -> None:
        assert isinstance(self.model.network, AnchoredNetwork)
        self.graph = self.model.in_range(self.anchors.at(reply, deadline))
        self.anchor, self.response = reply, self.model.network.response(self.graph)

    def move_to(self, reply: Reply, deadline: float) -> None:
        if reply is not self.anchor:
            self._anchor_at(reply, deadline)

    def linearise(self, x: Array) -> tuple[float, Array]:
        return self.response.linearise(x, self.box)

    def circuit(self, box: Variables, deadline: float, max_units: float) -> Circuit:
        return self.response.circuit(box, max_units)

    def estimate(self, x: Array) -> Estimate:
        """x is the anchor."""
        response = self.response
        return lambda variables, steps, moves: response.change(
            moves @ response.effects(variables, x[variables] + steps)
        )
