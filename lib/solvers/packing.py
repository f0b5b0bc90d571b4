"""The 0-1 knapsack with several rows, by listing the few sets that the LP bound leaves open."""

from contextlib import suppress

import numpy as np

from ..core import tolerances
from ..core.arrays import Array, Sparse
from ..core.errors import SolverError, seconds_left
from ..core.tolerances import sum_error, with_rounding
from .cbc import QUICK, solve_pulp
from .knapsack import TooManyStates
from .lp import solve_lp
from .milp import Milp

MAX_ENTRIES = 5_000_000  # rows × states
MAX_FLIPPED = 62  # items; a state names its flips in one integer
MISFIT = 0.1  # of a row's dual, for a unit of room or excess: later flips can mend most of it


def solve_packing(
    profit: Array, use: Array, capacity: Array, deadline: float, beam: int | None = None
) -> Array:
    """An optimal 0-1 vector within use·y ≤ capacity. With `beam`, a good one from so many states.

    For any duals π ≥ 0, a packing is worth at most the bound π·capacity + Σ max(r, 0), with
    r = profit − π·use, less |r_j| for each item packed against the sign of r_j. So take the items
    by rising |r|, and keep the sets of flips that could still beat the best packing seen.
    """
    capacity = with_rounding(capacity, np.count_nonzero(use, axis=1))
    items = np.flatnonzero((profit > 0) & (use <= capacity[:, None]).all(axis=0))
    solution = np.zeros(len(profit))
    if len(items) == 0:
        return solution
    p, use, scale = profit[items], use[:, items], np.where(capacity > 0, capacity, 1.0)
    lp = solve_lp(-p / p.max(), use / scale[:, None], capacity / scale, (0, 1), deadline)
    if lp is None or lp.values is None or lp.duals is None:
        raise TooManyStates
    duals = lp.duals * p.max() / scale
    reduced, packed = p - duals @ use, lp.values > 1 - 1e-9
    bound = duals @ capacity + np.maximum(reduced, 0).sum()
    sign, noise = np.where(packed, -1.0, 1.0), 100 * sum_error(len(p)) * bound
    loss = -sign * reduced  # negative only by the LP's rounding, which `spare` allows for
    spare = bound - np.minimum(loss, 0).sum()
    step = max(1 - noise, 0.5) if (p == np.floor(p)).all() else noise
    order = np.argsort(loss, kind="stable")

    room, profits = (capacity - use @ packed)[:, None], np.array([p @ packed])
    losses: Array = np.zeros(1)
    flips: Array = np.zeros(1, np.int64)
    # The LP's tolerance can overfill the start; then begin from the empty packing's value.
    best, best_flips = (profits[0], 0) if (room >= 0).all() else (0.0, None)
    for depth, item in enumerate(order):
        seconds_left(deadline)
        alive = np.flatnonzero(losses + loss[item] <= spare - best - step + noise / 2)
        if len(alive) == 0 or (beam and depth == MAX_FLIPPED):
            break
        if beam and len(alive) > beam:  # those that have lost least, and nearly fill the rows
            waste = losses[alive] + MISFIT * duals @ np.abs(room[:, alive])
            alive = alive[np.argpartition(waste, beam)[:beam]]
        if depth == MAX_FLIPPED or 2 * len(alive) * len(capacity) > MAX_ENTRIES:
            raise TooManyStates
        states = room[:, alive], profits[alive], losses[alive], flips[alive]
        changes = -sign[item] * use[:, [item]], sign[item] * p[item], loss[item], 1 << depth
        room, profits, losses, flips = (
            np.concatenate([old, old + change], axis=-1)
            for old, change in zip(states, changes, strict=True)
        )
        better = np.flatnonzero(profits > best)
        for row in room:
            better = better[row[better] >= 0]
        if len(better):
            state = better[np.argmax(profits[better])]
            best, best_flips = profits[state], int(flips[state])
    if best_flips is None:
        raise TooManyStates
    packed[order] ^= np.array([best_flips >> depth & 1 for depth in range(len(order))], bool)
    solution[items[packed]] = 1.0
    return solution


def branch_on_packing(profit: Array, use: Sparse, capacity: Array, deadline: float) -> Array:
    """By CBC's bare branch and bound, which on a few dense rows is many times faster than HiGHS.

    One run is a proof only on whole, moderate numbers; others are left to `certify`.
    """
    model = Milp()
    model.add_rows([(use, model.add_columns(0.0, profit > 0, True, -profit))], high=capacity)
    if (
        model.spread > tolerances.MAX_SPREAD
        or (np.concatenate([profit, use.data, capacity]) % 1).any()
    ):
        raise TooManyStates
    items = np.vstack([profit, use.toarray()])[:, profit > 0]
    if 2 * np.unique(items, axis=1).shape[1] < items.shape[1]:
        raise TooManyStates  # without presolve, it would try equal items in every order
    with suppress(SolverError):
        outcome = solve_pulp(model, deadline, {}, QUICK)
        if outcome.status == "optimal" and outcome.values is not None:
            return model.snap(outcome.values)
    seconds_left(deadline)
    raise TooManyStates
