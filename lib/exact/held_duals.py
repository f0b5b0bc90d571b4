"""A heuristic for products in the follower's rows, such as subsidies: hold those rows' duals.

A whole y that is optimal in the follower's LP relaxation is an optimal reply (Everett, 1963). With
the duals of the rows that hold x fixed, that is linear:

    F(x)ᵀπ + σ − τ = q(x),      q·y ≥ (rhs − L·x)·π + u·σ − l·τ.

So each guess of these duals gives a MILP, whose decision is repaired. The guesses walk at random
from the best one. Other solutions are lost, so it proves nothing.
"""

import time
from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ..bilevel.leader import Domain, high_point
from ..bilevel.solve import Solve
from ..bilevel.step import Step
from ..bilevel.structure import Structure
from ..core.arrays import Array, largest
from ..cuts.duality import Dual
from ..solvers.certify import guess_milp
from ..solvers.lp import solve_lp
from ..solvers.milp import Milp
from .cutoff import FIRST_SECONDS

MARGIN = 1e-5  # of its profit, by which each binary prefers its value, so that the reply is clear
SPARE = 1e-8  # of a row's limit, which stays unused, so that rounding cannot break the row
STARTS = (0.0, 0.25, 0.5)  # shares of x's range, at which the LP's duals are the first guesses
STEPS = (0.003, 0.3)  # the least and the most by which a guess changes, in its logarithm
PATIENCE, LEAD_PATIENCE = 200, 5  # guesses without a gain, after which it ends, or lets others in


class HeldDuals(Step):
    name, least_turn = "held duals", FIRST_SECONDS
    idle = 0

    def applies(self, structure: Structure) -> bool:
        problem = structure.problem
        return problem.products is not None and structure.pricing is None and problem.x.finite

    def leads(self, structure: Structure) -> bool:
        """Its decisions have replies that an LP finds, where others can take very long."""
        return self.idle < LEAD_PATIENCE and not (structure.linear and structure.integer_linking)

    def work(self, solve: Solve) -> Iterator[None]:
        dual, box, rng = Dual.of(solve.problem), solve.problem.x, np.random.default_rng(0)
        starts = (box.snap(box.lower + share * (box.upper - box.lower)) for share in STARTS)
        found = (_lp_duals(dual, x, solve.deadline) for x in starts)
        if not (waiting := [duals for duals in found if duals is not None]):
            return
        best, least = waiting[0], np.inf
        domain = Domain(solve.structure, with_follower=solve.structure.coupled)
        while self.idle < PATIENCE:
            step = np.exp(rng.uniform(*np.log(STEPS))) * rng.standard_normal(len(best))
            guess = waiting.pop(0) * (1 + 3 * MARGIN) if waiting else best * np.exp(step)
            (model, x), seconds = _restriction(dual, guess), FIRST_SECONDS * (1 + self.idle / 20)
            deadline = min(time.perf_counter() + seconds, solve.last_moment)
            values, self.idle = guess_milp(model, deadline, least).values, self.idle + 1
            cost = np.inf if values is None else float(model.cost @ values)
            if values is not None and cost < least - 1e-9 * abs(cost):
                best, least, self.idle = guess, cost, 0
                # The solver's x may break a row by its tolerance, as a printed one does.
                if (decision := domain.from_printed(values[x], solve.last_moment, 12)) is not None:
                    solve.repair(decision)
            yield


def _lp_duals(dual: Dual, x: Array, deadline: float) -> Array | None:
    """Of the rows that hold x."""
    problem, rows = dual.problem, dual.rows
    assert problem.products
    S = problem.products.given_x(x, len(problem.y))
    matrix, limit, q = rows.on_y @ S, rows.limit - rows.on_x @ x, problem.q @ S
    both = sparse.vstack([matrix, -matrix[dual.equal]]), np.append(limit, -limit[dual.equal])
    lp = solve_lp(-q / largest(q), *both, (-np.inf, np.inf), deadline)
    if lp is None or lp.duals is None:
        return None
    duals, opposite = np.split(lp.duals * largest(q), [len(rows)])
    duals[dual.equal] -= opposite
    return np.asarray(duals[dual.moves])


def _restriction(dual: Dual, guess: Array) -> tuple[Milp, Array]:
    """With the columns of x."""
    problem, rows, others, moves = dual.problem, dual.rows, dual.others, dual.moves
    model, x, y = high_point(problem)
    limit = rows.limit - SPARE * np.abs(rows.limit) * (moves & ~dual.equal)
    model.add_rows([(rows.on_x[moves], x), (rows.on_y[moves], y)], high=limit[moves])

    # The Lagrangian follower maximises `profit` over the other rows.
    profit, steady = problem.q - guess @ rows.on_y[moves], rows.on_y[~moves]
    duals = model.add_columns(np.where(dual.equal[~moves], -np.inf, 0.0), np.inf)
    margin = MARGIN * np.abs(problem.q) * (problem.y.binary & others)
    terms = [(steady[:, others].T, duals), (-dual.profit_slope(profit), x)]
    terms += [(2 * margin[others], y[others])]
    model.add_rows(terms, (profit + margin)[others], (profit + margin)[others])
    model.add_rows([((profit - margin)[None], y), (-rows.limit[None, ~moves], duals)], low=0.0)
    tight = np.flatnonzero(moves)[guess != 0]
    model.add_rows([(rows.on_x[tight], x), (rows.on_y[tight], y)], low=limit[tight])
    return model, x
