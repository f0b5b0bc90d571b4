"""Large-neighbourhood search: a master, with most of x held at the incumbent. Nothing is proved."""

import time
from collections.abc import Callable, Iterator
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
from ..local.cut_descent import descend_on_cuts
from ..solvers.certify import guess_milp
from .cutoff import FIRST_SECONDS, just_below
from .items import is_plain_knapsack
from .separation import Separation
from .tree import Tree
from .unbounded import useful_box

DESCENT_SHARE = 4.0  # of a round's time: most gains come from the descent, which needs no MILP
MARGIN = 1e-6  # of their range: how far continuous variables step past the edge of a reply
GROWTH = 1.3  # of a neighbourhood: a few steps find the size that suits the time
ROUND_GAP = 0.01  # the cuts are too rough for a master's last per cent to matter


class Neighbourhoods(Step):
    name, least_turn = "neighbourhood", FIRST_SECONDS

    def applies(self, structure: Structure) -> bool:
        """Against an opposed follower, a master has no guide but the cuts of mended replies."""
        return not (
            structure.zero_sum and structure.unguided_choice or is_plain_knapsack(structure)
        )

    def work(self, solve: Solve) -> Iterator[None]:
        if (box := useful_box(solve)).finite:
            yield from search_neighbourhoods(solve, box)


def search_neighbourhoods(solve: Solve, box: Variables) -> Iterator[None]:
    """After one that is searched in time comes a larger one; else a smaller one, with more time."""
    rng, n, seconds = np.random.default_rng(0), len(solve.problem.x), FIRST_SECONDS
    size = max(n / 4, min(n, 20.0))
    pool = CutPool(solve) if solve.structure.projectable else None
    while True:
        finished = False
        with suppress(OutOfTime):
            finished = _search(solve, _around(solve, box, round(size), rng), pool, seconds)
        if finished and size >= n:
            return
        size = min(size * GROWTH, n) if finished else max(size / GROWTH, 2.0)
        seconds *= 1.0 if finished else 1.15
        yield


def _search(solve: Solve, box: Variables, pool: CutPool | None, seconds: float) -> bool:
    """Whether it ended before so many seconds passed without a gain."""
    start, master = time.perf_counter(), Master(solve, box, sos1=True, margin=MARGIN, pool=pool)

    def deadline() -> float:
        return min(max(start, solve.improved_at) + seconds, solve.last_moment)

    search = _by_rounds if master.projected else _by_tree
    return search(Separation(master), deadline)


def _by_tree(separation: Separation, deadline: Callable[[], float]) -> bool:
    with closing(Tree(separation)) as tree:
        while not (tree.exhausted or separation.solve.done):
            if tree.stopped or time.perf_counter() >= deadline():
                return False
            tree.advance(deadline())
    return True


def _by_rounds(separation: Separation, deadline: Callable[[], float]) -> bool:
    """Repair the master's optimum, descend from it, and solve the master again.

    In interdiction that optimum is a far better guess than the first point that a tree comes upon.
    """
    solve, master = separation.solve, separation.master
    assert master.pool
    while not solve.done:
        start, cutoff = time.perf_counter(), just_below(solve.cost, solve.structure)
        model = separation.relaxation()
        outcome = guess_milp(model, deadline(), cutoff, ROUND_GAP)
        if outcome.values is None or model.cost @ outcome.values >= cutoff:
            return outcome.status != "stopped"
        if not separation.separate(outcome.values[: master.size]):
            break
        until = min(start + (1 + DESCENT_SHARE) * (time.perf_counter() - start), solve.deadline)
        descend_on_cuts(solve, master.pool, outcome.values[master.x], until)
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
