"""The graph at an anchor: a decision x̂ and the reply to it, added to the nodes as constants."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..bilevel.follower import Follower
from ..bilevel.sensitivity import ZERO, Violation, duals_from, duals_near
from ..core.arrays import Array, ratio
from ..core.problem import Reply
from .features import Measures
from .graph import Graph, learns_leader_value
from .settings import Settings
from .size_free import size_free_graph, value_units

PROBE = 0.1  # of its range: the step by which a leader variable's violation is measured
NEAREST = 16  # decisions that an anchor learns from: the nearer half of its group


class Anchors:
    """One problem's graphs, which share their edges and their first features."""

    def __init__(self, follower: Follower, settings: Settings, deadline: float = np.inf) -> None:
        self.follower, self.structure, self.problem = follower, follower.structure, follower.problem
        self.settings, self.graph = settings, size_free_graph(follower, settings, deadline)
        self.measures, self.root = Measures(self.structure), follower.relaxation.root(deadline)
        self.q_unit, self.g_unit = value_units(self.measures, self.root.y)
        leader_value = learns_leader_value(self.structure, settings)
        self.learned = self.problem.g if leader_value else self.problem.q

    def with_nearest(
        self, decisions: Array, anchors: Array, replies: Array, values: Array
    ) -> Iterator[tuple[Graph, Array]]:
        """For training: the graph at each of the `anchors`, and the decisions near it."""
        for i, y in zip(anchors, replies.reshape(-1, len(self.problem.y)), strict=True):
            distance = np.abs((decisions - decisions[i]) / self.graph.span).sum(axis=1)
            near = distance <= np.sort(distance)[:NEAREST][-1]
            yield self.at(Reply(decisions[i], y, values[i], np.nan)), near

    def at(self, reply: Reply | None, deadline: float = np.inf) -> Graph:
        """Before there is a reply, the anchor is the fractional point of the root LP."""
        graph, point = self.graph, reply or self.root
        features = {}
        for t, columns in self.columns(reply, deadline).items():
            squashed = np.arcsinh(np.array(columns, float).T)
            features[t] = np.hstack([graph.features[t], squashed], dtype=np.float32)
        extras = np.array([self.learned @ point.y / graph.unit, 0.0])
        return replace(graph, features=features, extras=extras, size=1.0, origin=point.x)

    def columns(self, reply: Reply | None, deadline: float) -> dict[str, list[Array]]:
        problem, measures, root = self.problem, self.measures, self.root
        rows, box, n = problem.follower, problem.variables, len(problem.x)
        x, y = (reply or root).x, (reply or root).y
        if reply is None:
            duals = duals_from(self.structure, root.duals, root.y)
        else:
            duals = duals_near(self.follower, x, deadline)
        violation, point = Violation(self.structure, x, y), np.append(x, y)
        size = np.append(measures.span, measures.scale)
        step = np.append(PROBE * measures.span, measures.scale)
        step = np.where(box.integer, np.append(np.ceil(step[:n]), np.ones(len(y))), step)

        # Both levels' variables get the same columns.
        columns = [np.full(len(box), reply is not None), box.binary]
        columns += [np.bincount(rows.matrix.indices, minlength=len(box)) / 4]
        columns += [(point - np.append(measures.origin, 0 * y)) / size]
        for room, sign in ((box.upper - point, 1), (point - box.lower, -1)):
            broken, q, g = violation.of(sign * np.minimum(step, room))
            columns += [room > 0, broken, q / self.q_unit, g / self.g_unit]
        on_rows = [violation.slack <= ZERO * measures.row_max, np.diff(rows.matrix.indptr) / 4]
        on_rows += [np.minimum(ratio(violation.slack, measures.row_max), 10)]
        # A sum over a long row would grow with the problem, so it is a mean over the y in use.
        in_use = np.maximum((rows.on_y != 0) @ np.minimum(np.abs(y / measures.scale), 1), 1)
        in_use = in_use if self.settings.row_means else 1.0
        on_y = [duals.y / measures.scale]
        for value, dual, held, unit in (
            (problem.q, duals.follower, violation.q_held, self.q_unit),
            (problem.g, duals.leader, violation.g_held, self.g_unit),
        ):
            columns += [(np.append(0 * x, value) - dual @ rows.matrix) * size / unit]
            on_rows += [dual * measures.row_max / unit, held / unit / in_use]
            on_y += [value * y / unit]
        room = self.structure.budget.limit - self.structure.budget.cost @ x
        spare = np.minimum(ratio(room, self.structure.budget.cost * measures.span), 4)
        return {
            "y": [column[n:] for column in columns] + on_y,
            "x": [column[:n] for column in columns] + [spare],
            "c": on_rows,
        }
