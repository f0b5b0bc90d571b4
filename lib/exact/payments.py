"""A bound for pricing in which the leader receives what the followers pay (Labbé et al., 1998).

There g = κ_b·q on the products, so with d = g − κ_b·q, which holds no product,

    cost = f·x + Σ_b (d·y_b + κ_b·φ_b(x)).

Each part is bounded by itself. For tolls this is the toll-free cost less the cost at no tolls.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..bilevel.follower import Follower
from ..bilevel.pricing import Options
from ..bilevel.solve import Solve
from ..bilevel.step import Step
from ..bilevel.structure import Structure
from ..core import tolerances
from ..core.arrays import largest

FAR = 1e6  # times the other costs: a price that stands in for one without a bound


class PaymentBound(Step):
    name = "bounding"

    def applies(self, structure: Structure) -> bool:
        return structure.pricing is not None and structure.pricing.is_transfer

    def leads(self, structure: Structure) -> bool:
        return True

    def work(self, solve: Solve) -> Iterator[None]:
        structure, problem, deadline = solve.structure, solve.problem, solve.last_moment
        assert structure.pricing and problem.products
        rate, others = structure.pricing.rate, solve.follower.substitution.others
        far = FAR * largest(problem.q[others]) / largest(problem.q[~others])
        highest = problem.x.snap(np.minimum(problem.x.upper, far))
        rest = (problem.g - rate[structure.components.of_y] * problem.q)[others]
        linear = replace(solve.follower.substitution.linear_at(highest), g=-rest, q=-rest)
        cheapest = Follower(Structure(linear)).optimum(highest, deadline)
        yield
        if cheapest is None or (dearest := solve.follower.optimum(highest, deadline)) is None:
            return
        (options := Options(structure)).add(dearest)
        least = options.value.constant + problem.x.activity_bounds(options.value.slope)[0]
        terms = np.append(
            rate[rate > 0] * least[rate > 0], [rest @ cheapest, problem.x.least(problem.f)]
        )
        solve.prove(terms.sum() - tolerances.MILP_PRECISION * np.abs(terms).sum())
