"""The steps of the default method. A new one is a subclass of `Step`, and a line here."""

from ..bilevel.estimates import Scorer
from ..bilevel.step import InOrder, Step
from ..exact.block_tables import BlockTables
from ..exact.branch_and_bound import BranchAndBound
from ..exact.branch_and_cut import BranchAndCut
from ..exact.cutting import CuttingPlanes
from ..exact.dual import DualReformulation
from ..exact.enumeration import Enumeration
from ..exact.guessed_dual import GuessedDual
from ..exact.minimum_cuts import MinimumCuts
from ..exact.neighbourhoods import Neighbourhoods
from ..exact.ranked_replies import RankedReplies
from ..exact.table import KnapsackTable
from ..local.dual_start import DualStart
from ..local.least_decision import LeastDecision
from ..local.relaxed_search import RelaxedSearch
from ..local.search import Refinement


def all_steps(score: Scorer) -> list[Step]:
    """In the order of their first turns. `score` ranks the moves of the local search."""
    return [
        InOrder(
            "bounding",
            KnapsackTable(),
            MinimumCuts(),
            RankedReplies(),
            BlockTables(),
            DualReformulation(exact=True),
            BranchAndCut(),
            CuttingPlanes(),
        ),
        DualStart(),
        LeastDecision(),
        Refinement(score),
        RelaxedSearch(),
        DualReformulation(exact=False),
        GuessedDual(),
        BranchAndBound(),
        Enumeration(),
        Neighbourhoods(),
    ]
