"""A decision with no learning: the leader's best, were φ linear with the root LP's duals."""

from collections.abc import Iterator

from ..bilevel.leader import domains_of
from ..bilevel.sensitivity import duals_near
from ..bilevel.solve import Solve
from ..bilevel.step import Step

ROUNDS = 4  # later ones seldom leave the last decision


class DualStart(Step):
    """Where the follower's rows restrict x, a local search finds few moves that fit them.

    There it has further rounds, each with the slopes averaged with those at the last reply.
    """

    name = "prices"

    def __init__(self, rounds: int = 1) -> None:
        self.rounds = rounds

    def work(self, solve: Solve) -> Iterator[None]:
        structure, problem = solve.structure, solve.problem
        damage = solve.follower.relaxation.root(solve.last_moment).damage
        scores = problem.f - structure.zero_sum * structure.kappa * damage
        for domain in domains_of(structure):
            for rounds_left in reversed(range(self.rounds)):
                if (x := domain.best(scores, solve.last_moment)) is None:
                    return
                if solve.repair(x) is None:
                    break
                if not (rounds_left and domain.with_follower and structure.zero_sum):
                    return
                yield
                duals = duals_near(solve.follower, x, solve.deadline).leader
                scores = (scores + problem.f - duals @ problem.follower.on_x) / 2
            yield
