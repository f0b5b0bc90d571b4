"""A decision with no learning: the leader's best, were φ linear with the root LP's duals."""

import time
from collections.abc import Iterator

from ..bilevel.leader import domains_of
from ..bilevel.solve import Solve
from ..bilevel.step import Step
from ..solvers.certify import GOOD_SECONDS

EFFORTS = 1, 4  # on a hard MILP; more has taken most of a time limit, and gained nothing


class DualStart(Step):
    name = "prices"

    def work(self, solve: Solve) -> Iterator[None]:
        structure = solve.structure
        damage = solve.follower.relaxation.root(solve.last_moment).damage
        scores = solve.problem.f - structure.zero_sum * structure.kappa * damage
        for domain in domains_of(structure):
            for effort in EFFORTS:
                start = time.perf_counter()
                x = domain.best(scores, solve.last_moment, effort)
                was_cut_short = time.perf_counter() - start > effort * GOOD_SECONDS
                if x is None:
                    return
                if solve.repair(x) is None:
                    break
                if not was_cut_short or effort == EFFORTS[-1]:
                    return
                yield
            yield
