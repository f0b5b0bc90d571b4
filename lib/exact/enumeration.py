"""Where the leader has few decisions, try them all. It needs no bounds on y, and no big-M."""

import time
from collections.abc import Iterator

import numpy as np

from ..bilevel.interdiction import follower_of
from ..bilevel.state import State
from ..core.problem import Array, Bilevel

MAX_DECISIONS = 1024
MAX_ENTRIES = 100_000  # rows × linking variables
SAMPLE = 3  # replies, from which the time for all is estimated
MARGIN = 1e-6  # of a row's terms; a decision that is listed in error costs only its reply


def listed_decisions(problem: Bilevel) -> Array | None:
    """Each value of the linking variables that no single row rules out; None if there are many."""
    linking, (rows, limit) = np.flatnonzero(problem.linking), problem.rows_on_x
    box = problem.x[linking]
    if not (problem.integer_linking and box.finite) or (len(limit) + 1) * len(box) > MAX_ENTRIES:
        return None
    if (box.upper - box.lower >= MAX_DECISIONS).any():
        return None
    terms = np.append(limit[:, None], rows[:, linking].toarray(), axis=1)
    size = np.abs(terms) @ np.append(1.0, np.maximum(np.abs(box.lower), np.abs(box.upper)))
    # The room in each row while every variable that has no value yet is at its most helpful.
    room = (limit - problem.x.span_of(rows)[0] + MARGIN * (size + 1))[None]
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


def bound_by_enumeration(state: State, decisions: Array) -> Iterator[bool]:
    """It proves nothing until the end, so it gives up if that lies past the time limit.

    The other leader variables are chosen along with the leader's favourite reply.
    """
    problem, follower = state.problem, follower_of(state.problem)
    ties_matter = problem.coupled or not (problem.opposition and problem.linking.all())
    spent = 0.0
    for done, x in enumerate(decisions + 0.0):
        start = time.perf_counter()
        if done >= SAMPLE and start + spent / done * (len(decisions) - done) > state.limit:
            return
        reply = state.replies.get(x.tobytes()) or follower.any_reply(x, state.last_moment)
        if reply is not None:
            state.adopt(follower.break_ties(reply, state.last_moment) if ties_matter else reply)
        spent += time.perf_counter() - start
        yield True
    state.prove(np.inf)
