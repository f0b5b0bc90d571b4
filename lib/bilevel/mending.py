"""Mend a reply ŷ so that it fits any decision. What is left of its value is the interdiction cut

    φ_b(x) ≥ total_b − Σ_j loss_j·min(1, Σ x_k over the blockers k of j),

for each block b of the follower, with j running over its items. docs/cuts.md has the proofs.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ..core.arrays import Array, Sparse, row_index, unlocked
from ..core.problem import Bilevel
from ..core.tolerances import sum_error
from .blocking import Blocking
from .interdiction import MAX_DENSE
from .structure import Structure

MAX_ADDED = 100  # units that are added to a reply, as each takes a pass over the matrix
MAX_DEPENDENCIES = 1e7  # a reply's items × their links; past that, all depend on each item
NEGLIGIBLE = 1e-9  # of all losses: a smaller one is a solver's noise, and counts as certain


@dataclass(frozen=True)
class Cuts:
    """One for each block, in the follower's units."""

    totals: Array
    block: Array  # of each item that can be lost
    loss: Array
    blockers: Sparse  # a row for each of those items

    def linearised(self, x: Array) -> tuple[Array, Sparse]:
        """Constants and rows with φ_b ≥ constant_b − row_b·x everywhere, and tightest at this x."""
        count, several = len(self.totals), np.diff(self.blockers.indptr) > 1
        gone = several & (self.blockers @ x >= 1)
        item = row_index(self.blockers)
        entries = (self.loss * ~gone)[item], (self.block[item], self.blockers.indices)
        constants = self.totals - np.bincount(self.block, self.loss * gone, count)
        return constants, sparse.csr_array(entries, (count, len(x)))


class Mending(ABC):
    def __init__(self, structure: Structure) -> None:
        self.problem, self.blocks = structure.problem, structure.blocks
        self.least = np.zeros(self.blocks.count)  # a lower bound on each φ_b

    @abstractmethod
    def filled(self, y: Array) -> Array:
        """y with some blocked items that fit at x = 0, which makes its cuts stronger."""

    @abstractmethod
    def cuts(self, y: Array) -> Cuts:
        """y meets the follower's rows and bounds at x = 0."""

    def _cuts(self, totals: Array, items: Array, loss: Array, blockers: Sparse) -> Cuts:
        block, noise = self.blocks.of_y[items], loss < NEGLIGIBLE * loss.sum()
        totals = totals - np.bincount(block, loss * noise, len(totals))
        return Cuts(totals, block, loss * ~noise, blockers)


class ByPenalties(Mending):
    """Each blocked unit is given up, which costs at most its penalty."""

    def __init__(self, structure: Structure, blocking: Blocking, penalty: Array) -> None:
        super().__init__(structure)
        self.blocking, self.penalty, q = blocking, penalty, self.problem.q
        if (blocking.capacity < 0).any() or blocking.capacity[blocking.equal].any():
            self.least = self.blocks.sums(q * np.where(q < 0, blocking.upper, 0.0))
        small = len(blocking.capacity) * len(q) <= MAX_DENSE
        self.use = blocking.use.toarray().T if small and blocking.packing_rows.all() else None

    def cuts(self, y: Array) -> Cuts:
        loss = self.penalty * np.maximum(y - self.blocking.left, 0)
        items, totals = np.flatnonzero(loss), self.blocks.sums(self.problem.q * y)
        return self._cuts(totals, items, loss[items], self.blocking.blockers[items])

    def filled(self, y: Array) -> Array:
        """In a packing, the most profitable first."""
        if self.use is None:
            return y
        y, q = y.copy(), self.problem.q
        room = self.blocking.capacity - y @ self.use
        for _ in range(MAX_ADDED):
            fits = (y + 1 <= self.blocking.upper) & (q > 0) & (self.use <= room).all(axis=1)
            if not fits.any():
                break
            item = np.argmax(q * fits)
            y[item] += 1
            room -= self.use[item]
        return y


