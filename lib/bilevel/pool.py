"""The interdiction cuts of a solve's replies, which screen moves and bound the optimum."""

from itertools import islice

import numpy as np

from ..core.arrays import Array
from .interdiction_cuts import interdiction_cut, maximal_packing
from .solve import Solve


class CutPool:
    """g·y ≥ totals − lost·x at every optimal reply, where the objectives oppose."""

    def __init__(self, solve: Solve) -> None:
        self.solve, self.met = solve, 0
        self.replies: list[Array] = []
        self.rows = np.zeros((0, 1 + len(solve.problem.x)))

    def arrays(self) -> tuple[Array, Array]:
        """Up to date: `totals`, and `lost` with a row for each of `replies`."""
        problem, interdiction = self.solve.problem, self.solve.structure.interdiction
        assert interdiction and interdiction.allows_zero
        for reply in filter(None, islice(self.solve.replies.values(), self.met, None)):
            if len(self.replies) == len(self.rows):
                self.rows = np.pad(self.rows, ((0, len(self.rows) + 16), (0, 0)))
            y = maximal_packing(interdiction, reply.y, problem.q)
            self.rows[len(self.replies)] = np.append(*interdiction_cut(interdiction, y, problem.g))
            self.replies.append(y)
        self.met, rows = len(self.solve.replies), self.rows[: len(self.replies)]
        return rows[:, 0], rows[:, 1:]
