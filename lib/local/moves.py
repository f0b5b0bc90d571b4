"""Improve the incumbent with a few exact solves, on the moves that a scorer ranks."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import combinations

import numpy as np

from ..bilevel.leader import marginal
from ..bilevel.state import State
from ..core.errors import seconds_left
from ..core.problem import ROUNDING, Array, Reply, with_rounding

MOVE_SIZES = {1: 40, 2: 40, 3: 20, 4: 16}  # variables moved at once: among how many marginal ones
CONTINUOUS_MOVE = 0.1  # of the variable's range

Scorer = Callable[[Array], Array]  # x → the change in the leader's cost per unit of each variable


@cache
def _subsets(count: int) -> Array:
    """The moves as 0-1 rows over `count` variables, the most marginal first."""
    blocks = [np.zeros((0, count))]
    for size, among in MOVE_SIZES.items():
        chosen = np.array(list(combinations(range(min(among, count)), size)), int)
        blocks.append(np.eye(count)[chosen.reshape(-1, size)].sum(axis=1))
    return np.concatenate(blocks)


class LocalSearch:
    """Take the first move that improves, and start again from there."""

    def __init__(self, state: State, start: Reply, score: Scorer) -> None:
        self.state, self.problem, self.best, self.score = state, state.problem, start, score
        self.uses = np.zeros(len(self.problem.x))

    def run(self, solves: int) -> None:
        candidates = self.candidates()
        for _ in range(solves):
            if (x := next((x for x in candidates if not self.state.has_tried(x)), None)) is None:
                return
            if (reply := self.state.repair(x)) is not None and reply.cost < self.threshold:
                self.best, candidates = reply, self.candidates()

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

    def candidates(self) -> Iterator[Array]:
        """Prefer variables not yet moved: the best-ranked moves mostly repeat one another."""
        variables, moves = self.ranked_moves()
        involved, left = moves != 0, np.ones(len(moves), bool)
        while left.any():
            seconds_left(self.state.deadline)
            staleness = (self.uses[variables] * involved).max(axis=1)
            choice = np.argmin(np.where(left, staleness, np.inf))
            left[choice] = False
            if not self.state.has_tried(decision := self.moved(variables, moves[[choice]])[0]):
                self.uses[variables] += involved[choice]
                yield decision
