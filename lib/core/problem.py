"""The bilevel mixed-integer linear program on which everything else works."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from . import tolerances
from .arrays import Array, Sparse, read_only, row_index, row_max
from .tolerances import sum_error
lazy from .products import Products
lazy from .rows import with_limit

type Oracle = Callable[[Bilevel, Array], Array | None]


def broken_rows(matrix: Sparse, limit: Array, values: Array, integer: Array) -> Array:
    """Which rows of matrix·values ≤ limit fail, by the formula in tolerances.py."""
    excess = matrix @ values - limit
    if (excess <= 0).all():
        return np.zeros(len(limit), bool)
    rows, count = row_index(matrix), len(limit)
    terms = np.abs(matrix.data * values[matrix.indices])
    size = np.bincount(rows, terms, count) + np.abs(limit)
    rounding = np.minimum(sum_error(np.diff(matrix.indptr)) * size, tolerances.MAX_ROUNDING)
    finest = 1 / np.maximum(row_max(rows, 1 / matrix.data, count), 1.0)
    noise = tolerances.CONTINUOUS_ROW * finest[rows] + tolerances.CONTINUOUS_TERM * terms
    continuous = ~integer[matrix.indices]
    return np.asarray(excess > rounding + row_max(rows, continuous * noise, count))


@dataclass(frozen=True, eq=False)
class Variables:
    lower: Array
    upper: Array
    integer: Array

    def __len__(self) -> int:
        return len(self.lower)

    def __getitem__(self, chosen: slice | Array) -> Variables:
        return Variables(self.lower[chosen], self.upper[chosen], self.integer[chosen])

    def frozen(self) -> Variables:
        return Variables(read_only(self.lower), read_only(self.upper), read_only(self.integer))

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.lower).all() and np.isfinite(self.upper).all())

    @property
    def binary(self) -> Array:
        return np.asarray(self.integer & (self.lower >= 0) & (self.upper <= 1))

    @property
    def free(self) -> Array:
        return np.asarray(self.lower < self.upper)

    def snap(self, values: Array) -> Array:
        """Remove a solver's noise: round the integers and clip to the bounds."""
        rounded = np.where(self.integer, np.round(values), values)
        return np.asarray(np.clip(rounded, self.lower, self.upper) + 0.0)

    def contain(self, values: Array) -> bool:
        return values.shape == self.lower.shape and np.array_equal(self.snap(values), values)

    def covers(self, other: Variables) -> bool:
        return bool((self.lower <= other.lower).all() and (self.upper >= other.upper).all())

    def least(self, cost: Array) -> float:
        """The minimum of cost·v over the bounds."""
        used = cost != 0
        return float(cost[used] @ np.where(cost > 0, self.lower, self.upper)[used])

    def activity_bounds(self, matrix: Sparse) -> tuple[Array, Array]:
        """The least and the most of each row of matrix·v over the bounds."""
        up, down = matrix.maximum(0), matrix.minimum(0)  # these store no zeros, so no 0·∞
        return up @ self.lower + down @ self.upper, up @ self.upper + down @ self.lower


@dataclass(frozen=True, eq=False)
class Rows:
    """on_x·x + on_y·y ≤ limit. An equality is stored as two rows."""

    on_x: Sparse
    on_y: Sparse
    limit: Array
    names: Array | None = None  # the two halves of an equality or a range share one
    negated: Array | None = None  # which rows the user has stated with ≥

    def __len__(self) -> int:
        return len(self.limit)

    def __getitem__(self, rows: Array) -> Rows:
        labels = (None if each is None else each[rows] for each in (self.names, self.negated))
        return Rows(self.on_x[rows], self.on_y[rows], self.limit[rows], *labels)

    def frozen(self) -> Rows:
        on_x, on_y = self.on_x.copy(), self.on_y.copy()
        for matrix in (on_x, on_y):
            matrix.eliminate_zeros()  # an edit can leave a stored zero
            matrix.sum_duplicates()  # or SciPy would try it later, in place
            matrix.data.flags.writeable = False
        return replace(self, on_x=on_x, on_y=on_y, limit=read_only(self.limit))

    @cached_property
    def matrix(self) -> Sparse:
        """The columns of x, then those of y."""
        return sparse.hstack([self.on_x, self.on_y], format="csr")

    @property
    def has_x(self) -> Array:
        return np.asarray(np.diff(self.on_x.indptr) > 0)

    @property
    def has_y(self) -> Array:
        return np.asarray(np.diff(self.on_y.indptr) > 0)


