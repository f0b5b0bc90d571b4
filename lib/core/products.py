"""Products of a leader's and a follower's variable. The published method has none."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from .arrays import Array, Sparse, read_only


@dataclass(frozen=True, eq=False)
class Products:
    """y[column] = x[leader]·y[factor]. Each product is a column of y, in any row or objective."""

    column: Array
    leader: Array
    factor: Array
    envelope_rows: int = 0  # so many of the follower's last rows are McCormick's, and are implied

    def frozen(self) -> Products:
        column, leader, factor = map(read_only, (self.column, self.leader, self.factor))
        return replace(self, column=column, leader=leader, factor=factor)

    def hold(self, x: Array, y: Array) -> bool:
        return np.array_equal(y[self.column], x[self.leader] * y[self.factor])

    def others(self, count: int) -> Array:
        """Which of so many columns of y are no products."""
        return np.bincount(self.column, minlength=count) == 0

    def completed(self, x: Array, others: Array) -> Array:
        """All of y, from its columns that are no products."""
        y = np.zeros(len(others) + len(self.column))
        y[self.others(len(y))] = others
        y[self.column] = x[self.leader] * y[self.factor] + 0.0
        return y

    def given_x(self, x: Array, count: int) -> Sparse:
        """S, with y = S·(its columns that are no products) at this x."""
        others = self.others(count)
        source, weight = np.cumsum(others) - 1, np.ones(count)
        source[self.column], weight[self.column] = source[self.factor], x[self.leader]
        return sparse.csr_array((weight, (np.arange(count), source)), (count, int(others.sum())))

    def given_y(self, y: Array, count: int) -> Sparse:
        """T, for so many x: the products are T·x while their factors keep these values."""
        return sparse.csr_array((y[self.factor], (self.column, self.leader)), (len(y), count))
