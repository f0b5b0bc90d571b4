"""McCormick's (1976) rows, which hold a product w = x·y near its value in a linear model.

For each corner (a, b) of the bounds of x and y, (x − a)·(y − b) has a known sign. That is a row in
x, y and w. The rows leave w no freedom where x or y is at a bound, so they are exact for a binary.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ..core.arrays import Array
from ..core.problem import Bilevel, Rows, Variables


def with_product_bounds(problem: Bilevel) -> Bilevel:
    """Each product is bounded by its factors' bounds, and is whole if both are."""
    if (products := problem.products) is None:
        return problem
    x, y, w = problem.x[products.leader], problem.y[products.factor], products.column
    corners = [_times(a, b) for a in (x.lower, x.upper) for b in (y.lower, y.upper)]
    lower, upper, integer = problem.y.lower.copy(), problem.y.upper.copy(), problem.y.integer.copy()
    lower[w], upper[w] = np.min(corners, axis=0), np.max(corners, axis=0)
    integer[w] = x.integer & y.integer
    return replace(problem, y=Variables(lower, upper, integer))


def _times(a: Array, b: Array) -> Array:
    """With 0·∞ = 0."""
    return np.asarray(np.where(b == 0, 0.0, a) * np.where(a == 0, 0.0, b) + 0.0)


def own_rows(problem: Bilevel) -> Rows:
    """The follower's rows without McCormick's."""
    rows, implied = problem.follower, problem.products.envelope_rows if problem.products else 0
    return rows[np.arange(len(rows) - implied)] if implied else rows


def with_envelope(problem: Bilevel) -> Bilevel:
    """With the rows of each finite corner, after the follower's own."""
    if (products := problem.products) is None:
        return problem
    problem, own = with_product_bounds(problem), own_rows(problem)
    x, y = problem.x[products.leader], problem.y[products.factor]
    pick_x, pick_y = (sparse.eye_array(len(v), format="csr") for v in (problem.x, problem.y))
    levels = [own]
    corners = (x.lower, y.lower, -1), (x.upper, y.upper, -1), (x.lower, y.upper, 1)
    for a, b, sign in (*corners, (x.upper, y.lower, 1)):
        # sign·(w − b·x − a·y + a·b) ≤ 0. At the corner (0, 0) that is only a bound of w.
        (kept,) = (np.isfinite(a) & np.isfinite(b) & ((a != 0) | (b != 0))).nonzero()
        a, b = a[kept], b[kept]
        on_x = sparse.diags_array(-sign * b) @ pick_x[products.leader[kept]]
        on_y = pick_y[products.column[kept]] - sparse.diags_array(a) @ pick_y[products.factor[kept]]
        levels.append(Rows(on_x, sign * on_y, -sign * a * b))
    on_x = sparse.vstack([rows.on_x for rows in levels], "csr")
    on_y = sparse.vstack([rows.on_y for rows in levels], "csr")
    rows = Rows(on_x, on_y, np.concatenate([rows.limit for rows in levels]) + 0.0).frozen()
    products = replace(products, envelope_rows=len(rows) - len(own))
    return replace(problem, follower=rows, products=products)


def is_exact(problem: Bilevel) -> Array:
    """For each product, whether the rows that `with_envelope` has added leave it no freedom."""
    assert problem.products
    x, y = problem.x[problem.products.leader], problem.y[problem.products.factor]
    spans = x.upper - x.lower, y.upper - y.lower
    two_values = (x.integer & (spans[0] <= 1)) | (y.integer & (spans[1] <= 1))
    return np.asarray(two_values & np.isfinite(spans[0] + spans[1]))
