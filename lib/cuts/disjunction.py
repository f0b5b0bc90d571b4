"""The form that every cut takes, and how it is written as rows of a MILP.

A cut is a disjunction: at least one of its inequalities a·v ≥ b holds. With one term it is a row.
With several, each gets an indicator variable z ∈ {0, 1}:

    a·v + (b − least)·(1 − z) ≥ b   for each term,      Σ z ≥ 1,

where `least` is a proved lower bound on a·v. So no big-M is a guess.
"""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from ..core.problem import Variables
from ..core.tolerances import sum_error
from ..solvers.milp import Inequality, Milp


@dataclass(frozen=True)
class Disjunction:
    """With no terms, it says that there is no solution."""

    terms: list[Inequality]
    least: float = -np.inf  # a lower bound on the first term's a·v, if the box gives a poor one
    passing: bool = False  # whether it is so cheap to find again that the tree may forget it


def row(coefficients: Array, low: float) -> Disjunction:
    return Disjunction([Inequality.from_dense(coefficients, low)])


@dataclass(frozen=True)
class Literal:
    """A binary column, or its complement, that is 1 only where a term holds."""

    column: int
    negated: bool = False


class Linearisation:
    """Writes disjunctions as rows, with new columns after those of `model`.

    Terms that several cuts share have one indicator, which tightens the relaxation.
    """

    def __init__(self, model: Milp) -> None:
        self.box = Variables(model.lower, model.upper, model.integer)
        self.rows: list[Inequality] = []
        self.indicators: dict[tuple[bytes, bytes, float], Literal] = {}

    def add(self, cut: Disjunction) -> None:
        """A cut is left out if the box implies it, or gives one of its terms no big-M."""
        if len(cut.terms) == 1:
            self.rows += cut.terms
            return
        literals, others = list[Literal](), list[tuple[Inequality, float]]()
        for i, term in enumerate(cut.terms):
            least, most = self._span(term)
            least = max(least, cut.least) if i == 0 else least
            error = float(sum_error(len(term.columns))) * (abs(least) + abs(most))
            if least >= term.low or least == -np.inf:
                return
            if term.low > most + error:
                continue
            if len(term.columns) == 1 and self.box.binary[term.columns[0]]:
                literals.append(Literal(int(term.columns[0]), bool(term.coefficients[0] < 0)))
            else:
                others.append((term, least))

        if len(others) == 1:  # it needs no indicator: it holds unless one of the literals is 1
            self.rows.append(_unless(*others[0], literals))
            return
        literals += [self._indicator(term, least) for term, least in others]
        never = Inequality(np.zeros(0, int), np.zeros(0), 1.0)
        self.rows.append(_unless(never, 0.0, literals))

    def write_to(self, model: Milp) -> None:
        model.add_binaries(len(self.indicators))
        model.add_inequalities(self.rows)

    def _span(self, term: Inequality) -> tuple[float, float]:
        at_lower = term.coefficients * self.box.lower[term.columns]
        at_upper = term.coefficients * self.box.upper[term.columns]
        return np.minimum(at_lower, at_upper).sum(), np.maximum(at_lower, at_upper).sum()

    def _indicator(self, term: Inequality, least: float) -> Literal:
        key = term.columns.astype(int).tobytes(), term.coefficients.tobytes(), term.low
        if key not in self.indicators:
            column = len(self.box) + len(self.indicators)
            self.indicators[key] = Literal(column)
            self.rows.append(_unless(term, least, [Literal(column, negated=True)]))
        return self.indicators[key]


def _unless(term: Inequality, least: float, literals: list[Literal]) -> Inequality:
    """a·v + M·Σ literals ≥ b, with M = b − least, rounded up where it is not a whole number."""
    big_m = term.low - least
    if big_m % 1:
        big_m += float(sum_error(len(term.columns))) * (abs(least) + abs(term.low))
    literals = list(dict.fromkeys(literals))
    negated = np.array([literal.negated for literal in literals], bool)
    columns = np.append(term.columns, [literal.column for literal in literals]).astype(int)
    coefficients = np.append(term.coefficients, np.where(negated, -big_m, big_m))
    # A literal's column may also stand in the term itself.
    columns, place = np.unique(columns, return_inverse=True)
    coefficients = np.bincount(place, coefficients, len(columns))
    kept = coefficients != 0
    return Inequality(columns[kept], coefficients[kept], term.low - big_m * int(negated.sum()))
