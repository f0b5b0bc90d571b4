"""An item that is taken must earn as much as the outside option would with the room that it uses.

Inequality:  Σ (q_c − ρ·F_rc)·y_c ≥ 0, over the column of item j and those of its products.
Condition:   y_j has the lower bound 0. These columns stand in one row r, where they take room at
             every x. A continuous z stands in r alone, and its bound is never in the way.
             ρ = q_z / F_rz > 0.
Proof:       Otherwise the follower could drop j, give its room to z, and earn more.

It is the cut of an improving direction whose length in z depends on x.
"""

from collections.abc import Iterable

import numpy as np

from ..bilevel.envelope import own_rows
from ..bilevel.outside import outside_options
from ..solvers.milp import Inequality
from .disjunction import Disjunction
from .master import Master
from .separator import Separator


class OutsideOption(Separator):
    with_products = True

    @staticmethod
    def applies(master: Master) -> bool:
        return master.problem.products is not None

    def at_root(self) -> Iterable[Disjunction]:
        outside, use = outside_options(self.problem), own_rows(self.problem).on_y.sum(axis=0)
        members = outside.members
        for j in np.flatnonzero((outside.row >= 0) & (np.diff(members.indptr) > 1)):
            if (rate := outside.rate[outside.row[j]]) > 0:
                columns = members.indices[members.indptr[j] : members.indptr[j + 1]]
                gains = self.problem.q[columns] - rate * use[columns]
                yield Disjunction([Inequality(self.master.y[columns], gains, 0.0)])
