"""The bilevel mixed-integer linear program on which everything else works."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

type Array = NDArray[Any]
type Sparse = Any  # scipy.sparse.csr_array; SciPy ships no types
type Oracle = Callable[[Bilevel, Array], Array | None]

EPSILON = float(np.finfo(float).eps)
ROUNDING = 1e-14  # the relative error of a short sum: lets 0.1 + 0.2 fit a capacity of 0.3
MAX_ROUNDING = 0.25  # so that whole numbers of any size are compared exactly


def sum_error(terms: ArrayLike) -> Any:
    """The relative error of a floating-point sum of so many terms, added in any order.

    |computed − exact| ≤ terms·ε·Σ|term| (Higham, Accuracy and Stability of Numerical Algorithms,
    section 4.2), with room to spare for the rounding of the typed decimals themselves.
    """
    return ROUNDING + EPSILON * np.asarray(terms)


def row_index(matrix: Sparse) -> Array:
    """The row of each stored entry of a CSR matrix."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def row_max(rows: Array, values: Array, count: int) -> Array:
    """The largest magnitude among each row's values; 0 where it has none."""
    most = np.zeros(count)
    np.maximum.at(most, rows, np.abs(values))
    return most


def free_ways(matrix: Sparse) -> Array:
    """Down, then up: for each column of matrix·v ≤ limit, whether that move strains no row."""
    columns, count = matrix.indices, matrix.shape[1]
    return np.array([np.bincount(columns, s * matrix.data > 0, count) == 0 for s in (-1, 1)])


def broken_rows(matrix: Sparse, limit: Array, values: Array, integer: Array) -> Array:
    """Which rows of matrix·values ≤ limit fail. Integers earn no tolerance beyond rounding."""
    excess = matrix @ values - limit
    if (excess <= 0).all():
        return np.zeros(len(limit), bool)
    rows, count, loose = row_index(matrix), len(limit), ~integer[matrix.indices]
    terms = np.abs(matrix.data * values[matrix.indices])
    size = np.bincount(rows, terms, count) + np.abs(limit)
    rounding = np.minimum(sum_error(np.diff(matrix.indptr)) * size, MAX_ROUNDING)
    finest = 1 / np.maximum(row_max(rows, 1 / matrix.data, count), 1.0)
    noise = row_max(rows, loose * (1e-7 * finest[rows] + 1e-12 * terms), count)
    return np.asarray(excess > rounding + noise)


def largest(values: Array) -> float:
    """The largest magnitude, or 1 where all are zero: safe to divide by."""
    return float(np.abs(values).max(initial=0.0)) or 1.0


def grain(values: Array) -> float | None:
    """The largest number of which all values are multiples, if they have at most six decimals."""
    for scale in 10.0 ** np.arange(7):
        whole = np.round(values * scale)
        if (
            np.allclose(values * scale, whole, rtol=ROUNDING / 10, atol=0)
            and (abs(whole) < 2**53).all()
        ):
            return float(np.gcd.reduce(whole.astype(np.int64), initial=0) / scale) or 1.0
    return None


def with_rounding[Limit: (float, Array)](limit: Limit, terms: ArrayLike) -> Limit:
    """A capacity or budget, widened by the error of a sum of so many terms.

    That is about half of what `broken_rows` allows, so a sum that fits also passes the check.
    """
    widened: Limit = limit + np.minimum(sum_error(terms) * np.abs(limit), MAX_ROUNDING)
    return widened


@dataclass(frozen=True, eq=False)
class Variables:
    lower: Array
    upper: Array
    integer: Array

    def __len__(self) -> int:
        return len(self.lower)

    def __getitem__(self, chosen: slice | Array) -> Variables:
        return Variables(self.lower[chosen], self.upper[chosen], self.integer[chosen])

    def copy(self) -> Variables:
        return Variables(self.lower.copy(), self.upper.copy(), self.integer.copy())

    @property
    def finite(self) -> bool:
        return bool(np.isfinite(self.lower).all() and np.isfinite(self.upper).all())

    @cached_property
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

    def span_of(self, matrix: Sparse) -> tuple[Array, Array]:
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

    def __len__(self) -> int:
        return len(self.limit)

    def __getitem__(self, rows: Array) -> Rows:
        names = None if self.names is None else self.names[rows]
        return Rows(self.on_x[rows], self.on_y[rows], self.limit[rows], names)

    def copy(self) -> Rows:
        on_x, on_y = self.on_x.copy(), self.on_y.copy()
        for matrix in (on_x, on_y):  # an edit can leave a stored zero
            matrix.eliminate_zeros()
        return Rows(on_x, on_y, self.limit.copy(), self.names)

    @cached_property
    def matrix(self) -> Sparse:
        """The columns of x, then those of y."""
        return sparse.hstack([self.on_x, self.on_y], format="csr")

    @cached_property
    def has_x(self) -> Array:
        return np.asarray(np.diff(self.on_x.indptr) > 0)

    @cached_property
    def has_y(self) -> Array:
        return np.asarray(np.diff(self.on_y.indptr) > 0)


