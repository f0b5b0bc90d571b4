"""Iterated local search for prices, on the options that the followers are known to have.

With one option s_b held for each block, the best prices are an LP:

    min f·x + Σ_b cost_s(x) + K_b·κ_b·(λ_b − value_s(x))   subject to   λ_b ≥ value_p(x) for each p.

The last term is the follower's regret. Under a large K_b it vanishes; under a small one, the LP may
give that follower up (Brotcorne, Labbé, Marcotte and Savard, 2001). A kick holds one or two
followers to other options, and the rest loosely. Only a gain is checked by an exact reply.
"""

import time
from collections.abc import Iterator

import numpy as np

from ..bilevel.leader import Domain
from ..bilevel.pricing import Options
from ..bilevel.solve import Solve
from ..bilevel.step import Step
from ..bilevel.structure import Structure
from ..core import tolerances
from ..core.arrays import Array, largest
from ..core.problem import Variables
from ..solvers.certify import guess_milp, warm_guess
from ..solvers.milp import Milp
from ..solvers.warm import WarmStart

SAMPLES = 30  # random prices, whose replies are the first options
FIRM, KICKED, LOOSE = 1e3, 50.0, (2.0, 20.0)  # values of K
TEMPERATURE = 0.002  # of the cost: a loss of that size is accepted one time in e
RESTART = 1000  # kicks without a gain, after which the search starts from other prices
PATIENCE = 300  # such kicks for each option, after which it ends
LP_SECONDS = 0.3  # for one LP, and for the MILP that puts good prices on their grid
EXPLORING = 0.03  # the share of kicks that first ask for the exact reply to lower prices
HIGHEST = 6  # powers of ten above the other costs, up to which an unbounded price is tried


class PriceSearch(Step):
    name = "price search"

    def applies(self, structure: Structure) -> bool:
        return structure.pricing is not None and not structure.coupled

    def leads(self, structure: Structure) -> bool:
        """The network's root LPs are slow on a large follower, where this gains most."""
        return structure.large

    def work(self, solve: Solve) -> Iterator[None]:
        search = Search(solve)
        for _ in range(SAMPLES):
            search.learn(search.random_prices())
            yield
        if not len(search.options.block):
            return
        x, cost, least, idle, fruitless = search.random_prices(), np.inf, np.inf, 0, 0
        while fruitless < PATIENCE * len(search.options.block):
            other, its_cost = search.descend(search.kicked(x))
            allowed = cost
            if cost < np.inf:
                allowed -= TEMPERATURE * abs(cost) * np.log(search.rng.random())
            if its_cost < allowed and not np.isclose(its_cost, cost, rtol=1e-9):
                while search.learn(other):  # a new option may undo the gain
                    other, its_cost = search.descend(other)
                    yield
                x, cost = (other, its_cost) if its_cost < allowed else (x, cost)
            idle, fruitless = idle + 1, fruitless + 1
            if cost < least - 1e-9 * abs(cost):
                least, idle = cost, 0
                if cost < solve.cost - 1e-9 * abs(cost):
                    search.repair(x, cost)
                    fruitless = 0
            if idle > RESTART:
                x, cost, least, idle = search.random_prices(), np.inf, np.inf, 0
            yield


