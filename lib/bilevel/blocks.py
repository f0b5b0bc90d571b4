"""Independent followers: parts of y that share no row, so that φ(x) = Σ φ_b(x)."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ..core.arrays import Array, Sparse, row_index
from ..core.problem import Bilevel, Rows
from ..core.products import Products

MAX_COLUMNS = 64  # of a master, one for each block; more blocks are merged
LEAST_PART = 16  # variables, on average, for which a call of a solver is worth its cost
MAX_SHARE = 0.8  # of y, in one block; past that, splitting saves less than it costs


@dataclass(frozen=True)
class Block:
    x: Array  # the leader variables that it sees
    y: Array
    problem: Bilevel  # on those columns, with no rows of the leader's


@dataclass(frozen=True)
class Blocks:
    problem: Bilevel
    of_y: Array  # each follower variable's block
    count: int

    def __iter__(self) -> Iterator[Block]:
        problem, seen = self.problem, self.seen
        for block in range(self.count):
            x = seen.indices[seen.indptr[block] : seen.indptr[block + 1]]
            y, rows = np.flatnonzero(self.of_y == block), problem.follower[self.of_row == block]
            rows = Rows(rows.on_x[:, x], rows.on_y[:, y], rows.limit)
            costs = problem.f[x], problem.g[y], problem.q[y]
            own = Bilevel(problem.x[x], problem.y[y], *costs, rows[x[:0]], rows)
            yield Block(x, y, replace(own, products=self._products(block, x, y)))

    def _products(self, block: int, x: Array, y: Array) -> Products | None:
        products = self.problem.products
        if products is None or not (own := self.of_y[products.column] == block).any():
            return None
        column, factor = np.searchsorted(y, [products.column[own], products.factor[own]])
        implied = self.of_row[len(self.of_row) - products.envelope_rows :] == block
        return Products(
            column, np.searchsorted(x, products.leader[own]), factor, int(implied.sum())
        )

    @cached_property
    def of_row(self) -> Array:
        """A row of the follower's that holds no y goes to the first block."""
        F = self.problem.follower.on_y
        block = np.zeros(F.shape[0], int)
        block[row_index(F)] = self.of_y[F.indices]
        return block

    @cached_property
    def seen(self) -> Sparse:
        """True at (b, k) if the rows or products of block b hold x_k."""
        L, products = self.problem.follower.on_x, self.problem.products
        block, k = self.of_row[row_index(L)], L.indices
        if products:
            block, k = np.append(block, self.of_y[products.column]), np.append(k, products.leader)
        return sparse.csr_array((np.ones(len(k), bool), (block, k)), (self.count, L.shape[1]))

    def sums(self, values: Array) -> Array:
        return np.bincount(self.of_y, values, self.count)

    def to_cut(self) -> Blocks:
        return self._merged(MAX_COLUMNS)

    def to_solve(self) -> Blocks:
        return self._merged(max(len(self.of_y) // LEAST_PART, 1))

    def _merged(self, most: int) -> Blocks:
        count = min(self.count, most)
        if np.bincount(self.of_y).max(initial=0) > MAX_SHARE * len(self.of_y):
            count = 1
        return Blocks(self.problem, self.of_y % count, count)


def components(problem: Bilevel) -> Blocks:
    """The connected components of F. Those whose cost no decision changes make one block."""
    rows, n = problem.follower, len(problem.y)
    none = np.zeros(0, int)
    products = problem.products or Products(none, none, none)
    factors = sparse.csr_array(
        (np.ones(len(products.column)), (products.column, products.factor)), (n, n)
    )
    graph = sparse.block_array([[factors, rows.on_y.T], [rows.on_y, None]])
    count, label = csgraph.connected_components(graph, directed=False)
    sees_x = np.bincount(label[n:], rows.has_x, count) > 0
    sees_x[label[products.column]] = True
    has_worth = np.bincount(label[:n], (problem.q != 0) | (problem.g != 0), count) > 0
    block = np.where(sees_x & has_worth, np.arange(count), count)
    kept, of_y = np.unique(block[label[:n]], return_inverse=True)
    return Blocks(problem, of_y, max(len(kept), 1))
