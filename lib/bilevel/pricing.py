"""Pricing: x stands in the follower's objective, through products, and in none of its rows.

Every reply then stays feasible, and is an option at all prices. For one block, option p earns the
follower value_p + slope_p·x, and costs the leader a function of the same form.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..core import tolerances
from ..core.arrays import Array, Sparse, ratio, row_max
from .envelope import own_rows
from .structure import Structure


@dataclass(frozen=True)
class Pricing:
    rate: Array  # κ_b: the leader's units for one of block b's, in the products
    is_transfer: bool  # g = κ_b·q on the products: what a follower pays, the leader receives


def pricing_in(structure: Structure) -> Pricing | None:
    problem, blocks = structure.problem, structure.components
    if (products := problem.products) is None:
        return None
    rows, w = own_rows(problem), products.column
    if rows.on_x.nnz or rows.on_y[:, w].nnz:
        return None
    g, q, block = problem.g[w], problem.q[w], blocks.of_y[w]
    rate = ratio(row_max(block, g, blocks.count), row_max(block, q, blocks.count))
    return Pricing(rate, bool(np.allclose(g, rate[block] * q, rtol=tolerances.ZERO_SUM, atol=0)))


@dataclass(frozen=True)
class Affine:
    """constant + slope·x, for each option."""

    constant: Array
    slope: Sparse

    def at(self, x: Array) -> Array:
        return np.asarray(self.constant + self.slope @ x)

    def joined(self, other: Affine, chosen: Array) -> Affine:
        slope = sparse.vstack([self.slope, other.slope[chosen]], "csr")
        return Affine(np.append(self.constant, other.constant[chosen]), slope)


class Options:
    """The distinct replies of each block so far."""

    def __init__(self, structure: Structure) -> None:
        self.problem, self.blocks = structure.problem, structure.components
        self.block, self.known = np.zeros(0, int), set[tuple[int, float, float]]()
        self.value = self.cost = Affine(np.zeros(0), sparse.csr_array((0, len(self.problem.x))))
        self.probe = np.random.default_rng(0).random(len(self.problem.x))

    def add(self, y: Array) -> bool:
        """Returns whether any block's part of this reply is new."""
        value, cost = self._affine(self.problem.q, y), self._affine(self.problem.g, y)
        marks = zip(value.at(self.probe).tolist(), cost.at(self.probe).tolist(), strict=True)
        keys = {(block, *mark) for block, mark in enumerate(marks)} - self.known
        if keys:
            new = np.array(sorted(key[0] for key in keys))
            self.known, self.block = self.known | keys, np.append(self.block, new)
            self.value, self.cost = self.value.joined(value, new), self.cost.joined(cost, new)
        return bool(keys)

    def least(self, scores: Array) -> Array:
        """For each block, its option of least score."""
        order = np.lexsort((scores, self.block))
        return order[np.searchsorted(self.block[order], np.arange(self.blocks.count))]

    def _affine(self, weights: Array, y: Array) -> Affine:
        products, blocks = self.problem.products, self.blocks
        assert products
        terms = weights[products.column] * y[products.factor]
        (used,) = terms.nonzero()
        places = blocks.of_y[products.column[used]], products.leader[used]
        slope = sparse.csr_array((terms[used], places), (blocks.count, len(self.problem.x)))
        return Affine(blocks.sums(weights * y * products.others(len(y))), slope)
