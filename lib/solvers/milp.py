"""A single-level MILP held as arrays."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..core.arrays import Array, Sparse, largest, row_index, row_max
from ..core.problem import Rows, Variables
lazy from .warm import WarmStart


@dataclass(frozen=True)
class Outcome:
    status: Literal["optimal", "infeasible", "unbounded", "stopped"]
    values: Array | None = None
    bound: float = -np.inf  # on the optimum
    exact: Fraction | None = None  # the optimum, where exact arithmetic found it
    duals: Array | None = None  # of an LP's rows


class Inequality(NamedTuple):
    """coefficients·v[columns] ≥ low."""

    columns: Array
    coefficients: Array
    low: float

    @classmethod
    def from_dense(cls, coefficients: Array, low: float) -> Inequality:
        """On the first columns of a model."""
        (columns,) = coefficients.nonzero()
        return cls(columns, coefficients[columns], float(low))

    @classmethod
    def from_row(cls, matrix: Sparse, row: int, low: float) -> Inequality:
        entries = slice(matrix.indptr[row], matrix.indptr[row + 1])
        return cls(matrix.indices[entries], matrix.data[entries], float(low))

    def violation(self, point: Array) -> float:
        return float(self.low - self.coefficients @ point[self.columns])

    @property
    def spread(self) -> float:
        """As `Milp.spread` measures it in a row."""
        sizes = np.abs(self.coefficients)
        return float(sizes.max(initial=abs(self.low)) / sizes.min(initial=1.0))


def moderate(size: ArrayLike) -> Array:
    """The power of two that brings a magnitude to between 1 and about 10⁴, without rounding."""
    size = np.where(np.asarray(size) > 0, size, 1.0)
    return np.asarray(2.0 ** np.ceil(np.log2(np.clip(size, 1.0, 1e4) / size)))


def _finite_size(low: Array, high: Array) -> Array:
    sizes = np.abs([low, high])
    return np.asarray(sizes.max(axis=0, where=sizes < np.inf, initial=0.0))


@dataclass(frozen=True)
class Coefficients:
    """A MILP's matrix. Copies of the MILP share it, with all that is worked out from it."""

    blocks: tuple[tuple[Array, Array, Array], ...]  # rows, columns and values
    shape: tuple[int, int]

    @cached_property
    def matrix(self) -> Sparse:
        rows, columns, values = map(np.concatenate, zip(*self.blocks, strict=True))
        matrix = sparse.csr_array((values, (rows, columns)), self.shape, float)
        matrix.eliminate_zeros()
        return matrix

    @cached_property
    def extremes(self) -> tuple[Array, Array]:
        """Each row's largest magnitude, and the reciprocal of its smallest."""
        rows, _, values = map(np.concatenate, zip(*self.blocks, strict=True))
        rows, values, count = rows[values != 0], values[values != 0], self.shape[0]
        return row_max(rows, values, count), row_max(rows, 1 / values, count)

    @cached_property
    def scaled(self) -> tuple[Sparse, Array]:
        """With each row in the range that solver tolerances are made for; and the factors."""
        matrix, rows = self.matrix.copy(), row_index(self.matrix)
        scale = moderate(row_max(rows, matrix.data, self.shape[0]))
        matrix.data *= scale[rows]
        return matrix, scale


