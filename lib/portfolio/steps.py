"""The steps of the default method. A new one is a subclass of `Step`, and a line here."""

from ..bilevel.estimates import Scorer
from ..bilevel.step import InOrder, Step
from ..bilevel.structure import Structure
from ..exact.block_tables import BlockTables
from ..exact.branch_and_bound import BranchAndBound
from ..exact.branch_and_cut import BranchAndCut
from ..exact.cutting import CuttingPlanes
from ..exact.dual import DualReformulation
from ..exact.enumeration import Enumeration
from ..exact.guessed_dual import GuessedDual
from ..exact.held_duals import HeldDuals
from ..exact.minimum_cuts import MinimumCuts
from ..exact.neighbourhoods import Neighbourhoods
from ..exact.payments import PaymentBound
from ..exact.ranked_replies import RankedReplies
from ..exact.root_bound import RootBound
from ..exact.table import KnapsackTable
from ..local.cheap_search import CheapSearch
from ..local.dual_start import DualStart
from ..local.least_decision import LeastDecision
from ..local.linearisation import SuccessiveLinearisation
from ..local.price_search import PriceSearch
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
        CheapSearch(score),
        Refinement(score),
        SuccessiveLinearisation(),
        RelaxedSearch(),
        DualReformulation(exact=False),
        GuessedDual(),
        BranchAndBound(),
        Enumeration(),
        Neighbourhoods(),
    ]


def steps_for_products(structure: Structure, score: Scorer) -> list[Step]:
    """Those that allow for products. On a large follower, a tree gets no further than its root."""
    steps = [
        PaymentBound(),
        RootBound(),
        PriceSearch(),
        HeldDuals(),
        LeastDecision(),
        Enumeration(),
    ]
    if not structure.large:
        trees = RankedReplies(), BlockTables(), BranchAndCut(), CuttingPlanes()
        steps += [InOrder("bounding", *trees), BranchAndBound()]
    if structure.problem.x.finite and structure.pricing is None:
        steps += [DualStart(), Refinement(score), Neighbourhoods()]
    return steps
