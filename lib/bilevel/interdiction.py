"""Followers whose variables the leader blocks, recognised from the matrices alone."""

from contextlib import suppress
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ..core.problem import Array, Bilevel, Reply, row_index, with_rounding
from ..solvers.knapsack import TooManyStates, fractional_knapsack, solve_knapsack
from ..solvers.milp import Milp
from ..solvers.packing import branch_on_packing, solve_packing
from .cuts import allowance
from .follower import Follower

MAX_DENSE = 100_000  # rows × items
MAX_FILLED = 100  # units that are added to a reply one by one
MAX_LEANING = 1e7  # a reply's items × their links; past that, each is taken to bear all the rest


class Interdicted(Follower):
    """x_k = 1 forces the y_j with blocker[j] = k to 0; the other rows are use·y ≤ capacity."""

    structure = "interdiction of rows with mixed signs"

    def __init__(self, problem: Bilevel, blocker: Array, upper: Array) -> None:
        super().__init__(problem)
        self.blocker = blocker  # -1 where no leader variable blocks y_j
        self.upper = upper  # on y_j, while it is not blocked
        rows = problem.follower
        self.use, self.capacity = rows.on_y[~rows.has_x], rows.limit[~rows.has_x]

    def unblocked(self, x: Array) -> Array:
        """1 − x per follower variable; x may be a stack of decisions."""
        return np.where(self.blocker >= 0, 1 - x[..., self.blocker], 1.0)

    def per_blocker(self, values: Array) -> Array:
        """Sum values of follower variables onto the leader variables that block them."""
        return np.bincount(self.blocker + 1, values, len(self.problem.x) + 1)[1:]


class Shrinkable(Interdicted):
    """capacity ≥ 0, so what is left of a reply, less all that leans on a blocked item, is one."""

    def cut(self, y: Array, profit: Array) -> tuple[float, Array]:
        """With `profit` in the place of q: φ(x) ≥ total − lost·x."""
        used, lost = np.flatnonzero(y), np.zeros(len(y))
        gains = (profit * y)[used]
        total = float(gains.sum())
        if (leaning := self.leaning(y, used)) is None:
            lost[used] = total
        else:
            lost[used] = leaning @ np.maximum(gains, 0) + np.minimum(gains, 0)
        return total, np.minimum(self.per_blocker(np.maximum(lost, 0)), max(total, 0))

    def leaning(self, y: Array, used: Array) -> Array | None:
        """Entry (j, k) says that item k must go if j does. A row's largest reliefs bear it."""
        terms = sparse.csr_array(self.use[:, used] * y[used])
        load, relief = terms.maximum(0), sparse.coo_array((-terms).maximum(0))
        need, order = load.sum(axis=1) - self.capacity, np.lexsort((-relief.data, relief.row))
        row, column, size = relief.row[order], relief.col[order], relief.data[order]
        before = np.cumsum(size) - size
        before -= before[np.searchsorted(row, row)]
        bears = (before < need[row] + 1e-9 * size.sum() * (size % 1).any()) & (need[row] > 0)
        support = sparse.csr_array((size[bears], (column[bears], row[bears])), terms.T.shape)
        if len(used) * (len(used) + np.diff(load.indptr)[row[bears]].sum()) > MAX_LEANING:
            return None
        return np.asarray(csgraph.dijkstra(support @ load, unweighted=True) < np.inf)

    def filled(self, y: Array) -> Array:
        """A reply with as strong a cut as is easily had."""
        return y

    def add_cut(
        self, model: Milp, x: Array, y: Array, reply: Reply, deadline: float, margin: float = 0.0
    ) -> None:
        total, lost = self.cut(reply.y, self.problem.q)
        low = total - 2 * allowance(self.problem, reply)
        model.add_rows([(self.problem.q[None], y), (lost[None], x)], low=low)


