"""Recognise products that the user has linearised by hand, with a binary as one factor.

The rows on x_k, y_j and w alone are such a linearisation if, at each value of the binary, they hold
at w = x_k·y_j all along the other factor's range, and two are then tight from opposite sides.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from ..core import tolerances
from ..core.arrays import Array
from ..core.problem import Bilevel
from ..core.products import Products


def with_recognised_products(problem: Bilevel) -> Bilevel:
    """The same problem on the same columns, with products in the place of those rows."""
    rows, n = problem.follower, len(problem.x)
    matrix, width = rows.matrix.sorted_indices(), np.diff(rows.matrix.indptr)
    has_one_x = np.diff(rows.on_x.indptr) == 1
    if problem.products or problem.oracle or not (has_one_x & (width == 3)).any():
        return problem
    by_columns, variables = defaultdict[tuple[int, ...], list[int]](list), problem.variables
    for r in np.flatnonzero(width <= 3).tolist():
        columns = matrix.indices[matrix.indptr[r] : matrix.indptr[r + 1]]
        by_columns[tuple(columns.tolist())].append(r)

    found, implied, taken, factors = [], np.zeros(len(rows), bool), set[int](), set[int]()
    for k, *pair in [key for key in by_columns if len(key) == 3 and key[0] < n <= key[1]]:
        for j, w in (pair, pair[::-1]):
            keys = (k, *pair), (k, w), tuple(pair), (w,)
            own = [r for key in keys for r in by_columns.get(key, ())]
            if len(own) < 3 or w in taken | factors or j in taken:
                continue
            table = np.zeros((len(own), 3))
            for entries, r in zip(table, own, strict=True):
                span = slice(matrix.indptr[r], matrix.indptr[r + 1])
                places = [(k, j, w).index(column) for column in matrix.indices[span]]
                entries[places] = matrix.data[span]
            box = variables[np.array([k, j, w])]
            if _is_product(table, rows.limit[own], box.lower, box.upper, box.integer):
                found.append((w - n, k, j - n))
                implied[own] = True
                taken.add(w)
                factors.add(j)
                break
    if not found:
        return problem
    return replace(problem, follower=rows[~implied], products=Products(*np.transpose(found)))


def _is_product(table: Array, limit: Array, lower: Array, upper: Array, integer: Array) -> bool:
    """`table` has the rows' coefficients of the two factors and of the product."""
    if np.isinf(upper - lower)[:2].any() or (integer[2] and not integer.all()):
        return False
    table = np.vstack([table, [0, 0, 1], [0, 0, -1]])
    limit = np.append(limit, [upper[2], -lower[2]])
    corners = np.array(
        [[(a, b, a * b) for b in (lower[1], upper[1])] for a in (lower[0], upper[0])]
    )
    slack = limit - corners @ table.T
    noise = tolerances.ROUNDING * (np.abs(corners) @ np.abs(table).T)
    if (slack < -noise).any():
        return False
    for binary in np.flatnonzero(integer[:2] & (upper - lower == 1)[:2]):
        tight = (slack <= noise).all(axis=1 - binary)  # at each of the binary's values
        if all((tight & (side * table[:, 2] > 0)).any(axis=1).all() for side in (1, -1)):
            return True
    return False
