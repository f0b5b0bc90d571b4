"""A single-level MILP held as arrays, and its in-process solve by SciPy's HiGHS."""

import copy
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, sparse

from .clock import seconds_left
from .errors import SolverError
from .problem import Array, Rows, Sparse, Variables, largest, row_index

HIGHS_OPTIONS = {
    "mip_rel_gap": 0.0,
    "mip_abs_gap": 1e-9,
    "mip_feasibility_tolerance": 1e-9,
    # On problems of a follower's size these cost several times the search that they save.
    "mip_heuristic_effort": 0.0,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_root_reduced_cost": False,
    "mip_heuristic_run_feasibility_jump": False,
    "mip_pool_soft_limit": 10,
}


@dataclass(frozen=True)
class Outcome:
    status: Literal["optimal", "infeasible", "unbounded", "stopped"]
    values: Array | None = None
    bound: float = -np.inf


def moderate(size: ArrayLike) -> Array:
    """The power of two that brings a magnitude to between 1 and about 10⁴, without rounding."""
    size = np.where(np.asarray(size) > 0, size, 1.0)
    return np.asarray(2.0 ** np.ceil(np.log2(np.clip(size, 1.0, 1e4) / size)))


class Milp:
    """min cost·v subject to low ≤ M·v ≤ high, bounds and integrality."""

    def __init__(self) -> None:
        self.lower, self.upper, self.cost = np.zeros(0), np.zeros(0), np.zeros(0)
        self.integer = np.zeros(0, bool)
        self.low, self.high = np.zeros(0), np.zeros(0)
        self.entries: list[tuple[Array, Array, Array]] = [
            (np.zeros(0, int), np.zeros(0, int), np.zeros(0))
        ]

    def copy(self) -> "Milp":
        twin = copy.copy(self)
        twin.lower, twin.upper, twin.cost = self.lower.copy(), self.upper.copy(), self.cost.copy()
        twin.entries = list(self.entries)
        return twin

    def add_columns(
        self, lower: ArrayLike, upper: ArrayLike, integer: ArrayLike = False, cost: ArrayLike = 0.0
    ) -> Array:
        first = len(self.cost)
        lower, upper, integer, cost = np.broadcast_arrays(lower, upper, integer, cost)
        self.lower, self.upper = np.append(self.lower, lower), np.append(self.upper, upper)
        self.integer, self.cost = np.append(self.integer, integer), np.append(self.cost, cost)
        return np.arange(first, len(self.cost))

    def add_variables(self, variables: Variables, cost: ArrayLike = 0.0) -> Array:
        return self.add_columns(variables.lower, variables.upper, variables.integer, cost)

    def add_binaries(self, count: int) -> Array:
        return self.add_columns(np.zeros(count), 1.0, True)

    def add_rows(
        self,
        terms: Sequence[tuple[Sparse | ArrayLike, Array]],
        low: ArrayLike = -np.inf,
        high: ArrayLike = np.inf,
    ) -> None:
        """Add low ≤ Σ matrix·v[columns] ≤ high. A scalar or vector stands for a diagonal."""
        first = len(self.low)
        for matrix, columns in terms:
            if np.ndim(matrix) == 2:
                block = sparse.csr_array(matrix)
                count = block.shape[0]
                self.entries.append((first + row_index(block), columns[block.indices], block.data))
            else:
                count = len(columns)
                diagonal = np.broadcast_to(matrix, count)
                self.entries.append((first + np.arange(count), columns, diagonal))
        self.low = np.append(self.low, np.broadcast_to(low, count))
        self.high = np.append(self.high, np.broadcast_to(high, count))

    def add_level(self, rows: Rows, x: Array, y: Array) -> None:
        self.add_rows([(rows.on_x, x), (rows.on_y, y)], high=rows.limit)

    def scaled_rows(self) -> tuple[Sparse, Array, Array]:
        """M, low and high with each row in the range that solver tolerances are made for."""
        rows, columns, data = map(np.concatenate, zip(*self.entries, strict=True))
        matrix = sparse.csr_array((data, (rows, columns)), (len(self.low), len(self.cost)))
        rows, size = row_index(matrix), np.zeros(len(self.low))
        np.maximum.at(size, rows, np.abs(matrix.data))
        scale = moderate(size)
        matrix.data *= scale[rows]
        matrix.eliminate_zeros()
        return matrix, self.low * scale, self.high * scale

    def without_fixed(self) -> tuple["Milp", Array]:
        """The same model on the columns whose bounds differ, and a mask of those columns."""
        free = self.lower < self.upper
        rows, columns, data = map(np.concatenate, zip(*self.entries, strict=True))
        shift = np.bincount(rows, data * np.where(free, 0.0, self.lower)[columns], len(self.low))
        kept = free[columns]
        rest = Milp()
        rest.add_columns(self.lower[free], self.upper[free], self.integer[free], self.cost[free])
        rest.low, rest.high = self.low - shift, self.high - shift
        rest.entries = [(rows[kept], np.cumsum(free)[columns[kept]] - 1, data[kept])]
        return rest, free

    @property
    def cost_scale(self) -> float:
        return float(moderate(largest(self.cost)))


def solve_highs(model: Milp, deadline: float, gap: float = 0.0) -> Outcome:
    scale = model.cost_scale
    matrix, low, high = model.scaled_rows()
    constraints = optimize.LinearConstraint(matrix, low, high)
    # Presolve loses solutions when coefficients span too wide a range, and it cannot tell
    # unbounded from infeasible.
    wide = largest(matrix.data) > 1e8 * np.abs(matrix.data).min(initial=np.inf)
    for presolve in (False, True) if wide else (True, False):
        limits = {"time_limit": seconds_left(deadline), "mip_rel_gap": gap, "presolve": presolve}
        with warnings.catch_warnings(action="ignore"):  # SciPy warns of options that it passes on
            result = optimize.milp(
                model.cost * scale,
                integrality=model.integer,
                bounds=optimize.Bounds(model.lower, model.upper),
                constraints=constraints,
                options=HIGHS_OPTIONS | limits,
            )
        if result.status == 0:
            return Outcome("optimal", result.x, result.fun / scale)
        if result.status == 1:
            bound = result.get("mip_dual_bound")
            return Outcome("stopped", result.x, -np.inf if bound is None else bound / scale)
        if result.status in (2, 3):
            return Outcome("infeasible" if result.status == 2 else "unbounded")
    raise SolverError(f"HiGHS failed: {result.message}")
