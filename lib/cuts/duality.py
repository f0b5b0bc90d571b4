"""LP duality for a follower with products, whose costs and rows depend on x.

Inequality:  F(x)ᵀπ + σ − τ = q(x), with each dual complementary to its row or bound; and for each
             block whose rows hold no x:  q·y = rhs·π + u·σ − l·τ.
Condition:   The follower is an LP, or takes shortest paths.
Proof:       These are the KKT conditions, and strong duality.

The left side of the last row holds the products, so it makes the sum of a follower's payments
linear and exact (Labbé, Marcotte and Savard, 1998). That needs no bound on a price.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..bilevel.blocking import with_equalities
from ..bilevel.envelope import own_rows
from ..core.arrays import Array, Sparse, row_index
from ..core.problem import Bilevel, Rows
from ..solvers.milp import Milp
from .disjunction import Disjunction
from .master import Master
from .separator import Separator


@dataclass(frozen=True)
class Dual:
    """The follower's rows and bounds, each with a dual variable."""

    problem: Bilevel
    rows: Rows
    equal: Array  # these rows are equalities, whose duals are free
    others: Array  # the columns of y that are no products

    @staticmethod
    def of(problem: Bilevel) -> Dual:
        assert problem.products
        n, own, y = len(problem.x), own_rows(problem), problem.y
        others = problem.products.others(len(y))
        pick = sparse.eye_array(len(y), n + len(y), k=n, format="csr")[others]
        matrix = sparse.vstack([own.matrix, pick, -pick], "csr")
        limit = np.concatenate([own.limit, y.upper[others], -y.lower[others]])
        matrix, limit, equal = with_equalities(matrix[limit < np.inf], limit[limit < np.inf])
        return Dual(problem, Rows(matrix[:, :n], matrix[:, n:], limit), equal, others)

    @property
    def moves(self) -> Array:
        """The rows that hold x, by itself or in a product."""
        return np.asarray(self.rows.has_x | (abs(self.rows.on_y) @ ~self.others > 0))

    def add_to(self, model: Milp) -> Array:
        return model.add_columns(np.where(self.equal, -np.inf, 0.0), np.inf)

    def profit_slope(self, profit: Array) -> Sparse:
        """What a unit of each x adds to the profit of each column that is no product."""
        products = self.problem.products
        assert products
        entries = profit[products.column], (products.factor, products.leader)
        return sparse.csr_array(entries, (len(profit), len(self.problem.x)))[self.others]


class Duality(Separator):
    with_products = True

    @staticmethod
    def applies(master: Master) -> bool:
        problem = master.problem
        if problem.products is None:
            return False
        is_lp = not problem.y.integer[problem.products.others(len(problem.y))].any()
        return is_lp or master.solve.follower.substitution.paths is not None

    def at_root(self) -> Iterable[Disjunction]:
        master, model, problem = self.master, self.master.model, self.problem
        assert problem.products
        dual, products, q = Dual.of(problem), problem.products, problem.q
        rows, duals = dual.rows, dual.add_to(model)

        # A product in a row puts a product of that row's dual and of x into its factor's column.
        on_products = sparse.csr_array(rows.on_y[:, products.column])
        row, product = row_index(on_products), on_products.indices
        paid = model.add_columns(np.full(len(row), -np.inf), np.inf)
        master.products += zip(paid, duals[row], master.x[products.leader[product]], strict=True)
        entries = on_products.data, (products.factor[product], np.arange(len(row)))
        terms = [(rows.on_y[:, dual.others].T, duals), (-dual.profit_slope(q), master.x)]
        terms += [(sparse.csr_array(entries, (len(q), len(row)))[dual.others], paid)]
        model.add_rows(terms, q[dual.others], q[dual.others])

        blocks = master.structure.components
        of_row = np.zeros(len(rows), int)
        of_row[row_index(rows.on_y)] = blocks.of_y[rows.on_y.indices]
        steady = np.bincount(of_row, dual.moves, blocks.count) == 0
        sums = sparse.eye_array(blocks.count, format="csr")[steady]
        on_y, on_duals = sums[:, blocks.of_y] * q, sums[:, of_row] * -rows.limit
        model.add_rows([(on_y, master.y), (on_duals, duals)], 0.0, 0.0)

        if master.sos1:
            own = rows[~dual.equal]
            slacks = model.add_columns(np.zeros(len(own)), np.inf)
            model.add_rows(
                [(own.on_x, master.x), (own.on_y, master.y), (1.0, slacks)], own.limit, own.limit
            )
            master.pairs += zip(duals[~dual.equal].tolist(), slacks.tolist(), strict=True)
            pricing = master.structure.pricing
            if pricing and pricing.is_transfer and not master.structure.coupled:
                master.products.clear()  # only their sum in each block matters, and that is exact
        return []
