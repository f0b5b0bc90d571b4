"""The search of the method `gnn`."""

import numpy as np

from ..bilevel.estimates import Scorer
from ..bilevel.solve import Solve
from .cheap_search import CheapSearch
from .search import SEARCH_SECONDS, LocalSearch

LEAST_SOLVES = 31  # where the user sets no limit, so that a slow follower gets some search too


def refine(solve: Solve, score: Scorer, solves: int | None, limited: bool) -> None:
    """So many exact replies, or else for as long as the time allows."""
    search, cheap_search = LocalSearch(solve, score), CheapSearch(score, with_cuts=False)
    if solves is not None:
        search.run(solves)
    elif not limited:
        if search.run(LEAST_SOLVES):
            search.run(until=solve.start + SEARCH_SECONDS)
    else:
        applies = cheap_search.applies(solve.structure)
        while (applies and cheap_search.run(solve, np.inf)) or search.run(solves=1):
            if solve.done:
                return
