"""The masters as a heuristic: most of x is held at the incumbent, and nothing is proved."""

import time
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from ..bilevel.leader import in_turns
from ..bilevel.state import State
from ..core.errors import OutOfTime
from ..core.problem import Variables
from ..solvers.certify import guess_milp
from .cutting import FIRST_SLICE
from .masters import master_for

MARGIN = 1e-6  # of their range: how far continuous variables step past the edge of a reply
GROWTH = 1.3


def search_neighbourhoods(state: State, box: Variables) -> Iterator[bool]:
    """After one that is searched in time comes a larger one; else a smaller one, with more time."""
    rng, n, seconds = np.random.default_rng(0), len(state.problem.x), FIRST_SLICE
    size = max(n / 4, min(n, 20.0))
    while True:
        finished = False
        with suppress(OutOfTime):
            finished = _search(state, _around(state, box, round(size), rng), seconds)
        if finished and size >= n:
            return
        size = min(size * GROWTH, n) if finished else max(size / GROWTH, 2.0)
        seconds *= 1.0 if finished else 1.15
        yield True


def _search(state: State, box: Variables, seconds: float) -> bool:
    """Whether it ended before so many seconds passed without a gain."""
    master, start = master_for(state, box, MARGIN), time.perf_counter()
    while not state.done:
        cutoff = state.cost - 1e-7 * max(abs(state.cost), 1) if state.best else np.inf
        model, deadline = master.relaxation(), max(start, state.gained) + seconds
        outcome = guess_milp(model, min(deadline, state.last_moment), cutoff, gap=0.01)
        if outcome.values is None or model.cost @ outcome.values >= cutoff:
            return outcome.status != "stopped"
        reply = state.repair(outcome.values[master.x])
        if reply is None or not master.separate(outcome.values, reply):
            break
    return True


def _around(state: State, box: Variables, size: int, rng: np.random.Generator) -> Variables:
    """Free variables on and off their lower bounds in turns, first where another reply differs."""
    if state.best is None:
        return box
    x = state.best.x
    others = [reply.x for reply in state.replies.values() if reply] or [x]
    n = len(x)
    order = np.argsort(rng.random(n) - 0.5 * (others[rng.integers(len(others))] != x))
    held = in_turns(order, x > state.problem.x.lower)[size:]
    lower, upper = box.lower.copy(), box.upper.copy()
    lower[held] = upper[held] = x[held]
    return Variables(lower, upper, box.integer)
