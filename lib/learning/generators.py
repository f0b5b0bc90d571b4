"""Random instances. Beyond the knapsacks, each also draws its parameters and its formulation."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from ..bilevel.envelope import with_envelope
from ..core.arrays import Array, Sparse
from ..core.problem import Bilevel
from ..files.build import check_size, from_arrays, from_interdiction, with_products


def knapsack(n: int, rng: np.random.Generator) -> Bilevel:
    """Unit or general costs, some correlation, and a wide range of budgets and capacities."""
    profit, weight, cost = rng.integers(1, 101, (3, n))
    if rng.random() < 0.2:
        spread = rng.integers(0, 11)
        profit = np.maximum(1, weight + rng.integers(0, 11) + rng.integers(-spread, spread + 1, n))
    if rng.random() < 0.5:
        cost, share = np.ones(n, int), rng.uniform(0.05, 0.9)
        fill = (1 - share) * rng.uniform(0.15, 0.9)
    else:
        share = rng.uniform(0.05, 0.97)
        fill = share if rng.random() < 0.5 else rng.uniform(0.03, 0.95)
        if rng.random() < 0.15:
            cost = weight + rng.integers(0, 11, n)
    capacity, budget = math.ceil(fill * weight.sum()), math.ceil(share * cost.sum())
    return from_interdiction(profit, weight, capacity, cost, budget)


def multiknapsack(n: int, rng: np.random.Generator) -> Bilevel:
    """Five rows, each a quarter full, and profits correlated with the weights."""
    weight = rng.integers(1, 1001, (5, n))
    profit = weight.sum(axis=0) // 5 + rng.integers(0, 501, n)
    return from_interdiction(profit, weight, weight.sum(axis=1) // 4, 1.0, n // 4)


def assignment(n: int, rng: np.random.Generator) -> Bilevel:
    """A maximum-profit matching on an n × n grid, of which the leader removes 2n edges."""
    line, each = np.ones((1, n)), sparse.eye_array(n)
    use = sparse.vstack([sparse.kron(each, line), sparse.kron(line, each)])
    return from_interdiction(rng.integers(1, 101, n * n), use, 1.0, 1.0, 2 * n)


def indep(n: int, rng: np.random.Generator) -> Bilevel:
    """The follower takes the heaviest independent set of the vertices that are not barred."""
    a, b = np.unique(np.sort(rng.integers(0, n, (round(n * rng.uniform(1.5, 5)), 2))), axis=0).T
    edges = abs(_incidence(a[a < b], b[a < b], n).T)
    return from_interdiction(rng.integers(1, 101, n), edges, 1.0, *_budget(n, rng))


def steer(n: int, rng: np.random.Generator) -> Bilevel:
    """The follower fills a few knapsack rows, and the leader minimises an unrelated harm."""
    weight = rng.integers(1, 101, (rng.integers(1, 6), n))
    profit = weight.sum(axis=0) // len(weight) + rng.integers(0, rng.integers(20, 80), n)
    capacity = np.ceil(weight.sum(axis=1) * rng.uniform(0.15, 0.45))
    problem = from_interdiction(profit, weight, capacity, *_budget(n, rng))
    return replace(problem, g=1.0 * rng.integers(1, 101, n))


def cover(n: int, rng: np.random.Generator) -> Bilevel:
    """The follower pays to open sites that are not barred, and earns from customers near them."""
    m, radius = round(n * rng.uniform(1, 3)), math.sqrt(rng.uniform(3, 6) / (math.pi * n))
    customers, sites = KDTree(rng.random((m, 2))), KDTree(rng.random((n, 2)))
    near = customers.sparse_distance_matrix(sites, radius, output_type="coo_matrix") != 0
    profit = np.append(
        -rng.integers(50, 201, n) * rng.uniform(0.4, 1.2) // 1, rng.integers(1, 101, m)
    )
    served = sparse.hstack([sparse.csr_array(-1.0 * near), sparse.eye_array(m)])
    whole = np.arange(n + m) < (n if rng.random() < 0.5 else n + m)
    return _interdiction(n, profit, served, -np.inf, 0.0, np.ones(n + m), whole, rng)


def max_flow(n: int, rng: np.random.Generator) -> Bilevel:
    """The leader cuts arcs of an n × n grid, to lessen the flow from left to right."""
    balance = _grid(n, rng)
    arcs, top = balance.shape[1], rng.integers(10, 100)
    capacity = rng.integers(top // 5, top + 1, arcs)
    outflow = balance[[-2]].toarray()[0]
    share = rng.uniform(0.2, 0.6) * n / arcs  # less than it takes to cut one column
    return _interdiction(arcs, outflow, balance[:-2], 0.0, 0.0, capacity, False, rng, share)


def shortest_path(n: int, rng: np.random.Generator) -> Bilevel:
    """The leader delays arcs of an n × n grid: a blocked arc leaves its slower twin."""
    balance = _grid(n, rng)[:-1]
    arcs, supply = balance.shape[1], 1.0 * (np.arange(n * n + 1) == n * n)
    length = rng.integers(1, rng.integers(5, 50), arcs)
    profit = -np.append(length, length + rng.integers(1, rng.integers(5, 50), arcs))
    twins, share = sparse.hstack([balance, balance]), rng.uniform(0.5, 2) * n / arcs
    whole = rng.random() < 0.3
    return _interdiction(arcs, profit, twins, supply, supply, np.ones(2 * arcs), whole, rng, share)


def defence(n: int, rng: np.random.Generator) -> Bilevel:
    """The leader defends targets, which lowers an attack's gain and its damage unequally.

    Payoffs depend on products of defence and attack. The follower holds those as binaries: either
    one for each kind of attack, or the attack and its products, tied by McCormick's rows.
    """
    spread = rng.choice([10, 50])
    gain, damage, effort = rng.integers(spread, 101, (3, n))
    (cost, budget), kept = _budget(n, rng, rng.uniform(0.15, 0.8)), rng.uniform(0, 0.9, 2)
    if rng.random() < 0.5:  # valuable targets are dear for both sides
        values: Array = rng.integers(1, 26, n) + rng.integers(1, 26, (4, n))
        gain, damage, effort, cost = values
        budget = cost.sum() * rng.uniform(0.15, 0.8) // 1
    eye, upkeep = sparse.eye_array(n), max(rng.uniform(-0.2, 0.7), 0)
    limits = [budget, max(effort.sum() * rng.uniform(0.03, 0.4) // 1, effort.min())]
    if rng.random() < 0.3:
        rows = [[None, effort[None], effort[None]], [eye, eye, None], [-eye, None, eye]]
        rows, limits = [[cost[None], None, None], *rows], limits + [1] * n + [0] * n
        gains, damages = [1, kept[0]], [upkeep, 1, kept[1]]
    else:
        cases = [(0, 1), (1, 1), (1, 0), (0, 0)][: rng.choice([2, 4, 4])]  # defended, attacked
        rows = [[cost[None], None], [None, effort[None]]]
        rows = [row + [None] * len(cases) for row in rows]
        for k, (defended, attacked) in enumerate(cases):
            d, a = (2 * defended - 1) * eye, (2 * attacked - 1) * eye
            z, minus_z = ([s * eye if j == k else None for j in range(len(cases))] for s in (1, -1))
            rows += [[-d, None, *z], [None, -a, *z], [d, a, *minus_z]]
            limits += [1 - defended] * n + [1 - attacked] * n + [defended + attacked - 1] * n
        gains = [0, 1, kept[0], 0, -rng.choice([0, rng.uniform(0, 0.3)])][: 1 + len(cases)]
        damages = [upkeep * (len(cases) == 2), 0, 1, kept[1], upkeep, 0][: 2 + len(cases)]
        if len(cases) == 4 and rng.random() < 0.7:  # counted as what is left, not as what is lost
            damages[2:] = np.subtract(damages[2:], rng.uniform(1, 3))
    return _two_levels(
        sparse.block_array(rows),
        np.round(np.outer(gains, gain)).ravel(),
        row_upper=limits,
        upper=1,
        integer=True,
        objective=np.round(np.outer(damages, damage)).ravel(),
    )


def shared_rows(n: int, rng: np.random.Generator) -> Bilevel:
    """Both levels draw on the same rows, of one sign or mixed, with binary or wider variables."""
    m, rows = max(round(n * rng.uniform(0.5, 1.5)), 1), max(round(n * rng.uniform(0.2, 0.8)), 2)
    check_size(n + m, rows * (n + m) // 4)
    upper = np.repeat(rng.choice([1, 1, 5, 20], 2), [n, m])
    matrix = rng.integers(-20 * rng.integers(2), 51, (rows, n + m))
    matrix *= rng.random(matrix.shape) < rng.uniform(0.25, 1)
    limit = np.maximum(matrix, 0) @ upper * rng.uniform(0.15, 0.45, rows) // 1
    profit, own = rng.integers(1, 51, m), rng.integers(-50, 20, n + m)
    return _two_levels(
        sparse.vstack([sparse.csr_array([[1] * n + [0] * m]), sparse.csr_array(matrix)]),
        profit,
        row_upper=[np.ceil(upper[:n].sum() * rng.uniform(0.3, 1.5)), *limit],
        upper=upper,
        integer=np.arange(n + m) < n + m * rng.choice([0.5, 1, 1]),
        objective=np.append(own[:n] + 25, profit) if rng.random() < 0.3 else own,
    )


def regulator(n: int, rng: np.random.Generator) -> Bilevel:
    """The leader buys n resources, whole or not, for a firm whose LP it values differently."""
    m, price, most = round(n * rng.uniform(1, 3)), rng.integers(1, 4, n), rng.integers(30, 150)
    check_size(n + m, n * m // 4)
    use = rng.integers(1, 10, (n, m)) * (rng.random((n, m)) < rng.uniform(0.3, 0.8))
    return _two_levels(
        sparse.block_array([[sparse.csr_array(price[None]), None], [-sparse.eye_array(n), use]]),
        rng.integers(10, 61, m),
        row_upper=[price.sum() * most * rng.uniform(0.1, 0.4) // 1, *rng.integers(5, 16, n)],
        upper=[*[most] * n, *[rng.integers(5, 16)] * m],
        integer=np.arange(n + m) < n * (rng.random() < 0.5),
        objective=[*price, *rng.integers(-60, 31, m)],
    )


def grants(n: int, rng: np.random.Generator) -> Bilevel:
    """n independent firms each fill a budget with projects, some of which the leader aids.

    A project is done unaided or, at a lower cost to its firm, aided.
    """
    each = rng.integers(4, 9)
    count = n * each
    jobs, profit, cost = rng.integers(10, 101, (3, count))
    aid = np.ceil(cost * rng.uniform(0.3, 0.7))
    eye, firm = sparse.eye_array(count), sparse.kron(sparse.eye_array(n), np.ones((1, each)))
    rows = [
        [sparse.csr_array(aid[None]), None, None],
        [None, eye, eye],
        [-eye, None, eye],
        [None, firm * cost, firm * (cost - aid)],
    ]
    budget, funds = aid.sum() * rng.uniform(0.1, 0.35), firm @ cost * rng.uniform(0.2, 0.5)
    return _two_levels(
        sparse.block_array(rows),
        np.tile(profit, 2),
        row_upper=[budget // 1, *[1] * count, *[0] * count, *funds // 1],
        upper=1,
        integer=True,
        objective=[*[0] * count, *-jobs, *-jobs],
    )


def subsidy(n: int, rng: np.random.Generator) -> Bilevel:
    """The leader pays a share of each project's cost, and the follower then fills its budget."""
    worth, profit, cost = rng.integers(10, 101, (3, n))
    line = sparse.csr_array(cost[None])
    problem = _two_levels(
        sparse.block_array([[line, None, None], [None, line, -line]]),
        np.append(profit, np.zeros(n)),
        row_upper=cost.sum() * rng.uniform([0.1, 0.15], [0.3, 0.4]) // 1,
        upper=np.repeat([1, 1, np.inf], n),
        integer=np.repeat([False, True, False], n),
        objective=np.concatenate([0 * worth, -worth, 0 * worth]),
    )
    return with_envelope(with_products(problem, [(2 * n + i, i, n + i) for i in range(n)]))


