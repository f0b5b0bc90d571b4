"""Small operations on vectors and sparse matrices."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import tolerances

type Array = NDArray[Any]
type Sparse = Any  # scipy.sparse.csr_array; SciPy ships no types


def row_index(matrix: Sparse) -> Array:
    """The row of each stored entry of a CSR matrix."""
    return np.repeat(np.arange(matrix.shape[0]), np.diff(matrix.indptr))


def row_max(rows: Array, values: Array, count: int) -> Array:
    """The largest magnitude among each row's values; 0 where it has none."""
    most = np.zeros(count)
    np.maximum.at(most, rows, np.abs(values))
    return most


def largest(values: Array) -> float:
    """The largest magnitude, or 1 where all are zero: safe to divide by."""
    return float(np.abs(values).max(initial=0.0)) or 1.0


def ratio(top: Array | float, bottom: Array | float) -> Array:
    """top / bottom, and 0 where bottom is 0."""
    return np.asarray(top / np.where(bottom == 0, np.inf, bottom))


def unlocked(matrix: Sparse) -> Array:
    """Down, then up: whether a column can move that way without raising any row's activity.

    These are the variable locks of Achterberg, Constraint Integer Programming (2007).
    """
    columns, count = matrix.indices, matrix.shape[1]
    return np.array([np.bincount(columns, way * matrix.data > 0, count) == 0 for way in (-1, 1)])


def decimal_gcd(values: Array) -> float | None:
    """The largest number of which all values are multiples, if they have at most six decimals."""
    for scale in 10.0 ** np.arange(7):
        whole = np.round(values * scale)
        exact = np.allclose(values * scale, whole, rtol=tolerances.ROUNDING / 10, atol=0)
        if exact and (abs(whole) < 2**53).all():
            return float(np.gcd.reduce(whole.astype(np.int64), initial=0) / scale) or 1.0
    return None


def read_only(values: Array) -> Array:
    """A copy that cannot be edited."""
    copy = np.array(values)
    copy.flags.writeable = False
    return copy


def group_max(groups: Array, values: Array, count: int) -> Array:
    """The largest of each group's values; −∞ where it has none."""
    most = np.full(count, -np.inf)
    np.maximum.at(most, groups, values)
    return most


def first_equal_row(matrix: Sparse) -> Array:
    """For each row of a CSR matrix, the first that equals it. Rarely, only the row itself."""
    marks = matrix.sorted_indices() @ np.random.default_rng(0).random(matrix.shape[1])
    _, first, group = np.unique(marks, return_index=True, return_inverse=True)
    differs = np.diff((matrix != matrix[first[group]]).indptr) > 0
    return np.where(differs, np.arange(len(marks)), first[group])
