"""The single-level problem in which the network stands in for the follower."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ..bilevel.interdiction import zero_sum_packing
from ..bilevel.leader import Domain, Estimate, linear_estimate, nearly_best
from ..core.errors import OutOfTime
from ..core.problem import Array, Bilevel, Reply, Variables, largest
from ..gnn.anchored import AnchoredNetwork
from ..gnn.circuit import Circuit
from ..gnn.graph import Graph, learns_leader_value
from ..gnn.model import Model, graphs_of
from ..gnn.trace import TooLarge
from ..solvers.certify import solve_milp
from ..solvers.milp import Milp

DESCENT_STEPS = 8
MAX_UNITS = 2000  # of a circuit whose ranges are quick to find


@dataclass(frozen=True)
class Candidate:
    x: Array
    value: float  # of the surrogate's objective
    prediction: float
    scores: Array  # of f·x + weight·φ_G, linearised at x


class Embeddable:
    """A model on one graph. It is traced whole only where that gives a small circuit."""

    def __init__(self, model: Model, graph: Graph, box: Variables, deadline: float) -> None:
        self.model, self.graph, self.whole = model, graph, None
        with suppress(TooLarge):
            self.whole = model.circuit(graph, box, deadline, max_units=MAX_UNITS)

    def linearise(self, x: Array) -> tuple[float, Array]:
        return self.whole.linearise(x) if self.whole else self.model.tangent(self.graph, x)

    def circuit(self, box: Variables, deadline: float, max_units: float) -> Circuit:
        return self.whole or self.model.circuit(self.graph, box, deadline, max_units=max_units)

    def estimate(self, x: Array) -> Estimate:
        """Of the change in the prediction."""
        return linear_estimate(self.linearise(x)[1])


class AnchoredEmbeddable(Embeddable):
    """One pass over the graph settles all that does not depend on the decision."""

    def __init__(self, network: AnchoredNetwork, graph: Graph, box: Variables) -> None:
        self.response, self.box, self.whole = network.response(graph), box, None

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


class Surrogate:
    """min f·x + weight·φ_G(x)."""

    minimised = True  # whether the objective pushes the prediction down, whatever x is
    floor = 0.0  # f·x + weight·φ_G(x) + floor is at most the objective; tightening rests on that

    def __init__(self, problem: Bilevel, network: Embeddable, weight: float) -> None:
        self.problem, self.network, self.weight = problem, network, weight

    def first_domain(self) -> Domain:
        return Domain(self.problem, self.problem.coupled or not self.minimised)

    def outer_model(self, domain: Domain) -> tuple[Milp, Array, Array]:
        """The MILP with columns for x and for the prediction, still to be tied to the network."""
        model, x, _ = domain.model()
        model.cost[x] = self.problem.f
        return model, x, model.add_columns(-np.inf, np.inf, cost=self.weight)

    def published_model(self, domain: Domain) -> tuple[Milp, Array, Array]:
        return self.outer_model(domain)

    def linearised(self, x: Array) -> Candidate:
        prediction, scores = self.network.linearise(x)
        value = float(self.problem.f @ x + self.weight * prediction)
        return Candidate(x, value, prediction, self.problem.f + self.weight * scores)

    def estimate(self, x: Array) -> Estimate:
        own, predicted = linear_estimate(self.problem.f), self.network.estimate(x)
        return lambda *moves: own(*moves) + self.weight * predicted(*moves)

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


class SlackSurrogate(Surrogate):
    """As published: min f·x + g·y + λ·s  s.t. the rows of both levels, q·y ≥ φ_G(x) − s, s ≥ 0."""

    minimised = False

    def __init__(self, problem: Bilevel, network: Embeddable, unit: float, penalty: float) -> None:
        # s ≥ φ_G − q·y, so the objective is at least f·x + μ·φ_G + (g − μ·q)·y for any μ ≤ λ.
        mu = min(penalty, 1.0) * exchange_rate(problem)
        super().__init__(problem, network, mu * unit)
        self.unit, self.penalty, rest = unit, penalty, problem.g - mu * problem.q
        self.floor = problem.y.least(np.where(abs(rest) > 1e-12 * abs(problem.g), rest, 0.0))

    def outer_model(self, domain: Domain) -> tuple[Milp, Array, Array]:
        return _slack_model(domain, self.unit, self.penalty)

    def evaluate(self, domain: Domain, x: Array, deadline: float) -> Candidate:
        """The value is that of a good y for x, so it is an upper bound."""
        candidate, (model, columns, prediction) = self.linearised(x), self.outer_model(domain)
        model.fix(columns, x)
        model.fix(prediction, candidate.prediction)
        values = solve_milp(model, deadline, gap=1e-3).values
        return replace(candidate, value=np.inf if values is None else float(model.cost @ values))

    def step(self, domain: Domain, at: Candidate, scores: Array, deadline: float) -> Array | None:
        model, x, prediction = self.outer_model(domain)
        slope = (scores - self.problem.f) / self.weight
        constant = at.prediction - slope @ at.x
        model.add_rows([(1.0, prediction), (-slope[None], x)], constant, constant)
        return nearly_best(model, x, deadline)


class CollapsedSlack(Surrogate):
    """The slack model on the paper's knapsacks. y = 0 is best, so the optimum is λ·max(φ_G, 0)."""

    def __init__(self, problem: Bilevel, network: Embeddable, unit: float, penalty: float) -> None:
        super().__init__(problem, network, unit * exchange_rate(problem))
        self.unit, self.penalty = unit, penalty

    def published_model(self, domain: Domain) -> tuple[Milp, Array, Array]:
        """With y and s after all. The prediction's cost only breaks the ties below 0."""
        model, x, prediction = _slack_model(Domain(self.problem, True), self.unit, self.penalty)
        model.cost[prediction] = self.weight
        return model, x, prediction


