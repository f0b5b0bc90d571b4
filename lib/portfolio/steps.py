"""The steps of the default method. A new one is a subclass of `Step`, and a line here."""

from ..bilevel.estimates import Scorer
from ..bilevel.step import InOrder, Step
from ..exact.branch_and_bound import BranchAndBound
from ..exact.branch_and_cut import BranchAndCut
from ..exact.cutting import CuttingPlanes
from ..exact.dual_step import DualReformulation
from ..exact.enumeration import Enumeration
from ..exact.neighbourhoods import Neighbourhoods
from ..exact.table import KnapsackTable
from ..local.dual_start import DualStart
from ..local.search import Refinement


def all_steps(score: Scorer) -> list[Step]:
    """In the order of their first turns. `score` ranks the moves of the local search."""
    return [
        InOrder(
            "bounding",
            KnapsackTable(),
            DualReformulation(exact=True),
            BranchAndCut(),
            CuttingPlanes(),
        ),
        DualStart(),
        Refinement(score),
        DualReformulation(exact=False),
        BranchAndBound(),
        Enumeration(),
        Neighbourhoods(),
    ]
