"""A second look at the incumbent: is its y really an optimal reply to its x?"""

import time
from collections.abc import Iterable
from contextlib import suppress

import numpy as np

from ..core import tolerances
from ..core.arrays import Array
from ..core.errors import SolverError, timed
from ..core.problem import Bilevel, Reply
from .follower import Follower
from .result import INTERRUPTED
from .solve import Solve
from .structure import Structure
lazy from .ties import break_ties

LEAST_SECONDS = 0.3  # for the second opinion, even past the time limit: small followers need less


def audit(solve: Solve) -> bool:
    """Get a second opinion on the incumbent's reply. Returns whether a reply was corrected.

    An incumbent that is in doubt, and that no second opinion clears in time, is withdrawn.
    """
    notes, deadline, corrected = solve.notes, _deadline(solve), False
    while (best := solve.best) is not None and best is not notes.audited:
        notes.step, verdict = "audit", None
        with timed(notes.timings, "audit"):
            rival = better_known_reply(solve.problem, best, filter(None, solve.replies.values()))
            with suppress(Exception):  # a failure leaves the reply unconfirmed
                verdict = second_opinion(solve.follower, best, rival, deadline)
        in_doubt = rival is not None or best is notes.disputed or solve.contradicts(solve.bound)
        notes.audited, notes.confirmed = verdict or best, verdict is not None
        if verdict is not best and (verdict or in_doubt):
            _replace(solve, best, verdict)
            corrected |= verdict is not None
    return corrected


def _deadline(solve: Solve) -> float:
    """A proof may take up to the time limit, and a mere solution as long again as it took."""
    now = time.perf_counter()
    if solve.notes.message == INTERRUPTED:
        return now
    wanted = np.inf if solve.closed else now + (now - solve.start)
    return max(min(wanted, solve.limit), now + LEAST_SECONDS)


def beats(problem: Bilevel, y: Array, reply: Reply) -> bool:
    """Whether y earns the follower more than the reply does, beyond a solver's tolerances."""
    gain = np.where(problem.y.integer, tolerances.INTEGER_GAIN, tolerances.CONTINUOUS_GAIN)
    noise = np.abs(problem.q) @ (gain * np.maximum(np.abs(reply.y), 1))
    return bool(problem.q @ y > reply.value + noise)


def better_known_reply(problem: Bilevel, reply: Reply, known: Iterable[Reply]) -> Array | None:
    """The best y that was the reply to another decision, is feasible at this one, and beats it."""
    rows = problem.follower
    margin = tolerances.MILP_FEASIBILITY * (np.abs(rows.limit) + 1)
    room = rows.limit - rows.on_x @ reply.x + margin  # a quick test, before the full one
    for other in sorted(known, key=lambda other: -other.value):
        if other.value <= reply.value:
            break
        fits = (rows.on_y @ other.y <= room).all() and problem.meets(rows, reply.x, other.y)
        if fits and beats(problem, other.y, reply):
            return other.y
    return None


def second_opinion(follower: Follower, reply: Reply, rival: Array | None, deadline: float) -> Reply:
    """The same reply if another solver cannot beat it, and else the true one.

    `rival` is a y that is known to beat it. Without one, an oracle is taken at its word.
    """
    problem, x = follower.problem, reply.x
    if problem.oracle is not None and rival is None:
        return reply
    y = follower.optimum(x, deadline, claimed=reply.y if rival is None else rival)
    if y is None or not beats(problem, y, reply):
        if rival is not None:
            raise SolverError("the solvers miss a reply that is known")
        return reply
    held = Follower(Structure(problem.held_at(x)))
    return break_ties(held, held.with_cost(x, y, float(problem.q @ y)), deadline, proved=False)


def _replace(solve: Solve, wrong: Reply, right: Reply | None) -> None:
    """The bound stays valid: cuts and tie-breaks ask for q·y ≥ q·ŷ, which true replies meet."""
    notes = solve.notes
    solve.replies = {key: reply for key, reply in solve.replies.items() if reply is not wrong}
    solve.best, notes.failure = None, None
    if notes.message != INTERRUPTED:
        notes.message = None if right else "a solution was contradicted, and was withdrawn"
    if right is not None:
        solve.replies[right.x.tobytes()] = right
    if notes.network_cost == wrong.cost:
        notes.network_cost = right.cost if right and right.cost < np.inf else None
    solve.offer(min(filter(None, solve.replies.values()), key=lambda r: r.cost, default=None))
