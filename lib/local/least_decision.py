"""A first solution for the price of one reply: the decision nearest 0."""

from collections.abc import Iterator

import numpy as np

from ..bilevel.leader import domains_of
from ..bilevel.solve import Solve
from ..bilevel.step import Step


class LeastDecision(Step):
    name = "least decision"

    def work(self, solve: Solve) -> Iterator[None]:
        for domain in domains_of(solve.structure):
            if solve.best is not None:
                return
            if (x := domain.nearest_zero(solve.last_moment)) is None:
                solve.prove(np.inf)  # not even the rows can be met
                return
            solve.repair(x)
            yield
