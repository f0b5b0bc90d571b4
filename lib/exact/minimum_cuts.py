"""Max-flow interdiction by Lagrangian relaxation of the budget (Royset and Wood, 2007).

With a price λ ≥ 0 on the budget c·x ≤ B, the interdiction cut of any flow ŷ gives the bound

    cost ≥ κ·q·ŷ − λ·B + min over the box of r·x,   where r = f + λ·c − κ·lost(ŷ).

It is highest for a maximum flow in which no arc carries more than it would pay to block. That
flow's minimum cut suggests a decision, and its residual graph shows which arcs can still matter.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ..bilevel.blocking import Blocking
from ..bilevel.flow_followers import MaxFlow
from ..bilevel.leader import Domain
from ..bilevel.solve import Solve
from ..bilevel.step import Step
from ..bilevel.structure import Structure
from ..core import tolerances
from ..core.arrays import Array, group_max, largest, ratio, row_index
from ..solvers.flows import SINK, SOURCE, maximum_flow, reached
from .cutoff import cutoff_for
from .dual import dual_model
from .reformulation import Reformulation, solve_reformulation

MAX_PRICES = 20  # the tangents usually meet on the bound after half as many


@dataclass(frozen=True)
class Relaxed:
    price: float  # λ
    bound: float
    slope: float  # of the bound in λ
    flow: Array
    cut: Array
    reduced_cost: Array  # r


class MinimumCuts(Step):
    name, proves = "bounding", True

    def applies(self, structure: Structure) -> bool:
        return structure.projectable and isinstance(structure.flow_follower, MaxFlow)

    def leads(self, structure: Structure) -> bool:
        return True

    def work(self, solve: Solve) -> Iterator[None]:
        flows = solve.structure.flow_follower
        assert isinstance(flows, MaxFlow)
        lagrangian, best = Lagrangian(solve.structure, flows), None
        for relaxed in lagrangian.ascend():
            best = max(best or relaxed, relaxed, key=lambda found: found.bound)
            lagrangian.block_cut(solve, relaxed.cut)
            solve.check_bound(relaxed.bound)
            solve.prove(relaxed.bound, tolerances.BOUND_PRECISION * largest(flows.worth))
            yield
        assert best
        blocking, penalty = lagrangian.contracted(best, cutoff_for(solve) - best.bound)
        model, x = dual_model(solve.structure, blocking, penalty)
        yield from solve_reformulation(solve, Reformulation(model, x))


class Lagrangian:
    def __init__(self, structure: Structure, flows: MaxFlow) -> None:
        self.structure, self.problem, self.flows = structure, structure.problem, flows
        self.blocking, self.worth = flows.blocking, structure.kappa * flows.worth
        blockers = self.blocking.blockers
        self.arcs, self.blocker = row_index(blockers), blockers.indices
        # A leader variable's price is shared out among the independent flows that it blocks.
        self.share = ratio(1.0, structure.components.seen.sum(axis=0))

    def least_over_blockers(self, values: Array) -> Array:
        """For each arc; infinite where nothing blocks it."""
        return -group_max(self.arcs, -values[self.blocker], len(self.worth))

    def ascend(self) -> Iterator[Relaxed]:
        """The bound is concave in λ. Each next λ is where the two nearest tangents meet."""
        cost, upper = self.structure.budget.cost * self.share, self.blocking.upper
        most = self.worth * np.minimum(upper, upper[upper < np.inf].sum())
        yield (low := self.at(0.0))
        if low.slope <= 0:
            return
        never_pays = ratio(most[self.arcs] + largest(self.problem.f), cost[self.blocker])
        yield (high := self.at(2 * largest(never_pays)))
        for _ in range(MAX_PRICES):
            if high.slope >= 0 or low.slope <= 0:
                return
            rise = high.bound - low.bound - high.slope * (high.price - low.price)
            step = rise / (low.slope - high.slope)
            if not 0 < step < high.price - low.price:
                return
            yield (middle := self.at(low.price + step))
            if middle.bound >= low.bound + low.slope * step - 1e-4 * abs(middle.bound):
                return
            low, high = (middle, high) if middle.slope > 0 else (low, middle)

    def at(self, price: float) -> Relaxed:
        problem, blocking, budget = self.problem, self.blocking, self.structure.budget
        own = problem.f + price * budget.cost
        charge = self.least_over_blockers(np.maximum(own, 0) * self.share)
        room = np.divide(charge, self.worth, out=np.full(len(charge), np.inf), where=self.worth > 0)
        capacity = np.minimum(blocking.upper, blocking.left + room)
        flow, cut = maximum_flow(self.flows.graph, capacity)
        reduced_cost = own - (self.worth * np.maximum(flow - blocking.left, 0)) @ blocking.blockers
        bound = problem.g @ flow - price * budget.limit + problem.x.least(reduced_cost)
        blocked = cut & (capacity < blocking.upper)
        spent = self.least_over_blockers(budget.cost * self.share)[blocked]
        return Relaxed(price, bound, spent.sum() - budget.limit, flow, cut, reduced_cost)

    def block_cut(self, solve: Solve, cut: Array) -> None:
        """Repair the decision that leaves the least of this cut, if that promises a gain."""
        blocking = self.blocking
        upper = np.minimum(blocking.upper, 1 + 2 * blocking.upper[blocking.upper < np.inf].sum())
        removed = cut * self.worth * (upper - np.minimum(blocking.left, upper))
        scores = self.problem.f - removed @ blocking.blockers
        x = Domain(self.structure, with_follower=False).best(scores, solve.last_moment)
        if x is not None and (cut * self.worth) @ upper + scores @ x < solve.cost:
            solve.repair(x)

    def contracted(self, relaxed: Relaxed, gap: float) -> tuple[Blocking, Array]:
        """A smaller graph and its penalties, with all cuts that cost at most `gap` over the bound.

        A cut pays over the bound for the flow on each arc that enters it. For each arc that leaves
        it, it pays for the unused capacity, or else a blocker's reduced cost. Where that is more
        than the gap, one end of the arc draws the other to the source's side.
        """
        blocking, graph, flow = self.blocking, self.flows.graph, relaxed.flow
        unused = self.worth * np.where(self.worth > 0, blocking.upper - flow, 0.0)
        extra = np.where(self.problem.x.lower > 0, 0.0, relaxed.reduced_cost)  # if not in the bound
        leaving = np.minimum(unused, self.least_over_blockers(extra))
        draws = graph.residual(leaving > gap, self.worth * flow > gap)
        node = csgraph.connected_components(draws, connection="strong")[1] + 2
        node[reached(draws.T, SINK)], node[reached(draws, SOURCE)] = SINK, SOURCE
        tails, heads = node[graph.tails], node[graph.heads]
        can_leave = (tails != heads) & (tails != SINK) & (heads != SOURCE)
        arcs = np.flatnonzero(can_leave & (self.worth > 0))
        tails, heads, count = tails[arcs], heads[arcs], len(arcs)
        places = np.append(tails, heads), np.tile(np.arange(count), 2)
        use = sparse.csr_array((np.repeat([1.0, -1.0], count), places), (node.max() + 1, count))[2:]
        use, worth = use[np.diff(use.indptr) > 0], self.flows.worth[arcs]
        columns = blocking.blockers[arcs], blocking.upper[arcs], blocking.left[arcs]
        rows = use, np.zeros(use.shape[0]), np.ones(use.shape[0], bool)
        return Blocking(worth * (tails == SOURCE), *columns, *rows), worth
