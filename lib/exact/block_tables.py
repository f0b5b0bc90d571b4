"""Independent followers that each see few decisions: tabulate their replies, and choose by a MILP.

With a binary z_e for each entry e of each block's table,

    min f·x + Σ cost_e·z_e   subject to the leader's rows and, for each block,
    Σ z_e = 1 and x = Σ decision_e·z_e on the variables that it sees.

This is the Dantzig-Wolfe reformulation, with all of its columns listed.
"""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..bilevel.blocks import Block
from ..bilevel.follower import Follower
from ..bilevel.leader import Domain
from ..bilevel.solve import Solve
from ..bilevel.step import Pausing, Step
from ..bilevel.structure import Structure
from ..bilevel.ties import break_ties
from ..core.arrays import Array
from ..core.problem import Bilevel
from .listing import integer_points, ranked_replies
from .reformulation import Reformulation, solve_reformulation

MAX_DECISIONS = 2**14  # of one block
MAX_REPLIES = 500_000  # of one block, that are listed; with more, each decision gets a solve
MAX_ENTRIES = 2**20  # of all tables, which take some seconds then
MAX_COLUMNS = 50_000  # undominated entries; HiGHS makes no headway on more
BATCH = 2**18  # pairs of a decision and a reply that are compared at once: they fit the cache
SOLVES_SHARE = 0.25  # of the time that is left: the most that solves for the tables may take


class BlockTables(Step):
    name, proves = "bounding", True

    def applies(self, structure: Structure) -> bool:
        if structure.coupled or structure.problem.oracle or not structure.integer_linking:
            return False
        sizes = _table_sizes(structure)
        return len(sizes) > 1 and sizes.max() <= MAX_DECISIONS and sizes.sum() <= MAX_ENTRIES

    def leads(self, structure: Structure) -> bool:
        return True

    def work(self, solve: Solve) -> Iterator[None]:
        structure, problem = solve.structure, solve.problem
        model, x, _ = Domain(structure, with_follower=False).model()
        model.cost[x], shared = problem.f, structure.components.seen.sum(axis=0) > 1
        allowed = SOLVES_SHARE * (solve.end - time.perf_counter()) / _table_sizes(structure).sum()
        for block in structure.components:
            own = block.problem
            decisions = integer_points(own.x, own.leader.on_x, own.leader.limit, MAX_DECISIONS)
            assert decisions is not None
            if (costs := _costs_by_listing(own, decisions)) is None:
                costs = yield from _costs_by_solving(solve, own, decisions, allowed)
            if costs is None:
                return
            kept = _undominated(problem, block, shared[block.x], decisions, costs)
            if len(model.cost) - len(x) + len(kept) > MAX_COLUMNS:
                return
            z = model.add_columns(0.0, 1.0, True, costs[kept])
            model.add_rows([(np.ones((1, len(z))), z)], 1.0, 1.0)
            model.add_rows([(decisions[kept].T, z), (-1.0, x[block.x])], 0.0, 0.0)
            yield
        yield from solve_reformulation(solve, Reformulation(model, x))


def _table_sizes(structure: Structure) -> Array:
    box = structure.problem.x
    bits = structure.components.seen @ np.log2(box.upper - box.lower + 1)
    return np.asarray(np.exp2(np.minimum(bits, 99)))


def _costs_by_listing(block: Bilevel, decisions: Array) -> Array | None:
    """g·y at each decision's best reply, or ∞ if it has none. None if the y are too many."""
    if (listed := ranked_replies(block, MAX_REPLIES)) is None:
        return None
    rows, ys, fitting = block.follower, listed.ys, np.arange(len(listed.ys))
    uses = (rows.on_y @ ys.T)[rows.has_x]
    rooms = (listed.limit[:, None] - rows.on_x @ decisions.T)[rows.has_x]

    costs, waiting = np.full(len(decisions), np.inf), np.arange(len(decisions))
    while len(waiting) and len(fitting):
        some, fitting = np.split(fitting, [max(BATCH // len(waiting), 1)])
        fits = np.ones((len(waiting), len(some)), bool)
        for use, room in zip(uses, rooms, strict=True):
            fits &= use[some] <= room[waiting, None]
        found = fits.any(axis=1)
        costs[waiting[found]] = ys[some[fits[found].argmax(axis=1)]] @ block.g
        waiting = waiting[~found]
    return costs


def _costs_by_solving(
    solve: Solve, block: Bilevel, decisions: Array, seconds: float
) -> Pausing[Array | None]:
    """The same by solves. None once they have taken more than `seconds` each."""
    if block.y.least(block.g) == -np.inf:  # one block's unbounded cost would not be the problem's
        return None
    structure = Structure(block := replace(block, f=0 * block.f))
    follower, costs, spent = Follower(structure), np.full(len(decisions), np.inf), 0.0
    for i, x in enumerate(decisions):
        start = time.perf_counter()
        if (reply := follower.any_reply(x, solve.last_moment)) is not None:
            reply = reply if structure.zero_sum else break_ties(follower, reply, solve.last_moment)
            costs[i] = reply.cost
        if (spent := spent + time.perf_counter() - start) > seconds * i + 0.1:
            return None
        yield
    return costs


def _undominated(
    problem: Bilevel, block: Block, shared: Array, decisions: Array, costs: Array
) -> Array:
    """An entry is needless if another costs no more, and takes no more of each leader's row.

    They must also agree on the variables that other blocks see.
    """
    rows = problem.leader.on_x[:, block.x]
    own, seen = rows[np.diff(rows.indptr) > 0] @ decisions.T, decisions.T[shared]
    uses = np.vstack([own, seen, -seen]).T
    waiting = np.lexsort((uses.sum(axis=1), costs + decisions @ problem.f[block.x]))
    waiting, kept = waiting[costs[waiting] < np.inf], []
    if shared.all():
        return waiting
    while len(waiting):
        kept.append(best := waiting[0])
        waiting = waiting[(uses[waiting] < uses[best]).any(axis=1)]
    return np.array(kept, int)
