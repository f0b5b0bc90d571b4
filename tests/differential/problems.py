"""Random bilevel problems of 10 to 150 variables, in which the leader has few decisions.

Each is drawn with moderate numbers, which the reference solvers see. The product gets the same
problem as a user might write it: with big-Ms, and with rows in other units.
"""

import itertools
from dataclasses import dataclass, field

import numpy as np

from lib import from_arrays


@dataclass
class Row:
    terms: dict
    low: float
    high: float
    follower: bool
    written: dict  # other coefficients, which leave the same solutions
    written_high: float


@dataclass
class Model:
    """The leader minimises `cost`, and the follower maximises `profit`."""

    rng: np.random.Generator
    lower: list = field(default_factory=list)
    upper: list = field(default_factory=list)
    integer: list = field(default_factory=list)
    cost: list = field(default_factory=list)
    profit: list = field(default_factory=list)
    rows: list = field(default_factory=list)
    products: list = field(default_factory=list)  # (w, k, j) says that v_w = v_k·v_j
    linking: int = 0
    leader: int = 0

    def column(self, lower, upper, integer=False, cost=0.0, profit=0.0):
        self.lower.append(lower)
        self.upper.append(upper)
        self.integer.append(integer)
        self.cost.append(cost)
        self.profit.append(profit)
        return len(self.lower) - 1

    def row(self, terms, low=-np.inf, high=np.inf, follower=True):
        self.rows.append(Row(terms, low, high, follower, terms, high))

    def switch(self, y, binary, on, big_m, size):
        """y ≤ 0 unless the binary equals `on`. Other rows or its bound keep y within `size`."""

        def form(m):
            return ({y: 1, binary: -m}, 0) if on else ({y: 1, binary: m}, m)

        terms, high = form(size)
        self.rows.append(Row(terms, -np.inf, high, True, *form(big_m or size)))

    def number(self, low, high):
        """Whole, or with one or two decimals."""
        return round(self.rng.uniform(low, high), self.rng.choice([0, 0, 1, 2]))

    def decisions(self):
        """The values of the linking variables that meet the leader's rows in them alone."""
        spans = [range(self.lower[j], self.upper[j] + 1) for j in range(self.linking)]
        own = [row for row in self.rows if max(row.terms) < self.linking]
        for x in itertools.product(*spans):
            if all(sum(a * x[j] for j, a in row.terms.items()) <= row.high + 1e-9 for row in own):
                yield x

    def problem(self, rescaled):
        matrix = np.zeros((len(self.rows), len(self.lower)))
        for i, row in enumerate(self.rows):
            matrix[i, list(row.written)] = list(row.written.values())
        unit = 10.0 ** (self.rng.integers(-3, 5, len(matrix)) * rescaled)
        return from_arrays(
            matrix * unit[:, None],
            row_lower=unit * [row.low for row in self.rows],
            row_upper=unit * [row.written_high for row in self.rows],
            lower=self.lower,
            upper=self.upper,
            integer=self.integer,
            objective=self.cost,
            follower_columns=range(self.leader, len(self.lower)),
            follower_rows=[i for i, row in enumerate(self.rows) if row.follower],
            follower_objective=self.profit[self.leader :],
            follower_maximises=True,
        )


def with_leader(rng, binary):
    """A budget on a few integers, and at times continuous variables that only the leader sees."""
    model = Model(rng)
    count = int(rng.integers(3, 7) if binary else rng.integers(2, 4))
    priced = rng.random() < 0.5
    for _ in range(count):
        model.column(0, 1 if binary else int(rng.integers(1, 4)), True, priced * model.number(0, 4))
    model.linking, unit = count, rng.choice([1, 0.1, 0.61])
    weights = rng.integers(1, 3, count)
    budget = {j: round(unit * weight, 2) for j, weight in enumerate(weights)}
    limit = unit * rng.integers(2, 4)
    if rng.random() < 0.25:  # decimal bounds that use up a row, in exact arithmetic
        first, second = model.number(0.1, 0.9), model.number(0.1, 0.9)
        ends = first, second, round(-first - second, 2)
        extra = {model.column(end, end + 1, cost=model.number(-2, 2)): 1 for end in ends}
        model.row(extra | {0: 1} if rng.random() < 0.5 else extra, high=0, follower=False)
        model.row(extra | dict.fromkeys(range(count), 0.1), high=0.3, follower=False)
    model.row(budget, high=round(limit, 2), follower=False)
    model.leader = len(model.lower)
    return model


