"""Lower bounds on φ in packing interdiction, which reject most moves without an exact solve."""

import numpy as np

from .cuts import interdiction_cut
from .knapsack import profit_ratio
from .problem import Array, Bilevel, with_rounding
from .structure import Interdiction, reach

MAX_ENTRIES = 2_000_000  # of the decisions × items × rows block in a greedy completion


class Screen:
    """Known replies. Each stays feasible when its blocked items are dropped."""

    def __init__(self, problem: Bilevel, view: Interdiction) -> None:
        self.problem, self.view = problem, view
        self.replies = np.zeros((0, len(problem.y)))
        self.totals, self.losses = np.zeros(0), np.zeros((0, len(problem.x)))

    def add(self, y: Array) -> None:
        total, lost = interdiction_cut(self.view, self.problem.q * y, len(self.problem.x))
        self.replies = np.vstack([self.replies, y * (self.problem.q > 0)])
        self.totals, self.losses = np.append(self.totals, total), np.vstack([self.losses, lost])

    def after_moves(self, x: Array, variables: Array, moves: Array, since: int = 0) -> Array:
        """The best bound of the replies from `since` on, at x with each move added."""
        losses = self.losses[since:]
        at_x = self.totals[since:] - losses @ x
        return np.asarray((at_x[:, None] - losses[:, variables] @ moves.T).max(axis=0))

    def completed(self, decisions: Array) -> Array:
        """A good reply to each decision: the best known one or the greedy one, then filled up."""
        view, q = self.view, self.problem.q
        available = view.unblocked(decisions) * (q > 0)
        known = self.replies[np.argmax(self.totals - decisions @ self.losses.T, axis=1)] * available
        if len(decisions) * len(q) * len(view.capacity) > MAX_ENTRIES:
            return np.asarray(known)
        use, capacity = view.use.toarray(), with_rounding(view.capacity)
        units = np.floor(reach(self.problem)) * available
        order = np.argsort(-profit_ratio(q, (1 / np.where(capacity, capacity, 1)) @ use))
        greedy = units[:, order]
        for weight, limit in zip(use[:, order], capacity, strict=True):
            greedy *= np.cumsum(greedy * weight, axis=1) <= limit
        Y = np.concatenate([known, greedy[:, np.argsort(order)]])
        units, active = np.concatenate([units, units]), np.arange(len(Y))
        for _ in range(len(q)):
            fits = Y[active] + 1 <= units[active]
            for weight, limit in zip(use, capacity, strict=True):
                fits &= weight <= (limit - Y[active] @ weight)[:, None]
            active, fits = active[fits.any(axis=1)], fits[fits.any(axis=1)]
            if len(active) == 0:
                break
            Y[active, np.argmax(fits * q, axis=1)] += 1
        first, second = np.split(Y, 2)
        return np.where((first @ q >= second @ q)[:, None], first, second)
