"""The single-level problem in which the network stands in for the follower."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from .certify import solve_milp
from .errors import OutOfTime
from .graph import Graph, learns_leader_value
from .leader import Domain, nearly_best
from .milp import Milp
from .model import Model
from .problem import Array, Bilevel, largest
from .structure import zero_sum_packing

DESCENT_STEPS = 8


@dataclass(frozen=True)
class Candidate:
    x: Array
    value: float  # of the surrogate's objective
    prediction: float
    scores: Array  # of f·x + weight·φ_G, linearised at x


class Surrogate:
    """Either min f·x + weight·φ_G(x), or the published slack model

        min f·x + g·y + λ·s   s.t. the rows of both levels,  q·y ≥ φ_G(x) − s,  s ≥ 0.

    In both, f·x + weight·φ_G(x) + floor is at most the objective; tightening rests on that.
    """

    def __init__(self, problem: Bilevel, model: Model, graph: Graph) -> None:
        self.problem, self.model, self.graph = problem, model, graph
        self.circuit = model.circuit(problem, graph)
        self.penalty: float | None = None
        self.weight, self.floor, self.collapses = graph.unit, 0.0, False
        if learns_leader_value(problem, model.settings):
            return
        exchange, penalty = largest(problem.g) / largest(problem.q), model.settings.slack_penalty
        self.weight *= exchange
        if penalty is None and problem.opposition:
            return
        penalty = 1.0 if penalty is None else penalty
        self.penalty = penalty * exchange
        # Then y = 0 is best, the optimum is λ·max(φ_G, 0), and minimising φ_G finds it.
        harmless = not problem.f.any() and not (problem.q < 0).any()
        self.collapses = penalty <= 1 and harmless and zero_sum_packing(problem) is not None
        if not self.collapses:
            # s ≥ φ_G − q·y, so the objective is at least f·x + μ·φ_G + (g − μ·q)·y for μ ≤ λ.
            share = min(penalty, 1.0)
            self.weight *= share
            rest = problem.g - share * exchange * problem.q
            self.floor = problem.y.least(np.where(abs(rest) > 1e-12 * abs(problem.g), rest, 0.0))

    @property
    def direct(self) -> bool:
        return self.penalty is None or self.collapses

    def first_domain(self) -> Domain:
        return Domain(self.problem, self.problem.coupled or not self.direct)

    def outer_model(self, domain: Domain, literal: bool = False) -> tuple[Milp, Array, Array]:
        """The MILP with columns for x and for the prediction, still to be tied to the network.

        `literal` keeps y and s where they would collapse, and breaks ties by the prediction.
        """
        problem, with_slack = (
            self.problem,
            self.penalty is not None and (literal or not self.direct),
        )
        if with_slack and not domain.with_follower:
            domain = Domain(problem, with_follower=True)
        model, x, y = domain.model()
        model.cost[x] = problem.f
        prediction = model.add_columns(-np.inf, np.inf, cost=self.weight * self.direct)
        if with_slack and self.penalty is not None:
            slack = model.add_columns(0.0, np.inf, cost=self.penalty * self.graph.unit)
            model.cost[y] = problem.g
            terms = [(problem.q[None] / self.graph.unit, y), (1.0, slack), (-1.0, prediction)]
            model.add_rows(terms, low=0.0)
        return model, x, prediction

    def linearised(self, x: Array) -> Candidate:
        prediction, scores = self.circuit.linearise(x)
        value = float(self.problem.f @ x + self.weight * prediction)
        return Candidate(x, value, prediction, self.problem.f + self.weight * scores)

    def evaluate(self, domain: Domain, x: Array, deadline: float) -> Candidate:
        """In the slack model the value is that of a good y for x, so it is an upper bound."""
        candidate = self.linearised(x)
        if self.direct:
            return candidate
        model, columns, prediction = self.outer_model(domain)
        model.lower[columns] = model.upper[columns] = x
        model.lower[prediction] = model.upper[prediction] = candidate.prediction
        values = solve_milp(model, deadline, gap=1e-3).values
        return replace(candidate, value=np.inf if values is None else float(model.cost @ values))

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
                    x = self._step(domain, current, scores, deadline)
                    if x is None or x.tobytes() in seen:
                        break
                    seen.add(x.tobytes())
                    last, current = current, self.evaluate(domain, x, deadline)
                    # Averaging damps the swings between two decisions that favour each other.
                    improved = step == 0 or current.value < last.value
                    scores = current.scores if improved else (scores + current.scores) / 2
                    best = min(best, current, key=lambda candidate: candidate.value)
        return best

    def _step(self, domain: Domain, at: Candidate, scores: Array, deadline: float) -> Array | None:
        if self.direct:
            return domain.best(scores, deadline)
        model, x, prediction = self.outer_model(domain)
        slope = (scores - self.problem.f) / self.weight
        constant = at.prediction - slope @ at.x
        model.add_rows([(1.0, prediction), (-slope[None], x)], constant, constant)
        return nearly_best(model, x, deadline)
