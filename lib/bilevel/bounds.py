"""Derive missing variable bounds from the rows."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ..core import tolerances
from ..core.arrays import Array, Sparse, unlocked
from ..core.errors import InputError, seconds_left
from ..core.problem import Bilevel, Rows, Variables
from ..solvers.certify import solve_milp
from ..solvers.lp import solve_lp
from ..solvers.milp import Milp
from ..solvers.presolve import implied_bounds
lazy from .envelope import with_envelope, with_product_bounds


def bounded(problem: Bilevel, deadline: float = np.inf) -> Bilevel:
    """As `with_derived_bounds`, for the steps that need a finite range for each leader variable."""
    if not len(problem.x):
        raise InputError("the problem has no leader variable, so there is no decision to learn")
    problem = with_derived_bounds(problem, deadline)
    if len(missing := np.argwhere(np.isinf(np.array([problem.x.lower, problem.x.upper])))):
        side, column = missing[0]
        raise InputError(
            f"leader variable {problem.x_names[column]} has no {('lower', 'upper')[side]} bound, "
            "and the rows imply none; give it one"
        )
    return problem


def with_derived_bounds(problem: Bilevel, deadline: float = np.inf) -> Bilevel:
    """Bound x by all rows, and y by the follower's rows: it never sees the leader's.

    Products get their bounds and McCormick's rows from those of their factors.
    """
    if problem.products:
        return with_envelope(_with_derived_bounds(with_product_bounds(problem), deadline))
    return _with_derived_bounds(problem, deadline)


def _with_derived_bounds(problem: Bilevel, deadline: float) -> Bilevel:
    box, n = problem.variables, len(problem.x)
    if box.finite:
        return problem
    if not problem.x.finite:
        overall = completed(box, [problem.leader, problem.follower], deadline, slice(n))
        box = replace(problem, x=overall[:n]).variables
    box = completed(box, [problem.follower], deadline, slice(n, None))
    return replace(problem, x=box[:n], y=box[n:])


def completed(
    variables: Variables, levels: list[Rows], deadline: float, wanted: slice = slice(None)
) -> Variables:
    """Fill infinite bounds row by row and, for the `wanted` ones, by LP where that stalls."""
    box, integer = np.array([variables.lower, variables.upper]), variables.integer
    matrix = sparse.vstack([rows.matrix for rows in levels], format="csr")
    limit = np.concatenate([rows.limit for rows in levels])
    _, block = csgraph.connected_components(sparse.block_array([[None, matrix.T], [matrix, None]]))
    given, box, unbounded, together = box, box.copy(), np.ones(box.shape, bool), True
    unbounded[:, wanted] = False
    while (missing := np.isinf(box) & ~unbounded).any():
        seconds_left(deadline)
        infinite = np.isinf(box)
        box = np.where(infinite, implied_bounds(matrix, limit, box, integer), box)
        if np.isfinite(box[infinite]).any():
            continue
        if (free := missing & unlocked(matrix)).any():  # these need no LP
            unbounded |= free
            continue
        model = Milp()
        model.add_rows([(matrix, model.add_columns(box[0], box[1]))], high=limit)
        # Blocks that share no row each find a bound in the same LP.
        sides, columns = np.nonzero(missing)
        together &= model.spread <= tolerances.MAX_SPREAD
        chosen = np.unique(block[columns], return_index=True)[1] if together else [0]
        sides, columns = sides[chosen], columns[chosen]
        model.cost[columns] = inward = 1.0 - 2 * sides
        outcome = solve_milp(model, deadline)
        if outcome.status == "infeasible":  # any bound is valid; solving reports the infeasibility
            box = np.where(np.isinf(box), np.clip(0.0, box[0], box[1]), box)
        elif outcome.status == "optimal" and outcome.values is not None:
            bound = outcome.values[columns]
            bound -= inward * tolerances.LP_VALUE * (1 + np.abs(bound)) * (bound % 1 != 0)
            whole = inward * np.ceil(inward * bound)
            box[sides, columns] = np.where(integer[columns], whole, bound)
        else:  # there is no bound, or none that the precision can prove
            seconds_left(deadline)
            unbounded[sides, columns], together = len(columns) == 1, False
            unbounded |= _along_a_ray(matrix, box, deadline)
    box = np.clip(box, *given) + 0.0  # bounds cross only where the rows cannot be met
    return Variables(box[0], np.maximum(*box), integer)


def _along_a_ray(matrix: Sparse, box: Array, deadline: float) -> Array:
    """Down, then up: variables with one bound that a ray moves. One LP finds them all.

    Rays add up, so max Σ t with t ≤ 1 and t ≤ |ray| has t = 1 for each. An error loses a bound.
    """
    way, count = 1.0 * np.isinf(box[1]) - np.isinf(box[0]), box.shape[1]
    rows = [[matrix, None], [-sparse.diags_array(way), sparse.eye_array(count)]]
    ray = np.where(np.isinf(box), box, 0.0)
    bounds = np.append(ray[0], 0 * way), np.append(ray[1], np.abs(way))
    cost, limit = np.repeat([0.0, -1.0], count), np.zeros(matrix.shape[0] + count)
    lp = solve_lp(cost, sparse.block_array(rows), limit, bounds, deadline)
    moved = 0 * way if lp is None or lp.values is None else way * lp.values[count:]
    return np.array([moved < -0.5, moved > 0.5])
