"""Files written by released versions, which later ones must open. Never regenerate them."""

import shutil

import numpy as np
import pytest
from helpers import INSTANCES, ROOT, enumerated_cost, run_stage

from gen_data import label, plan
from lib import load_model, read
from lib.files import store
from lib.gnn.model import graph_of
from lib.gnn.settings import settings_from
from lib.learning.dataset_file import load_dataset
from lib.learning.ledger import Ledger

RELEASED = ROOT / "tests" / "released"


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_dataset_opens_with_labels_that_still_hold(version):
    data = load_dataset([RELEASED / f"version{version}_data.npz"])
    assert len(data.groups) == len(data.problems) == 10
    for group in data.groups:
        costs = [enumerated_cost(data.problems[group.instance], x) for x in group.x]
        assert group.follower_value.tolist() == costs


@pytest.mark.parametrize(
    ("version", "prediction"), [(1, 4.37703948), (2, 3.92836126), (3, 4.03252627)]
)
def test_a_model_predicts_what_it_did_when_written(version, prediction):
    model = load_model(RELEASED / f"version{version}_model.npz")
    graph = graph_of(read(INSTANCES / "knapsack.ki"), model.settings)
    assert model.predict(graph, np.eye(20)[:1])[0] == pytest.approx(prediction, abs=1e-6)


def test_version_1_labelling_goes_on_where_it_stopped(tmp_path):
    path = shutil.copy(
        RELEASED / "version1_unfinished.labelling.npz", tmp_path / "data.labelling.npz"
    )
    settings = settings_from(store.meta_of(path)["settings"])
    ledger = Ledger(plan(settings, 0), settings, 0, out=tmp_path / "data.npz")
    assert sum(map(ledger.has, ledger.jobs)) == 4
    assert sum(group.labels for group in label(ledger).groups) == 80


def test_version_1_training_goes_on_where_it_stopped(tmp_path):
    for role in ("checkpoint", "pending"):
        shutil.copy(RELEASED / f"version1_unfinished.{role}.npz", tmp_path / f"model.{role}.npz")
    flags = "--data", RELEASED / "version1_data.npz", "--out", "model.npz", "--width", 4
    assert "after epoch 2" in run_stage(tmp_path, "train", *flags, "--epochs", 6, "--resume").stderr
    assert len(load_model(tmp_path / "model.npz").history) == 6
