"""Take over from an earlier solve whatever still holds in a changed problem.

A reply holds while the follower's problem is the same. Each step makes its cuts from the replies,
so those come with them. A bound holds while the leader's choice has only been narrowed.
"""

from dataclasses import replace

import numpy as np

from ..bilevel.decision import Decision
from ..bilevel.leader import Domain
from ..bilevel.result import Findings, Result
from ..bilevel.solve import Solve
from ..core.problem import Bilevel, Rows
from .request import Request


def restarted(problem: Bilevel, result: Result, request: Request) -> Request:
    """From its decision, as far as the problem has those variables, and from its findings."""
    x = [result.values.get(name, 0.0) for name in problem.x_names]
    start = None if result.x is None else problem.x.snap(np.array(x))
    return replace(request, start=start, rough=True, earlier=result.memory.findings)


def take_over(solve: Solve, earlier: Findings) -> None:
    old, new, structure = earlier.problem, solve.given, solve.structure
    if not (_same_follower(old, new) and np.array_equal(old.g, new.g)):
        return
    same_cost = np.array_equal(old.f, new.f)
    narrowed = same_cost and old.x.covers(new.x) and _narrows(new.leader, old.leader)
    # Otherwise a reply's ties, and the x that the follower does not see, suit the old rows.
    any_rows = structure.linking.all() and not (structure.coupled or old.leader.on_y.nnz)
    known = len(solve.replies)
    for reply in earlier.replies if narrowed or any_rows else ():
        again = solve.follower.with_cost(reply.x, reply.y, reply.value)
        if new.x.contain(reply.x) and (any_rows or again.cost < np.inf):
            solve.adopt(again)
    solve.notes.taken_over += len(solve.replies) - known
    if narrowed and not solve.contradicts(earlier.bound):
        solve.prove(earlier.bound)


def try_decision(solve: Solve, given: Decision) -> None:
    """It or, if it no longer fits, the nearest decision that does."""
    x = solve.given.x.snap(np.asarray(given, float))
    if (reply := solve.repair(x)) is None or reply.cost == np.inf:
        domain = Domain(solve.structure, with_follower=reply is None or solve.structure.coupled)
        if (nearest := domain.nearest(x, solve.last_moment)) is not None:
            solve.repair(nearest)


def _same_follower(old: Bilevel, new: Bilevel) -> bool:
    pairs = [(old.q, new.q), (old.x.integer, new.x.integer)]
    pairs += zip(vars(old.y).values(), vars(new.y).values(), strict=True)
    if old.products and new.products:
        pairs += zip(vars(old.products).values(), vars(new.products).values(), strict=True)
    return (
        bool(old.products) == bool(new.products)
        and all(np.array_equal(*pair) for pair in pairs)
        and _narrows(old.follower, new.follower)
        and _narrows(new.follower, old.follower)
    )


def _narrows(new: Rows, old: Rows) -> bool:
    """Whether the new rows begin with the old ones, at limits that are no wider."""
    if len(new) < len(old):
        return False
    new = new[np.arange(len(old))]
    return bool((new.matrix != old.matrix).nnz == 0 and (new.limit <= old.limit).all())
