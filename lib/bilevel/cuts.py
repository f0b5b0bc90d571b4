"""Cuts on the leader's decision. Most rest on this: wherever a reply ŷ is feasible, φ ≥ q·ŷ."""

import numpy as np
from scipy import sparse

from ..core import tolerances
from ..core.arrays import Array, Sparse, decimal_gcd
from ..core.errors import OutOfTime
from ..core.problem import Bilevel, Reply
from ..core.tolerances import sum_error
from ..solvers.milp import Milp
from .follower import Follower
from .interdiction_cuts import interdiction_cut
from .structure import Structure

CONTINUOUS_STEP = 1e-3  # of its range: how far a continuous x must move to leave a no-good cut


def allowance(problem: Bilevel, reply: Reply) -> float:
    """How far rounding may have lifted q·ŷ; a cut must ask for that much less."""
    terms = np.abs(problem.q * reply.y)
    rounding = sum_error(len(terms)) if (terms % 1).any() else 0.0
    return float(terms @ np.where(problem.y.integer, rounding, 1e-9))


def add_reply_cut(
    follower: Follower,
    model: Milp,
    x: Array,
    y: Array,
    reply: Reply,
    deadline: float,
    margin: float = 0.0,
) -> None:
    """Rows that every optimal reply meets, and that ask for q·y ≥ φ at the reply's own x."""
    problem, interdiction = follower.problem, follower.structure.interdiction
    if interdiction and interdiction.allows_zero:
        total, lost = interdiction_cut(interdiction, reply.y, problem.q)
        low = total - 2 * allowance(problem, reply)
        model.add_rows([(problem.q[None], y), (lost[None], x)], low=low)
        return
    least = max(follower.milp.least_value(deadline), model.box(y).least(problem.q))
    if least == -np.inf:
        raise OutOfTime
    add_value_cut(model, x, y, problem, reply, least, margin)


def add_value_cut(
    model: Milp,
    x: Array,
    y: Array,
    problem: Bilevel,
    reply: Reply,
    least_value: float,
    margin: float,
) -> None:
    """q·y ≥ q·ŷ − M·Σ b, where the binary b_r may be 1 only if x makes ŷ break a row.

    With continuous x, "break" has to include "just meet". A `margin` asks for more than that,
    which loses some solutions but lets a search move on.
    """
    flags = add_indicators(model, x, *_escapes(problem, reply, margin))
    flags = flags[flags >= 0]
    drop = max(reply.value - least_value, 0.0)
    big_m = np.full((1, len(flags)), drop + tolerances.ROUNDING * abs(least_value) * (drop % 1 > 0))
    low = reply.value - allowance(problem, reply)
    model.add_rows([(problem.q[None], y), (big_m, flags)], low=low)


def add_no_good_cut(model: Milp, x: Array, structure: Structure, decision: Array) -> None:
    """The linking variables must leave their values in `decision`, whatever the rounding."""
    box, linking = structure.problem.x, structure.linking
    rising, falling = (linking & box.binary & (decision == end) for end in (0, 1))
    others = sparse.eye_array(len(x), format="csr")[linking & ~box.binary & box.free]
    moves = sparse.vstack([others, -others], format="csr")
    steps = np.where(box.integer, 1.0, CONTINUOUS_STEP * (box.upper - box.lower))
    flags = add_indicators(model, x, moves, moves @ decision + abs(moves) @ steps)
    flags = flags[flags >= 0]
    terms = [((1.0 * rising - falling)[None], x), (np.ones((1, len(flags))), flags)]
    model.add_rows(terms, low=1 - falling.sum())


def add_indicators(model: Milp, columns: Array, rows: Sparse, thresholds: Array) -> Array:
    """For each row a binary that may be 1 only if it reaches its threshold; -1 if it never can."""
    least, most = model.box(columns).activity_bounds(rows)
    error = sum_error(np.diff(rows.indptr))
    possible = thresholds <= most + error * (np.abs(least) + np.abs(most))
    flags, gap = np.full(len(least), -1), least - thresholds
    gap = np.minimum(gap + error * (np.abs(least) + np.abs(thresholds)) * (gap % 1 != 0), 0)
    flags[possible] = model.add_binaries(int(possible.sum()))
    model.add_rows([(rows[possible], columns), (gap[possible], flags[possible])], least[possible])
    return flags


def _escapes(problem: Bilevel, reply: Reply, margin: float) -> tuple[Sparse, Array]:
    """Rows e·x ≥ threshold, of which one holds wherever ŷ is infeasible."""
    rows, x = problem.follower, problem.x
    # ŷ is feasible at x̂. Of the room beyond that, count only what rounding cannot have made.
    point, integer = np.append(reply.x, reply.y), problem.variables.integer
    error = abs(rows.matrix) @ (np.abs(point) * np.where(integer, -tolerances.ROUNDING / 10, 1e-9))
    room = np.maximum(rows.limit - rows.matrix @ point - np.maximum(error, -0.1), 0.0)
    found: dict[tuple[tuple[int, ...], tuple[float, ...]], float] = {}

    def note(columns: Array, values: Array, rise: float) -> None:
        key = tuple(columns.tolist()), tuple(values.tolist())
        found[key] = min(found.get(key, np.inf), values @ reply.x[columns] + rise)

    for row in np.flatnonzero(abs(rows.on_x) @ x.free).tolist():
        span = slice(*rows.on_x.indptr[row : row + 2])
        columns, values = rows.on_x.indices[span], rows.on_x.data[span]
        unit = decimal_gcd(values) if x.integer[columns].all() else None
        if unit is not None and np.abs(values).max() <= 1e6 * unit:
            note(columns, np.round(values / unit), np.floor(room[row] / unit) + 1)
            continue
        if not x.integer[columns].all():
            note(
                columns, values, room[row] + margin * np.abs(values) @ (x.upper - x.lower)[columns]
            )
            continue
        # A strict inequality cannot be stated here, but the row breaks only if a term grows.
        for column, sign in zip(columns, np.sign(values), strict=True):
            note(np.array([column]), np.array([sign]), 1.0)

    starts = np.cumsum([0, *(len(columns) for columns, _ in found)])
    columns, values = (np.array([v for key in found for v in key[part]]) for part in (0, 1))
    matrix = sparse.csr_array((values, columns.astype(int), starts), (len(found), len(x)))
    return matrix, np.array(list(found.values()))
