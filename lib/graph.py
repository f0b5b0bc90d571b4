"""The graph of a problem: follower variables y, leader variables x and follower rows c."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .errors import InputError
from .follower import repair
from .leader import Domain
from .prices import relaxation_prices
from .problem import Array, Bilevel, Sparse, largest, row_index
from .settings import Settings
from .structure import reach

TYPES = ("y", "x", "c")
SOURCES = {"y": ("x", "c"), "x": ("y", "c"), "c": ("y", "x")}
RELATIONS = [(source, target) for target in TYPES for source in SOURCES[target]]
MAX_SHORTCUTS = 2_000_000
CLIP = 4.0

Edges = tuple[Array, Array, Array]  # target node, source node, weight


@dataclass(frozen=True)
class Graph:
    """Column 0 of the x features is the decision's value. It is stored as 0 and added later."""

    features: dict[str, Array]
    edges: dict[tuple[str, str], Edges]
    extras: Array  # r1 and r2
    unit: float  # one unit of prediction, in the problem's units
    size: float  # prediction = size · readout
    origin: Array  # the network sees (x − origin) / span
    span: Array


def learns_leader_value(problem: Bilevel, settings: Settings) -> bool:
    return settings.target == "leader" or (settings.target == "auto" and not problem.opposition)


def ratio(top: Array | float, bottom: Array | float) -> Array:
    """top / bottom, and 0 where bottom is 0."""
    return np.asarray(top / np.where(bottom == 0, np.inf, bottom))


def build_graph(problem: Bilevel, settings: Settings, deadline: float = np.inf) -> Graph:
    rows, x = problem.follower, problem.x
    origin = np.where(x.binary, 0.0, x.lower)
    span = np.where(x.binary | (x.lower == x.upper), 1.0, x.upper - x.lower)
    size = reach(problem)
    scale = np.where(size > 0, size, 1.0)
    # Entries (row, column, value) with each variable measured in its own range.
    F = row_index(rows.on_y), rows.on_y.indices, rows.on_y.data * scale[rows.on_y.indices]
    L = row_index(rows.on_x), rows.on_x.indices, rows.on_x.data * span[rows.on_x.indices]
    limit = rows.limit - rows.on_x @ origin
    row_sum, row_max = np.zeros(len(rows)), np.zeros(len(rows))
    for row, _, value in (F, L):
        np.add.at(row_sum, row, np.abs(value))
        np.maximum.at(row_max, row, np.abs(value))

    # Each y's share of the rows without x, such as a knapsack's capacity.
    capacity_rows, m = ~rows.has_x, len(problem.y)
    row, column, value = (part[capacity_rows[F[0]]] for part in F)
    degree = np.bincount(column, minlength=m)
    weight = ratio(np.bincount(column, np.abs(value) / row_max[row], m), degree)
    room = np.clip(ratio(limit, row_sum), -1, 1)
    fill = room[capacity_rows & rows.has_y]
    mean_fill = np.full(m, fill.mean() if len(fill) else 1.0)
    cost = problem.budget.cost * span
    budget_share = min(problem.budget.limit / cost.sum(), 1.0) if cost.any() else 1.0
    shares = np.full(len(x), budget_share)
    shortcuts = _shortcuts(rows.on_y, rows.on_x)

    if settings.features == "published":
        own = problem.g if learns_leader_value(problem, settings) else problem.q
        profit = problem.q * scale / largest(problem.q * scale)
        features = {
            "y": [profit, weight, ratio(profit, np.abs(profit) + weight), mean_fill],
            "x": [np.zeros(len(x)), cost / largest(cost), shares],
            "c": [room, capacity_rows, capacity_rows * budget_share],
        }
        divisor = np.where(limit != 0, np.abs(limit), row_max)
        edges = _edges(F, L, shortcuts, divisor, divisor)
        unit = largest(own * scale)
        extras = np.array([_anchor_value(problem, deadline) / unit, 1.25 * problem.budget.limit])
        return Graph(_columns(features), edges, extras, unit, 1.0, origin, span)

    prices = relaxation_prices(problem, deadline)
    q, g = problem.q * size, problem.g * size
    q_unit, g_unit = _typical(q, prices.y / scale), _typical(g, prices.y / scale)
    coarseness = np.zeros(m)
    np.maximum.at(coarseness, column, np.abs(value) / np.maximum(np.abs(limit[row]), np.abs(value)))
    share = np.abs(q) / largest(q)
    features = {
        "y": [q / q_unit, g / g_unit, weight, ratio(share, share + weight), mean_fill, coarseness],
        "x": [np.zeros(len(x)), cost / largest(cost), shares, problem.f * span / g_unit],
        "c": [room, capacity_rows],
    }
    features["y"] += [problem.y.integer]
    if settings.features == "priced":
        rent = np.bincount(column, value * prices.rows[row], m)
        features["y"] += [rent / q_unit, np.maximum(q - rent, 0) / q_unit]
        features["x"] += [prices.harm * span / q_unit, prices.budget * cost / q_unit]
        features["c"] += [prices.rows * row_max / q_unit]
    edges = _edges(F, L, shortcuts, row_sum, row_max)
    for relation, (target, source, value) in edges.items():
        if relation[1] != "c":  # a mean over neighbours; a row's weights already sum to 1
            edges[relation] = target, source, value / np.bincount(target)[target]
    own, unit = (
        (problem.g, g_unit) if learns_leader_value(problem, settings) else (problem.q, q_unit)
    )
    extras = np.array([own @ prices.y / unit / len(x), 1.25 * budget_share])
    if settings.features != "priced":
        extras[0] = 0.0
    columns = {t: np.clip(values, -CLIP, CLIP) for t, values in _columns(features).items()}
    return Graph(columns, edges, extras, unit, float(len(x)), origin, span)


