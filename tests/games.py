"""Small interdiction games of many shapes, the ways to write them, and their values by SciPy."""

from dataclasses import replace
from functools import cache

import numpy as np
from helpers import decisions
from scipy import linalg, optimize, sparse

from lib import from_arrays
from lib.core.problem import Rows

BLOCKERS = 6


def game(rng, use, low, high, profit, upper, blocks, integer=False):
    """`blocks` has a row (k, columns, left) for each way in which x_k limits some y."""
    n, m = BLOCKERS, len(profit)
    rows, limits = [], []
    for k, columns, left in blocks:
        most = min(upper[columns].max(), 50)
        rows.append(np.append((most - left) * (np.arange(n) == k), np.isin(np.arange(m), columns)))
        limits.append(most)
    cost = rng.integers(1, 3, n)
    matrix = np.vstack(
        [np.append(cost, np.zeros(m)), np.hstack([np.zeros((len(use), n)), use]), *rows]
    )
    return from_arrays(
        matrix,
        row_lower=[-np.inf, *np.broadcast_to(low, len(use)), *[-np.inf] * len(rows)],
        row_upper=[3, *np.broadcast_to(high, len(use)), *limits],
        upper=[*[1] * n, *upper],
        integer=[*[True] * n, *[integer] * m],
        objective=[*rng.integers(-1, 3, n) * (rng.random() < 0.3), *2 * profit],
        follower_columns=range(n, n + m),
        follower_rows=range(1, len(matrix)),
        follower_objective=profit,
        follower_maximises=True,
    )


def incidence(rng, nodes=6, arcs=16):
    """A path through all nodes, and random arcs, some of them parallel."""
    tails = np.append(np.arange(nodes - 1), rng.integers(nodes, size=arcs - nodes + 1))
    heads = (tails + np.where(np.arange(arcs) < nodes - 1, 1, rng.integers(1, nodes, arcs))) % nodes
    return np.eye(nodes)[tails].T - np.eye(nodes)[heads].T


def single_blocks(rng, columns, upper):
    """Some columns have two blockers, and in some games a blocker leaves one unit."""
    left = int(rng.random() < 0.3 and upper.min() > 1)
    return [(k, [j], left) for j in columns for k in rng.choice(BLOCKERS, rng.integers(3), False)]


def max_flow(rng):
    """Its value is counted at the source, at the sink, or on a return arc."""
    A, form = incidence(rng), rng.integers(3)
    upper = rng.integers(2, 30, A.shape[1]) * rng.choice([1.0, 0.25])
    blocks = single_blocks(rng, range(len(upper)), upper)
    if form < 2:
        return game(rng, A[1:-1], 0, 0, 3 * [A[0], -A[-1]][form], upper, blocks)
    back = np.column_stack([A, np.eye(6)[-1] - np.eye(6)[0]])
    return game(rng, back, 0, 0, np.eye(17)[-1], np.append(upper, np.inf), blocks)


def undirected_flow(rng):
    A, upper = incidence(rng, 5, 8), rng.integers(2, 30, 8)
    blocks = [(j % BLOCKERS, [j, j + 8], 0) for j in range(8)]
    A = np.hstack([A, -A])
    return game(rng, A[1:-1], 0, 0, A[0], np.tile(1.0 * upper, 2), blocks, rng.random() < 0.5)


def delayed_paths(rng):
    """Two travellers, the second with two destinations. Delayed arcs have no upper bound."""
    A, length = incidence(rng, 5, 9), rng.integers(0, 9, 9)
    profit = -np.tile(np.append(length, length + rng.integers(1, 20, 9)), 2)
    supply, upper = [1, 0, 0, 0, -1, 3, 0, -1, -2, 0], np.tile(np.repeat([3.0, np.inf], 9), 2)
    blocks = [(j % BLOCKERS, [j + shift], 0) for j in range(9) for shift in (0, 18)]
    use, kept = np.kron(np.eye(2), np.hstack([A, A])), slice(rng.choice([5, 10]))
    return game(rng, use[kept], supply[kept], supply[kept], 1.0 * profit, upper, blocks)