@dataclass(frozen=True)
class Budget:
    """The leader's widest row cost·x ≤ limit with cost ≥ 0; all zeros where there is none."""

    cost: Array
    limit: float
    alone: bool  # x is binary, and nothing else restricts it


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

    def __getstate__(self) -> dict[str, Any]:
        """Workers get the problem without what has been cached on it, and without PuLP."""
        state = {field.name: getattr(self, field.name) for field in fields(self)}
        return state | {"pulp_variables": (), "pulp_model": None}

    def copy(self) -> Bilevel:
        """With arrays of its own, and nothing cached.

        Each public function works on a copy, because users may edit their arrays between calls.
        """
        parts = ("x", "y", "f", "g", "q", "leader", "follower")
        return replace(self, **{name: getattr(self, name).copy() for name in parts})

    def held_at(self, x: Array) -> Bilevel:
        """With this decision as the leader's only one."""
        return replace(self, x=Variables(x, x, self.x.integer))

    @cached_property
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

    @cached_property
    def least_cost(self) -> float:
        """Nothing within the variables' bounds costs the leader less."""
        return self.x.least(self.f) + self.y.least(self.g)

    @cached_property
    def cost_grid(self) -> tuple[float, float] | None:
        """A step of which every solution's cost is a multiple, and how large its terms can be."""
        cost = np.append(self.f, self.g)
        box, step = self.variables[cost != 0], grain(cost)
        terms = np.abs(cost[cost != 0]) @ np.maximum(np.abs(box.lower), np.abs(box.upper))
        return (step, float(terms)) if step and box.integer.all() and box.finite else None

    @cached_property
    def linking(self) -> Array:
        """Which leader variables occur in the follower's rows."""
        return np.bincount(self.follower.on_x.indices, minlength=len(self.x)) > 0

    @property
    def integer_linking(self) -> bool:
        return bool(self.x.integer[self.linking].all())

    @cached_property
    def few_decisions(self) -> bool:
        """Whether the linking variables have so few values that all could be tried."""
        spans = (self.x.upper - self.x.lower)[self.linking]
        return self.integer_linking and bool(np.log2(spans + 1).sum() <= 10)

    @cached_property
    def opposition(self) -> float | None:
        """κ > 0 such that g = κ·q, so that the leader pays κ·φ(x); None if there is none."""
        ratio = largest(self.g) / largest(self.q)
        return ratio if np.allclose(self.g, ratio * self.q, rtol=1e-12, atol=0) else None

    @property
    def coupled(self) -> bool:
        """Whether the leader's rows contain follower variables."""
        return bool(self.leader.on_y.nnz)

    @cached_property
    def budget(self) -> Budget:
        rows = self.leader
        simple = bool(self.x.binary.all() and (self.x.lower < self.x.upper).all())
        negative = np.bincount(row_index(rows.on_x), rows.on_x.data < 0, len(rows)) > 0
        usable = ~negative & ~rows.has_y & (rows.limit >= 0)
        if not usable.any():
            return Budget(np.zeros(len(self.x)), 0.0, simple and len(rows) == 0)
        row = int(np.argmax(np.where(usable, np.diff(rows.on_x.indptr), -1)))
        cost = rows.on_x.T @ (np.arange(len(rows)) == row)
        return Budget(cost, float(rows.limit[row]), simple and len(rows) == 1)

    @cached_property
    def rows_on_x(self) -> tuple[Sparse, Array]:
        """A·x ≤ b: the rows of both levels that restrict x even with y at its most helpful."""
        levels = self.leader, self.follower
        on_x = sparse.vstack([rows.on_x for rows in levels], format="csr")
        limit = np.concatenate([rows.limit - self.y.span_of(rows.on_y)[0] for rows in levels])
        binding = self.x.span_of(on_x)[1] > limit
        return on_x[binding], limit[binding]

    def meets(self, rows: Rows, x: Array, y: Array) -> bool:
        """Check rows in plain NumPy, outside any solver."""
        if (rows.on_x @ x + rows.on_y @ y <= rows.limit).all():
            return True
        return not broken_rows(
            rows.matrix, rows.limit, np.append(x, y), self.variables.integer
        ).any()

    def reported(self, cost: float) -> float:
        """A value of f·x + g·y in the user's own units and sense."""
        return float(self.sense * cost + self.offset + 0.0)


@dataclass(frozen=True)
class Reply:
    x: Array
    y: Array
    value: float  # φ(x), the follower's optimum
    cost: float  # f·x + g·y; infinite where no optimal reply meets the leader's rows
