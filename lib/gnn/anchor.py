"""The graph at an anchor: a decision x̂ and the reply to it, added to the nodes as constants."""

from dataclasses import replace

import numpy as np

from ..bilevel.prices import relaxation_prices
from ..bilevel.sensitivity import Strain, duals_from, duals_near
from ..core.problem import Array, Bilevel, Reply
from .features import Measures, ratio, value_units
from .graph import Graph, build_graph, learns_leader_value
from .settings import Settings

PROBE = 0.1  # of its range: the step by which a leader variable's strain is measured


class Anchors:
    """One problem's graphs, which share their edges and their first features."""

    def __init__(self, problem: Bilevel, settings: Settings, deadline: float = np.inf) -> None:
        self.problem, self.graph = problem, build_graph(problem, settings, deadline)
        self.measures, self.prices = Measures(problem), relaxation_prices(problem, deadline)
        self.q_unit, self.g_unit = value_units(self.measures, self.prices.y)
        self.learned = problem.g if learns_leader_value(problem, settings) else problem.q

    def at(self, reply: Reply | None, deadline: float = np.inf) -> Graph:
        """Before there is a reply, the anchor is the fractional point of the LP prices."""
        graph, point = self.graph, reply or self.prices
        features = {}
        for t, columns in self.columns(reply, deadline).items():
            squashed = np.arcsinh(np.array(columns, float).T)
            features[t] = np.hstack([graph.features[t], squashed], dtype=np.float32)
        extras = np.array([self.learned @ point.y / graph.unit, 0.0])
        return replace(graph, features=features, extras=extras, size=1.0, origin=point.x)

    def columns(self, reply: Reply | None, deadline: float) -> dict[str, list[Array]]:
        problem, measures, prices = self.problem, self.measures, self.prices
        rows, box, n = problem.follower, problem.variables, len(problem.x)
        x, y = (reply or prices).x, (reply or prices).y
        if reply is None:
            duals = duals_from(problem, prices.rows, prices.y)
        else:
            duals = duals_near(problem, x, deadline)
        strain, point = Strain(problem, x, y), np.append(x, y)
        size = np.append(measures.span, measures.scale)
        step = np.append(PROBE * measures.span, measures.scale)
        step = np.where(box.integer, np.append(np.ceil(step[:n]), np.ones(len(y))), step)

        # Both levels' variables get the same columns.
        columns = [np.full(len(box), reply is not None), box.binary]
        columns += [np.bincount(rows.matrix.indices, minlength=len(box)) / 4]
        columns += [(point - np.append(measures.origin, 0 * y)) / size]
        for room, sign in ((box.upper - point, 1), (point - box.lower, -1)):
            broken, q, g = strain.of(sign * np.minimum(step, room))
            columns += [room > 0, broken, q / self.q_unit, g / self.g_unit]
        on_rows = [strain.slack <= 1e-7 * measures.row_max, np.diff(rows.matrix.indptr) / 4]
        on_rows += [np.minimum(ratio(strain.slack, measures.row_max), 10)]
        on_y = [duals.y / measures.scale]
        for value, price, held, unit in (
            (problem.q, duals.follower, strain.q_held, self.q_unit),
            (problem.g, duals.leader, strain.g_held, self.g_unit),
        ):
            columns += [(np.append(0 * x, value) - price @ rows.matrix) * size / unit]
            on_rows += [price * measures.row_max / unit, held / unit]
            on_y += [value * y / unit]
        room = problem.budget.limit - problem.budget.cost @ x
        spare = np.minimum(ratio(room, problem.budget.cost * measures.span), 4)
        return {
            "y": [column[n:] for column in columns] + on_y,
            "x": [column[:n] for column in columns] + [spare],
            "c": on_rows,
        }