class Search:
    def __init__(self, solve: Solve) -> None:
        assert solve.structure.pricing
        self.solve, self.problem, self.rng = solve, solve.problem, np.random.default_rng(0)
        self.options, rate = Options(solve.structure), solve.structure.pricing.rate
        self.rate = np.where(rate > 0, rate, solve.structure.kappa)
        self.model: Milp | None = None
        self.box = self._finite_box()
        self.last = self.box.lower

    def _finite_box(self) -> Variables:
        """An unbounded price stops where the followers no longer pay it. A grid is ignored."""
        problem, products = self.problem, self.problem.products
        assert products
        other_profits = problem.q[products.others(len(problem.y))]
        reach = largest(other_profits) / largest(problem.q[products.column])
        unbounded = products.column[np.isinf(problem.x.upper[products.leader])]
        centre = problem.x.snap(0 * problem.f)
        for power in range(1, HIGHEST + 1):
            far = np.ceil(reach * 10**power)
            lower = np.where(np.isinf(problem.x.lower), centre - far, problem.x.lower)
            upper = np.where(np.isinf(problem.x.upper), centre + far, problem.x.upper)
            y = self.solve.follower.optimum(upper, self.solve.last_moment)
            if y is None or not y[unbounded].any():
                break
        self.learn(upper)
        return Variables(lower, upper, problem.x.integer & False)

    def random_prices(self) -> Array:
        box, share = self.box, self.rng.random(len(self.box))
        scale = 10 ** self.rng.uniform(0 if self.problem.x.finite else -2, 0)
        return box.snap(box.lower + scale * share * (box.upper - box.lower))

    def learn(self, x: Array) -> bool:
        """Returns whether the exact reply to x holds a new option."""
        y = self.solve.follower.optimum(x, self.solve.last_moment)
        if is_new := y is not None and self.options.add(y):
            self.model = None
        return is_new

    def chosen(self, x: Array) -> tuple[Array, float]:
        """Each follower's best option, with ties broken the leader's way, and the leader's cost."""
        options, costs = self.options, self.options.cost.at(x)
        choice = options.least(
            tolerances.TIE_ROOM * costs - self.rate[options.block] * options.value.at(x)
        )
        return choice, float(self.problem.f @ x + costs[choice].sum())

    def kicked(self, x: Array) -> Array:
        options, rng, count = self.options, self.rng, len(self.rate)
        choice, _ = self.chosen(x)
        weights = 1 + np.exp(rng.uniform(*np.log(LOOSE)) + 0.5 * rng.standard_normal(count))
        cheaper = self.box.lower + (x - self.box.lower) * rng.random(len(x))
        if rng.random() < EXPLORING:
            self.learn(cheaper)
        values = options.value.at(cheaper if rng.random() < 0.8 else self.random_prices())
        values[choice] = -np.inf
        kicked = rng.choice(count, rng.integers(1, 3))
        choice[kicked], weights[kicked] = options.least(-values)[kicked], KICKED
        return self.best_prices(choice, weights)

    def descend(self, x: Array) -> tuple[Array, float]:
        """Replies and prices in turns. x meets the leader's rows."""
        choice, cost = self.chosen(x)
        while True:
            other = self.best_prices(choice, np.full(len(choice), FIRM))
            choice, its_cost = self.chosen(other)
            if its_cost >= cost - 1e-9 * abs(cost):
                return x, cost
            x, cost = other, its_cost

    def best_prices(self, choice: Array, weights: Array) -> Array:
        """If the LP fails, the prices of the one before."""
        deadline = min(time.perf_counter() + LP_SECONDS, self.solve.deadline)
        if (values := warm_guess(self._holding(choice, weights), deadline)) is not None:
            self.last = self.box.snap(values[: len(self.box)])
        return self.last

    def _holding(self, choice: Array, weights: Array) -> Milp:
        options, penalty, model = self.options, weights * self.rate, self.model or self._new_model()
        held = np.zeros((2, len(options.block)))
        held[:, choice] = np.ones(len(choice)), penalty
        on_x = self.problem.f + held[0] @ options.cost.slope - held[1] @ options.value.slope
        model.cost = np.append(on_x, penalty)
        return model

    def _new_model(self) -> Milp:
        block, value = self.options.block, self.options.value
        model, x, _ = Domain(self.solve.structure, with_follower=False).model()
        model.lower[x], model.upper[x] = self.box.lower, self.box.upper
        model.integer = self.box.integer
        best = model.add_columns(np.full(len(self.rate), -np.inf), np.inf)
        model.add_rows([(1.0, best[block]), (-value.slope, x)], low=value.constant)
        model.warm, self.model = WarmStart(), model
        return model

    def _on_grid(self, x: Array) -> Array:
        choice, box = self.chosen(x)[0], self.problem.x
        model = self._holding(choice, np.full(len(choice), KICKED)).copy()
        model.integer = np.append(box.integer, np.zeros(len(choice), bool))
        deadline = min(time.perf_counter() + LP_SECONDS, self.solve.deadline)
        values = guess_milp(model, deadline).values
        return box.snap(x if values is None else values[: len(x)])

    def repair(self, x: Array, expected: float) -> None:
        """Where rounding has broken a row or a tie the wrong way, slightly lower prices mend it."""
        if self.problem.x.integer.any():
            self.solve.repair(self._on_grid(x))
            return
        for share in (0.0, 1e-12, 1e-9, 1e-6):
            reply = self.solve.repair(self.box.snap(x - share * (x - self.box.lower)))
            if reply is None or reply.cost <= expected + 1e-5 * abs(expected):
                return