def tolls(n: int, rng: np.random.Generator) -> Bilevel:
    """The leader prices some arcs of an n × n grid. Each of a few trips takes a cheapest path."""
    balance = _grid(n, rng)[:-1]
    arcs, trips, most = balance.shape[1], rng.integers(1, 4), rng.integers(4, 20)
    tolled = rng.choice(arcs, max(round(arcs * rng.uniform(0.15, 0.35)), 1), replace=False)
    count, length = len(tolled), rng.integers(2, 36, arcs)
    length[tolled] //= 2
    flows = sparse.block_diag([balance] * trips)
    supply = np.eye(n * n + 1)[[n * n, *rng.integers(n, size=trips - 1) * n]].ravel()
    paid = np.repeat(rng.integers(1, 10, trips), count)
    blank = [sparse.csr_array((flows.shape[0], columns)) for columns in (count, len(paid))]
    problem = _two_levels(
        sparse.block_array([[np.zeros((1, count)), None, None], [blank[0], flows, blank[1]]]),
        -np.append(np.tile(length, trips), np.ones(len(paid))),
        row_lower=[-np.inf, *supply],
        row_upper=[np.inf, *supply],
        upper=np.repeat([most, 1, np.inf], [count, trips * arcs, len(paid)]),
        objective=np.append(np.zeros(count + trips * arcs), -paid),
    )
    factors = [(k, count + trip * arcs + tolled[k]) for trip in range(trips) for k in range(count)]
    triples = [(count + trips * arcs + p, *pair) for p, pair in enumerate(factors)]
    return with_envelope(with_products(problem, triples))


