"""Local search on the follower's warm LP relaxation, with an exact reply only at its local optima.

A swap takes one variable out of the decision and fills up greedily. When no swap gains, a random
part of the best decision is replaced, as in iterated local search.
"""

from collections.abc import Iterator

import numpy as np

from ..bilevel.leader import Domain
from ..bilevel.solve import Solve
from ..bilevel.step import Pausing, Step
from ..bilevel.structure import Structure
from ..core.arrays import Array, ratio, row_index
from ..core.tolerances import LP_FEASIBILITY, with_rounding

CANDIDATES = 300  # for one addition: those that break the relaxed reply's rows most
SHORTLIST = 40  # the best of them, which are tried again for the next addition
PATIENCE = 30  # restarts without a new best, after which the other steps use the time better


class RelaxedSearch(Step):
    name = "relaxed search"

    def applies(self, structure: Structure) -> bool:
        """Where replies can be mended, their cuts screen moves for far less than an LP."""
        is_lp = not structure.problem.y.integer.any()
        return structure.unguided_choice and (structure.zero_sum or is_lp)

    def work(self, solve: Solve) -> Iterator[None]:
        x = Domain(solve.structure, with_follower=False).nearest_zero(solve.deadline)
        if x is None:
            return
        swaps, best, least, failures = Swaps(solve), x, np.inf, 0
        while failures < PATIENCE:
            x, cost = yield from swaps.descend(x)
            failures += 1
            if cost < np.inf:
                solve.repair(x)
            if cost < least:
                best, least, failures = x, cost, 0
            is_new = solve.best is not None and swaps.cost(solve.best.x) < least
            x = solve.best.x if solve.best and is_new else swaps.perturbed(best)
            yield


class Swaps:
    def __init__(self, solve: Solve) -> None:
        self.solve, self.problem, self.rng = solve, solve.problem, np.random.default_rng(0)
        self.rows, limit = solve.structure.rows_on_x
        self.limit = with_rounding(limit, np.diff(self.rows.indptr))
        self.costs: dict[bytes, float] = {}

    def descend(self, x: Array) -> Pausing[tuple[Array, float]]:
        x, cost = yield from self.fill(x)
        waiting = self.removals(x)
        while waiting:
            other, its_cost = yield from self.fill(waiting.pop())
            if its_cost < cost - LP_FEASIBILITY * abs(its_cost):
                x, cost, waiting = other, its_cost, self.removals(other)
        return x, cost

    def fill(self, x: Array) -> Pausing[tuple[Array, float]]:
        """Add the best variable that fits, for as long as that gains or a row asks for more."""
        poor = np.zeros(len(x), bool)
        while True:
            best, least = x, self.cost(x) if self.allows(x) else np.inf
            additions, costs = self.additions(x, poor), []
            for k in additions:
                other = x.copy()
                other[k] = 1.0
                costs.append(cost := self.cost(other))
                if cost < least:
                    best, least = other, cost
                yield
            poor[additions[np.argsort(costs, kind="stable")[SHORTLIST:]]] = True
            if least < self.solve.cost and not self.problem.y.integer.any() and self.allows(best):
                self.solve.repair(best)  # the relaxation is the follower itself
            if best is x:
                return x, least
            x = best

    def perturbed(self, x: Array) -> Array:
        x, removable = x.copy(), self.removable(x)
        x[removable[: self.rng.integers(len(removable) // 2, len(removable) + 1)]] = 0.0
        x[self.rng.permutation(np.flatnonzero(self.fitting(x)))[:1]] = 1.0
        return x

    def cost(self, x: Array) -> float:
        if (key := np.flatnonzero(x).tobytes()) not in self.costs:
            lp = self.solve.follower.relaxation.at(x, self.solve.deadline, warm=True)
            self.costs[key] = np.inf if lp is None else self.problem.f @ x + self.problem.g @ lp.y
        return self.costs[key]

    def additions(self, x: Array, poor: Array) -> Array:
        """Against an opposed follower, one that leaves its reply feasible gains nothing."""
        rows, L, fits = self.problem.follower, self.problem.follower.on_x, self.fitting(x) & ~poor
        relaxation = self.solve.follower.relaxation
        lp = relaxation.at(x, self.solve.deadline, warm=True) if fits.any() else None
        broken = np.zeros(len(x))
        if lp is not None:
            slack = (rows.limit - L @ x - rows.on_y @ lp.y)[row_index(L)]
            excess = np.maximum(ratio(L.data - slack, np.abs(L.data)) - LP_FEASIBILITY, 0)
            broken = np.bincount(L.indices, excess, len(x))
            if self.solve.structure.zero_sum and self.allows(x):
                fits &= (broken > 0) | (self.problem.f < 0)
        order = np.lexsort((self.rng.random(len(x)), -broken))
        return np.sort(order[fits[order]][:CANDIDATES])

    def removals(self, x: Array) -> list[Array]:
        """x without each of its variables; the one that it misses least comes last."""
        without = [np.where(np.arange(len(x)) == k, 0.0, x) for k in self.removable(x)[:CANDIDATES]]
        return sorted(without, key=self.cost, reverse=True)

    def removable(self, x: Array) -> list[int]:
        return list(self.rng.permutation(np.flatnonzero(x > self.problem.x.lower)))

    def allows(self, x: Array) -> bool:
        return bool((self.rows @ x <= self.limit).all())

    def fitting(self, x: Array) -> Array:
        """The variables that can be raised without breaking a row, or breaking it further."""
        room = np.maximum(self.limit - self.rows @ x, 0)[row_index(self.rows)]
        too_large = np.bincount(self.rows.indices, self.rows.data > room, len(x)) > 0
        return np.asarray(~too_large & (x < self.problem.x.upper))
