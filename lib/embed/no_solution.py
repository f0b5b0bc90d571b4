"""What to do when the network's decision has no solution. On a knapsack it always has one."""

import numpy as np

from ..bilevel.cuts import CONTINUOUS_STEP, add_no_good_cut, add_reply_cut
from ..bilevel.leader import Domain
from ..bilevel.solve import Solve
from ..core.problem import Reply

MAX_NO_GOOD_CUTS = 100  # a network that errs so often knows nothing about feasibility here


def narrowed(domain: Domain, solve: Solve, reply: Reply | None) -> Domain | None:
    """A domain without the decision that failed; None if that cannot help.

    Where the follower had no reply, its rows join the domain. Where no optimal reply met the
    leader's rows, that reply's cut and a no-good cut remove the decision.
    """
    if reply is None:
        return None if domain.with_follower else Domain(solve.structure, with_follower=True)
    if not domain.with_follower or domain.no_good_cuts >= MAX_NO_GOOD_CUTS:
        return None
    model, x, y = domain.rows
    add_reply_cut(solve.follower, model, x, y, reply, solve.last_moment, CONTINUOUS_STEP)
    add_no_good_cut(model, x, solve.structure, reply.x)
    domain.no_good_cuts += 1
    return domain


def conclude_empty(domain: Domain, solve: Solve) -> None:
    """A no-good cut on a continuous x removes its neighbours too, so that is no proof."""
    if not domain.no_good_cuts or solve.structure.integer_linking:
        solve.prove(np.inf)