def with_objectives(model, opposed):
    """Zero-sum, or with costs of the leader's own. At times a leader row holds y."""
    rng, ys = model.rng, range(model.leader, len(model.lower))
    for j in ys:
        bounded = np.isfinite(model.upper[j])
        model.cost[j] = model.profit[j] if opposed else model.number(-9 * bounded, 9)
    if rng.random() < 0.15:
        terms = {int(j): model.number(1, 4) for j in rng.choice(ys, 3, replace=False)}
        model.row(terms, high=model.number(5, 40), follower=False)
    return model


def flow(rng):
    """The leader closes or narrows arcs. The follower ships goods, or pays a dear penalty."""
    model, nodes = with_leader(rng, binary=True), int(rng.integers(4, 26))
    whole, big_m = rng.random() < 0.3, rng.choice([0, 0, 1e4, 1e6, 1e7])
    balance, supply = [{} for _ in range(nodes)], np.zeros(nodes)
    for _ in range(int(rng.integers(1, 4))):
        source, sink = rng.choice(nodes, 2, replace=False)
        amount = float(rng.integers(5, 30)) if whole else model.number(5, 30)
        supply[[source, sink]] += amount, -amount
        if rng.random() < 0.9:
            penalty = model.column(0, np.inf, profit=-rng.choice([60, 1e3, 1e5]))
            balance[source][penalty], balance[sink][penalty] = 1, -1
    ring = [(v, (v + 1) % nodes) for v in range(nodes)]
    chords = [rng.choice(nodes, 2, replace=False) for _ in range(rng.integers(nodes, 4 * nodes))]
    for tail, head in ring + chords:
        size = float(rng.integers(2, 20)) if whole else model.number(2, 20)
        blocker, kind = int(rng.integers(model.linking)), rng.random()
        upper = np.inf if kind > 0.85 else size
        arc = model.column(0, upper, whole, profit=-model.number(0, 12))
        balance[tail][arc] = 1
        balance[head][arc] = -1 if whole or rng.random() < 0.95 else -0.9
        if kind < 0.3:
            model.switch(arc, blocker, 0, big_m, size)
        elif kind < 0.4:
            model.row({arc: 1, blocker: round(size / 2, 1)}, high=size)
    exact = rng.random() < 0.6
    for terms, amount in zip(balance, supply.round(2), strict=True):
        model.row(terms, amount if exact or amount else 0, amount if exact else np.inf)
    return with_objectives(model, opposed=rng.random() < 0.6)


def mixed(rng):
    """Integer and continuous variables with decimal bounds, in sparse rows of mixed signs."""
    model, point = with_leader(rng, binary=rng.random() < 0.5), {}
    count = int(rng.integers(8, 20) if rng.random() < 0.7 else rng.integers(20, 60))
    for _ in range(count):
        if integer := rng.random() < (0.5 if count < 20 else 0.25):
            lower, span = int(rng.integers(-2, 1)), int(rng.integers(1, 7))
        else:
            lower, span = model.number(-2, 1), model.number(1, 9)
        j = model.column(lower, round(lower + span, 2), integer, profit=model.number(-9, 9))
        point[j] = lower + int(rng.integers(0, span + 1))
    for _ in range(int(rng.integers(3, 4 + count // 2))):
        chosen = rng.choice(list(point), rng.integers(2, 7), replace=False)
        terms = {int(j): model.number(1, 9) * rng.choice([1, 1, -1]) for j in chosen}
        level = round(sum(a * point[j] for j, a in terms.items()), 4)
        if rng.random() < 0.6:
            terms[int(rng.integers(model.linking))] = model.number(1, 9) * rng.choice([1, -1])
        if rng.random() < 0.15:
            model.row(terms, level, level)
        else:
            model.row(terms, high=round(level + model.number(0, 8), 4))
    return with_objectives(model, opposed=rng.random() < 0.4)


def fixed_charge(rng):
    """The follower pays to open activities that share resources, with big-Ms at both levels."""
    model, big_m = with_leader(rng, binary=True), rng.choice([1e4, 1e5, 1e6, 1e7, 1e8])
    activities = []
    for _ in range(int(rng.integers(4, 13))):
        size, implied = int(rng.integers(2, 15)), rng.random() < 0.5
        y = model.column(0, np.inf if implied else size, rng.random() < 0.3, 0, model.number(1, 9))
        if implied:
            model.row({y: 1}, high=size)
        model.switch(y, model.column(0, 1, True, profit=-model.number(1, 20)), 1, big_m, size)
        if rng.random() < 0.7:
            model.switch(y, int(rng.integers(model.linking)), rng.random() < 0.3, big_m, size)
        activities.append(y)
    for _ in range(int(rng.integers(1, 5))):
        terms = {y: model.number(1, 9) for y in activities if rng.random() < 0.7}
        model.row(terms or {activities[0]: 1}, high=model.number(20, 90))
    return with_objectives(model, opposed=rng.random() < 0.6)


KINDS = flow, mixed, fixed_charge
