"""An anchored network on one instance. It gives a new function φ_G at each reply."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..bilevel.estimates import Estimate
from ..bilevel.follower import Follower
from ..core.arrays import Array
from ..core.problem import Reply, Variables
from ..gnn.anchor import Anchors
from ..gnn.anchored import AnchoredNetwork
from ..gnn.circuit import Circuit
from ..gnn.model import Model
from ..gnn.refit import Refit
from .predictor import Predictor


class AnchoredPredictor(Predictor):
    """One pass over the graph settles all that does not depend on the decision."""

    def __init__(self, model: Model, follower: Follower, deadline: float) -> None:
        self.model = replace(model)  # a copy, as the refit changes its weights
        self.box, self.whole = follower.problem.x, None
        self.refit: Refit | None = None
        self.anchors = Anchors(follower, model.settings, deadline)
        self._anchor_at(None, deadline)

    def _anchor_at(self, reply: Reply | None, deadline: float) -> None:
        assert isinstance(self.model.network, AnchoredNetwork)
        self.graph = self.anchors.at(reply, deadline)
        self.anchor, self.response = reply, self.model.network.response(self.graph)

    def move_to(self, reply: Reply, deadline: float) -> None:
        if reply is not self.anchor:
            self._anchor_at(reply, deadline)

    def learn_from(self, replies: Sequence[Reply]) -> None:
        """From those near the anchor. The new weights count from the next anchor on."""
        if (anchor := self.anchor) is None or not replies:
            return
        known = [reply for reply in replies if reply.cost < np.inf and anchor.cost < np.inf]
        changes = [self.anchors.learned @ (reply.y - anchor.y) / self.graph.unit for reply in known]
        self.refit = self.refit or Refit(self.model.network)
        self.refit.update(self.response, [reply.x for reply in known], changes)

    def linearise(self, x: Array) -> tuple[float, Array]:
        """From the root LP's point every variable moves, so the joint sums grow with the problem.

        Their ReLUs are then outside what training has met, and only the slopes there are trusted.
        """
        prediction, slopes = self.response.linearise(x, self.box)
        if self.anchor is None:
            _, slopes = self.response.linearise(self.graph.origin, self.box)
        return prediction, slopes

    def circuit(self, box: Variables, deadline: float, max_units: float) -> Circuit:
        return self.response.circuit(box, max_units)

    def estimate(self, x: Array) -> Estimate:
        """x is the anchor."""
        response = self.response
        return lambda variables, steps, moves: response.change(
            moves @ response.effects(variables, x[variables] + steps)
        )
