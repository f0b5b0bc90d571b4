"""Where exact replies are dear: search on cheap ones, and solve only the best guess exactly."""

import time
from collections.abc import Iterator
from itertools import islice

from ..bilevel.estimates import Scorer
from ..bilevel.solve import Solve
from ..bilevel.step import Step
from ..bilevel.structure import Structure
from ..core.problem import Reply
from .cheap import CheapSolve
from .cut_descent import descend_on_cuts
from .screen import CutScreen
from .search import LocalSearch

DEAR_SECONDS = 0.08  # for an exact reply: about five steps of the search on cheap ones
ROUND_SECONDS = 0.1  # of search, after which its incumbent is doubted once more
# In the time of one exact reply:
SEARCH_REPLIES, LEAST_SEARCH = 4.0, 0.3  # the most and the least search before the next one
HARDER = 3.0  # the reply to a much better decision, which leaves the follower no clear best
PATIENCE = 3  # exact replies in a row with no gain, after which the cheap ones are no guide


class CheapSearch(Step):
    name, repeats, favoured = "cheap search", True, True

    def __init__(self, score: Scorer, with_cuts: bool = True) -> None:
        """`with_cuts` lets a descent on interdiction cuts take over where moves gain nothing."""
        self.score, self.with_cuts = score, with_cuts
        self.search: LocalSearch | None = None
        self.adopted = self.failures = 0
        self.descending = False
        self.seconds = self.gained_at = self.solved_at = 0.0  # on the search's own clock

    def applies(self, structure: Structure) -> bool:
        problem = structure.problem
        return bool(problem.y.integer.any()) and problem.x.finite and not problem.products

    def work(self, solve: Solve) -> Iterator[None]:
        while solve.best and solve.reply_seconds > DEAR_SECONDS and self.failures < PATIENCE:
            search = self.search = self.search or LocalSearch(CheapSolve(solve), self.score)
            assert isinstance(cheap := search.solve, CheapSolve)
            for reply in filter(None, islice(solve.replies.values(), self.adopted, None)):
                cheap.adopt(reply)
            self.adopted = len(solve.replies)

            moves_left = self._round(search, cheap)
            guess = _best_guess(cheap, solve.best)
            if guess and (self._is_due(solve) or not moves_left):
                cost, self.solved_at = solve.cost, self.seconds
                solve.repair(guess.x)
                self.failures = 0 if solve.cost < cost else self.failures + 1
            elif not moves_left:
                return
            gaining = guess is not None or self.seconds < 2 * self.gained_at
            self.favoured = gaining and solve.structure.zero_sum  # else they say little of g·y
            yield

    def _round(self, search: LocalSearch, cheap: CheapSolve) -> bool:
        """False once the moves have run out."""
        start, cost, moves_left = time.perf_counter(), cheap.cost, True
        until, screen = start + ROUND_SECONDS, search.screen
        if self.descending and isinstance(screen, CutScreen):
            for reply in cheap.cheapest_first():
                if time.perf_counter() < until:
                    descend_on_cuts(cheap, screen.pool, reply.x, until)
        else:
            moves_left = search.run(until=until)
        if cheap.best and not cheap.exact.has_tried(cheap.best.x):
            cheap.doubt(cheap.best)
        screen.threshold = max(screen.threshold, cheap.cost)

        self.seconds += time.perf_counter() - start
        if cheap.cost < cost:
            self.gained_at = self.seconds
        elif self.with_cuts and cheap.structure.projectable:
            self.descending = not self.descending
        return moves_left

    def _is_due(self, solve: Solve) -> bool:
        """Sooner as the end nears, since a reply cut short is worth nothing."""
        searched = (self.seconds - self.solved_at) / solve.reply_seconds
        left = (solve.end - time.perf_counter()) / solve.reply_seconds
        return searched >= min(SEARCH_REPLIES, max(left - HARDER, LEAST_SEARCH))


def _best_guess(cheap: CheapSolve, incumbent: Reply) -> Reply | None:
    """The cheapest decision that has no exact reply yet, if it looks better than the incumbent."""
    known = cheap.repair(incumbent.x) or incumbent
    untried = (reply for reply in cheap.cheapest_first() if not cheap.exact.has_tried(reply.x))
    return next((reply for reply in islice(untried, 1) if reply.cost < known.cost), None)
