"""Where the leader has few decisions, try them all. It needs no bounds on y, and no big-M."""

import time
from collections.abc import Iterator

import numpy as np

from ..bilevel.solve import Solve
from ..bilevel.step import Step
from ..bilevel.structure import Structure
from ..bilevel.ties import break_ties
from ..core.arrays import Array
from .items import is_plain_knapsack
from .listing import integer_points

MAX_DECISIONS = 1024  # replies to a small follower for so many take some seconds
SAMPLE = 3  # replies, from which the time for all is estimated


class Enumeration(Step):
    """It proves nothing until the end, so it gives up if that lies past the time limit."""

    name, proves, gives_up = "enumeration", True, True

    def applies(self, structure: Structure) -> bool:
        return not is_plain_knapsack(structure)

    def work(self, solve: Solve) -> Iterator[None]:
        structure, follower, spent = solve.structure, solve.follower, 0.0
        if (decisions := listed_decisions(structure)) is None:
            return
        # Breaking ties also sets the leader variables that the follower does not see.
        ties_matter = not (structure.value_decides and structure.linking.all())
        for done, x in enumerate(decisions + 0.0):
            start = time.perf_counter()
            if done >= SAMPLE and start + spent / done * (len(decisions) - done) > solve.limit:
                return
            reply = solve.replies.get(x.tobytes()) or follower.any_reply(x, solve.last_moment)
            if reply is not None:
                solve.adopt(
                    break_ties(follower, reply, solve.last_moment) if ties_matter else reply
                )
            spent += time.perf_counter() - start
            yield
        solve.prove(np.inf)


def listed_decisions(structure: Structure) -> Array | None:
    """Each value of the linking variables that no single row rules out; None if there are many."""
    problem, linking, (rows, limit) = structure.problem, structure.linking, structure.rows_on_x
    room = limit - problem.x[~linking].activity_bounds(rows[:, ~linking])[0]
    chosen = integer_points(problem.x[linking], rows[:, linking], room, MAX_DECISIONS)
    if chosen is None:
        return None
    decisions = np.tile(problem.x.snap(np.zeros(len(problem.x))), (len(chosen), 1))
    decisions[:, linking] = chosen
    return decisions