class Milp:
    """min cost·v subject to low ≤ M·v ≤ high, bounds and integrality."""

    def __init__(self) -> None:
        self.lower, self.upper, self.cost = np.zeros(0), np.zeros(0), np.zeros(0)
        self.integer = np.zeros(0, bool)
        self.low, self.high = np.zeros(0), np.zeros(0)
        self.exact_low: dict[int, Fraction] = {}  # by row, where a float cannot hold it
        self.coefficients = Coefficients(
            ((np.zeros(0, int), np.zeros(0, int), np.zeros(0)),), (0, 0)
        )
        self.warm: WarmStart | None = None  # for a model that is solved again with other bounds

    def _extend(self, *blocks: tuple[Array, Array, Array]) -> None:
        shape = len(self.low), len(self.cost)
        self.coefficients, self.warm = Coefficients(self.coefficients.blocks + blocks, shape), None

    def copy(self) -> Milp:
        twin = copy.copy(self)
        twin.lower, twin.upper, twin.cost = self.lower.copy(), self.upper.copy(), self.cost.copy()
        return twin

    def add_columns(
        self, lower: ArrayLike, upper: ArrayLike, integer: ArrayLike = False, cost: ArrayLike = 0.0
    ) -> Array:
        first = len(self.cost)
        lower, upper, integer, cost = np.broadcast_arrays(lower, upper, integer, cost)
        self.lower, self.upper = np.append(self.lower, lower), np.append(self.upper, upper)
        self.integer, self.cost = np.append(self.integer, integer), np.append(self.cost, cost)
        self._extend()
        return np.arange(first, len(self.cost))

    def add_variables(self, variables: Variables, cost: ArrayLike = 0.0) -> Array:
        return self.add_columns(variables.lower, variables.upper, variables.integer, cost)

    def add_binaries(self, count: int) -> Array:
        return self.add_columns(np.zeros(count), 1.0, True)

    def box(self, columns: Array) -> Variables:
        return Variables(self.lower[columns], self.upper[columns], self.integer[columns])

    def snap(self, values: Array) -> Array:
        return Variables(self.lower, self.upper, self.integer).snap(values)

    def fix(self, columns: Array, values: ArrayLike) -> None:
        self.lower[columns] = self.upper[columns] = values

    def add_rows(
        self,
        terms: Sequence[tuple[Sparse | ArrayLike, Array]],
        low: ArrayLike = -np.inf,
        high: ArrayLike = np.inf,
    ) -> None:
        """Add low ≤ Σ matrix·v[columns] ≤ high. A scalar or vector stands for a diagonal."""
        first, blocks = len(self.low), []
        for matrix, columns in terms:
            if np.ndim(matrix) == 2:
                block = sparse.csr_array(matrix)
                count = block.shape[0]
                blocks.append((first + row_index(block), columns[block.indices], block.data))
            else:
                count = len(columns)
                diagonal = np.broadcast_to(matrix, count)
                blocks.append((first + np.arange(count), columns, diagonal))
        self.low = np.append(self.low, np.broadcast_to(low, count))
        self.high = np.append(self.high, np.broadcast_to(high, count))
        self._extend(*blocks)

    def add_inequalities(self, rows: Sequence[Inequality]) -> None:
        if not rows:
            return
        columns, coefficients, low = zip(*rows, strict=True)
        index = len(self.low) + np.repeat(np.arange(len(rows)), [len(row) for row in columns])
        self.low = np.append(self.low, low)
        self.high = np.append(self.high, np.full(len(rows), np.inf))
        self._extend((index, np.concatenate(columns), np.concatenate(coefficients)))

    def add_level(self, rows: Rows, x: Array, y: Array) -> None:
        self.add_rows([(rows.on_x, x), (rows.on_y, y)], high=rows.limit)

    @property
    def matrix(self) -> Sparse:
        return self.coefficients.matrix

    @property
    def upper_rows(self) -> tuple[Sparse, Array]:
        """The rows as A·v ≤ b."""
        matrix, above, below = self.matrix, self.high < np.inf, self.low > -np.inf
        if above.all() and not below.any():
            return matrix, self.high
        stacked = matrix[np.append(np.flatnonzero(above), np.flatnonzero(below))]
        stacked.data[stacked.indptr[above.sum()] :] *= -1
        return stacked, np.append(self.high[above], -self.low[below])

    @property
    def spread(self) -> float:
        """The widest ratio among one row's numbers and 1, among the costs, or of a bound to 1."""
        most, reciprocal = self.coefficients.extremes
        in_rows = np.maximum(most, _finite_size(self.low, self.high)) * np.maximum(reciprocal, 1.0)
        return max(
            largest(in_rows), self.cost_spread, largest(_finite_size(self.lower, self.upper))
        )

    @property
    def cost_spread(self) -> float:
        return largest(self.cost) * largest(1 / self.cost[self.cost != 0])

    def scaled_rows(self) -> tuple[Sparse, Array, Array]:
        """M, low and high with each row in the range that solver tolerances are made for."""
        matrix, scale = self.coefficients.scaled
        return matrix, self.low * scale, self.high * scale

    def without_fixed(self) -> tuple[Milp, Array]:
        """The same model on the columns whose bounds differ, and a mask of those columns."""
        free = self.lower < self.upper
        rows, columns, data = map(np.concatenate, zip(*self.coefficients.blocks, strict=True))
        shift = np.bincount(rows, data * np.where(free, 0.0, self.lower)[columns], len(self.low))
        kept = free[columns]
        rest = Milp()
        rest.add_columns(self.lower[free], self.upper[free], self.integer[free], self.cost[free])
        rest.low, rest.high = self.low - shift, self.high - shift
        rest._extend((rows[kept], np.cumsum(free)[columns[kept]] - 1, data[kept]))
        return rest, free

    @property
    def cost_scale(self) -> float:
        """As for a row, but up to 10⁵ times more where the least cost would go unnoticed."""
        scale = moderate(largest(self.cost))
        finest = scale * np.abs(self.cost[self.cost != 0]).min(initial=np.inf)
        return float(scale * 2 ** np.ceil(np.log2(np.clip(1e-3 / finest, 1.0, 1e5))))