@dataclass(frozen=True, eq=False)
class Stated:
    """The follower's objective as the user has stated it: Σ sense_j·q_j·y_j + on_x·x + constant."""

    sense: Array | float = 1.0  # −1 on the variables of a follower that minimises
    on_x: Array | float = 0.0
    constant: float = 0.0


@dataclass(frozen=True, eq=False)
class Bilevel:
    """min f·x + g·y over the leader's rows, where y maximises q·y over the follower's rows.

    Ties go the leader's way. The user's objective is sense·(f·x + g·y) + offset.
    """

    x: Variables
    y: Variables
    f: Array
    g: Array
    q: Array
    leader: Rows
    follower: Rows
    sense: float = 1.0
    offset: float = 0.0
    oracle: Oracle | None = None
    names: tuple[str, ...] = ()  # of x, then of y
    pulp_variables: tuple[Any, ...] = ()  # in that order; a solve sets their values
    pulp_model: Any = None  # PuLP 4's variables die with their model
    products: Products | None = None  # columns of y that stand for x_k·y_j
    stated: Stated = Stated()

    def __getstate__(self) -> dict[str, Any]:
        """Workers get the problem without PuLP's objects."""
        return vars(self) | {"pulp_variables": (), "pulp_model": None}

    def frozen(self) -> Bilevel:
        """A read-only copy. Each public function works on one, as users may edit their arrays."""
        return replace(
            self,
            x=self.x.frozen(),
            y=self.y.frozen(),
            f=read_only(self.f),
            g=read_only(self.g),
            q=read_only(self.q),
            leader=self.leader.frozen(),
            follower=self.follower.frozen(),
            products=self.products and self.products.frozen(),
        )

    def with_limit(self, row_name: str, value: float) -> Bilevel:
        """A new problem, in which that row of either level has this right-hand side."""
        return with_limit(self, row_name, value)

    def held_at(self, x: Array) -> Bilevel:
        """With this decision as the leader's only one."""
        return replace(self, x=Variables(x, x, self.x.integer))

    @property
    def variables(self) -> Variables:
        """x, then y."""
        x, y = self.x, self.y
        return Variables(
            np.append(x.lower, y.lower),
            np.append(x.upper, y.upper),
            np.append(x.integer, y.integer),
        )

    @property
    def x_names(self) -> tuple[str, ...]:
        return self.names[: len(self.x)] or tuple(f"x{j}" for j in range(len(self.x)))

    @property
    def y_names(self) -> tuple[str, ...]:
        return self.names[len(self.x) :] or tuple(f"y{j}" for j in range(len(self.y)))

    def meets(self, rows: Rows, x: Array, y: Array) -> bool:
        """Check rows in plain NumPy, outside any solver."""
        if self.products and not self.products.hold(x, y):
            return False
        return not self.broken(rows, x, y).any()

    def broken(self, rows: Rows, x: Array, y: Array) -> Array:
        if not (over := ~(rows.on_x @ x + rows.on_y @ y <= rows.limit)).any():
            return np.asarray(over)
        integer = np.append(self.x.integer, self.y.integer)
        return broken_rows(rows.matrix, rows.limit, np.append(x, y), integer)

    def reported(self, cost: float) -> float:
        """A value of f·x + g·y in the user's own units and sense."""
        return float(self.sense * cost + self.offset + 0.0)

    def follower_objective(self, x: Array, y: Array) -> float:
        """In the user's own sense; the sum over several followers."""
        stated = self.stated
        return float((stated.sense * self.q) @ y + np.sum(stated.on_x * x) + stated.constant + 0.0)


@dataclass(frozen=True)
class Reply:
    """A decision, and an optimal reply to it."""

    x: Array
    y: Array
    value: float  # φ(x), the follower's optimum
    cost: float  # f·x + g·y; infinite where no optimal reply meets the leader's rows
