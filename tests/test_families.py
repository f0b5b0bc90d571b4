from dataclasses import replace

import numpy as np
import pytest
from helpers import follower_of
from scipy import sparse
from scipy.sparse import csgraph

from gen_data import make_dataset
from lib.learning.families import FAMILIES
from lib.learning.generators import _grid, max_flow, shortest_path
from lib.learning.instances import preset_for


@pytest.mark.parametrize("name", FAMILIES)
def test_every_draw_gets_a_label_and_the_decision_matters(name):
    settings = replace(
        preset_for("default", name, FAMILIES[name].sizes[:1] or (10,)), groups=4, decisions=14
    )
    groups = make_dataset(settings, 0).groups
    assert all(np.isfinite(group.leader_value[:8]).all() for group in groups)
    assert sum(np.ptp(group.leader_value) > 0 for group in groups) >= 2


@pytest.mark.parametrize("seed", range(6))
def test_flow_and_path_followers_agree_with_graph_algorithms(seed):
    balance = _grid(4, np.random.default_rng(seed)).toarray()
    ends, (nodes, arcs) = (balance.argmax(axis=0), balance.argmin(axis=0)), balance.shape
    x = 1.0 * (np.random.default_rng(seed).random(arcs) < 0.2)

    flow = max_flow(4, np.random.default_rng(seed))
    graph = sparse.csr_array(((flow.y.upper * (1 - x)).astype(np.int32), ends), (nodes, nodes))
    most = csgraph.maximum_flow(graph, nodes - 2, nodes - 1).flow_value
    assert follower_of(flow).reply(x).value == pytest.approx(most)

    path = shortest_path(4, np.random.default_rng(seed))
    graph = sparse.csr_array((-np.where(x, path.q[arcs:], path.q[:arcs]), ends), (nodes, nodes))
    assert follower_of(path).reply(x).value == pytest.approx(-csgraph.dijkstra(graph)[-2, -1])
