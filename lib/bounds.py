"""Derive missing variable bounds from the rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from .errors import InputError
from .milp import Milp, solve_highs
from .problem import Array, Bilevel, Rows, Sparse, Variables, row_index


def with_derived_bounds(problem: Bilevel, names: Sequence[str]) -> Bilevel:
    """Bound x by all rows, and y by the follower's rows: it never sees the leader's.

    A y that only the leader's rows bound keeps its infinite bound. `names` lists x, then y.
    """
    x, y, n = problem.x, problem.y, len(problem.x)
    integer = np.append(x.integer, y.integer)
    box = np.array([np.append(x.lower, y.lower), np.append(x.upper, y.upper)])
    if np.isfinite(box).all():
        return problem
    overall = _complete(box, integer, [problem.leader, problem.follower], give_up=True)
    if np.isinf(overall).any():
        side, column = np.argwhere(np.isinf(overall))[0]
        raise InputError(
            f"variable {names[column]} has no {('lower', 'upper')[side]} bound, "
            "and the rows imply none; give it one"
        )
    box[:, :n] = overall[:, :n]
    lower, upper = _complete(box, integer, [problem.follower], give_up=False)
    return replace(
        problem,
        x=Variables(lower[:n], upper[:n], x.integer),
        y=Variables(lower[n:], upper[n:], y.integer),
    )


def _complete(box: Array, integer: Array, levels: list[Rows], give_up: bool) -> Array:
    """Fill the infinite entries of `box` (2 × variables): row by row, and by LP if that fails.

    With `give_up`, stop at the first that stays infinite.
    """
    matrix = sparse.block_array([[rows.on_x, rows.on_y] for rows in levels], format="csr")
    limit = np.concatenate([rows.limit for rows in levels])
    box, missing = box.copy(), box.size + 1
    while np.isinf(box).sum() < missing:
        missing = np.isinf(box).sum()
        box = np.where(np.isinf(box), _implied(matrix, limit, box), box)
    model = Milp()
    model.add_rows([(matrix, model.add_columns(box[0], box[1]))], high=limit)
    for side, column in np.argwhere(np.isinf(box)):
        direction = (1.0, -1.0)[side]
        model.cost = direction * (np.arange(len(integer)) == column)
        outcome = solve_highs(model, np.inf)
        if outcome.status == "infeasible":  # any bound is valid; solving reports the infeasibility
            box = np.where(np.isinf(box), np.clip(0.0, box[0], box[1]), box)
            break
        box[side, column] = direction * outcome.bound
        if give_up and outcome.status == "unbounded":
            break
    box = np.where(integer, [np.ceil(box[0] - 1e-6), np.floor(box[1] + 1e-6)], box)
    return np.array([box[0] + 0.0, np.maximum(box[0], box[1]) + 0.0])


def _implied(matrix: Sparse, limit: Array, box: Array) -> Array:
    """a_j·v_j ≤ limit − the least that the row's other terms can be."""
    rows, columns, a = row_index(matrix), matrix.indices, matrix.data
    least = a * np.where(a > 0, box[0, columns], box[1, columns])
    infinite = np.isinf(least)
    least[infinite] = 0.0
    usable = np.bincount(rows, infinite, len(limit))[rows] == infinite
    bound = (limit[rows] - np.bincount(rows, least, len(limit))[rows] + least) / a
    implied = np.array([[-np.inf], [np.inf]]).repeat(box.shape[1], axis=1)
    np.maximum.at(implied[0], columns[usable & (a < 0)], bound[usable & (a < 0)])
    np.minimum.at(implied[1], columns[usable & (a > 0)], bound[usable & (a > 0)])
    return implied
