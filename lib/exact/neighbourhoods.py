"""The masters as a heuristic: most of x is held at the incumbent, and nothing is proved."""

import time
from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from ..bilevel.estimates import in_turns
from ..bilevel.pool import CutPool
from ..bilevel.solve import Solve
from ..bilevel.step import Step
from ..bilevel.structure import Structure
from ..core.errors import OutOfTime
from ..core.problem import Variables
from ..solvers.certify import guess_milp
from .cutoff import FIRST_SECONDS
from .endless import useful_box
from .items import is_plain_knapsack
from .masters import master_for

MARGIN = 1e-6  # of their range: how far continuous variables step past the edge of a reply
GROWTH = 1.3


class Neighbourhoods(Step):
    name = "neighbourhood"

    def applies(self, structure: Structure) -> bool:
        return not is_plain_knapsack(structure)

    def work(self, solve: Solve) -> Iterator[None]:
        if (box := useful_box(solve)).finite:
            yield from (None for _ in search_neighbourhoods(solve, box))


def search_neighbourhoods(solve: Solve, box: Variables) -> Iterator[bool]:
    """After one that is searched in time comes a larger one; else a smaller one, with more time."""
    rng, n, seconds = np.random.default_rng(0), len(solve.problem.x), FIRST_SECONDS
    size, pool = max(n / 4, min(n, 20.0)), CutPool(solve)
    while True:
        finished = False
        with suppress(OutOfTime):
            finished = _search(solve, _around(solve, box, round(size), rng), pool, seconds)
        if finished and size >= n:
            return
        size = min(size * GROWTH, n) if finished else max(size / GROWTH, 2.0)
        seconds *= 1.0 if finished else 1.15
        yield True


def _search(solve: Solve, box: Variables, pool: CutPool, seconds: float) -> bool:
    """Whether it ended before so many seconds passed without a gain."""
    master, start = master_for(solve, box, pool, MARGIN), time.perf_counter()
    while not solve.done:
        cutoff = solve.cost - 1e-7 * max(abs(solve.cost), 1) if solve.best else np.inf
        model, deadline = master.relaxation(), max(start, solve.improved_at) + seconds
        outcome = guess_milp(model, min(deadline, solve.last_moment), cutoff, gap=0.01)
        if outcome.values is None or model.cost @ outcome.values >= cutoff:
            return outcome.status != "stopped"
        reply = solve.repair(outcome.values[master.x])
        if reply is None or not master.separate(outcome.values, reply):
            break
    return True


def _around(solve: Solve, box: Variables, size: int, rng: np.random.Generator) -> Variables:
    """Free variables on and off their lower bounds in turns, first where another reply differs."""
    if solve.best is None:
        return box
    x = solve.best.x
    others = [reply.x for reply in solve.replies.values() if reply] or [x]
    n = len(x)
    order = np.argsort(rng.random(n) - 0.5 * (others[rng.integers(len(others))] != x))
    held = in_turns(order, x > solve.problem.x.lower)[size:]
    lower, upper = box.lower.copy(), box.upper.copy()
    lower[held] = upper[held] = x[held]
    return Variables(lower, upper, box.integer)
