"""Successive linearisation, from many starts (the mountain climbing of bilinear programming).

Against an opposed follower with its LP relaxation, the leader's cost is concave in x. With the
duals π at any decision,

    cost(x) ≤ f·x + κ·π·(rhs − L·x) + a constant,   with equality at that decision.

So the x that minimises this tangent costs no more, and can lie beyond a local search's reach.
"""

import time
from collections.abc import Iterator

import numpy as np

from ..bilevel.leader import Domain
from ..bilevel.sensitivity import duals_near
from ..bilevel.solve import Solve
from ..bilevel.step import Pausing, Step
from ..bilevel.structure import Structure
from ..core.arrays import Array
from ..core.tolerances import LP_VALUE
from ..solvers.certify import GOOD_SECONDS, guess_milp

PATIENCE = 100  # starts without a gain, or one a variable; other steps then use the time better
CORNERS = 5  # for one restart. Descents on fractional x are quick, and only the best is rounded
GAP = 0.005  # of each MILP: the local search is quicker at closing the rest
# Of a kick, each drawn from its range:
HELD = 0.2, 0.8  # the share of the incumbent's raised variables that stay
NOISE = 0.01, 0.4  # on the slopes, in units of a typical one
HIGH_POINT = 0.0, 0.9  # the weight of f·x + g·y, which is the cost against a helpful follower


class SuccessiveLinearisation(Step):
    name = "prices"

    def applies(self, structure: Structure) -> bool:
        """Not where a quick algorithm gives the replies, and cuts on them lead to a proof."""
        knapsack = structure.interdiction and structure.interdiction.is_knapsack
        quick = structure.flow_follower or (knapsack and structure.budget.alone)
        return structure.zero_sum and structure.problem.x.finite and not quick

    def work(self, solve: Solve) -> Iterator[None]:
        search, idle = Search(solve), 0
        while (idle := idle + 1) <= min(PATIENCE, len(solve.problem.x)):
            # Where the follower's rows restrict x, few corners of its box are feasible.
            restarts = idle % 2 == 0 and not search.domain.with_follower
            start = (yield from search.restart()) if restarts else search.kick()
            x, _ = yield from search.descend(start)
            known = solve.cost
            if x is not None and solve.repair(x) is None:
                search.add_followers_rows()
            idle *= solve.cost == known
            yield


class Search:
    def __init__(self, solve: Solve) -> None:
        self.solve, self.problem, self.rng = solve, solve.problem, np.random.default_rng(0)
        self.domain = Domain(solve.structure, with_follower=solve.structure.coupled)

    def add_followers_rows(self) -> None:
        self.domain = Domain(self.solve.structure, with_follower=True)

    def descend(self, x: Array | None, whole: bool = True) -> Pausing[tuple[Array | None, float]]:
        """The last decision, and its cost under the LP."""
        best, least, relaxation = None, np.inf, self.solve.follower.relaxation
        while x is not None:
            yield
            if (lp := relaxation.at(x, self.solve.deadline, warm=True)) is None:
                self.add_followers_rows()
                break
            if (cost := self.problem.f @ x + self.problem.g @ lp.y) >= least - LP_VALUE * abs(cost):
                break
            best, least, x = x, cost, self.minimise(self.slopes(x), whole=whole)
        return best, least

    def restart(self) -> Pausing[Array | None]:
        box, ends = self.problem.x, []
        for share in self.rng.random(CORNERS):
            corner = np.where(self.rng.random(len(box)) < share, box.upper, box.lower)
            start = self.minimise(self.slopes(corner), whole=False)
            ends.append((yield from self.descend(start, whole=False)))
        x, _ = min(ends, key=lambda end: end[1])
        return None if x is None else self.minimise(self.slopes(x))

    def kick(self) -> Array | None:
        f, rng, best = self.problem.f, self.rng, self.solve.best
        x = self.problem.x.lower if best is None else best.x
        slopes, weight = self.slopes(x), rng.uniform(*HIGH_POINT)
        typical = np.abs(f).mean() or np.abs(slopes).mean()
        noise = np.exp(rng.uniform(*np.log(NOISE))) * typical * rng.standard_normal(len(x))
        held = (x - self.problem.x.lower) * (rng.random(len(x)) < rng.uniform(*HELD))
        return self.minimise((1 - weight) * slopes + weight * f + noise, weight, held)

    def slopes(self, x: Array) -> Array:
        duals = duals_near(self.solve.follower, x, self.solve.deadline).leader
        return np.asarray(self.problem.f - duals @ self.problem.follower.on_x)

    def minimise(
        self, on_x: Array, on_y: float = 0.0, held: Array | float = 0.0, whole: bool = True
    ) -> Array | None:
        """on_x·x + on_y·g·y, for an x that lies at least `held` above its lower bounds."""
        model, x, y = self.domain.model()
        model.cost[x], model.cost[y] = on_x, on_y * self.problem.g[: len(y)]
        model.lower[x], model.integer = model.lower[x] + held, model.integer & whole
        deadline = min(time.perf_counter() + GOOD_SECONDS, self.solve.deadline)
        values = guess_milp(model, deadline, gap=GAP).values
        return None if values is None else values[x]
