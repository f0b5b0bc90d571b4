"""The graph of a problem: follower variables y, leader variables x and follower rows c."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from ..core.errors import InputError
from ..core.problem import Array, Bilevel, Sparse, row_index
from .features import Measures, published_features, size_free_features
from .settings import Settings

TYPES = ("y", "x", "c")
SOURCES = frozendict(y=("x", "c"), x=("y", "c"), c=("y", "x"))
RELATIONS = [(source, target) for target in TYPES for source in SOURCES[target]]
MAX_SHORTCUTS = 2_000_000

Edges = tuple[Array, Array, Array]  # target node, source node, weight


class GraphTooLarge(InputError):
    """The graph would outgrow its limit."""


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
    adjacency: dict[tuple[str, str], Sparse] = field(default_factory=dict)  # kept by `Batch`


def learns_leader_value(problem: Bilevel, settings: Settings) -> bool:
    return settings.target == "leader" or (settings.target == "auto" and not problem.opposition)


def build_graph(problem: Bilevel, settings: Settings, deadline: float = np.inf) -> Graph:
    check_coupling(problem)
    measures, leader_value = Measures(problem), learns_leader_value(problem, settings)
    if settings.features == "published":
        nodes, size = published_features(measures, leader_value, deadline), 1.0
        divisor = np.where(measures.limit != 0, np.abs(measures.limit), measures.row_max)
        edges = _edges(measures, divisor, divisor)
    else:
        priced = settings.features != "unpriced"
        nodes = size_free_features(measures, leader_value, priced, deadline)
        edges, size = _edges(measures, measures.row_sum, measures.row_max), float(len(problem.x))
        for relation, (target, source, value) in edges.items():
            if relation[1] != "c":  # a mean over neighbours; a row's weights already sum to 1
                edges[relation] = target, source, value / np.bincount(target)[target]
    features = {t: np.column_stack(nodes.columns[t]).astype(float) for t in TYPES}
    return Graph(features, edges, nodes.extras, nodes.unit, size, measures.origin, measures.span)


def check_coupling(problem: Bilevel) -> None:
    rows = problem.follower
    pairs = int(np.diff(rows.on_y.indptr).astype(int) @ np.diff(rows.on_x.indptr))
    if min(pairs, len(problem.x) * len(problem.y)) > MAX_SHORTCUTS:
        raise GraphTooLarge(
            f"the levels are coupled too densely: over {MAX_SHORTCUTS:,} shortcut edges"
        )


def _edges(measures: Measures, into_row: Array, from_row: Array) -> dict[tuple[str, str], Edges]:
    """All six relations, with a row's entries divided by `into_row` or `from_row`."""
    rows = measures.problem.follower
    shortcuts = sparse.csr_array(abs(rows.on_y).T @ abs(rows.on_x))  # pairs that share a row
    y, x = row_index(shortcuts), shortcuts.indices
    edges = {("x", "y"): (y, x, np.ones(len(y))), ("y", "x"): (x, y, np.ones(len(y)))}
    for kind, (row, column, value) in (("y", measures.F), ("x", measures.L)):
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
