"""The single-level problem in which the network stands in for the follower."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from ..bilevel.follower import Follower
from ..bilevel.leader import Domain
from ..bilevel.structure import Structure
from ..core.arrays import Array
from ..core.errors import OutOfTime
from ..core.problem import Reply
from ..gnn.graph import learns_leader_value
from ..gnn.model import Model
from ..solvers.milp import Milp
from .predictor import Predictor
lazy from ..bilevel.estimates import Estimate, linear_estimate
lazy from .anchored import AnchoredPredictor
lazy from .general_slack import SlackSurrogate

DESCENT_STEPS = 8  # a walk seldom improves after so many


@dataclass(frozen=True)
class Candidate:
    x: Array
    value: float  # of the surrogate's objective
    prediction: float
    scores: Array  # of f·x + weight·φ_G, linearised at x


class Surrogate:
    """min f·x + weight·φ_G(x). With a `penalty` λ, it has the optima of the slack model."""

    minimised = True  # whether the objective pushes the prediction down, whatever x is
    floor = 0.0  # f·x + weight·φ_G(x) + floor is at most the objective; tightening rests on that

    def __init__(
        self, structure: Structure, network: Predictor, rate: float, penalty: float = 0.0
    ) -> None:
        """`rate` is what the leader pays for a unit of the value that the network has learned."""
        self.structure, self.problem, self.network = structure, structure.problem, network
        self.weight, self.penalty = rate * network.graph.unit, penalty

    def first_domain(self) -> Domain:
        return Domain(self.structure, self.structure.coupled or not self.minimised)

    def slack_model(self, domain: Domain) -> tuple[Milp, Array, Array]:
        """The paper's model, with the columns of x and of φ_G, which is still to be embedded.

        min f·x + g·y + λ·s   subject to the rows of both levels,  q·y ≥ φ_G(x) − s,  s ≥ 0
        """
        problem, unit, (model, x, y) = self.problem, self.network.graph.unit, domain.model()
        model.cost[x], model.cost[y] = problem.f, problem.g
        prediction = model.add_columns(-np.inf, np.inf)
        slack = model.add_columns(0.0, np.inf, cost=self.penalty * self.structure.kappa * unit)
        model.add_rows([(problem.q[None] / unit, y), (1.0, slack), (-1.0, prediction)], low=0.0)
        return model, x, prediction

    def published_model(self, domain: Domain) -> tuple[Milp, Array, Array]:
        """The slack model, if there is a penalty. φ_G gets a cost, to break the ties below 0."""
        if not self.penalty:
            return self.outer_model(domain)
        model, x, prediction = self.slack_model(Domain(self.structure, with_follower=True))
        model.cost[prediction] = self.weight
        return model, x, prediction

    def outer_model(self, domain: Domain) -> tuple[Milp, Array, Array]:
        """The smallest MILP with the same best x: it has no y and no s."""
        model, x, _ = domain.model()
        model.cost[x] = self.problem.f
        return model, x, model.add_columns(-np.inf, np.inf, cost=self.weight)

    def linearised(self, x: Array) -> Candidate:
        prediction, scores = self.network.linearise(x)
        value = float(self.problem.f @ x + self.weight * prediction)
        return Candidate(x, value, prediction, self.problem.f + self.weight * scores)

    def evaluate(self, domain: Domain, x: Array, deadline: float) -> Candidate:
        return self.linearised(x)

    def step(self, domain: Domain, at: Candidate, scores: Array, deadline: float) -> Array | None:
        """The best decision, were the network linear with these scores."""
        return domain.best(scores, deadline)

    def descend(self, domain: Domain, start: Array, deadline: float) -> Candidate:
        """Linearise the network, solve the leader's problem on those scores, and repeat.

        One walk begins at `start` and one at the far corner of the box, feasible or not.
        """
        best = self.evaluate(domain, start, deadline)
        seen = {start.tobytes()}
        with suppress(OutOfTime):
            for current in (best, self.linearised(self.problem.x.upper)):
                scores = current.scores
                for step in range(DESCENT_STEPS):
                    x = self.step(domain, current, scores, deadline)
                    if x is None or x.tobytes() in seen:
                        break
                    seen.add(x.tobytes())
                    last, current = current, self.evaluate(domain, x, deadline)
                    # Averaging damps the swings between two decisions that favour each other.
                    improved = step == 0 or current.value < last.value
                    scores = current.scores if improved else (scores + current.scores) / 2
                    best = min(best, current, key=lambda candidate: candidate.value)
        return best

    def score(self, reply: Reply, latest: Sequence[Reply], deadline: float) -> Estimate:
        """For the local search: the change in the objective, for moves from this reply."""
        self.network.learn_from(latest)
        self.network.move_to(reply, deadline)
        own, predicted = linear_estimate(self.problem.f), self.network.estimate(reply.x)
        return lambda *moves: own(*moves) + self.weight * predicted(*moves)


def surrogate_of(model: Model, follower: Follower, deadline: float = np.inf) -> Surrogate:
    structure, problem, settings = follower.structure, follower.problem, model.settings
    network = (AnchoredPredictor if settings.anchored else Predictor)(model, follower, deadline)
    if learns_leader_value(structure, settings):
        return Surrogate(structure, network, 1.0)
    if settings.slack_penalty is None and structure.zero_sum:
        return Surrogate(structure, network, structure.kappa)
    penalty = settings.slack_penalty or 1.0
    # On the paper's knapsacks y = 0 is best for λ ≤ 1, so the optimum is λ·max(φ_G, 0).
    if penalty <= 1 and structure.zero_sum_packing and not problem.f.any() and problem.q.min() >= 0:
        return Surrogate(structure, network, structure.kappa, penalty)
    return SlackSurrogate(structure, network, penalty)
