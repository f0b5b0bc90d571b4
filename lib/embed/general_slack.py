"""The slack model on any problem, where y matters and each value takes a MILP solve."""

from dataclasses import replace

import numpy as np

from ..bilevel.leader import Domain
from ..bilevel.structure import Structure
from ..core import tolerances
from ..core.arrays import Array
from ..solvers.certify import GOOD_GAP, good_point, solve_milp
from ..solvers.milp import Milp
from .predictor import Predictor
from .surrogate import Candidate, Surrogate


class SlackSurrogate(Surrogate):
    minimised = False

    def __init__(self, structure: Structure, network: Predictor, penalty: float) -> None:
        # s ≥ φ_G − q·y, so the objective is at least f·x + μ·φ_G + (g − μ·q)·y for any μ ≤ λ.
        problem, mu = structure.problem, min(penalty, 1.0) * structure.kappa
        super().__init__(structure, network, mu, penalty)
        rest = problem.g - mu * problem.q
        cancels = abs(rest) <= tolerances.ZERO_SUM * abs(problem.g)
        self.floor = problem.y.least(np.where(cancels, 0.0, rest))

    def outer_model(self, domain: Domain) -> tuple[Milp, Array, Array]:
        return self.slack_model(domain)

    def published_model(self, domain: Domain) -> tuple[Milp, Array, Array]:
        return self.slack_model(domain)

    def evaluate(self, domain: Domain, x: Array, deadline: float) -> Candidate:
        """The value is that of a good y for x, so it is an upper bound."""
        candidate, (model, columns, prediction) = self.linearised(x), self.slack_model(domain)
        model.fix(columns, x)
        model.fix(prediction, candidate.prediction)
        values = solve_milp(model, deadline, GOOD_GAP).values
        return replace(candidate, value=np.inf if values is None else float(model.cost @ values))

    def step(self, domain: Domain, at: Candidate, scores: Array, deadline: float) -> Array | None:
        model, x, prediction = self.slack_model(domain)
        slope = (scores - self.problem.f) / self.weight
        constant = at.prediction - slope @ at.x
        model.add_rows([(1.0, prediction), (-slope[None], x)], constant, constant)
        return good_point(model, x, deadline)
