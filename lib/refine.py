"""Improve a repaired decision with a few exact solves, on moves that the network's scores rank."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import combinations

import numpy as np

from .clock import seconds_left
from .errors import OutOfTime
from .follower import repair
from .leader import marginal
from .problem import ROUNDING, Array, Bilevel, with_rounding
from .result import Progress
from .screen import Screen
from .structure import reach, zero_sum_packing

MOVE_SIZES = {1: 40, 2: 40, 3: 20, 4: 16}  # variables moved at once: among how many marginal ones
SHORTLIST = 48  # moves whose replies are completed greedily at one time
MAX_SHORTLISTS = 60
CONTINUOUS_MOVE = 0.1  # of the variable's range


@cache
def _subsets(count: int) -> Array:
    """The moves as 0-1 rows over `count` variables, the most marginal first."""
    blocks = [np.zeros((0, count))]
    for size, among in MOVE_SIZES.items():
        chosen = np.array(list(combinations(range(min(among, count)), size)), int)
        blocks.append(np.eye(count)[chosen.reshape(-1, size)].sum(axis=1))
    return np.concatenate(blocks)


class Refinement:
    def __init__(
        self, problem: Bilevel, progress: Progress, score: Callable[[Array], Array], deadline: float
    ) -> None:
        start = progress.best
        assert start is not None
        self.progress = progress
        self.problem, self.best, self.score, self.deadline = problem, start, score, deadline
        self.solves, self.shortlists, self.tried = 0, 0, {start.x.tobytes()}
        self.uses = np.zeros(len(problem.x))
        view = zero_sum_packing(problem)
        self.screen = None if view is None else Screen(problem, view)
        if self.screen is not None:
            self.screen.add(start.y)

    def run(self, allowed: int) -> None:
        """Take the first move that improves, and start again from there."""
        try:
            improved = True
            while improved and self.solves < allowed:
                improved = False
                for x in self.spread_moves() if self.screen is None else self.screened_moves():
                    self.tried.add(x.tobytes())
                    reply = repair(self.problem, x, self.deadline)
                    self.solves += 1
                    self.progress.record(reply)
                    if reply is not None and self.screen is not None:
                        self.screen.add(reply.y)
                    if reply is not None and reply.cost < self.threshold:
                        self.best, improved = reply, True
                    if improved or self.solves == allowed:
                        break
        except OutOfTime:
            pass

    @property
    def threshold(self) -> float:
        return self.best.cost - 100 * ROUNDING * abs(self.best.cost)

    def ranked_moves(self) -> tuple[Array, Array]:
        """Variables, and changes to them that keep the leader's own rows, best score first."""
        problem, x = self.problem, self.best.x
        scores, box = self.score(x), problem.x
        variables = marginal(problem, x, scores, max(MOVE_SIZES.values()))
        step = np.where(box.integer, 1.0, CONTINUOUS_MOVE * (box.upper - box.lower))
        up, down = np.minimum(step, box.upper - x), np.maximum(-step, box.lower - x)
        rising = (down == 0) | ((up > 0) & (scores < 0))
        moves = _subsets(len(variables)) * np.where(rising, up, down)[variables]
        # A variable between its bounds may also move against its score.
        against = np.diag(np.where(rising, down, up)[variables])
        moves = np.concatenate([moves, against[against.any(axis=1)]])
        rows = problem.leader
        room = with_rounding(rows.limit) - rows.on_x @ x
        block = rows.on_x[:, variables]
        touched = ~rows.has_y & (np.diff(block.indptr) > 0)
        moves = moves[(block[touched] @ moves.T <= room[touched, None]).all(axis=0)]
        return variables, moves[np.argsort(moves @ scores[variables], kind="stable")]

    def moved(self, variables: Array, moves: Array) -> Array:
        decisions = np.tile(self.best.x, (len(moves), 1))
        decisions[:, variables] += moves
        return decisions

    def spread_moves(self) -> Iterator[Array]:
        """Prefer variables not yet moved: the best-ranked moves mostly repeat one another."""
        variables, moves = self.ranked_moves()
        involved, left = moves != 0, np.ones(len(moves), bool)
        while left.any():
            seconds_left(self.deadline)
            staleness = (self.uses[variables] * involved).max(axis=1)
            choice = np.argmin(np.where(left, staleness, np.inf))
            left[choice] = False
            if (decision := self.moved(variables, moves[[choice]])[0]).tobytes() not in self.tried:
                self.uses[variables] += involved[choice]
                yield decision

    def screened_moves(self) -> Iterator[Array]:
        """Only moves whose lower bound beats the best; of a shortlist, the lowest bound first."""
        x, problem, screen = self.best.x, self.problem, self.screen
        assert screen is not None
        variables, moves = self.ranked_moves()
        kappa, own = problem.opposition or 1.0, problem.f @ x + moves @ problem.f[variables]
        # Where the budget can block all that the follower could use, no search is needed.
        usable = screen.view.per_blocker(reach(problem) * (problem.q > 0), len(x))
        everything = np.clip(usable > 0, problem.x.lower, problem.x.upper)
        untried = self.best.value > 0 and everything.tobytes() not in self.tried
        if untried and problem.meets(problem.leader, everything, 0 * problem.q):
            yield everything

        floor = own + kappa * screen.after_moves(x, variables, moves)
        completed = np.zeros(len(moves), bool)
        while len(alive := np.flatnonzero(floor < self.threshold)):
            seconds_left(self.deadline)
            known = len(screen.totals)
            shortlist = alive[:SHORTLIST]
            fresh = shortlist[~completed[shortlist]]
            if len(fresh) > len(shortlist) // 2 and self.shortlists < MAX_SHORTLISTS:
                self.shortlists += 1
                replies = screen.completed(self.moved(variables, moves[fresh]))
                floor[fresh] = np.maximum(floor[fresh], own[fresh] + kappa * replies @ problem.q)
                completed[fresh] = True
                continue
            ready = shortlist[completed[shortlist]] if completed[shortlist].any() else shortlist
            choice = ready[np.argmin(floor[ready])]
            floor[choice] = np.inf
            if (decision := self.moved(variables, moves[[choice]])[0]).tobytes() not in self.tried:
                yield decision
            if len(screen.totals) > known:
                bounds = screen.after_moves(x, variables, moves[alive], known)
                floor[alive] = np.maximum(floor[alive], own[alive] + kappa * bounds)
