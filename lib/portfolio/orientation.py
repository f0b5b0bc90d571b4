"""The steps expect x = 1 to block. Where it means "kept", they work on 1 − x instead."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from ..bilevel.estimates import Estimate, Scorer
from ..bilevel.solve import Solve
from ..bilevel.structure import Structure
from ..core import tolerances
from ..core.arrays import Array
from ..core.problem import Bilevel, Reply, Rows
from ..solvers.rational import as_typed


def keeping(structure: Structure) -> Array:
    """The binaries that give an opposed follower room, and take none in the leader's own rows.

    Not those whose big-M would swallow the digits of the limit that it is added to.
    """
    problem, rows = structure.problem, structure.problem.follower
    if problem.products:
        return np.zeros(len(problem.x), bool)
    loosens = (rows.on_x.sum(axis=0) < 0) & (problem.leader.on_x.sum(axis=0) <= 0)
    moderate = (rows.limit != 0) @ (abs(rows.on_x) > tolerances.MAX_SPREAD) == 0
    return np.asarray(structure.zero_sum & problem.x.binary & problem.x.free & loosens & moderate)


def complemented(problem: Bilevel, chosen: Array) -> Bilevel:
    """With 1 − x in the place of the chosen x."""
    leader, follower = (
        _complemented_rows(rows, chosen) for rows in (problem.leader, problem.follower)
    )
    f, offset = np.where(chosen, -problem.f, problem.f), problem.reported(problem.f @ chosen)
    oracle = problem.oracle
    flipped = oracle and (lambda _, x: oracle(problem, np.where(chosen, 1 - x, x)))
    return replace(problem, f=f, offset=offset, leader=leader, follower=follower, oracle=flipped)


def _complemented_rows(rows: Rows, chosen: Array) -> Rows:
    """A limit can cancel against the terms that join it, so those are summed exactly."""
    limit, moved = rows.limit - rows.on_x @ chosen, sparse.csr_array(rows.on_x * chosen)
    moved.eliminate_zeros()
    for r in np.flatnonzero(np.diff(moved.indptr) + (rows.limit != 0) > 1):
        terms = [rows.limit[r], *-moved.data[moved.indptr[r] : moved.indptr[r + 1]]]
        limit[r] = sum(as_typed(float(term))[0] for term in terms)
    return Rows(sparse.csr_array(rows.on_x * (1.0 - 2 * chosen)), rows.on_y, limit).frozen()


class Complemented(Solve):
    """A solve of the complemented problem. Each gain goes to the `outer` one, which checks it."""

    def __init__(self, outer: Solve, chosen: Array) -> None:
        super().__init__(complemented(outer.problem, chosen), wanted_gap=outer.wanted_gap)
        self.outer, self.chosen, self.notes = outer, chosen, outer.notes
        self.start, self.end, self.limit = outer.start, outer.end, outer.limit
        self.exchange()
        self.bound = outer.bound - outer.problem.f @ chosen

    def announce(self) -> None:
        self.outer.offer(self.best and self._for(self.outer, self.best))
        self.outer.prove(self.bound + self.outer.problem.f @ self.chosen)

    def exchange(self) -> None:
        """Give each of the two solves the other's replies."""
        found_by = self.notes.found_by
        for giver, taker in ((self.outer, self), (self, self.outer)):
            for reply in filter(None, list(giver.replies.values())):
                if self._flipped(reply.x).tobytes() not in taker.replies:
                    taker.adopt(self._for(taker, reply))
        self.notes.found_by = found_by
        if self.best is not None and self.notes.disputed is self.best:
            self.notes.disputed = self.outer.best

    def scorer(self, score: Scorer) -> Scorer:
        """One of the outer problem's, such as the network, for this one."""

        def flipped_score(reply: Reply, latest: Sequence[Reply], deadline: float) -> Estimate:
            anchor, *others = (replace(each, x=self._flipped(each.x)) for each in (reply, *latest))
            estimate, signs = score(anchor, others, deadline), 1.0 - 2 * self.chosen
            return lambda variables, steps, moves: estimate(
                variables, signs[variables] * steps, moves
            )

        return flipped_score

    def _flipped(self, x: Array) -> Array:
        return np.where(self.chosen, 1 - x, x)

    def _for(self, taker: Solve, reply: Reply) -> Reply:
        return taker.follower.with_cost(self._flipped(reply.x), reply.y, reply.value)
