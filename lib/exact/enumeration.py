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

MAX_DECISIONS = 1024  # replies to a small follower for so many take some seconds
MAX_ENTRIES = 100_000  # rows × linking variables, as the listing holds them dense
SAMPLE = 3  # replies, from which the time for all is estimated
MARGIN = 1e-6  # of a row's terms; a decision that is listed in error costs only its reply


class Enumeration(Step):
    """It proves nothing until the end, so it gives up if that lies past the time limit."""

    name, proves = "enumeration", True

    def applies(self, structure: Structure) -> bool:
        return not is_plain_knapsack(structure)

    def work(self, solve: Solve) -> Iterator[None]:
        structure, follower, spent = solve.structure, solve.follower, 0.0
        if (decisions := listed_decisions(structure)) is None:
            return
        # Breaking ties also sets the leader variables that the follower does not see.
        ties_matter = structure.coupled or not (structure.zero_sum and structure.linking.all())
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
    problem = structure.problem
    linking, (rows, limit) = np.flatnonzero(structure.linking), structure.rows_on_x
    box = problem.x[linking]
    if not (structure.integer_linking and box.finite) or (len(limit) + 1) * len(box) > MAX_ENTRIES:
        return None
    if (box.upper - box.lower >= MAX_DECISIONS).any():
        return None
    terms = np.append(limit[:, None], rows[:, linking].toarray(), axis=1)
    size = np.abs(terms) @ np.append(1.0, np.maximum(np.abs(box.lower), np.abs(box.upper)))
    # The room in each row while every variable that has no value yet is at its most helpful.
    room = (limit - problem.x.activity_bounds(rows)[0] + MARGIN * (size + 1))[None]
    chosen = np.zeros((1, 0))
    for column, lower, upper in zip(terms[:, 1:].T, box.lower, box.upper, strict=True):
        values = np.arange(lower, upper + 1)
        if len(chosen) * len(values) * len(limit) > MAX_DECISIONS * MAX_ENTRIES / 10:
            return None
        use = np.outer(values, column) - np.minimum(lower * column, upper * column)
        prefix, value = np.nonzero((use <= room[:, None]).all(axis=2))
        if len(prefix) > MAX_DECISIONS:
            return None
        chosen, room = np.column_stack([chosen[prefix], values[value]]), room[prefix] - use[value]
    decisions = np.tile(problem.x.snap(np.zeros(len(problem.x))), (len(chosen), 1))
    decisions[:, linking] = chosen
    return decisions