def _typical(values: Array, used: Array) -> float:
    """The size of the objective's terms at a good decision, blended with that of the largest."""
    mean = ratio(np.abs(values) @ np.abs(used), np.abs(used) @ (values != 0))
    return float(mean + 0.1 * largest(values))


def _columns(features: dict[str, list[Array]]) -> dict[str, Array]:
    return {t: np.column_stack(columns).astype(float) for t, columns in features.items()}


def _anchor_value(problem: Bilevel, deadline: float) -> float:
    """r1: φ at a fixed feasible decision, which is 0 wherever that is feasible."""
    x = Domain(problem, problem.coupled).anchor(deadline)
    reply = None if x is None else repair(problem, x, deadline)
    return 0.0 if reply is None else reply.value


def _shortcuts(on_y: Sparse, on_x: Sparse) -> tuple[Array, Array]:
    """The pairs (y, x) that occur in one row."""
    pairs = int(np.diff(on_y.indptr).astype(int) @ np.diff(on_x.indptr))
    if min(pairs, on_y.shape[1] * on_x.shape[1]) > MAX_SHORTCUTS:
        raise InputError(
            f"the levels are coupled too densely: over {MAX_SHORTCUTS:,} shortcut edges"
        )
    meet = sparse.csr_array(abs(on_y).T @ abs(on_x))
    return row_index(meet), meet.indices


def _edges(
    F: Edges, L: Edges, shortcuts: tuple[Array, Array], into_row: Array, from_row: Array
) -> dict[tuple[str, str], Edges]:
    """All six relations, with a row's entries divided by `into_row` or `from_row`."""
    y, x = shortcuts
    edges = {("x", "y"): (y, x, np.ones(len(y))), ("y", "x"): (x, y, np.ones(len(y)))}
    for kind, (row, column, value) in (("y", F), ("x", L)):
        edges[kind, "c"] = row, column, value / into_row[row]
        edges["c", kind] = column, row, value / from_row[row]
    return edges


def whole_adjacency(graph: Graph) -> Sparse:
    """Which nodes are joined, numbered type by type."""
    counts = [len(graph.features[t]) for t in TYPES]
    first = dict(zip(TYPES, np.cumsum([0, *counts[:-1]]), strict=True))
    ends = [(first[s] + edges[0], first[t] + edges[1]) for (t, s), edges in graph.edges.items()]
    targets, sources = map(np.concatenate, zip(*ends, strict=True))
    return sparse.csr_array((np.ones(len(targets)), (targets, sources)), (sum(counts),) * 2)


def reported_unit(problem: Bilevel, settings: Settings, graph: Graph) -> float:
    """One unit of prediction in the user's objective; for φ that does not oppose it, in q·y."""
    if learns_leader_value(problem, settings):
        return problem.sense * graph.unit
    return problem.sense * problem.opposition * graph.unit if problem.opposition else graph.unit
