"""Improving directions. If q·w > 0, then at an optimal reply y a row or bound rules out y + w."""

from functools import cached_property

import numpy as np
from scipy import sparse

from ..core import tolerances
from ..core.arrays import Array, Sparse, decimal_gcd, largest, row_index, row_max, unlocked
from ..core.problem import Bilevel, Reply, Rows, Variables
from ..solvers.certify import guess_milp
from ..solvers.milp import Milp

CANCELLED = 1e-12  # of its terms: a smaller sum is 0 but for rounding
TIGHT = 1e-7  # of its terms: a smaller slack is none
TRIES = 12  # for continuous directions at one point, each under other random weights


def is_optimal(problem: Bilevel, y: Array, reply: Reply) -> bool:
    return bool(
        reply.value - problem.q @ y <= tolerances.MILP_PRECISION * np.abs(problem.q) @ np.abs(y)
    )


def undominated(problem: Bilevel) -> Variables:
    """y's bounds at optimal replies: a move that earns and strains no row goes all the way."""
    y, q, (down, up) = problem.y, problem.q, unlocked(problem.follower.on_y)
    top, bottom = (q > 0) & up, (q < 0) & down
    lower = np.where(top & (y.upper < np.inf), y.upper, y.lower)
    return Variables(lower, np.where(bottom & (y.lower > -np.inf), y.lower, y.upper), y.integer)


class Directions:
    """Works on the follower's rows with the bounds of y among them."""

    def __init__(self, problem: Bilevel) -> None:
        self.problem, y, own = problem, problem.y, problem.follower
        self.rng = np.random.default_rng(0)
        eye, limit = sparse.eye_array(len(y)), np.concatenate([own.limit, y.upper, -y.lower])
        on_x = sparse.vstack([own.on_x, sparse.csr_array((2 * len(y), len(problem.x)))], "csr")
        self.rows = Rows(on_x, sparse.vstack([own.on_y, eye, -eye], "csr"), limit)[limit < np.inf]

    @cached_property
    def units(self) -> Array:
        """The steps in which each row's sum moves; 0 where it is not known to move in steps."""
        matrix, count = self.rows.matrix, len(self.rows)
        row, integer = row_index(matrix), self.problem.variables.integer[matrix.indices]
        stepped = np.bincount(row, ~integer, count) == 0
        units = 1.0 * stepped
        for i in np.flatnonzero(stepped & (row_max(row, np.abs(matrix.data) - 1, count) > 0)):
            units[i] = decimal_gcd(matrix.data[matrix.indptr[i] : matrix.indptr[i + 1]]) or 0.0
        return np.asarray(units)

    def singles(self, box: Variables) -> Sparse:
        """A unit step in each variable that the box leaves free, the way that it earns."""
        q = self.problem.q
        return sparse.diags_array(np.sign(q), format="csr")[(q != 0) & box.free]

    def obstacles(self, W: Sparse) -> tuple[Array, Array, Array]:
        """Triples of a direction, a row, and the sum from which on that row rules out y + w.

        One in continuous variables alone can be as short as we like, so it takes a tight row.
        """
        rows = self.rows
        push = sparse.csr_array(W @ rows.on_y.T)
        push = sparse.coo_array(push * (push > CANCELLED * (abs(W) @ abs(rows.on_y).T)))
        push.eliminate_zeros()
        (direction, row), whole = push.coords, abs(W) @ self.problem.y.integer > 0
        room, unit = rows.limit[row] - push.data * whole[direction], self.units[row]
        steps = (
            np.floor(
                (room + tolerances.ROUNDING / 10 * np.abs(room)) / np.where(unit > 0, unit, 1.0)
            )
            + 1
        )
        return direction, row, np.where(unit > 0, steps * unit, room)

    def slack(self, x: Array, y: Array) -> Array:
        rows, point = self.rows, np.append(x, y)
        slack = rows.limit - rows.matrix @ point
        terms = abs(rows.matrix) @ np.abs(point) + np.abs(rows.limit)
        return np.asarray(np.where(slack > TIGHT * terms, slack, 0.0))

    def continuous(self, x: Array, y: Array, deadline: float) -> list[Array]:
        """Some in the continuous variables alone, which strain no tight row and few others."""
        whole, slack, found = self.problem.y.integer, self.slack(x, y), list[Array]()
        span, room = np.where(whole, 0.0, np.inf), np.where(slack > 0, np.inf, 0.0)
        for _ in range(0 if whole.all() else TRIES):
            steps = Variables(-span, span, np.zeros(len(y), bool))
            w = self._least_strain(steps, room, slack, largest(self.problem.q), deadline)
            if w is None:
                break
            found += [w] * (not any(np.allclose(w, other) for other in found))
        return found

    def whole(self, x: Array, y: Array, reply: Reply, deadline: float) -> list[Array]:
        """One that moves integers and fits the slack, and takes a small share of each row."""
        problem, box, slack = self.problem, self.problem.y, self.slack(x, y)
        if not box.integer.any():
            return []
        gain = min(decimal_gcd(problem.q) or 1e-3 * largest(problem.q), reply.value - problem.q @ y)
        steps = Variables(box.lower - box.upper, box.upper - box.lower, box.integer)
        room = np.where(self.units > 0, slack, 0.9 * slack)  # an obstacle includes its own edge
        w = self._least_strain(steps, room, slack, gain, deadline)
        return [] if w is None else [w]

    def _least_strain(
        self, steps: Variables, room: Array, slack: Array, gain: float, deadline: float
    ) -> Array | None:
        q, model = self.problem.q, Milp()
        price = np.exp(self.rng.standard_normal(len(slack))) / np.where(slack > 0, slack, np.inf)
        w = model.add_variables(steps)
        strain = model.add_columns(0.0, room, cost=price / largest(price))
        model.add_rows([(self.rows.on_y, w), (-1.0, strain)], high=0.0)
        model.add_rows([(q[None], w)], low=gain)
        if (values := guess_milp(model, deadline, gap=0.3).values) is None:
            return None
        found = np.where(np.abs(values[w]) > 1e-11 * largest(values[w]), values[w], 0.0)
        return found if q @ found > TIGHT * np.abs(q) @ np.abs(found) else None

    def dual_limits(self) -> Array | None:
        """For an LP: limits on the rows' duals that some optimal one keeps, whatever x is.

        Let each column of F have one sign. A row priced above every q_j / F_rj sends all of its
        variables to the bounds that relieve it, so lowering its price to that level loses nothing.
        """
        F, y, q = self.problem.follower.on_y, self.problem.y, self.problem.q
        strains, eases = F.maximum(0), F.minimum(0)
        if y.integer.any() or not y.finite or (strains.sum(axis=0) * eases.sum(axis=0)).any():
            return None
        most = row_max(row_index(F), np.maximum(q[F.indices] / F.data, 0), F.shape[0])
        on_bounds = np.maximum([q - most @ eases, most @ strains - q], 0)
        return np.asarray(np.append(most, on_bounds) * (1 + 1e-9))
