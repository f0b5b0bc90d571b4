"""The follower's other optimal replies: what the leader stands to lose from a tie."""

from dataclasses import replace

import numpy as np

from ..core import tolerances
from ..core.arrays import Array
from ..core.errors import SolverError, Unbounded
from ..core.problem import Bilevel, Reply
from ..core.rows import breaches, names_of
from .follower import Follower
from .structure import Structure
from .ties import break_ties


def extreme_reply(problem: Bilevel, reply: Reply, direction: Array, deadline: float) -> Array:
    """argmax { direction·y : y is optimal at the reply's x }, whatever the leader's rows say.

    Raises `Unbounded` if there is no maximum.
    """
    x, no_rows = reply.x, problem.leader[np.zeros(0, int)]
    alone = replace(problem.held_at(x), f=0 * problem.f, g=-direction, leader=no_rows, oracle=None)
    if not direction.any() or Structure(replace(alone, g=direction)).zero_sum:
        return reply.y
    follower = Follower(Structure(alone))
    known = follower.with_cost(x, reply.y, reply.value)
    if follower.ties_need_a_solve:
        found = break_ties(follower, known, deadline)
    else:
        found = follower.any_reply(x, deadline) or known
    if found.cost == np.inf:
        raise SolverError("the solvers miss a tied reply that is known")
    # A solver's tolerance lets a continuous y drift, which is no tie.
    drift = tolerances.CONTINUOUS_GAIN * ~problem.y.integer * np.maximum(np.abs(reply.y), 1)
    drift = np.minimum(drift, 2 * np.abs(found.y - reply.y))
    return found.y if known.cost - found.cost > np.abs(direction) @ drift else reply.y


def row_at_risk(problem: Bilevel, reply: Reply, deadline: float) -> str:
    """The first of the leader's rows that some optimal reply breaks, and by how much; or ""."""
    for r in np.flatnonzero(problem.leader.has_y):
        row = problem.leader[np.array([r])]
        try:
            y = extreme_reply(problem, reply, row.on_y.toarray()[0], deadline)
        except Unbounded:
            return f"row {names_of(problem.leader)[r]} by any amount"
        if not problem.meets(row, reply.x, y):
            return breaches(problem.leader, np.array([r]), reply.x, y)
    return ""
