"""A heuristic for zero-sum problems: the dual of the follower's LP, with a guessed big-M.

A row F_r·y ≤ rhs_r − L_r·x always holds with x at its most helpful. It holds with |L_rk| less room
where x_k is at its other value, and that tighter row has a dual w_rk, with

    w_rk ≤ M_r·[x_k is at that value].

If M_r is too small, the model overrates the follower and misses good decisions. It proves nothing.
"""

import time
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ..bilevel.blocking import with_equalities
from ..bilevel.leader import Domain
from ..bilevel.solve import Solve
from ..bilevel.step import Step
from ..bilevel.structure import Structure
from ..core.arrays import Array, largest, row_index, row_max
from ..core.errors import seconds_left
from ..solvers.certify import guess_milp
from ..solvers.milp import Milp
from .cutoff import FIRST_SECONDS

# M_r, in units of max |q_j| / min |F_rj|. A small one makes the MILP far easier, so it comes first.
GUESSES = (1.0, 4.0)


class GuessedDual(Step):
    name, least_turn = "dual", FIRST_SECONDS

    def applies(self, structure: Structure) -> bool:
        return structure.zero_sum and structure.unguided_choice

    def work(self, solve: Solve) -> Iterator[None]:
        for guess in GUESSES:
            model, x = guessed_dual(solve.structure, guess)
            seconds, status = FIRST_SECONDS, "stopped"
            while status == "stopped":
                outcome = guess_milp(model, min(time.perf_counter() + seconds, solve.last_moment))
                if outcome.values is not None:
                    solve.repair(outcome.values[x])
                seconds_left(solve.deadline)  # a longer run would not fit in a turn either
                status, seconds = outcome.status, 4 * seconds
                yield


def guessed_dual(structure: Structure, guess: float) -> tuple[Milp, Array]:
    """With the columns of x."""
    problem, kappa = structure.problem, structure.kappa
    rows, y, L = problem.follower, problem.y, problem.follower.on_x
    model, x, _ = Domain(structure, with_follower=False).model()
    model.cost[x] = problem.f

    row, loosens = row_index(L), L.data < 0
    finest = row_max(row_index(rows.on_y), 1 / rows.on_y.data, len(rows))
    big_m = guess * largest(problem.q) * finest[row]
    loose = rows.limit - L.minimum(0).sum(axis=1)
    needed = y.activity_bounds(rows.on_y)[1] > loose
    use, capacity, equal = with_equalities(rows.on_y[needed], loose[needed])
    pi = model.add_columns(np.where(equal, -np.inf, 0.0), np.inf, cost=kappa * capacity)
    w = model.add_columns(0.0, big_m, cost=kappa * (loose[row] - np.abs(L.data)))
    model.add_rows(
        [(1.0, w), (np.where(loosens, big_m, -big_m), x[L.indices])], high=big_m * loosens
    )

    terms = [(use.T, pi), (rows.on_y[row].T, w)]
    for sign, bound in ((1.0, y.upper), (-1.0, y.lower)):
        j = np.flatnonzero(np.isfinite(bound))
        duals = model.add_columns(0.0, np.inf, cost=kappa * sign * bound[j])
        terms.append((sign * sparse.eye_array(len(y), format="csc")[:, j], duals))
    model.add_rows(terms, problem.q, problem.q)
    return model, x
