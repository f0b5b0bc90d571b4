"""What is recognised in a problem's matrices. Each fact is worked out once, on first use."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ..core import tolerances
from ..core.arrays import Array, Sparse, decimal_gcd, largest, row_index
from ..core.problem import Bilevel
from ..core.tolerances import with_rounding
from .interdiction import Interdiction, interdiction_in

# The published method uses none of these.
lazy from .blocking import Blocking, blocking_in
lazy from .blocks import Blocks, components
lazy from .envelope import is_exact
lazy from .flow_followers import MaxFlow, ShortestPaths, flow_follower_in
lazy from .flow_network import FlowNetwork, flow_network_in
lazy from .mending import Mending, mending_for
lazy from .penalties import penalties_of
lazy from .pricing import Pricing, pricing_in

MANY_VARIABLES, MANY_ENTRIES = 5000, 500_000  # of a large follower


@dataclass(frozen=True)
class Budget:
    """The leader's widest row cost·x ≤ limit with cost ≥ 0; all zeros where there is none."""

    cost: Array
    limit: float
    alone: bool  # x is binary, and nothing else restricts it


class Structure:
    def __init__(self, problem: Bilevel) -> None:
        self.problem = problem
        self.coupled = bool(problem.leader.on_y.nnz)  # the leader's rows hold follower variables
        # κ: units of the leader's objective for one of the follower's.
        self.kappa = largest(problem.g) / largest(problem.q)

    @cached_property
    def zero_sum(self) -> bool:
        """Whether g = κ·q, so that the leader pays f·x + κ·φ(x)."""
        g, q = self.problem.g, self.problem.q
        return bool(np.allclose(g, self.kappa * q, rtol=tolerances.ZERO_SUM, atol=0))

    @property
    def value_decides(self) -> bool:
        """Whether φ(x) is all that matters to the leader, so that no tie between replies does."""
        return self.zero_sum and not self.coupled

    @cached_property
    def linking(self) -> Array:
        """Which leader variables occur in the follower's rows, or in a product."""
        columns, products = self.problem.follower.on_x.indices, self.problem.products
        columns = np.append(columns, products.leader) if products else columns
        return np.bincount(columns, minlength=len(self.problem.x)) > 0

    @property
    def integer_linking(self) -> bool:
        return bool(self.problem.x.integer[self.linking].all())

    @cached_property
    def interdiction(self) -> Interdiction | None:
        return None if self.problem.products else interdiction_in(self.problem)

    @property
    def zero_sum_packing(self) -> Interdiction | None:
        """The interdiction, if it is of a packing, with opposed objectives and no coupling rows."""
        found = self.interdiction
        return found if found and found.is_packing and self.value_decides else None

    @cached_property
    def components(self) -> Blocks:
        return components(self.problem)

    @cached_property
    def blocks(self) -> Blocks:
        return self.components.to_cut()

    @cached_property
    def blocking(self) -> Blocking | None:
        return None if self.problem.products else blocking_in(self.problem)

    @cached_property
    def flow_network(self) -> FlowNetwork | None:
        return flow_network_in(self.blocking) if self.blocking else None

    @cached_property
    def flow_follower(self) -> MaxFlow | ShortestPaths | None:
        if not (self.blocking and self.flow_network):
            return None
        return flow_follower_in(self.blocking, self.flow_network, self.problem.y.integer)

    @cached_property
    def penalties(self) -> Array | None:
        if self.blocking is None:
            return None
        return penalties_of(self, self.blocking)

    @cached_property
    def mending(self) -> Mending | None:
        return None if self.problem.products else mending_for(self)

    @cached_property
    def pricing(self) -> Pricing | None:
        return pricing_in(self)

    @property
    def linear(self) -> bool:
        """Whether the rows say all: there are no products, or their envelope is exact."""
        products = self.problem.products
        return products is None or bool(products.envelope_rows and is_exact(self.problem).all())

    @property
    def projectable(self) -> bool:
        """Whether interdiction cuts on x and the follower's value are all that a master needs."""
        return self.value_decides and self.mending is not None

    @property
    def needs_few_cuts(self) -> bool:
        """Whether a projected master is one of paths or of location, and not of single items."""
        return self.projectable and (self.interdiction is None or self.flow_follower is not None)

    @property
    def large(self) -> bool:
        """Whether the follower's root LPs take seconds."""
        problem = self.problem
        return len(problem.y) > MANY_VARIABLES or problem.follower.on_y.nnz > MANY_ENTRIES

    @property
    def unguided_choice(self) -> bool:
        """Whether the leader picks binaries under a budget, and no cuts on x alone can guide it."""
        problem = self.problem
        picks = problem.x.binary.all() and self.budget.cost.any()
        return bool(picks and not (self.coupled or self.projectable or problem.products))

    @cached_property
    def budget(self) -> Budget:
        x, rows = self.problem.x, self.problem.leader
        all_binary = bool((x.binary & x.free).all())
        has_negative = np.bincount(row_index(rows.on_x), rows.on_x.data < 0, len(rows)) > 0
        usable = ~has_negative & ~rows.has_y & (rows.limit >= 0)
        if not usable.any():
            return Budget(np.zeros(len(x)), 0.0, all_binary and len(rows) == 0)
        row = int(np.argmax(np.where(usable, np.diff(rows.on_x.indptr), -1)))
        cost = rows.on_x.T @ (np.arange(len(rows)) == row)
        return Budget(cost, float(rows.limit[row]), all_binary and len(rows) == 1)

    @cached_property
    def rows_on_x(self) -> tuple[Sparse, Array]:
        """A·x ≤ b: the rows of both levels that restrict x even with y at its most helpful."""
        problem = self.problem
        levels = problem.leader, problem.follower
        on_x = sparse.vstack([rows.on_x for rows in levels], format="csr")
        limits = [rows.limit - problem.y.activity_bounds(rows.on_y)[0] for rows in levels]
        limit = np.concatenate(limits)
        binding = problem.x.activity_bounds(on_x)[1] > limit
        return on_x[binding], limit[binding]

    @cached_property
    def largest_y(self) -> Array:
        """How large each follower variable can be; 1 where nothing bounds it."""
        y, found = self.problem.y, self.interdiction
        if found and found.is_packing:
            size, room = found.upper.copy(), with_rounding(found.capacity, 1)
            np.minimum.at(size, found.use.indices, room[row_index(found.use)] / found.use.data)
            return np.where(y.integer, np.floor(size), size)
        size = np.maximum(np.abs(y.lower), np.abs(y.upper))
        return np.where(np.isfinite(size), size, 1.0)

    @cached_property
    def least_cost(self) -> float:
        """Nothing within the variables' bounds costs the leader less."""
        problem = self.problem
        return problem.x.least(problem.f) + problem.y.least(problem.g)

    @cached_property
    def objective_step(self) -> tuple[float, float] | None:
        """A step of which every solution's cost is a multiple, and how large its terms can be."""
        cost = np.append(self.problem.f, self.problem.g)
        box, step = self.problem.variables[cost != 0], decimal_gcd(cost)
        if not (step and box.integer.all() and box.finite):
            return None
        terms = np.abs(cost[cost != 0]) @ np.maximum(np.abs(box.lower), np.abs(box.upper))
        return step, float(terms)
