"""Relaxations of the bilevel problem as MILPs, and the cuts that tighten them."""

import time
from abc import ABC, abstractmethod
from contextlib import suppress

import numpy as np
from scipy import sparse

from ..bilevel.cuts import add_indicators, add_reply_cut
from ..bilevel.estimates import linear_estimate
from ..bilevel.interdiction import Interdiction
from ..bilevel.interdiction_cuts import interdiction_cut
from ..bilevel.leader import Domain, high_point
from ..bilevel.pool import CutPool
from ..bilevel.solve import Solve
from ..bilevel.structure import Structure
from ..core import tolerances
from ..core.arrays import Array, Sparse, largest
from ..core.errors import OutOfTime
from ..core.problem import Reply, Variables
from ..local.moves import ranked_moves
from ..solvers.milp import Milp
from .directions import Directions, is_optimal

CUTS_A_ROUND = 40  # from known replies, where a cut is one row
BINDING = 100  # cuts that a move is first held against
DIRECTION_SECONDS = 0.5
FEW_OBSTACLES = 20  # a step that has more waits until it is needed


def few_decisions(structure: Structure) -> bool:
    """Whether the linking variables have so few values that all could be tried."""
    spans = (structure.problem.x.upper - structure.problem.x.lower)[structure.linking]
    return structure.integer_linking and bool(np.log2(spans + 1).sum() <= 10)


def master_for(solve: Solve, box: Variables, pool: CutPool, margin: float = 0.0) -> Master:
    """`box` bounds x, then y. With a `margin`, the master is for a heuristic."""
    structure, interdiction = solve.structure, solve.structure.interdiction
    if interdiction and interdiction.allows_zero and structure.zero_sum and not structure.coupled:
        return ValueMaster(solve, box, interdiction, pool)
    return ReplyMaster(solve, box, margin)


class Master(ABC):
    """Every solution within the box has a point in `relaxation()` that costs no more."""

    def __init__(self, solve: Solve, box: Variables, model: Milp, x: Array) -> None:
        self.solve, self.problem, self.model, self.x = solve, solve.problem, model, x
        given = len(model.cost)
        model.lower, model.upper = box.lower[:given].copy(), box.upper[:given].copy()
        model.cost = np.append(self.problem.f, self.problem.g)[:given]

    def relaxation(self) -> Milp:
        return self.model

    @abstractmethod
    def separate(self, values: Array, reply: Reply) -> bool:
        """Cut off the relaxation's point, given the reply to its x; False if nothing does."""


