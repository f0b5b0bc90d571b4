"""What to do when the network's decision has no solution. On a knapsack it always has one."""

import numpy as np

from ..bilevel.leader import Domain
from ..bilevel.solve import Solve
from ..core.problem import Reply
from ..cuts.disjunction import Disjunction, Linearisation
from ..cuts.interdiction import benders_cuts
from ..cuts.no_good import CONTINUOUS_STEP, no_good
from ..cuts.value_function import value_function_cut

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
    model, _, _ = domain.rows
    cuts = Linearisation(model)
    for cut in [*_cuts_from(reply, solve), no_good(solve.structure, reply.x)]:
        cuts.add(cut)
    cuts.write_to(model)
    domain.no_good_cuts += 1
    return domain


def _cuts_from(reply: Reply, solve: Solve) -> list[Disjunction]:
    if solve.structure.mending:
        return benders_cuts(solve.structure, reply)
    least = solve.follower.milp.least_value(solve.last_moment)
    return [value_function_cut(solve.problem, reply, least, CONTINUOUS_STEP)]


def conclude_empty(domain: Domain, solve: Solve) -> None:
    """A no-good cut on a continuous x removes its neighbours too, so that is no proof."""
    if not domain.no_good_cuts or solve.structure.integer_linking:
        solve.prove(np.inf)
