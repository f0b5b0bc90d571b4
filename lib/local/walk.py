"""Many steps of the network's for one exact reply."""

import time
from itertools import cycle

import numpy as np

from ..bilevel.estimates import Scorer
from ..bilevel.solve import Solve
from ..core.arrays import Array
from .cheap import CheapSolve
from .moves import ranked_moves, strides_for

WALK_STEPS = 120
PATIENCE = 60  # steps without a new best, after which the walk is circling one optimum
WALK_SHARE = 0.3  # of the time that is left, as the exact reply is still to come


def walk(solve: Solve, score: Scorer, start: Array, steps: int) -> Array:
    """Take the best-scored move to a new decision, anchor at its cheap reply, and repeat.

    The scorer alone chooses each move, even uphill. The cheap replies only say which of the
    decisions on the way is returned.
    """
    cheap, now, last_gain = CheapSolve(solve), time.perf_counter(), 0
    until = now + WALK_SHARE * (solve.deadline - now)
    if (anchor := cheap.repair(start)) is None:
        return start
    strides, last_move = strides_for(solve.problem), -1
    for step, stride in zip(range(steps), cycle(strides), strict=False):
        is_stuck = step - last_move > len(strides)
        if is_stuck or step - last_gain > PATIENCE or time.perf_counter() > until:
            break
        estimate = score(anchor, cheap.latest_replies(), solve.deadline)
        moves = ranked_moves(solve.structure, anchor.x, estimate, stride)
        ranked = (moves.decisions(np.array([rank]))[0] for rank in range(len(moves)))
        x = next((x for x in map(solve.problem.x.snap, ranked) if not cheap.has_tried(x)), None)
        if x is None:
            continue
        last_move = step
        if (reply := cheap.repair(x)) is not None:
            anchor, last_gain = reply, step if reply is cheap.best else last_gain
    return start if cheap.best is None else cheap.best.x
