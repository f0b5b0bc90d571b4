"""The cuts of a solve's replies in interdiction, which screen moves and bound the optimum."""

from itertools import islice

import numpy as np

from ..core.problem import Array, Bilevel, Reply
from .interdiction import Shrinkable, follower_of


class CutPool:
    """g·y ≥ totals − lost·x at every optimal reply, where the objectives oppose."""

    def __init__(self, problem: Bilevel, replies: dict[bytes, Reply | None]) -> None:
        self.problem, self.source, self.met = problem, replies, 0
        self.replies: list[Array] = []
        self.rows = np.zeros((0, 1 + len(problem.x)))

    def arrays(self) -> tuple[Array, Array]:
        """Up to date: `totals`, and `lost` with a row for each of `replies`."""
        follower = follower_of(self.problem)
        assert isinstance(follower, Shrinkable)
        for reply in filter(None, islice(self.source.values(), self.met, None)):
            if len(self.replies) == len(self.rows):
                self.rows = np.pad(self.rows, ((0, len(self.rows) + 16), (0, 0)))
            y = follower.filled(reply.y)
            self.rows[len(self.replies)] = np.append(*follower.cut(y, self.problem.g))
            self.replies.append(y)
        self.met, rows = len(self.source), self.rows[: len(self.replies)]
        return rows[:, 0], rows[:, 1:]
