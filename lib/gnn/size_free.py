"""The default preset's graph, whose features and edges are free of the problem's size and units."""

import numpy as np

from ..bilevel.follower import Follower
from ..core.arrays import Array, largest, ratio, row_max
from .features import Measures
from .graph import TYPES, Graph, check_coupling, edges_of, learns_leader_value
from .settings import Settings

CLIP = 4.0  # typical features are near 1, and one outlier must not swamp a layer


def size_free_graph(follower: Follower, settings: Settings, deadline: float) -> Graph:
    """With the features "unpriced", the LP relaxation sets the units and nothing else."""
    structure, problem = follower.structure, follower.problem
    check_coupling(problem)
    measures, root = Measures(structure), follower.relaxation.root(deadline)
    weight, span, (row, column, use) = measures.weight, measures.span, measures.use
    q, g = problem.q * structure.largest_y, problem.g * structure.largest_y
    q_unit, g_unit = value_units(measures, root.y)
    leader_value = learns_leader_value(structure, settings)
    learned, unit = (problem.g, g_unit) if leader_value else (problem.q, q_unit)

    coarseness = row_max(column, use / np.maximum(abs(measures.limit[row]), abs(use)), len(q))
    share = np.abs(q) / largest(q)
    columns = {
        "y": [q / q_unit, g / g_unit, weight, ratio(share, share + weight), measures.fill],
        "x": [*measures.leader, problem.f * span / g_unit],
        "c": [measures.room, measures.is_capacity],
    }
    columns["y"] += [coarseness, problem.y.integer]
    extras = np.array([0.0, 1.25 * measures.budget_share])
    if settings.features != "unpriced":
        dual_cost = np.bincount(column, use * root.duals[row], len(q))  # πᵀF_j, on the capacities
        columns["y"] += [dual_cost / q_unit, np.maximum(q - dual_cost, 0) / q_unit]
        columns["x"] += [root.damage * span / q_unit, root.budget_dual * measures.cost / q_unit]
        columns["c"] += [root.duals * measures.row_max / q_unit]
        extras[0] = learned @ root.y / unit / len(problem.x)
    features = {t: np.clip(np.column_stack(columns[t]).astype(float), -CLIP, CLIP) for t in TYPES}

    edges = edges_of(measures, measures.row_sum, measures.row_max)
    for relation, (target, source, value) in edges.items():
        if relation[1] != "c":  # a mean over neighbours; a row's weights already sum to 1
            edges[relation] = target, source, value / np.bincount(target)[target]
    return Graph(features, edges, extras, unit, float(len(problem.x)), measures.origin, span)


def value_units(measures: Measures, y: Array) -> tuple[float, float]:
    """For q and g: the size of the terms at a good reply y, blended with that of the largest."""
    problem, used = measures.problem, np.abs(y / measures.scale)
    q_unit, g_unit = (
        float(ratio(terms @ used, used @ (terms != 0)) + 0.1 * largest(terms))
        for terms in np.abs([problem.q, problem.g]) * measures.structure.largest_y
    )
    return q_unit, g_unit
