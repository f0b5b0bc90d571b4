"""Cuts on the leader's decision. Most rest on this: wherever a reply ŷ is feasible, φ ≥ q·ŷ."""

import numpy as np
from scipy import sparse

from .follower import Reply
from .milp import Milp
from .problem import Array, Bilevel, Sparse, with_rounding
from .structure import Interdiction

CONTINUOUS_STEP = 1e-3  # of its range: how far a continuous x must move to leave a cut behind


def grain(values: Array) -> float | None:
    """The largest number of which all values are multiples, if they have at most six decimals."""
    for scale in 10.0 ** np.arange(7):
        whole = np.round(values * scale)
        if np.allclose(values * scale, whole, rtol=1e-13, atol=0) and (abs(whole) < 2**53).all():
            return float(np.gcd.reduce(whole.astype(np.int64), initial=0) / scale) or 1.0
    return None


def interdiction_cut(view: Interdiction, gains: Array, n: int) -> tuple[float, Array]:
    """φ(x) ≥ total − lost·x, for gains q_j·ŷ_j: less its blocked items, ŷ is still a packing."""
    gains = np.maximum(gains, 0)
    return float(gains.sum()), view.per_blocker(gains, n)


def forbid_overrun(model: Milp, columns: Array, problem: Bilevel, x: Array) -> bool:
    """If x passes the budget within a solver's tolerance, forbid its dearest items together."""
    cost, limit = problem.budget.cost * x, with_rounding(problem.budget.limit)
    if cost.sum() <= limit or not problem.x.binary[problem.budget.cost > 0].all():
        return False
    order = np.argsort(-cost)[: np.count_nonzero(cost)]
    cover = order[: np.searchsorted(np.cumsum(cost[order]), limit, "right") + 1]
    model.add_rows([(np.ones((1, len(cover))), columns[cover])], high=len(cover) - 1)
    return True


def add_value_cut(
    model: Milp, x: Array, y: Array, problem: Bilevel, reply: Reply, least_value: float
) -> None:
    """q·y ≥ q·ŷ − M·Σ b, where the binary b_r may be 1 only if x makes ŷ break a row."""
    escapes, thresholds, least = _escapes(problem, reply)
    flags = model.add_binaries(len(thresholds))
    model.add_rows([(escapes, x), (least - thresholds, flags)], low=least)
    big_m = np.full((1, len(flags)), max(reply.value - least_value, 0.0))
    allowance = 1e-9 * abs(reply.value)
    model.add_rows([(problem.q[None], y), (big_m, flags)], low=reply.value - allowance)


def _escapes(problem: Bilevel, reply: Reply) -> tuple[Sparse, Array, Array]:
    """Rows e·x ≥ threshold of which one holds wherever ŷ is infeasible, and min e·x of each."""
    rows, x = problem.follower, problem.x
    room = rows.limit - rows.on_y @ reply.y
    step = np.where(x.integer, 1.0, CONTINUOUS_STEP * (x.upper - x.lower))
    found: dict[tuple[tuple[int, ...], tuple[float, ...]], float] = {}

    def note(columns: Array, values: Array, threshold: float) -> None:
        key = tuple(columns.tolist()), tuple(values.tolist())
        found[key] = min(found.get(key, np.inf), threshold)

    for row in np.flatnonzero(rows.has_x).tolist():
        span = slice(*rows.on_x.indptr[row : row + 2])
        columns, values = rows.on_x.indices[span], rows.on_x.data[span]
        unit = grain(values) if x.integer[columns].all() else None
        if unit is not None and np.abs(values).max() <= 1e6 * unit:
            note(columns, np.round(values / unit), np.floor(room[row] / unit + 1e-6) + 1)
            continue
        # A strict inequality cannot be stated here, but the row breaks only if a term grows.
        for column, sign in zip(columns, np.sign(values), strict=True):
            note(np.array([column]), np.array([sign]), sign * reply.x[column] + step[column])

    matrix = sparse.lil_array((len(found), len(x)))
    for row, (positions, coefficients) in enumerate(found):
        matrix[row, list(positions)] = coefficients
    matrix, thresholds = matrix.tocsr(), np.array(list(found.values()))
    up, down = matrix.maximum(0), matrix.minimum(0)
    least, most = up @ x.lower + down @ x.upper, up @ x.upper + down @ x.lower
    possible = (thresholds <= most) & (least < most)
    return matrix[possible], thresholds[possible], least[possible]