def shortage(rng):
    """Six depots serve two towns, and unmet demand is dear."""
    demand, served = rng.integers(5, 20, 2), np.hstack([np.tile(np.eye(2), 6), np.eye(2)])
    sent = np.hstack([np.repeat(np.eye(6), 2, axis=1), np.zeros((6, 2))])
    profit, high = -np.append(rng.integers(1, 9, 12), [20, 30.0]), [*demand, *rng.integers(2, 9, 6)]
    blocks, use = [(j // 2, [j], 0) for j in range(12)], np.vstack([served, sent])
    return game(rng, use, [*demand, *[-np.inf] * 6], high, profit, np.full(14, 20.0), blocks)


def supply_chain(rng):
    """A flow from one node to two, and each of those three can trade with the outside."""
    A, supply = incidence(rng, 6, 14), np.array([7.0, 0, 0, -3, 0, -4])
    profit = -np.append(rng.integers(0, 9, 14), rng.integers(5, 30, 3)).astype(float)
    upper, use = np.append(rng.integers(2, 8, 14), [np.inf] * 3), np.diag(np.sign(supply))
    blocks, use = single_blocks(rng, range(14), upper), np.hstack([A, use[:, supply != 0]])
    return game(rng, use, supply, supply, profit, upper, blocks, rng.random() < 0.5)


def min_cost_flow(rng):
    """Two plants and two towns, with rows of either sense. No town lacks more than its demand."""
    A, supply = incidence(rng, 6, 14), np.array([6.0, 3, 0, -3, 0, -4])
    profit = -np.append(rng.integers(0, 9, 14), rng.integers(5, 30, 2)).astype(float)
    upper, use = np.append(rng.integers(2, 8, 14), [3.0, 4]), np.hstack([A, -np.eye(6)[:, [3, 5]]])
    low = np.where((supply > 0) | (rng.random(6) < 0.4), -np.inf, supply)
    blocks = single_blocks(rng, range(14), upper)
    return game(rng, use, low, supply, profit, upper, blocks, rng.random() < 0.5)


def nearest_site(rng):
    """Three towns each use the nearest open site. Only the budget keeps one open."""
    use, blocks = np.repeat(np.eye(3), 6, axis=1), [(j % 6, [j], 0) for j in range(18)]
    profit = -1.0 * rng.integers(1, 50, 18)
    return game(rng, use, 1, 1, profit, np.ones(18), blocks, rng.random() < 0.5)


def packing(rng):
    use, upper = rng.integers(0, 6, (2, 8)), rng.integers(1, 4, 8) * 1.0
    blocks, profit = single_blocks(rng, range(8), upper), 1.0 * rng.integers(-2, 9, 8)
    return game(rng, use, -np.inf, 14, profit, upper, blocks, rng.random() < 0.5)


def mixed_signs(rng):
    """Some items make room for others."""
    use, upper = rng.integers(-4, 6, (3, 7)), np.ones(7)
    blocks, profit = single_blocks(rng, range(7), upper), 1.0 * rng.integers(-4, 9, 7)
    return game(rng, use, -np.inf, rng.integers(0, 6, 3), profit, upper, blocks, True)


def switching(rng):
    """An LP whose rows x both tightens and loosens, so that no reply can be mended."""
    problem = game(
        rng,
        rng.integers(-1, 6, (4, 6)),
        -np.inf,
        12,
        1.0 * rng.integers(1, 9, 6),
        np.full(6, 3.0),
        [],
    )
    on_x = sparse.csr_array(rng.integers(-2, 4, (4, BLOCKERS)) * 1.0)
    return replace(problem, follower=replace(problem.follower, on_x=on_x))


WITH_A_DUAL = max_flow, undirected_flow, delayed_paths, shortage, supply_chain, nearest_site
WITH_A_DUAL += (min_cost_flow,)
GAMES = *WITH_A_DUAL, packing, mixed_signs


def choosers(seed):
    """Three followers whose rows hold one binary x each, and a leader's row that holds y."""
    rng = np.random.default_rng([33, seed])
    F = linalg.block_diag(*rng.integers(-2, 4, (3, 3, 2)))
    L = np.eye(4)[rng.integers(4, size=9)] * rng.integers(-3, 4, (9, 1))
    return from_arrays(
        np.vstack([rng.integers(-1, 3, 10), np.hstack([L, F])]),
        row_upper=[6, *rng.integers(0, 4, 9)],
        upper=[1] * 4 + [2] * 6,
        integer=True,
        objective=rng.integers(-5, 6, 10),
        follower_columns=range(4, 10),
        follower_rows=range(1, 10),
        follower_objective=rng.integers(-2, 3, 6),
    )


def rewritten(problem, rng):
    """Rows in another order and scale, and some x meaning "kept". The optimum stays."""
    kept = rng.random(len(problem.x)) < 0.7
    levels = []
    for rows in (problem.leader, problem.follower):
        rows = rows[rng.permutation(len(rows))]
        scale = sparse.diags_array(rng.choice([0.5, 1, 3, 10], len(rows)), format="csr")
        on_x = sparse.csr_array(scale @ rows.on_x * (1.0 - 2 * kept))
        levels.append(Rows(on_x, scale @ rows.on_y, scale @ (rows.limit - rows.on_x @ kept)))
    f, offset = problem.f * (1.0 - 2 * kept), problem.reported(problem.f @ kept)
    return replace(problem, f=f, offset=offset, leader=levels[0], follower=levels[1])


def follower_value(problem, x):
    rows, y = problem.follower, problem.y
    limits = optimize.LinearConstraint(rows.on_y, ub=rows.limit - rows.on_x @ x)
    bounds, exactly = optimize.Bounds(y.lower, y.upper), {"mip_rel_gap": 0}
    return -optimize.milp(
        -problem.q, integrality=y.integer, bounds=bounds, constraints=limits, options=exactly
    ).fun


@cache
def valued(make, seed):
    """A game, each of its decisions, φ there, and the leader's cost."""
    problem = make(np.random.default_rng([30, seed]))
    xs = decisions(problem)
    values = np.array([follower_value(problem, x) for x in xs])
    return problem, xs, values, xs @ problem.f + 2 * values