def _slack_model(domain: Domain, unit: float, penalty: float) -> tuple[Milp, Array, Array]:
    problem, (model, x, y) = domain.problem, domain.model()
    model.cost[x], model.cost[y] = problem.f, problem.g
    prediction = model.add_columns(-np.inf, np.inf)
    slack = model.add_columns(0.0, np.inf, cost=penalty * exchange_rate(problem) * unit)
    model.add_rows([(problem.q[None] / unit, y), (1.0, slack), (-1.0, prediction)], low=0.0)
    return model, x, prediction


def exchange_rate(problem: Bilevel) -> float:
    """Units of the leader's objective per unit of the follower's."""
    return largest(problem.g) / largest(problem.q)


def surrogate_of(
    problem: Bilevel, model: Model, graph: Graph, deadline: float = np.inf
) -> Surrogate:
    network: Embeddable
    if isinstance(model.network, AnchoredNetwork):
        network = AnchoredEmbeddable(model.network, graph, problem.x)
    else:
        network = Embeddable(model, graph, problem.x, deadline)
    penalty = model.settings.slack_penalty
    if learns_leader_value(problem, model.settings):
        return Surrogate(problem, network, graph.unit)
    if penalty is None and problem.opposition:
        return Surrogate(problem, network, graph.unit * exchange_rate(problem))
    penalty = 1.0 if penalty is None else penalty
    harmless = not problem.f.any() and not (problem.q < 0).any()
    collapses = penalty <= 1 and harmless and zero_sum_packing(problem) is not None
    return (CollapsedSlack if collapses else SlackSurrogate)(problem, network, graph.unit, penalty)


class Guide:
    """A model on one problem. An anchored one gives a new surrogate at each reply."""

    def __init__(self, problem: Bilevel, model: Model, deadline: float = np.inf) -> None:
        self.problem, self.model = problem, model
        self.graph, self.anchors = graphs_of(problem, model.settings, deadline)
        self.surrogate = surrogate_of(problem, model, self.graph, deadline)
        self.anchor: Reply | None = None

    def move_to(self, reply: Reply, deadline: float) -> None:
        if self.anchors and reply is not self.anchor:
            self.graph, self.anchor = self.anchors.at(reply, deadline), reply
            self.surrogate = surrogate_of(self.problem, self.model, self.graph, deadline)

    def score(self, reply: Reply, deadline: float) -> Estimate:
        self.move_to(reply, deadline)
        return self.surrogate.estimate(reply.x)
