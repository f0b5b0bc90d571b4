"""The scheduler.

The step that has been charged least takes the next turn, and one with nothing to do rests until
there is a new reply. A turn is charged its seconds, but one that improves the incumbent halves the
step's charge instead. A prover is charged less while its bound is on course to close the gap in
time and more while it is stuck at a wide gap, and a heuristic more once the gap is narrow and the
incumbent has stood for long.
"""

import time
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..bilevel.solve import Solve
from ..bilevel.step import Step
from ..bilevel.turns import turn
from ..local.search import SEARCH_SECONDS, Refinement

TURN_SECONDS = 0.1  # short beside any time limit, and long beside the cost of a switch
LONGEST_SHARE = 0.15  # of the time limit, for one turn of a heuristic. A reply may take longer
NARROW_GAP = 0.5  # from a wider gap, a proof seldom comes in time
FAVOUR = 6.0  # so that, against three heuristics, one prover gets two thirds of the time
NEAR_GAP, PROOF_SECONDS = 0.05, 6.0  # with no time limit, so narrow a gap is worth so long a wait
TRIAL_SECONDS, TRIAL_SHARE = 0.5, 0.025  # of a prover's own time, before its course can be told
STUCK_SECONDS = 2.0  # of a prover's own, after which a bound that stands still is unlikely to move
SLOWDOWN = 2.0  # a tree's bound rises ever more slowly
LEAST_WAIT = 1.0  # seconds: what counts as long, however quick the solve has been so far


@dataclass
class Account:
    step: Step
    charged: float
    rests_until: float = -1  # there are more replies than this
    # Its seconds so far, and how far its own turns have raised the bound.
    history: list[tuple[float, float]] = field(default_factory=lambda: [(0.0, 0.0)])

    def charge(self, solve: Solve, seconds: float, improved: bool, rise: float) -> None:
        own, raised = self.history[-1]
        self.history.append((own + seconds, raised + rise))
        if improved:
            self.charged /= 2
        elif self.step.proves:
            self.charged += seconds * self._prover_rate(solve)
        elif self.step.favoured:
            self.charged += seconds / FAVOUR
        else:
            self.charged += seconds * (FAVOUR if _is_stale(solve) else 1.0)

    def _prover_rate(self, solve: Solve) -> float:
        """By how it has raised the bound in the second half of its own time."""
        own, raised = self.history[-1]
        if self.step.gives_up:
            return 1 / FAVOUR
        if own < _trial_seconds(solve):  # a projected master is small, and often ends at once
            return 1 / FAVOUR if solve.structure.projectable else 1.0
        since, earlier = self.history[bisect(self.history, (own / 2,)) - 1]
        left = (solve.end - time.perf_counter()) / SLOWDOWN
        if (raised - earlier) * left > (solve.cost - solve.bound) * (own - since):
            return 1 / FAVOUR
        is_wide = solve.best is not None and not _gap_is_under(solve, NARROW_GAP)
        return FAVOUR if is_wide and raised == earlier and own > STUCK_SECONDS else 1.0


def take_turns(solve: Solve, steps: Sequence[Step], patient: bool) -> None:
    """Until the gap is closed, time is up, or all steps rest.

    Unless `patient`, time is up early: see `_patience` and `_wait_for_proof`.
    """
    accounts = [Account(step, _first_charge(solve, step)) for step in steps]
    patience = np.inf
    while not solve.done and (start := time.perf_counter()) < solve.last_moment:
        awake = [account for account in accounts if len(solve.replies) > account.rests_until]
        if not awake:
            return
        if not patient and solve.best is not None:
            moves_left = any(isinstance(account.step, Refinement) for account in awake)
            patience = min(patience, _patience(solve, moves_left))
            solve.end = min(solve.limit, solve.start + max(patience, _wait_for_proof(solve)))
        account = min(awake, key=lambda account: account.charged)
        cost, bound = solve.cost, solve.bound
        step, account.rests_until = account.step, np.inf  # for good, if it fails
        with turn(solve, step.name, _longest_turn(solve, step)):
            account.rests_until = -1 if step.run(solve, TURN_SECONDS) else len(solve.replies)
        rise = solve.bound - bound if np.isfinite(bound) else 0.0
        account.charge(solve, time.perf_counter() - start, solve.cost < cost, rise)


def _first_charge(solve: Solve, step: Step) -> float:
    """What its first turn will cost at least, so that a dear one waits."""
    return min(step.least_turn, _trial_seconds(solve)) + solve.reply_seconds * (not step.favoured)


def _trial_seconds(solve: Solve) -> float:
    return min(TRIAL_SECONDS, TRIAL_SHARE * (solve.limit - solve.start))


def _longest_turn(solve: Solve, step: Step) -> float:
    """Where a heuristic's LPs or MILPs could take all the time, it is cut off."""
    at_risk = solve.structure.large or solve.structure.unguided_choice
    if step.proves or solve.best is None or not at_risk:
        return np.inf
    return max(LONGEST_SHARE * (solve.limit - solve.start), LEAST_WAIT)


def _is_stale(solve: Solve) -> bool:
    stood, took = time.perf_counter() - solve.improved_at, solve.improved_at - solve.start
    return _gap_is_under(solve, NARROW_GAP) and stood > max(took, LEAST_WAIT)


def _gap_is_under(solve: Solve, limit: float) -> bool:
    return (gap := solve.progress.gap) is not None and gap < limit


def is_near(solve: Solve) -> bool:
    return _gap_is_under(solve, NEAR_GAP)


def _patience(solve: Solve, moves_left: bool) -> float:
    """The local search gets its usual seconds, or fewer if it runs out; the rest as long again."""
    elapsed = time.perf_counter() - solve.start
    searched = max(elapsed, SEARCH_SECONDS) if moves_left else elapsed
    return min(searched + max(searched, LEAST_WAIT), PROOF_SECONDS if is_near(solve) else np.inf)


def _wait_for_proof(solve: Solve) -> float:
    """A narrow gap is worth more seconds, for as long as the bound is not stuck."""
    if not is_near(solve):
        return 0.0
    return min(solve.raised_at - solve.start + STUCK_SECONDS, PROOF_SECONDS)
