"""The graph of a problem: follower variables y, leader variables x and follower rows c."""

from dataclasses import dataclass, field

import numpy as np
from scipy import sparse

from ..bilevel.follower import Follower
from ..bilevel.leader import Domain
from ..bilevel.structure import Structure
from ..core.arrays import Array, Sparse, largest, row_index
from ..core.errors import InputError
from ..core.problem import Bilevel
from .features import Measures, published_features
from .settings import Settings

TYPES = ("y", "x", "c")
SOURCES = frozendict(y=("x", "c"), x=("y", "c"), c=("y", "x"))
RELATIONS = [(source, target) for target in TYPES for source in SOURCES[target]]
MAX_SHORTCUTS = 2_000_000  # with more, one forward pass takes seconds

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


def learns_leader_value(structure: Structure, settings: Settings) -> bool:
    return settings.target == "leader" or (settings.target == "auto" and not structure.zero_sum)


def published_graph(follower: Follower, settings: Settings, deadline: float) -> Graph:
    """Each row is divided by its right-hand side. The readout gets r1 = φ(0) and r2 = 1.25·K."""
    structure, problem = follower.structure, follower.problem
    check_coupling(problem)
    measures = Measures(structure)
    divisor = np.where(measures.limit != 0, np.abs(measures.limit), measures.row_max)
    features, edges = published_features(measures), edges_of(measures, divisor, divisor)
    learned = problem.g if learns_leader_value(structure, settings) else problem.q
    unit = largest(learned * measures.scale)
    x = Domain(structure, structure.coupled).nearest_zero(deadline)  # 0, wherever that is feasible
    reply = None if x is None else follower.reply(x, deadline)
    extras = np.array([0.0 if reply is None else reply.value / unit, 1.25 * structure.budget.limit])
    return Graph(features, edges, extras, unit, 1.0, measures.origin, measures.span)


def check_coupling(problem: Bilevel) -> None:
    rows = problem.follower
    pairs = int(np.diff(rows.on_y.indptr).astype(int) @ np.diff(rows.on_x.indptr))
    if min(pairs, len(problem.x) * len(problem.y)) > MAX_SHORTCUTS:
        raise GraphTooLarge(
            f"the levels are coupled too densely: over {MAX_SHORTCUTS:,} shortcut edges"
        )


def edges_of(measures: Measures, into_row: Array, from_row: Array) -> dict[tuple[str, str], Edges]:
    """All six relations: y_i–c_j of weight F_ji, x_k–c_j of weight L_jk, and y_i–x_k of weight 1.

    A row's entries are divided by `into_row` on the way in, and by `from_row` on the way out.
    """
    rows = measures.problem.follower
    shortcuts = sparse.csr_array(abs(rows.on_y).T @ abs(rows.on_x))  # pairs that share a row
    y, x = row_index(shortcuts), shortcuts.indices
    edges = {("x", "y"): (y, x, np.ones(len(y))), ("y", "x"): (x, y, np.ones(len(y)))}
    for kind, (row, column, value) in (("y", measures.F), ("x", measures.L)):
        edges[kind, "c"] = row, column, value / into_row[row]
        edges["c", kind] = column, row, value / from_row[row]
    return edges


def reported_unit(structure: Structure, settings: Settings, graph: Graph) -> float:
    """One unit of prediction in the user's objective; for φ that does not oppose it, in q·y."""
    sense = structure.problem.sense
    if learns_leader_value(structure, settings):
        return sense * graph.unit
    return sense * structure.kappa * graph.unit if structure.zero_sum else graph.unit