class ByDropping(Mending):
    """The items that use a row which x breaks are dropped, with all that need their room."""

    def __init__(self, structure: Structure) -> None:
        super().__init__(structure)
        rows = self.problem.follower
        self.least_room = rows.limit - rows.on_x.sum(axis=1)
        self.users = sparse.csr_array(rows.on_y > 0, dtype=float)
        self.consumes = unlocked(rows.on_y)[0]  # it makes room in no row
        shared = np.diff(self.users.indptr) > 1
        self.alone = self.consumes & (shared @ self.users == 0) & (self.problem.q > 0)

    def filled(self, y: Array) -> Array:
        """A unit more of each item that shares no row."""
        F, limit = self.problem.follower.on_y, self.problem.follower.limit
        more = y + (self.alone & (y + 1 <= self.problem.y.upper))
        return np.where((F @ more > limit) @ self.users > 0, y, more)

    def cuts(self, y: Array) -> Cuts:
        rows, gains = self.problem.follower, self.problem.q * y
        terms = abs(rows.on_y) @ y + np.abs(rows.limit)
        broken = rows.on_y @ y - self.least_room > sum_error(np.diff(rows.on_y.indptr)) * terms
        broken = np.flatnonzero(broken & rows.has_x)
        blockers = sparse.csr_array((self.users[broken].T @ rows.on_x[broken]) > 0, dtype=float)
        items = np.flatnonzero((y > 0) & (np.diff(blockers.indptr) > 0))
        loss, suppliers = gains.copy(), items[~self.consumes[items]]
        if len(suppliers):
            loss[suppliers] += self._gains_that_need(suppliers, y)
        totals = self.blocks.sums(gains)
        loss = np.clip(loss[items], 0, np.maximum(totals, 0)[self.blocks.of_y[items]])
        return self._cuts(totals, items, loss, blockers[items])

    def _gains_that_need(self, suppliers: Array, y: Array) -> Array:
        """For each of these items, what the others earn that must leave the reply if it does.

        Where a row's positive terms exceed its least room, they depend on the largest negative
        terms that make up the excess. The transitive closure of that relation is what must leave.
        """
        used = np.flatnonzero(y)
        terms = sparse.csr_array(self.problem.follower.on_y[:, used] * y[used])
        positive, negative = terms.maximum(0), sparse.coo_array((-terms).maximum(0))
        excess = positive.sum(axis=1) - self.least_room
        order = np.lexsort((-negative.data, negative.row))
        row, column, size = negative.row[order], negative.col[order], negative.data[order]
        before = np.cumsum(size) - size
        before -= before[np.searchsorted(row, row)]  # the sum of the larger terms in the same row
        margin = 1e-9 * size.sum() * (size % 1).any()  # one term too many only weakens the cut
        needed = (before < excess[row] + margin) & (excess[row] > 0)
        links = np.diff(positive.indptr)[row[needed]].sum()
        if len(suppliers) * (len(used) + links) > MAX_DEPENDENCIES:
            return np.full(len(suppliers), np.inf)
        support = sparse.csr_array((size[needed], (column[needed], row[needed])), terms.T.shape)
        starts = np.searchsorted(used, suppliers)
        steps = csgraph.dijkstra(support @ positive, indices=starts, unweighted=True)
        leaves_too = (steps > 0) & (steps < np.inf)
        return np.asarray(leaves_too @ np.maximum(self.problem.q * y, 0)[used])


def mending_for(structure: Structure) -> Mending | None:
    if structure.blocking and structure.penalties is not None:
        return ByPenalties(structure, structure.blocking, structure.penalties)
    return ByDropping(structure) if _can_drop(structure.problem) else None


def _can_drop(problem: Bilevel) -> bool:
    """Whether binary x only take room, and y = 0 fits them all.

    A row with several x must hold one binary y, which each of them alone blocks.
    """
    rows, y = problem.follower, problem.y
    L, F = rows.on_x, rows.on_y
    if y.lower.any() or (L.data < 0).any() or not problem.x.binary[L.indices].all():
        return False
    if (L.sum(axis=1) > rows.limit).any():
        return False
    one_binary = (np.diff(F.indptr) == 1) & (abs(F) @ ~y.binary == 0)
    blocks_alone = (F.sum(axis=1) - rows.limit)[row_index(L)] + L.data > 0
    several = (np.diff(L.indptr) > 1)[row_index(L)]
    return bool((one_binary[row_index(L)] & blocks_alone)[several].all())
