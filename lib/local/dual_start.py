"""A decision with no learning: the leader's best, were φ linear with the root LP's duals."""

from collections.abc import Iterator

from ..bilevel.leader import domains_of
from ..bilevel.solve import Solve
from ..bilevel.step import Step


class DualStart(Step):
    name = "prices"

    def work(self, solve: Solve) -> Iterator[None]:
        structure = solve.structure
        damage = solve.follower.relaxation.root(solve.last_moment).damage
        scores = solve.problem.f - structure.zero_sum * structure.kappa * damage
        for domain in domains_of(structure):
            if (x := domain.best(scores, solve.last_moment)) is None or solve.repair(x):
                return
            yield
