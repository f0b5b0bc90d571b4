"""Derive missing variable bounds from the rows."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ..core.errors import InputError, seconds_left
from ..core.problem import Array, Bilevel, Rows, Variables
from ..solvers.certify import DELICATE, solve_milp
from ..solvers.milp import Milp
from ..solvers.presolve import implied_bounds


def bounded(problem: Bilevel, deadline: float = np.inf) -> Bilevel:
    """Bound x by all rows, and y by the follower's rows: it never sees the leader's.

    A y that only the leader's rows bound keeps its infinite bound.
    """
    x, y, n = problem.x, problem.y, len(problem.x)
    integer = problem.variables.integer
    box = np.array([problem.variables.lower, problem.variables.upper])
    if np.isfinite(box).all():
        return problem
    overall = _complete(box, integer, [problem.leader, problem.follower], deadline, give_up=True)
    if np.isinf(overall).any():
        side, column = np.argwhere(np.isinf(overall))[0]
        name = problem.names[column] if problem.names else f"number {column}"
        raise InputError(
            f"variable {name} has no {('lower', 'upper')[side]} bound, "
            "and the rows imply none; give it one"
        )
    box[:, :n] = overall[:, :n]
    lower, upper = _complete(box, integer, [problem.follower], deadline, give_up=False)
    return replace(
        problem,
        x=Variables(lower[:n], upper[:n], x.integer),
        y=Variables(lower[n:], upper[n:], y.integer),
    )


def _complete(
    box: Array, integer: Array, levels: list[Rows], deadline: float, give_up: bool
) -> Array:
    """Fill the infinite entries of `box` (2 × variables): row by row, and by LP where that stalls.

    With `give_up`, stop at the first that has no bound, and leave only that one infinite.
    """
    matrix = sparse.vstack([rows.matrix for rows in levels], format="csr")
    limit = np.concatenate([rows.limit for rows in levels])
    _, block = csgraph.connected_components(sparse.block_array([[None, matrix.T], [matrix, None]]))
    given, box, endless, together = box, box.copy(), np.zeros(box.shape, bool), True
    while (missing := np.isinf(box) & ~endless).any():
        seconds_left(deadline)
        box = np.where(missing, implied_bounds(matrix, limit, box, integer), box)
        if np.isfinite(box[missing]).any():
            continue
        model = Milp()
        model.add_rows([(matrix, model.add_columns(box[0], box[1]))], high=limit)
        # Blocks that share no row each find a bound in the same LP.
        sides, columns = np.nonzero(missing)
        together &= model.spread <= DELICATE
        chosen = np.unique(block[columns], return_index=True)[1] if together else [0]
        sides, columns = sides[chosen], columns[chosen]
        model.cost[columns] = inward = 1.0 - 2 * sides
        outcome = solve_milp(model, deadline)
        if outcome.status == "infeasible":  # any bound is valid; solving reports the infeasibility
            box = np.where(np.isinf(box), np.clip(0.0, box[0], box[1]), box)
        elif outcome.status == "optimal" and outcome.values is not None:
            bound = outcome.values[columns]
            bound -= inward * 1e-7 * (1 + np.abs(bound)) * (bound % 1 != 0)
            whole = inward * np.ceil(inward * bound)
            box[sides, columns] = np.where(integer[columns], whole, bound)
        else:  # there is no bound, or none that the precision can prove
            seconds_left(deadline)
            endless[sides, columns], together = len(columns) == 1, False
            if give_up and endless.any():
                return np.where(endless, box, 0.0)
    box = np.clip(box, *given) + 0.0  # bounds cross only where the rows cannot be met
    return np.array([box[0], np.maximum(*box)])