def _budget(n: int, rng: np.random.Generator, share: float | None = None) -> tuple[Array, float]:
    """Unit or general costs, and a share of their sum that buys at least one item."""
    cost: Array = np.ones(n) if rng.random() < 0.5 else rng.integers(1, rng.choice([4, 101]), n)
    return cost, max(cost.sum() * (share or rng.uniform(0.1, 0.35)) // 1, cost.min())


def _incidence(tails: Array, heads: Array, nodes: int) -> Sparse:
    eye = sparse.eye_array(nodes, format="csc")
    return sparse.csr_array(eye[:, tails] - eye[:, heads])


def _grid(n: int, rng: np.random.Generator) -> Sparse:
    """Outflow less inflow, nodes × arcs, with the source and the sink last. Arcs lead right, and
    some up, down or diagonally."""
    node = np.arange(n * n).reshape(n, n)
    pairs: list[tuple[Array, Array]] = [(np.full(n, n * n), node[:, 0])]
    pairs.append((node[:, -1], np.full(n, n * n + 1)))
    pairs.append((node[:, :-1], node[:, 1:]))
    for tails, heads in (
        (node[1:], node[:-1]),
        (node[:-1], node[1:]),
        (node[1:, :-1], node[:-1, 1:]),
    ):
        kept = rng.random(tails.shape) < rng.uniform(0, 1.5)
        pairs.append((tails[kept], heads[kept]))
    starts, ends = (np.concatenate([pair[end].ravel() for pair in pairs]) for end in (0, 1))
    return _incidence(starts, ends, n * n + 2)


def _interdiction(
    n: int,
    profit: Array,
    use: Sparse,
    low: Array | float,
    high: Array | float,
    upper: Array,
    whole: Array | bool,
    rng: np.random.Generator,
    share: float | None = None,
) -> Bilevel:
    """Zero-sum, with low ≤ use·y ≤ high. x blocks the first n of y, by a tight or loose M."""
    (cost, budget), m = _budget(n, rng, share), use.shape[0]
    big_m = upper[:n] * rng.choice([1, 1, 10])
    blocks = [[sparse.csr_array(cost[None]), None], [None, use]]
    blocks.append([sparse.diags_array(1.0 * big_m), sparse.eye_array(n, len(upper))])
    return _two_levels(
        sparse.block_array(blocks),
        profit,
        row_lower=[-np.inf, *np.broadcast_to(low, m), *[-np.inf] * n],
        row_upper=[budget, *np.broadcast_to(high, m), *big_m],
        upper=[*[1] * n, *upper],
        integer=[*[True] * n, *np.broadcast_to(whole, len(upper))],
        objective=[*[0] * n, *profit],
    )


def _two_levels(matrix: Sparse, profit: Array, **arrays: Any) -> Bilevel:
    """The first row is the leader's. The last columns are the follower's, to maximise `profit`."""
    rows, columns = matrix.shape
    arrays |= {"follower_rows": range(1, rows), "follower_objective": profit}
    own = range(columns - len(profit), columns)
    return from_arrays(matrix, follower_columns=own, follower_maximises=True, **arrays)
