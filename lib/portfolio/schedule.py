"""The scheduler.

The step that has been charged least takes the next turn, and one with nothing to do rests until
there is a new reply. A turn is charged its seconds, unless it improves the incumbent. Heuristics
are charged more once the gap is narrow and the incumbent has stood for longer than it took to find.
"""

import time
from collections.abc import Sequence

import numpy as np

from ..bilevel.solve import Solve
from ..bilevel.step import Step
from ..bilevel.turns import turn
from ..local.search import SEARCH_SECONDS, Refinement

TURN_SECONDS = 0.1  # short beside any time limit, and long beside the cost of a switch
NARROW_GAP = 0.5  # from a wider gap, a proof seldom comes in time
STALE_CHARGE = 6.0  # so that, against three heuristics, one prover gets two thirds of the time
LEAST_WAIT = 1.0  # seconds: what counts as long, however quick the solve has been so far


def take_turns(solve: Solve, steps: Sequence[Step], patient: bool) -> None:
    """Until the gap is closed, time is up, or all steps rest.

    Unless `patient`, time is up early: see `_hurry`.
    """
    charged = dict.fromkeys(steps, 0.0)
    resting: dict[Step, float] = {}  # until there are more replies than this
    while not solve.done and (start := time.perf_counter()) < solve.last_moment:
        awake = [step for step in steps if len(solve.replies) > resting.get(step, -1)]
        if not awake:
            return
        if not patient and solve.best is not None:
            _hurry(solve, moves_left=any(isinstance(step, Refinement) for step in awake))
        step, cost = min(awake, key=charged.__getitem__), solve.cost
        resting[step] = np.inf  # for good, if it fails
        with turn(solve, step.name):
            if step.run(solve, TURN_SECONDS):
                del resting[step]
            else:
                resting[step] = len(solve.replies)
        if solve.cost >= cost:
            factor = STALE_CHARGE if not step.proves and _is_stale(solve) else 1.0
            charged[step] += factor * (time.perf_counter() - start)


def _is_stale(solve: Solve) -> bool:
    stood, took = time.perf_counter() - solve.improved_at, solve.improved_at - solve.start
    gap = solve.progress.gap
    return gap is not None and gap < NARROW_GAP and stood > max(took, LEAST_WAIT)


def _hurry(solve: Solve, moves_left: bool) -> None:
    """The local search gets its usual seconds, or fewer if it runs out; the rest as long again."""
    elapsed = time.perf_counter() - solve.start
    searched = max(elapsed, SEARCH_SECONDS) if moves_left else elapsed
    solve.end = min(solve.end, solve.start + searched + max(searched, LEAST_WAIT))
