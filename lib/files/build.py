"""Make a checked `Bilevel` from arrays."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from ..core import tolerances
from ..core.arrays import Array, Sparse
from ..core.errors import InputError
from ..core.problem import Bilevel, Rows, Stated, Variables
lazy from ..core.products import Products

MAX_VARIABLES = 100_000
MAX_NONZEROS = 2_000_000
MAX_COEFFICIENT = 1e15  # past this, doubles no longer hold sums of whole numbers exactly


def check_size(variables: int, nonzeros: int = 0) -> None:
    if variables > MAX_VARIABLES:
        raise InputError(f"{variables:,} variables exceed the limit of {MAX_VARIABLES:,}")
    if nonzeros > MAX_NONZEROS:
        raise InputError(f"{nonzeros:,} nonzeros exceed the limit of {MAX_NONZEROS:,}")


def _numbers(name: str, values: ArrayLike, count: int, infinite: bool = False) -> Array:
    try:
        array = np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from error
    if array.shape not in ((), (count,)):
        raise InputError(f"{name}: {count} values are needed, but the shape is {array.shape}")
    if np.isnan(array).any():
        raise InputError(f"NaN in {name}")
    if not infinite and (np.abs(array) > MAX_COEFFICIENT).any():
        raise InputError(f"a value in {name} exceeds the limit of {MAX_COEFFICIENT:g}")
    return np.broadcast_to(array, count).copy()


def _matrix(name: str, values: Sparse | ArrayLike) -> Sparse:
    try:
        matrix = sparse.csr_array(values if sparse.issparse(values) else np.atleast_2d(values))
        matrix = matrix.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a matrix of numbers: {error}") from error
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    _numbers(name, matrix.data, matrix.nnz)
    return matrix


def _mask(name: str, positions: ArrayLike, count: int) -> Array:
    chosen = np.asarray(positions)
    if chosen.dtype == bool and chosen.shape == (count,):
        return chosen
    outside = chosen[~np.isin(chosen, np.arange(count))]
    if outside.size:
        raise InputError(f"{name}: index {outside[0]} is out of range 0..{count - 1}")
    if len(np.unique(chosen)) < chosen.size:
        raise InputError(f"{name}: an index is listed twice")
    return np.isin(np.arange(count), chosen)


def yes_or_no(name: str, value: Any) -> bool:
    """PuLP's LpMinimize is 1, which would pass for yes; its LpMaximize is -1."""
    if not isinstance(value, bool | np.bool_) and value not in (0, -1, None):
        raise InputError(f"{name} must be True or False, not {value!r}; pulp.LpMinimize is 1")
    return bool(value)


def distinct(names: Iterable[object]) -> tuple[str, ...]:
    """Each on one line, and with ~2, ~3, … added to one that has come before."""
    found: dict[str, None] = {}
    repeats = Counter[str]()
    for name in (" ".join(str(name).splitlines()).strip() or "_" for name in names):
        unique = name
        while unique in found:
            repeats[name] += 1
            unique = f"{name}~{repeats[name] + 1}"
        found[unique] = None
    return tuple(found)


