"""Branch and bound in exact arithmetic, for small MILPs whose numbers defeat floating point."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import lru_cache

import numpy as np

from ..core.errors import seconds_left
from ..core.problem import ROUNDING, Array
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
        can_rise, can_fall = (
            self.at < self.upper[self.nonbasic],
            self.at > self.lower[self.nonbasic],
        )
        helpful = np.flatnonzero((slope > 0) & can_rise | (slope < 0) & can_fall).tolist()
        if helpful:
            column = min(
                helpful, key=lambda j: (abs(Fraction(costs[j], slope[j])), self.nonbasic[j])
            )
            self.pivot(row, column, (self.lower if too_low else self.upper)[self.basic[row]])
        return bool(helpful)

    def halves(self, variable: int, below: int, above: int) -> list["Tableau"]:
        lower, upper = self.lower.copy(), self.upper.copy()
        upper[variable], lower[variable] = below, above
        return [replace(self, upper=upper), replace(self, lower=lower)]


def _first_tableau(model: Milp) -> tuple[Tableau, int, int]:
    """The tableau, and what stands for 1 in its variables and in its objective's coefficients."""
    lower, upper = ([as_typed(v)[0] for v in side.tolist()] for side in (model.lower, model.upper))
    lines = []
    for i, line in enumerate([*model.matrix.toarray().tolist(), model.cost.tolist()]):
        terms, rounded = zip(*map(as_typed, line), strict=True)
        scale = math.lcm(*(term.denominator for term in terms))
        lines.append([int(term * scale) for term in terms])
        if i == len(model.low):
            break
        for bounds, limit, outward in ((lower, model.low[i], -1), (upper, model.high[i], 1)):
            bound, blurred = as_typed(float(limit))
            if outward < 0 and i in model.exact_low:
                bound, blurred = model.exact_low[i], False
            if (blurred or any(rounded)) and math.isfinite(limit):  # allow for its rounding error
                bound += outward * Fraction(f"{ROUNDING * max(abs(limit), *map(abs, line)):.0e}")
            bounds.append(bound * scale * (FAR if math.isinf(limit) else 1))
    one, n = math.lcm(*(bound.denominator for bound in lower + upper)), len(model.cost)
    low, high = (np.array([int(bound * one) for bound in side], object) for side in (lower, upper))
    nearest_zero = np.minimum(np.maximum(low[:n], 0), high[:n])
    at = np.where(model.cost > 0, low[:n], np.where(model.cost < 0, high[:n], nearest_zero))
    basic = n + np.arange(len(model.low))
    return Tableau(np.array(lines, object), 1, basic, np.arange(n), at, low, high), one, scale


def within_reach(model: Milp, effort: int) -> bool:
    """Whether the effort pays for ten pivots a column."""
    return 10 * len(model.cost) ** 2 * (len(model.low) + 1) <= effort


def solve_rational(model: Milp, effort: int, deadline: float) -> Outcome | None:
    """The exact answer; None if that takes more than `effort` operations on small numbers."""
    n, cells = len(model.cost), len(model.cost) * (len(model.low) + 1)
    if not within_reach(model, effort):
        return None
    first, one, cost_scale = _first_tableau(model)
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
    if np.abs(best[:n]).max() > math.isqrt(FAR):  # at the far end of a ray that costs nothing
        return None
    return Outcome("optimal", best[:n], float(least), least)
