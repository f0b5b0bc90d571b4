"""The follower of a problem with products. At a given x, each is a multiple of its factor."""

from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy import sparse

from ..core import tolerances
from ..core.arrays import Array, Sparse, largest, ratio, row_max
from ..core.problem import Bilevel, Reply, Rows, Variables
from ..solvers.knapsack import TooManyStates, solve_knapsack
from .envelope import own_rows
from .flow_followers import ShortestPaths
from .follower import Follower
from .structure import Structure
from .ties import break_ties


class Substitution:
    def __init__(self, structure: Structure) -> None:
        assert structure.problem.products
        self.structure, self.problem = structure, structure.problem
        self.products, self.rows = structure.problem.products, own_rows(structure.problem)
        self.others = self.products.others(len(self.problem.y))
        self.block = structure.components.of_y[self.others]

    def linear_at(self, x: Array) -> Bilevel:
        """An ordinary problem on the columns that are no products, with the linking x held.

        Each block's profits are brought to one scale, so that no follower drowns another.
        """
        problem, S = self.problem, self.products.given_x(x, len(self.problem.y))
        held = np.where(self.structure.linking, x, [problem.x.lower, problem.x.upper])
        leader, follower = (
            Rows(rows.on_x, _substituted(rows.on_y, S), rows.limit)
            for rows in (problem.leader, self.rows)
        )
        g, q = _substituted(sparse.csr_array([problem.g, problem.q]), S).toarray()
        _, exponent = np.frexp(row_max(self.block, q, self.structure.components.count))
        q = np.ldexp(q, 1 - exponent[self.block])  # a power of two, so nothing is rounded
        box = replace(problem.x, lower=held[0], upper=held[1])
        return Bilevel(box, problem.y[self.others], problem.f, g, q, leader, follower)

    def optimum(self, x: Array, deadline: float, claimed: Array | None) -> Array | None:
        profit = self.problem.q @ self.products.given_x(x, len(self.problem.y))
        if (y := self._by_algorithm(x, profit, deadline)) is None:
            linear = self.linear_at(x)
            follower = Follower(Structure(replace(linear, g=linear.q)))  # ties come later
            y = follower.optimum(x, deadline, None if claimed is None else claimed[self.others])
        return None if y is None else self.products.completed(x, y)

    def break_ties(self, reply: Reply, deadline: float, proved: bool) -> Reply:
        """A price that is meant to make a tie is itself rounded, so such ties get some room."""
        x, y = reply.x, None if proved else self._with_a_trace(reply, deadline)
        if y is None:
            follower, y = Follower(Structure(self.linear_at(x))), reply.y[self.others]
            room = tolerances.PRICE_ROOM * bool((x[self.products.leader] % 1).any())
            own = follower.with_cost(x, y, float(follower.problem.q @ y))
            if (best := break_ties(follower, own, deadline, proved, room)).cost == np.inf:
                return replace(reply, cost=np.inf)
            x, y = best.x, _on_bounds(follower.problem, best) if room else best.y
        return Follower(self.structure).with_cost(x, self.products.completed(x, y), reply.value)

    def _with_a_trace(self, reply: Reply, deadline: float) -> Array | None:
        """The reply with a trace of the leader's cost in the profits, if tied in each block."""
        if self.structure.coupled or not self.structure.linking.all():
            return None
        S, plain = self.products.given_x(reply.x, len(self.problem.y)), reply.y[self.others]
        q, g = self.problem.q @ S, self.problem.g @ S
        traced = q - tolerances.TIE_ROOM * largest(q * plain) / largest(g) * g
        if (y := self._by_algorithm(reply.x, traced, deadline)) is None:
            return None
        lost, terms = (np.bincount(self.block, each) for each in (q * (plain - y), abs(q * plain)))
        return y if (lost <= tolerances.PRICE_ROOM * terms).all() else None

    @cached_property
    def paths(self) -> ShortestPaths | None:
        """Of any lengths, if the products stand in no row of the follower's."""
        if self.rows.on_y[:, self.products.column].nnz:
            return None
        linear = self.linear_at(self.problem.x.snap(0 * self.problem.f))
        found = Structure(replace(linear, x=self.problem.x, q=0 * linear.q)).flow_follower
        return found if isinstance(found, ShortestPaths) else None

    def _by_algorithm(self, x: Array, profit: Array, deadline: float) -> Array | None:
        """For shortest paths, or a knapsack."""
        rows = self.rows
        if self.paths is not None and (profit <= 0).all():
            return self.paths.under(np.where(self.paths.blocking.upper_at(x) > 0, -profit, np.inf))
        if len(rows) != 1:
            return None
        S = self.products.given_x(x, len(self.problem.y))
        weight, room = _substituted(rows.on_y, S).toarray()[0], (rows.limit - rows.on_x @ x)[0]
        return _knapsack(self.problem.y[self.others], profit, weight, room, deadline)


def _on_bounds(problem: Bilevel, reply: Reply) -> Array:
    """Its y, without the drift off the bounds that the room for ties allows."""
    y = reply.y
    for bound in (problem.y.lower, problem.y.upper):
        y = np.where(np.abs(y - bound) < tolerances.CONTINUOUS_ROW, bound, y)
    fits = all(problem.meets(rows, reply.x, y) for rows in (problem.leader, problem.follower))
    return y if fits else reply.y


def _knapsack(
    y: Variables, profit: Array, weight: Array, room: float, deadline: float
) -> Array | None:
    """Of binaries, and perhaps one outside option, which takes all the room that is left."""
    outside = ~(y.binary & y.free)
    if room < 0 or (weight < 0).any() or y.lower.any() or outside.sum() > 1:
        return None
    absorbs = ~y.integer & (weight > 0) & (profit > 0) & (y.upper >= ratio(room, weight))
    if (outside & ~absorbs).any():
        return None
    rate = ratio(profit, weight) @ outside
    with suppress(TooManyStates):
        taken = solve_knapsack((profit - rate * weight) * ~outside, weight, room, deadline)
        return np.asarray(taken + outside * ratio(max(room - weight @ taken, 0.0), weight))
    return None


def _substituted(matrix: Sparse, S: Sparse) -> Sparse:
    """matrix·S, without what is left where terms cancel, as in c − c·x at x = 1."""
    product = sparse.csr_array(matrix @ S)
    product = sparse.csr_array(
        product * (abs(product) > tolerances.ROUNDING * (abs(matrix) @ abs(S)))
    )
    product.eliminate_zeros()
    return product