def from_arrays(
    matrix: Sparse | ArrayLike,
    *,
    row_lower: ArrayLike = -np.inf,
    row_upper: ArrayLike = np.inf,
    lower: ArrayLike = 0.0,
    upper: ArrayLike = np.inf,
    integer: ArrayLike = False,
    objective: ArrayLike,
    follower_columns: ArrayLike,
    follower_rows: ArrayLike,
    follower_objective: ArrayLike,
    maximise: bool = False,
    follower_maximises: bool = False,
    offset: float = 0.0,
    names: Sequence[str] | None = None,
    row_names: Sequence[str] | None = None,
) -> Bilevel:
    """A problem from row_lower ≤ matrix·v ≤ row_upper over all variables v of both levels.

    `follower_objective[k]` belongs to `follower_columns[k]`. Results list x and y by column.
    """
    matrix = _matrix("the matrix", matrix)
    m, n = matrix.shape
    check_size(n, matrix.nnz)
    low, high = _numbers("row_lower", row_lower, m, True), _numbers("row_upper", row_upper, m, True)
    lower, upper = _numbers("lower", lower, n, True), _numbers("upper", upper, n, True)
    lower, upper = (np.where(abs(b) < 1e20, b, np.copysign(np.inf, b)) for b in (lower, upper))
    integer = _numbers("integer", integer, n) != 0
    lower = np.where(integer, np.ceil(lower - tolerances.GIVEN_BOUND), lower) + 0.0
    upper = np.where(integer, np.floor(upper + tolerances.GIVEN_BOUND), upper)
    if names is not None and len(names) != n:
        raise InputError(f"{len(names)} names are given for {n} columns")
    if row_names is not None and len(row_names) != m:
        raise InputError(f"{len(row_names)} row names are given for {m} rows")
    labels = np.array(
        [f"r{i}" for i in range(m)] if row_names is None else distinct(row_names), object
    )
    offset = float(_numbers("the offset", offset, 1)[0])
    if (lower > upper).any():
        j = int(np.argmax(lower > upper))
        name = f"column {j}" if names is None else names[j]
        raise InputError(f"the bounds of variable {name} admit no value")
    is_y = _mask("follower columns", follower_columns, n)
    is_follower_row = _mask("follower rows", follower_rows, m)
    if not is_y.any():
        raise InputError("the follower needs at least one variable")
    sense = -1.0 if yes_or_no("maximise", maximise) else 1.0
    cost, q = sense * _numbers("the objective", objective, n), np.zeros(n)
    q[np.asarray(follower_columns)] = _numbers(
        "the follower's objective", follower_objective, int(is_y.sum())
    )

    def level(chosen: Array) -> Rows:
        above, below = chosen & (high < np.inf), chosen & (low > -np.inf)
        rows = sparse.vstack([matrix[above], -matrix[below]], format="csr")
        limit = np.concatenate([high[above], -low[below]])
        own, negated = np.append(labels[above], labels[below]), np.arange(len(limit)) >= above.sum()
        return Rows(rows[:, ~is_y], rows[:, is_y], limit, own, negated)

    x, y = (Variables(lower[side], upper[side], integer[side]) for side in (~is_y, is_y))
    own_sense = 1.0 if yes_or_no("follower_maximises", follower_maximises) else -1.0
    leader, follower = level(~is_follower_row), level(is_follower_row)
    ordered = (
        () if names is None else distinct(np.array(names, object)[np.argsort(is_y, stable=True)])
    )
    objectives = cost[~is_y], cost[is_y], own_sense * q[is_y]
    return Bilevel(
        x, y, *objectives, leader, follower, sense, offset, names=ordered, stated=Stated(own_sense)
    )


def from_interdiction(
    profit: ArrayLike, use: Sparse | ArrayLike, capacity: ArrayLike, cost: ArrayLike, budget: float
) -> Bilevel:
    """The leader blocks items within cost·x ≤ budget to minimise the follower's best profit·y.

    The follower packs the rest, y binary, within use·y ≤ capacity. One row makes a knapsack.
    """
    use = _matrix("the weights", use)
    m, n = use.shape
    check_size(2 * n, use.nnz + 3 * n)
    profit, cost = _numbers("the profits", profit, n), _numbers("the costs", cost, n)
    limits = np.append(_numbers("the capacity", capacity, m), np.ones(n))
    binary = Variables(np.zeros(n), np.ones(n), np.ones(n, bool))
    spend = sparse.csr_array(cost[None])
    leader = Rows(
        spend,
        sparse.csr_array((1, n)),
        _numbers("the budget", budget, 1),
        np.array(["budget"], object),
    )
    on_y = sparse.vstack([use, sparse.eye_array(n, format="csr")], format="csr")
    names = [f"capacity{i}" for i in range(m)] if m != 1 else ["capacity"]
    names += [f"block{j}" for j in range(n)]
    follower = Rows(
        sparse.eye_array(m + n, n, k=-m, format="csr"), on_y, limits, np.array(names, object)
    )
    return Bilevel(binary, binary, np.zeros(n), profit, profit, leader, follower)


def with_products(problem: Bilevel, triples: Sequence[Sequence[int]]) -> Bilevel:
    """Each triple is a product, its leader's factor and its follower's, as columns of x then y."""
    if not len(triples):
        return problem
    n, names, (column, leader, factor) = len(problem.x), problem.names, np.transpose(triples)
    box = problem.variables[column]
    for wrong, fault in (
        (
            (column < n) | (factor < n) | (leader >= n),
            "must be the follower's, with one factor of each level",
        ),
        (np.isin(factor, column), "has another product as a factor"),
        (np.bincount(column)[column] > 1, "is listed twice"),
        (
            np.isfinite(box.upper) | ~np.isin(box.lower, (0, -np.inf)) | box.integer,
            "takes no bounds or integrality; state a limit as a row",
        ),
    ):
        if wrong.any():
            raise InputError(f"the product {names[column[wrong.argmax()]]} {fault}")
    lower = problem.y.lower.copy()
    lower[column - n] = -np.inf
    products = Products(column - n, leader, factor - n)
    return replace(problem, y=replace(problem.y, lower=lower), products=products)
