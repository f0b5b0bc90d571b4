"""Whether learning has helped: across sizes, and as `train` and `analyze` report it."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import INSTANCES, run_stage, small_knapsack

from gen_data import make_dataset
from lib import InputError, load_model, solve, train
from lib.gnn.model import graph_of
from lib.gnn.settings import Settings
from lib.learning.run import Run
from lib.studies.trials import study_instance
from train import fit


def test_a_network_trained_on_twenty_items_carries_over_to_a_hundred():
    settings = replace(Settings(), sizes=(20,), groups=150, epochs=12, rounds=0)
    model = fit(Run(make_dataset(settings, 0), settings, 0))
    problems = [study_instance(100, 0.75, i) for i in range(6)]
    alone = sum(solve(problem, model, refine=0, walk=0).objective for problem in problems)
    assert alone < 1.03 * sum(solve(problem, method="exact").objective for problem in problems)


@pytest.mark.parametrize(("row_means", "growing"), [(True, 1), (False, 3)])
def test_only_a_rows_length_grows_with_the_problem(row_means, growing):
    settings = replace(Settings(), row_means=row_means)
    small, large = (
        graph_of(study_instance(n, 0.5, 0), settings).features["c"][0] for n in (50, 1000)
    )
    assert (np.abs(large) > np.abs(small) + 1).sum() == growing


@pytest.mark.parametrize(
    ("means", "advice"),
    [
        ((0, 3, 5), "Learning has helped"),
        ((0, 0, 0), "need no training"),
        ((4, 5, 0), "--method exact"),
        ((2, 0, 5), "not clearly better than the shipped one"),
    ],
)
def test_the_advice_follows_the_comparison(means, advice):
    gaps = np.random.default_rng(0).uniform(0.5, 1.5, (20, 3, 2)) * np.array(means)[:, None]
    assert advice in replace(load_model(), comparison=gaps).verdict


def test_train_and_analyze_report_the_same_verdict_and_training_can_go_on(tmp_path):
    run_stage(tmp_path, "gen_data", "--sizes", 10, "--groups", 20, "--jobs", 1)
    printed = run_stage(tmp_path, "train", "--epochs", 1, "--init", "shipped", "--jobs", 1).stdout
    model = load_model(tmp_path / "artifacts" / "model.npz")
    assert np.abs(model.weights - load_model().weights).max() < 0.05
    assert model.best_epoch == 1 and model.comparison.shape == (2, 3, 2)
    shown = run_stage(tmp_path, "analyze", "artifacts/model.npz").stdout
    assert model.verdict in printed and model.verdict in shown and "Learning curve" in shown
    flags = INSTANCES / "knapsack.ki", "--model", "shipped", "--json"
    assert '"model": "shipped"' in run_stage(tmp_path, "embed_solve", *flags).stdout
    refused = run_stage(tmp_path, "train", "--init", "shipped", "--width", 4, status=2)
    assert "architecture" in refused.stderr


def test_train_goes_on_from_a_given_model():
    problem = small_knapsack(np.random.default_rng(0))
    blank = train([problem], groups=2, epochs=0)
    tuned = train([problem], groups=2, epochs=1, model=blank)
    assert np.abs(tuned.weights - blank.weights).max() < 0.02
    with pytest.raises(InputError, match="must be a Model"):
        train([problem], model="model.npz")