class Packing(Shrinkable):
    """use ≥ 0 too, so any part of a reply is a reply."""

    def __init__(self, problem: Bilevel, blocker: Array, upper: Array) -> None:
        super().__init__(problem, blocker, upper)
        self.structure = (
            f"interdiction of {'one row' if len(self.capacity) <= 1 else 'several rows'}"
        )

    def optimum(self, x: Array, deadline: float, claimed: Array | None = None) -> Array | None:
        if is_zero_one(self.problem, self.upper):
            profit = self.profit * self.upper * self.unblocked(x)
            with suppress(TooManyStates):  # it lists packings itself, so needs no second opinion
                return self.pack(profit, deadline)
            if claimed is None and not self.quick and self.has_few_rows:
                with suppress(TooManyStates):
                    return branch_on_packing(profit, self.use, self.capacity, deadline)
        return super().optimum(x, deadline, claimed)

    @property
    def has_few_rows(self) -> bool:
        """With more rows than items, as in an independent set, the LP bound prunes too little."""
        items = len(self.upper)
        return len(self.capacity) <= min(items, MAX_DENSE / items)

    def pack(self, profit: Array, deadline: float) -> Array:
        if not self.has_few_rows:
            raise TooManyStates
        return solve_packing(profit, self.use.toarray(), self.capacity, deadline)

    def cut(self, y: Array, profit: Array) -> tuple[float, Array]:
        gains = np.maximum(profit * y, 0)
        return float(gains.sum()), self.per_blocker(gains)

    def filled(self, y: Array) -> Array:
        """With the blocked items that still fit."""
        if len(self.capacity) * len(y) > MAX_DENSE:
            return y
        y, use, q = y.copy(), self.use.toarray().T, self.problem.q
        room = self.capacity - y @ use
        for _ in range(MAX_FILLED):
            if not (fits := (y + 1 <= self.upper) & (q > 0) & (use <= room).all(axis=1)).any():
                break
            item = np.argmax(q * fits)
            y[item], room = y[item] + 1, room - use[item]
        return y

    @cached_property
    def reach(self) -> Array:
        """0 for an item that cannot fit."""
        size, room = self.upper.copy(), with_rounding(self.capacity, 1)[row_index(self.use)]
        np.minimum.at(size, self.use.indices, room / self.use.data)
        return np.where(self.problem.y.integer, np.floor(size), size)


class Knapsack(Packing):
    """0-1 items in one row."""

    quick = True

    @cached_property
    def weight(self) -> Array:
        return np.bincount(self.use.indices, self.use.data, len(self.upper)).astype(float)

    def pack(self, profit: Array, deadline: float) -> Array:
        return solve_knapsack(profit, self.weight, float(self.capacity.sum()), deadline)

    def prices(self, x: Array, deadline: float) -> tuple[Array, Array]:
        q, rows, available = self.problem.q, self.problem.follower, self.reach * self.unblocked(x)
        capacity = float(self.capacity.sum())
        share, price = fractional_knapsack(q * available, self.weight * available, capacity)
        surplus = self.reach * np.maximum(q - price * self.weight, 0)
        prices = np.full(len(rows), price)
        blocked = rows.on_y.indices[rows.on_y.indptr[:-1][rows.has_x]]
        prices[rows.has_x] = surplus[blocked] / rows.on_x.data
        return prices, share * available


def is_zero_one(problem: Bilevel, upper: Array) -> bool:
    return bool(problem.y.integer.all() and (upper <= 1).all())


def follower_of(problem: Bilevel) -> Follower:
    """The most special kind that fits, chosen once and kept on the problem."""
    cached: dict[str, Follower] = vars(problem)
    if "_follower" not in cached:
        cached["_follower"] = _recognise(problem)
    return cached["_follower"]


def _recognise(problem: Bilevel) -> Follower:
    """In interdiction, each row with x reads a·y_j + b·x_k ≤ b, with a, b > 0 and one row a y_j."""
    rows, y, links = problem.follower, problem.y, problem.follower.has_x
    if not problem.x.binary.all() or y.lower.any() or rows.on_x.nnz != links.sum():
        return Follower(problem)
    if (np.diff(rows.on_y.indptr)[links] != 1).any():
        return Follower(problem)
    entries = rows.on_y.indptr[:-1][links]
    blocked, a, b = rows.on_y.indices[entries], rows.on_y.data[entries], rows.on_x.data
    if ((a <= 0) | (b <= 0) | (b != rows.limit[links])).any() or len(set(blocked)) < len(blocked):
        return Follower(problem)
    blocker, upper = np.full(len(y), -1), y.upper.copy()
    blocker[blocked] = rows.on_x.indices
    upper[blocked] = np.minimum(upper[blocked], b / a)
    upper = np.where(y.integer, np.floor(with_rounding(upper, 1)), upper)
    if (rows.limit < 0).any():
        return Interdicted(problem, blocker, upper)
    if (rows.on_y.data < 0).any() or np.isinf(upper).any():
        return Shrinkable(problem, blocker, upper)
    one_row = (~links).sum() <= 1 and is_zero_one(problem, upper)
    return (Knapsack if one_row else Packing)(problem, blocker, upper)


def zero_sum_packing(problem: Bilevel) -> Packing | None:
    """The follower, if the leader simply minimises f·x + κ·φ(x) over rows in x alone."""
    follower = follower_of(problem)
    fits = problem.opposition and not problem.coupled
    return follower if fits and isinstance(follower, Packing) else None
