"""A second look at the incumbent: is its y really an optimal reply to its x?"""

from collections.abc import Iterable

import numpy as np

from ..core.problem import Array, Bilevel, Reply

# The least gain that refutes a reply, as a share of each term of q·y.
INTEGER_GAIN, CONTINUOUS_GAIN = 1e-9, 1e-6
ROW_NOISE = 1e-9  # of a row's limit


def beats(problem: Bilevel, y: Array, reply: Reply) -> bool:
    """Whether y earns the follower more than the reply does, beyond a solver's tolerances."""
    share = np.where(problem.y.integer, INTEGER_GAIN, CONTINUOUS_GAIN)
    noise = np.abs(problem.q) @ (share * np.maximum(np.abs(reply.y), 1))
    return bool(problem.q @ y > reply.value + noise)


def better_known_reply(problem: Bilevel, reply: Reply, known: Iterable[Reply]) -> Array | None:
    """The best y that was the reply to another decision, is feasible at this one, and beats it."""
    rows = problem.follower
    room = rows.limit - rows.on_x @ reply.x + ROW_NOISE * (np.abs(rows.limit) + 1)
    for other in sorted(known, key=lambda other: -other.value):
        if other.value <= reply.value:
            break
        fits = (rows.on_y @ other.y <= room).all() and problem.meets(rows, reply.x, other.y)
        if fits and beats(problem, other.y, reply):
            return other.y
    return None
