"""The interdiction cuts of a solve's replies, which screen moves and bound the optimum."""

from itertools import islice

import numpy as np
from scipy import sparse

from ..core.arrays import Array
from .mending import Cuts
from .solve import Solve


class CutPool:
    """Row r·blocks + b is the cut of reply r for block b:  φ_b(x) ≥ totals − losses·min(1, sets·x).

    Each row of `sets` is a set of blockers. The first ones are the single leader variables.
    """

    def __init__(self, solve: Solve) -> None:
        assert solve.structure.mending
        self.solve, self.mending, self.met = solve, solve.structure.mending, 0
        self.blocks, self.n = self.mending.blocks.count, len(solve.problem.x)
        self.replies: list[Array] = []
        self.totals, self.losses = np.zeros(0), sparse.csr_array((0, self.n))
        self.sets = sparse.eye_array(self.n, format="csr")
        self.numbers: dict[bytes, int] = {}  # of the sets of several

    def update(self) -> None:
        """Take up the solve's new replies."""
        for reply in filter(None, islice(self.solve.replies.values(), self.met, None)):
            self.replies.append(y := self.mending.filled(reply.y))
            self._append(self.mending.cuts(y))
        self.met = len(self.solve.replies)

    def at(self, x: Array) -> Array:
        """What each cut asks for, with a row for each reply."""
        self.update()
        asked = self.totals - self.losses @ np.minimum(self.sets @ x, 1)
        return np.asarray(asked.reshape(-1, self.blocks))

    def linearised(self, cuts: Array, x: Array) -> tuple[Array, Array]:
        """As `Cuts.linearised`, but dense."""
        losses = self.losses[cuts]
        if not self.numbers:
            return self.totals[cuts], losses.toarray()
        gone = (self.sets @ x >= 1) & (np.arange(self.sets.shape[0]) >= self.n)
        constants = self.totals[cuts] - losses @ gone
        losses.data *= ~gone[losses.indices]
        return constants, (losses @ self.sets).toarray()

    def after_moves(self, cuts: Array, x: Array, variables: Array, steps: Array) -> Array:
        """The bound on φ at x plus each column of `steps`. `cuts` has a column for each block."""
        losses, before = self.losses[cuts.ravel()], self.sets @ x
        asked = self.totals[cuts.ravel()] - losses @ np.minimum(before, 1)
        sets = self.sets[:, variables]
        touched = np.intersect1d(np.flatnonzero(np.diff(sets.indptr)), losses.indices)
        before = before[touched, None]
        change = np.minimum(before + sets[touched] @ steps, 1) - np.minimum(before, 1)
        after = asked[:, None] - losses[:, touched].toarray() @ change
        return np.asarray(after.reshape(*cuts.shape, steps.shape[1]).max(axis=0).sum(axis=0))

    def _append(self, cuts: Cuts) -> None:
        blockers, known = cuts.blockers, self.sets.shape[0]
        numbers, new = blockers.indices[blockers.indptr[:-1]], list[int]()
        for item in np.flatnonzero(np.diff(blockers.indptr) > 1).tolist():
            members = np.sort(blockers.indices[blockers.indptr[item] : blockers.indptr[item + 1]])
            numbers[item] = self.numbers.setdefault(members.tobytes(), known + len(new))
            if numbers[item] == known + len(new):
                new.append(item)
        if new:
            self.sets = sparse.vstack([self.sets, blockers[new]], "csr")
        rows = sparse.csr_array((cuts.loss, (cuts.block, numbers)), (self.blocks, known + len(new)))
        self.losses.resize(len(self.totals), known + len(new))
        self.losses = sparse.vstack([self.losses, rows], "csr")
        self.totals = np.append(self.totals, cuts.totals)
