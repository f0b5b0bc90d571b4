"""Zero-sum interdiction as one MILP, through the dual of the follower's LP.

With the penalties M of bilevel/penalties.py, and b_j(x) for the sum of the blockers of y_j, the
LP's value is

    min capacity·π + (upper − left)·σ + left·τ
    subject to   useᵀπ + σ + M·b(x) ≥ q,   useᵀπ + τ ≥ q,   σ, τ ≥ 0,

where π ≥ 0 but in equalities (Wood, "Deterministic network interdiction", 1993).
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from ..bilevel.blocking import Blocking
from ..bilevel.leader import Domain
from ..bilevel.solve import Solve
from ..bilevel.step import Step
from ..bilevel.structure import Structure
from ..core import tolerances
from ..core.arrays import Array
from ..solvers.milp import Milp
from .items import is_plain_knapsack
from .reformulation import Reformulation, solve_reformulation


class DualReformulation(Step):
    """With `exact`, only where the dual has the follower's true value; else only where it has not.

    The second kind is a heuristic, although in a packing it also gives a weak bound.
    """

    def __init__(self, exact: bool) -> None:
        self.name, self.proves = "bounding" if exact else "dual", exact

    def applies(self, structure: Structure) -> bool:
        """A maximum flow has a step of its own, and for shortest paths the tree is faster."""
        if not structure.projectable or is_plain_knapsack(structure):
            return False
        return structure.penalties is not None and structure.flow_follower is None

    def work(self, solve: Solve) -> Iterator[None]:
        dual = dual_of(solve.structure)
        if dual is not None and self.proves == (dual.integrality_gap == 0):
            yield from solve_reformulation(solve, dual)


def dual_of(structure: Structure) -> Reformulation | None:
    blocking, penalty = structure.blocking, structure.penalties
    if blocking is None or penalty is None or not structure.projectable:
        return None
    return Reformulation(
        *dual_model(structure, blocking, penalty), _integrality_gap(structure, blocking)
    )


def dual_model(structure: Structure, blocking: Blocking, penalty: Array) -> tuple[Milp, Array]:
    """With the columns of x."""
    model, x, _ = Domain(structure, with_follower=False).model()
    model.cost[x], kappa = structure.problem.f, structure.kappa
    pi = model.add_columns(
        np.where(blocking.equal, -np.inf, 0.0), np.inf, cost=kappa * blocking.capacity
    )

    # Each column is split in two: the units that a blocker takes away, and those that stay.
    upper, blockable = blocking.upper, blocking.blockable
    M = sparse.csr_array(sparse.diags_array(penalty) @ blocking.blockers)
    taken = np.where(blockable, upper - np.where(blockable, blocking.left, 0.0), 0.0)
    for size, relief in ((taken, M), (blocking.left, 0 * M)):
        j = np.flatnonzero(size > 0)
        bounded = size[j] < np.inf
        slack = model.add_columns(
            0.0, np.where(bounded, np.inf, 0.0), cost=kappa * np.where(bounded, size[j], 0.0)
        )
        terms = [(1.0, slack), (blocking.use[:, j].T, pi), (relief[j], x)]
        model.add_rows(terms, low=blocking.profit[j])
    return model, x


def _integrality_gap(structure: Structure, blocking: Blocking) -> float:
    integer, network = structure.problem.y.integer, structure.flow_network
    data = np.concatenate([blocking.capacity, blocking.upper, blocking.left])
    whole = np.allclose(data, np.round(data), rtol=tolerances.ROUNDING, atol=0)
    if not integer.any() or (network and network.alone and whole):  # a flow's vertices are whole
        return 0.0
    if not blocking.packing_rows.all():
        return np.inf
    # A vertex of a packing has at most one fractional item a row, and can be rounded down.
    profits = np.sort(np.maximum(blocking.profit, 0) * integer)[::-1]
    return structure.kappa * float(profits[: len(blocking.capacity)].sum())
