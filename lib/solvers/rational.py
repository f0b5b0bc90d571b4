"""Branch and bound in exact arithmetic, for small MILPs whose numbers defeat floating point."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache

import numpy as np

from ..core import tolerances
from ..core.arrays import Array, largest
from ..core.errors import seconds_left
from ..core.problem import broken_rows
from .milp import Milp, Outcome

FAR = 10**80  # stands in for an infinite bound


@lru_cache(maxsize=2**14)
def as_typed(value: float) -> tuple[Fraction, bool]:
    """The number that a float stands for, such as 1/10 or 1/3; and whether we had to round."""
    if math.isinf(value):
        return Fraction(FAR if value > 0 else -FAR), False
    decimal = Fraction(f"{value:.15g}")
    if float(decimal) == value:
        return decimal, False
    simple = Fraction(value).limit_denominator(10_000)
    return (simple, False) if float(simple) == value else (decimal, True)


@dataclass
class Tableau:
    """basic = entries·nonbasic / divisor, in whole numbers; the last row is the objective.

    The variables are the model's columns, then its rows' activities.
    """

    entries: Array
    divisor: int
    basic: Array
    nonbasic: Array
    at: Array  # the values of the nonbasic variables
    lower: Array
    upper: Array

    def pivot(self, row: int, column: int, value: int) -> None:
        """Swap two variables, by Bareiss's division-free step; the leaving one takes `value`."""
        old, pivot = self.entries, self.entries[row, column]
        new = (old * pivot - np.outer(old[:, column], old[row])) // self.divisor
        new[:, column], new[row], new[row, column] = old[:, column], -old[row], self.divisor
        self.entries, self.divisor = (new, pivot) if pivot > 0 else (-new, -pivot)
        self.basic, self.nonbasic, self.at = self.basic.copy(), self.nonbasic.copy(), self.at.copy()
        self.basic[row], self.nonbasic[column] = self.nonbasic[column], self.basic[row]
        self.at[column] = value

    def restore(self, row: int, too_low: bool) -> bool:
        """One step of the dual simplex method, by Bland's rule; False if the row cannot be met."""
        slope, costs = self.entries[row] * (1 if too_low else -1), self.entries[-1]
        can_rise = self.at < self.upper[self.nonbasic]
        can_fall = self.at > self.lower[self.nonbasic]
        helpful = np.flatnonzero((slope > 0) & can_rise | (slope < 0) & can_fall).tolist()
        if helpful:
            column = min(
                helpful, key=lambda j: (abs(Fraction(costs[j], slope[j])), self.nonbasic[j])
            )
            self.pivot(row, column, (self.lower if too_low else self.upper)[self.basic[row]])
        return bool(helpful)

    def halves(self, variable: int, below: int, above: int) -> list[Tableau]:
        lower, upper = self.lower.copy(), self.upper.copy()
        upper[variable], lower[variable] = below, above
        return [replace(self, upper=upper), replace(self, lower=lower)]


def _row_errors(model: Milp, matrix: Array) -> Array:
    """How far the numbers that `as_typed` has to round can move each row."""
    rounded = np.vectorize(lambda value: as_typed(float(value))[1], [bool])
    size = np.maximum(np.abs(model.lower), np.abs(model.upper))
    moves = (matrix != 0) & (rounded(matrix) | rounded(model.lower) | rounded(model.upper))
    terms = np.multiply(np.abs(matrix), size, out=np.zeros_like(matrix), where=moves)
    limits = np.array([model.low, model.high])
    limits[0, list(model.exact_low)] = 0.0
    total = terms.sum(axis=1) + np.where(rounded(limits), np.abs(limits), 0.0).max(axis=0)
    return np.asarray(tolerances.ROUNDING * total)


def _first_tableau(model: Milp, matrix: Array, errors: Array) -> tuple[Tableau, int, int]:
    """The tableau, and what stands for 1 in its variables and in its objective's coefficients."""
    rows = [[as_typed(v)[0] for v in row] for row in [*matrix.tolist(), model.cost.tolist()]]
    scales = [math.lcm(*(term.denominator for term in row)) for row in rows]
    entries = [[int(term * scale) for term in row] for row, scale in zip(rows, scales, strict=True)]
    sides = []
    for columns, limits, outward in ((model.lower, model.low, -1), (model.upper, model.high, 1)):
        sides.append([as_typed(bound)[0] for bound in columns.tolist()])
        for i, limit in enumerate(limits.tolist()):
            bound = as_typed(limit)[0] * (FAR if math.isinf(limit) else 1)
            bound = model.exact_low.get(i, bound) if outward < 0 else bound
            sides[-1].append(scales[i] * (bound + outward * Fraction(f"{errors[i]:.0e}")))
    one, n = math.lcm(*(bound.denominator for side in sides for bound in side)), len(model.cost)
    low, high = (np.array([int(bound * one) for bound in side], object) for side in sides)
    nearest_zero = np.minimum(np.maximum(low[:n], 0), high[:n])
    at = np.where(model.cost > 0, low[:n], np.where(model.cost < 0, high[:n], nearest_zero))
    basic = n + np.arange(len(model.low))
    return (
        Tableau(np.array(entries, object), 1, basic, np.arange(n), at, low, high),
        one,
        scales[-1],
    )


def within_reach(model: Milp, effort: int) -> bool:
    """Whether the effort pays for ten pivots a column."""
    return 10 * len(model.cost) ** 2 * (len(model.low) + 1) <= effort


def solve_rational(model: Milp, effort: int, deadline: float) -> Outcome | None:
    """The exact answer; None if that takes more than `effort` operations on small numbers."""
    n, cells = len(model.cost), len(model.cost) * (len(model.low) + 1)
    if not within_reach(model, effort):
        return None
    matrix = model.matrix.toarray()
    if not np.isfinite(errors := _row_errors(model, matrix)).all():
        return None
    first, one, cost_scale = _first_tableau(model, matrix, errors)
    integer = np.append(model.integer, np.zeros(len(model.low), bool))
    parts, best, least = [first], None, Fraction(FAR**3)
    while parts:
        seconds_left(deadline)
        part = parts.pop()
        effort -= 300 + cells * (1 + (part.divisor.bit_length() // 256) ** 2)
        if effort < 0:
            return None
        sums, unit = part.entries @ part.at, one * part.divisor
        values, cost = sums[:-1], Fraction(sums[-1], unit * cost_scale)
        if cost >= least:
            continue
        too_low = values < part.lower[part.basic] * part.divisor
        broken = np.flatnonzero(too_low | (values > part.upper[part.basic] * part.divisor))
        if len(broken):
            row = int(broken[np.argmin(part.basic[broken])])
            parts += [part] * part.restore(row, too_low[row])
        elif cost < -math.isqrt(FAR):
            return Outcome("unbounded")
        elif len(fractional := np.flatnonzero(integer[part.basic] & (values % unit != 0))):
            row = int(fractional[np.argmin(part.basic[fractional])])
            floor, rest = divmod(values[row], unit)
            halves = part.halves(part.basic[row], floor * one, (floor + 1) * one)
            parts += halves if 2 * rest > unit else halves[::-1]
        else:
            best, least = np.zeros(len(integer)), cost
            best[part.basic], best[part.nonbasic] = values / unit, part.at / one
    if best is None:
        return Outcome("infeasible", None, np.inf)
    point = model.snap(best[:n])
    if largest(point) > math.isqrt(FAR):  # at the far end of a ray that costs nothing
        return None
    if errors.any() and broken_rows(*model.upper_rows, point, model.integer).any():
        return None  # it relies on the widened rows
    return Outcome("optimal", point, float(least), least)
