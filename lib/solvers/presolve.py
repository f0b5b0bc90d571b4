"""Bring a MILP's numbers within a solver's reach, never losing a solution to rounding."""

import numpy as np
from scipy import sparse

from ..core.arrays import Array, Sparse, row_index, row_max
from ..core.tolerances import EPSILON
from .milp import Milp

PASSES = 8
WIDEST_ROW, WIDEST_COSTS = 1e9, 1e12  # the ratios of coefficients that HiGHS still tells apart


def _excess(rows: Array, terms: Array, limit: Array) -> Array:
    """A lower bound on each row's Σ terms − limit. Whole numbers add up with no error."""
    rows, terms = np.append(rows, np.arange(len(limit))), np.append(terms, -limit)
    exact = (terms == np.round(terms)) & (np.abs(terms) < 1e14)
    whole, rest, size, count = (
        np.bincount(rows, part, len(limit))
        for part in (terms * exact, terms * ~exact, np.abs(terms) * ~exact, ~exact)
    )
    return np.asarray(whole + rest - EPSILON * (count + 1) * size)


def implied_bounds(matrix: Sparse, limit: Array, box: Array, integer: Array) -> Array:
    """From matrix·v ≤ limit: a_j·v_j ≤ limit − the least that the row's other terms can be."""
    rows, columns, a = row_index(matrix), matrix.indices, matrix.data
    end = np.where(a > 0, box[0, columns], box[1, columns])
    infinite = np.isinf(end)
    end[infinite] = 0.0
    usable = np.bincount(rows, infinite, len(limit))[rows] == infinite
    step = -_excess(rows, a * end, limit)[rows] / a
    error = EPSILON * (np.abs(end) + np.abs(step)) * ((step % 1 != 0) | (end % 1 != 0))
    bound = end + step + 2 * np.sign(a) * error
    implied = np.array([[-np.inf], [np.inf]]).repeat(box.shape[1], axis=1)
    np.maximum.at(implied[0], columns[usable & (a < 0)], bound[usable & (a < 0)])
    np.minimum.at(implied[1], columns[usable & (a > 0)], bound[usable & (a > 0)])
    return np.where(integer, [np.ceil(implied[0]), np.floor(implied[1])], implied)


def tightened(model: Milp) -> tuple[Milp, float] | None:
    """A relaxation with moderate coefficients, and its objective's constant; None if infeasible.

    It is the same problem unless a term had to be dropped beside one far larger.
    """
    matrix, limit = model.upper_rows
    box = np.array([model.lower, model.upper])
    for _ in range(PASSES):
        implied = implied_bounds(matrix, limit, box, model.integer)
        wider, box = box, np.array([np.maximum(box[0], implied[0]), np.minimum(box[1], implied[1])])
        if (box[0] > box[1]).any():
            return None
        if np.allclose(box, wider, rtol=0.01, atol=0):
            break
    # Bounds that creep towards each other would leave a sliver, which solvers take for empty.
    margin = np.where(box == np.round(box), 0.0, 1e-3 * (1 + np.abs(box)))
    box = np.array(
        [np.fmax(box[0] - margin[0], model.lower), np.fmin(box[1] + margin[1], model.upper)]
    )
    matrix, limit = _with_tight_coefficients(matrix, limit, box, model.integer)
    matrix, limit = _without_small_terms(matrix, limit, box, WIDEST_ROW)
    cost, shift = _without_small_terms(
        sparse.csr_array(model.cost[None]), np.zeros(1), box, WIDEST_COSTS
    )
    relaxation = Milp()
    columns = relaxation.add_columns(box[0], box[1], model.integer, cost.toarray()[0])
    relaxation.add_rows([(matrix, columns)], high=limit)
    return relaxation, -float(shift[0])


def _with_tight_coefficients(
    matrix: Sparse, limit: Array, box: Array, integer: Array
) -> tuple[Sparse, Array]:
    """No integer's coefficient need exceed the most by which its row can be broken.

    This is coefficient tightening (Savelsbergh, ORSA Journal on Computing, 1994).
    """
    rows, columns, a = row_index(matrix), matrix.indices, matrix.data
    end = np.where(a > 0, box[1, columns], box[0, columns])
    unlimited = np.bincount(rows, np.isinf(end), len(limit)) > 0
    end[np.isinf(end)] = 0.0
    most = np.where(unlimited, np.inf, _excess(rows, a * end, limit))
    cut = integer[columns] & (np.abs(a) > most[rows])
    a = np.where(cut, np.copysign(most[rows], a), a)
    changed = np.bincount(rows, cut, len(limit)) > 0
    limit = np.where(changed, -_excess(rows, -a * end, -np.where(changed, most, 0.0)), limit)
    return sparse.csr_array((a, columns, matrix.indptr), matrix.shape)[most > 0], limit[most > 0]


def _without_small_terms(
    matrix: Sparse, limit: Array, box: Array, widest: float
) -> tuple[Sparse, Array]:
    """Move fixed terms, and at their least those that a solver would not notice, to the limit."""
    rows, columns, a = row_index(matrix), matrix.indices, matrix.data
    free = (box[0] < box[1])[columns]
    end = np.where(a > 0, box[0, columns], box[1, columns])
    small = widest * np.abs(a) < row_max(rows, a * free, len(limit))[rows]
    moved = (small | ~free) & np.isfinite(end)
    kept = sparse.csr_array((a[~moved], (rows[~moved], columns[~moved])), matrix.shape)
    shifted = -_excess(rows[moved], a[moved] * end[moved], limit)
    return kept, np.where(np.bincount(rows, moved, len(limit)) > 0, shifted, limit)
