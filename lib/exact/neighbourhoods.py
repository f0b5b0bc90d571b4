"""Large-neighbourhood search: the tree, with most of x held at the incumbent. Nothing is proved."""

import time
from collections.abc import Iterator
from contextlib import closing, suppress

import numpy as np

from ..bilevel.estimates import in_turns
from ..bilevel.pool import CutPool
from ..bilevel.solve import Solve
from ..bilevel.step import Step
from ..bilevel.structure import Structure
from ..core.errors import OutOfTime
from ..core.problem import Variables
from ..cuts.master import Master
from .cutoff import FIRST_SECONDS
from .items import is_plain_knapsack
from .separation import Separation
from .tree import Tree
from .unbounded import useful_box

MARGIN = 1e-6  # of their range: how far continuous variables step past the edge of a reply
GROWTH = 1.3


class Neighbourhoods(Step):
    name = "neighbourhood"

    def applies(self, structure: Structure) -> bool:
        return not is_plain_knapsack(structure)

    def work(self, solve: Solve) -> Iterator[None]:
        if (box := useful_box(solve)).finite:
            yield from search_neighbourhoods(solve, box)


def search_neighbourhoods(solve: Solve, box: Variables) -> Iterator[None]:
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
        yield


def _search(solve: Solve, box: Variables, pool: CutPool, seconds: float) -> bool:
    """Whether it ended before so many seconds passed without a gain."""
    start, master = time.perf_counter(), Master(solve, box, sos1=True, margin=MARGIN, pool=pool)
    with closing(Tree(Separation(master))) as tree:
        while not (tree.exhausted or solve.done):
            deadline = min(max(start, solve.improved_at) + seconds, solve.last_moment)
            if tree.stopped or time.perf_counter() >= deadline:
                return False
            tree.advance(deadline)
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