class ValueMaster(Master):
    """In zero-sum interdiction the leader needs only the follower's value, not y."""

    def __init__(
        self, solve: Solve, box: Variables, interdiction: Interdiction, pool: CutPool
    ) -> None:
        super().__init__(solve, box, *Domain(solve.structure, False).model()[:2])
        self.interdiction, self.pool, self.cap, self.used = interdiction, pool, 1.0, list[int]()
        self.built = 0.0  # when the last relaxation was
        if solve.best is not None:
            self.use_best(solve.best.x, -np.inf)

    def use_best(self, x: Array, value: float, most: int = CUTS_A_ROUND) -> bool:
        """Bring in the cuts of the known replies that ask for the most beyond `value` at x."""
        totals, lost = self.pool.arrays()
        asked = totals - lost @ x
        asked[self.used] = -np.inf
        chosen = np.argsort(-asked, kind="stable")[:most]
        self.used += chosen[asked[chosen] > value].tolist()
        return bool((asked > value).any())

    def relaxation(self) -> Milp:
        """In a packing, cap each gain at the best known value.

        That cuts off the same decisions, and keeps a huge profit from drowning the small ones.
        """
        problem, cuts, model = self.problem, self.pool, self.model.copy()
        totals, lost = (part[self.used] for part in cuts.arrays())
        self.cap = cap = min(self.solve.cost - problem.x.least(problem.f), largest(totals)) or 1.0
        if self.interdiction.is_packing:
            for i in np.flatnonzero(lost.max(axis=1) > cap):
                gains = np.minimum(problem.g * cuts.replies[self.used[i]], cap)
                totals[i], lost[i] = interdiction_cut(self.interdiction, gains, np.ones(len(gains)))
        value, self.built = model.add_columns(0.0, np.inf, cost=cap), time.perf_counter()
        model.add_rows([(np.ones((len(lost), 1)), value), (lost / cap, self.x)], low=totals / cap)
        return model

    def separate(self, values: Array, reply: Reply) -> bool:
        """Then walk on through decisions that the cuts allow, for as long as the MILP took."""
        x: Array | None
        x, until = values[self.x], 2 * time.perf_counter() - self.built
        if not self.use_best(x, self.cap * values[-1] * (1 + 1e-12)):
            return False
        for _ in range(CUTS_A_ROUND):
            if time.perf_counter() > until or (x := self.nearby(x)) is None:
                break
            self.solve.repair(x)
            self.use_best(x, self.solve.cost - self.problem.f @ x, 1)
        return True

    def nearby(self, x: Array) -> Array | None:
        """The move whose cost by the cuts is least, if that could beat the incumbent."""
        problem, (totals, lost) = self.problem, self.pool.arrays()
        at_x = totals - lost @ x
        binding = np.argsort(-at_x)[:BINDING]
        scores = problem.f - lost[binding[: BINDING // 10]].mean(axis=0)
        moves = ranked_moves(self.solve.structure, x, linear_estimate(scores), 1.0)
        floor = (at_x[binding, None] - moves.along(lost[binding])).max(axis=0)
        for found in moves.decisions(np.argsort(floor + moves.along(problem.f))[:1]):
            hopeful = problem.f @ found + (totals - lost @ found).max() < self.solve.cost
            return found if hopeful and not self.solve.has_tried(found) else None
        return None


class ReplyMaster(Master):
    """The rows of both levels, and cuts that stand in for the follower's optimality."""

    def __init__(self, solve: Solve, box: Variables, margin: float) -> None:
        problem, self.margin, self.box = solve.problem, margin, box
        model, x, self.y = high_point(problem)
        super().__init__(solve, box, model, x)
        self.directions, self.flags = Directions(problem), dict[tuple[int, float], int]()
        self.points = set[bytes]()
        self.met, self.cut = set[int](), set[int]()  # replies, by identity
        # Value cuts alone end a search over integers, and they are safe on any numbers.
        # Where a row holds one binary x at most, they also need no binaries of their own.
        simple = (
            problem.x.binary[solve.structure.linking].all()
            and (np.diff(problem.follower.on_x.indptr) <= 1).all()
        )
        self.directed = not solve.structure.integer_linking or (
            model.spread <= tolerances.MAX_SPREAD
            and not (solve.structure.zero_sum and (simple or few_decisions(solve.structure)))
        )
        self.eager = simple
        self.prepared = not self.directed
        if margin:  # a bound's first round goes without, to find a solution early
            self.prepare()

    def prepare(self) -> None:
        """The rows that need no reply: short directions and, where they have limits, LP duals."""
        if self.prepared:
            return
        self.prepared, singles = True, self.directions.singles(self.box[self.y])
        obstacles = np.bincount(self.directions.obstacles(singles)[0], minlength=singles.shape[0])
        self.add_directions(singles[obstacles <= FEW_OBSTACLES])
        if (most := self.directions.dual_limits()) is not None:
            # Fᵀπ = q, with π_r ≤ most_r where row r is tight, and else 0.
            rows = self.directions.rows
            tight = self.flags_of(np.arange(len(rows)), rows.limit)
            share = self.model.add_columns(0.0, 1.0 * (tight >= 0))
            self.model.add_rows([(1.0, share[tight >= 0]), (-1.0, tight[tight >= 0])], high=0.0)
            self.model.add_rows([(rows.on_y.T * most, share)], self.problem.q, self.problem.q)

    def flags_of(self, rows: Array, thresholds: Array) -> Array:
        """Binaries that may be 1 only where the rows' sums reach the thresholds; -1 if none can."""
        keys = list(zip(rows.tolist(), thresholds.tolist(), strict=True))
        if new := sorted(set(keys) - self.flags.keys()):
            row, threshold = map(np.array, zip(*new, strict=True))
            sums, columns = self.directions.rows.matrix[row], np.append(self.x, self.y)
            flags = add_indicators(self.model, columns, sums, threshold)
            self.flags.update(zip(new, flags.tolist(), strict=True))
        return np.array([self.flags[key] for key in keys], int)

    def add_directions(self, W: Sparse) -> None:
        """For each: at least one of its obstacles stands."""
        direction, row, threshold = self.directions.obstacles(W)
        flags = self.flags_of(row, threshold)
        entries = np.ones((flags >= 0).sum()), (direction[flags >= 0], flags[flags >= 0])
        covers = sparse.csr_array(entries, (W.shape[0], len(self.model.cost)))
        self.model.add_rows([(covers, np.arange(covers.shape[1]))], low=1.0)

    def separate(self, values: Array, reply: Reply) -> bool:
        """By directions. A value cut has many more binaries, so it waits until its x comes back."""
        problem, x, y, found = self.problem, values[self.x], values[self.y], []
        if is_optimal(problem, y, reply):
            return False
        self.prepare()
        if self.directed and (point := np.append(x, y).round(7).tobytes()) not in self.points:
            self.points.add(point)
            deadline = min(time.perf_counter() + DIRECTION_SECONDS, self.solve.deadline)
            with suppress(OutOfTime):
                found = self.directions.continuous(x, y, deadline)
                found = found or self.directions.whole(x, y, reply, deadline)
        if found:
            self.add_directions(sparse.csr_array(found))
        again = self.eager or (id(reply) in self.met and problem.y.integer.any())
        self.met.add(id(reply))
        if id(reply) in self.cut or (found and not again):
            return bool(found)
        self.cut.add(id(reply))
        follower, deadline = self.solve.follower, self.solve.last_moment
        add_reply_cut(follower, self.model, self.x, self.y, reply, deadline, self.margin)
        return True
