"""Labelling on a real Dask cluster, on loopback. CI installs Dask, which users need not."""

from dataclasses import replace

import numpy as np
import pytest

from gen_data import make_dataset
from lib import train
from lib.learning.generators import max_flow, shared_rows
from lib.learning.instances import preset_for

distributed = pytest.importorskip("distributed")


def test_a_cluster_gives_the_labels_and_the_model_of_one_process():
    """Both kinds of follower are solved on warm HiGHS models, which no worker can be sent."""
    rng = np.random.default_rng(0)
    problems = [max_flow(4, rng), shared_rows(8, rng)]
    settings = replace(preset_for("default", "files"), groups=4)
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with distributed.LocalCluster(n_workers=2, **local) as cluster, cluster.get_client() as client:
        executor = client.get_executor()
        remote = make_dataset(settings, 0, problems, executor)
        model = train(problems, groups=2, epochs=2, executor=executor)
    here = make_dataset(settings, 0, problems)
    assert sum(group.labels for group in remote.groups) > 100
    for ours, theirs in zip(here.groups, remote.groups, strict=True):
        np.testing.assert_array_equal(ours.follower_value, theirs.follower_value)
    np.testing.assert_array_equal(model.weights, train(problems, groups=2, epochs=2).weights)
