import json
import os
import shutil
from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pytest
from helpers import INSTANCES, run_stage, small_knapsack
from test_surroundings import call_stage

import ablate
from gen_data import label, label_group, make_dataset, plan
from lib import solve
from lib.core.errors import seconds_left
from lib.files import store
from lib.gnn.settings import PAPER, Settings
from lib.learning.dataset import TEST, TRAIN, VALIDATION, Dataset
from lib.learning.dataset_file import load_dataset, newest_dataset, save_dataset
from lib.learning.ledger import Ledger
from lib.learning.run import Run
from lib.learning.stored_run import StoredRun
from lib.studies.tables import interval
from lib.studies.trials import study_instance
from train import fit, run_epoch

SMALL = ("--sizes", 8, 12, "--groups", 40)
KNAPSACK = INSTANCES / "knapsack.ki"


def assert_same_arrays(first, second):
    with np.load(first) as a, np.load(second) as b:
        assert a.files == b.files
        for name in a.files:
            np.testing.assert_array_equal(a[name], b[name])


def records(run):
    return [json.loads(line) for line in run.stdout.splitlines()]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("pipeline é")
    assert "Next: python train.py" in run_stage(path, "gen_data", *SMALL, "--jobs", 2).stdout
    assert "RMSE" in run_stage(path, "train", "--epochs", 8, "--jobs", 2).stdout
    return path


def test_each_stage_reads_what_the_one_before_wrote(folder):
    run = run_stage(folder, "embed_solve", "--json", "--jobs", 2)
    assert "artifacts/model.npz" in run.stderr
    alone = records(call_stage(folder, "embed_solve", "--json", "--jobs", 1))
    assert len(alone) == 20
    for first, second in zip(records(run), alone, strict=True):
        assert (first["instance"], first["x"], first["residual"]) == (
            second["instance"],
            second["x"],
            0,
        )
        assert first["surrogate"]["error"] < 1e-5


def test_split_is_by_instance_within_each_size_and_all_samples_are_kept(folder):
    data = load_dataset([folder / "artifacts" / "model.samples.npz"])
    assert {group.round for group in data.groups} == {0, 1}
    assert len({(group.instance, group.split) for group in data.groups}) == 40
    for n in (8, 12):
        splits = [g.split for g in data.groups if g.round == 0 and g.x.shape[1] == n]
        assert [splits.count(split) for split in (TRAIN, VALIDATION, TEST)] == [16, 2, 2]


def test_jobs_and_shards_do_not_change_the_arrays(folder, tmp_path):
    for part in (1, 2):
        call_stage(tmp_path, "gen_data", *SMALL, "--jobs", 1, "--shard", f"{part}/2")
    call_stage(tmp_path, "train", "--epochs", 8, "--jobs", 1)
    for name in ("model.npz", "model.samples.npz"):
        assert_same_arrays(tmp_path / "artifacts" / name, folder / "artifacts" / name)


@pytest.mark.parametrize("last_epoch", [1, 5])
def test_resumed_training_equals_an_unbroken_one(folder, tmp_path, monkeypatch, last_epoch):
    data, out = folder / "artifacts" / "data.npz", tmp_path / "model.npz"
    dataset = load_dataset([data])
    run = StoredRun(dataset, replace(dataset.settings, epochs=8), 0, out)

    def stopping(run, batches):
        if len(run.history) == last_epoch:
            raise KeyboardInterrupt
        return run_epoch(run, batches)

    monkeypatch.setattr("train.run_epoch", stopping)
    with pytest.raises(KeyboardInterrupt):
        fit(run)
    monkeypatch.undo()
    assert store.meta_of(run.file("checkpoint"))["round"] == run.round
    flags = "--data", data, "--out", out, "--epochs", 8, "--jobs", 1
    assert f"after epoch {last_epoch}" in call_stage(tmp_path, "train", *flags).stderr
    assert_same_arrays(out, folder / "artifacts" / "model.npz")
    refused = call_stage(tmp_path, "train", *flags, "--resume", "--seed", 1, status=2)
    assert "other data" in refused.stderr


def test_interrupted_labelling_goes_on_even_with_fewer_groups(tmp_path, monkeypatch):
    calls, whole = [], make_dataset(replace(Settings(), sizes=(8,), groups=10), 0).groups

    def stopping_once(*arguments):
        calls.append(arguments[-1].index)
        if len(calls) == 7:
            raise KeyboardInterrupt
        return label_group(*arguments)

    def label_some(groups):
        settings = replace(Settings(), sizes=(8,), groups=groups)
        ledger = Ledger(plan(settings, 0), settings, 0, out=tmp_path / "data.npz")
        labelled = label(ledger).groups
        ledger.close()
        np.testing.assert_array_equal([g.x for g in labelled], [g.x for g in whole[:groups]])

    monkeypatch.setattr("gen_data.label_group", stopping_once)
    with pytest.raises(KeyboardInterrupt):
        label_some(10)
    label_some(4)
    assert calls == [0, 1, 2, 3, 4, 5, 6]
    label_some(8)
    assert calls[7:] == [0, 1, 2, 3, 6, 7] and not list(tmp_path.iterdir())


def test_a_slow_follower_costs_one_time_limit_an_instance():
    calls, quick = [], small_knapsack(np.random.default_rng(0))
    slow = replace(quick, oracle=lambda *_: calls.append(1) or seconds_left(0.0))
    settings = replace(Settings(), groups=20)
    groups = make_dataset(settings, 0, [slow, quick]).groups
    assert [np.isfinite(group.follower_value).sum() for group in groups] == [0, 32] * 10
    assert len(calls) == 1


def test_earlier_work_is_used_again_or_moved_aside(folder, tmp_path):
    old, new = folder / "artifacts", shutil.copytree(folder / "artifacts", tmp_path / "artifacts")
    assert "after epoch 8" in call_stage(tmp_path, "train", "--epochs", 8).stderr
    assert "artifacts/earlier/1" in call_stage(tmp_path, "train", "--epochs", 0).stderr
    assert "untrained" in call_stage(tmp_path, "embed_solve", KNAPSACK).stderr
    fewer = call_stage(tmp_path, "gen_data", *SMALL[:-1], 10, "--jobs", 1).stderr
    assert "Using 10 groups" in fewer and "artifacts/earlier/2" in fewer
    for name in os.listdir(old):
        assert_same_arrays(
            new / "earlier" / ("2" if name == "data.npz" else "1") / name, old / name
        )
    assert "Moved" not in call_stage(tmp_path, "gen_data", *SMALL, "--jobs", 1).stderr
    assert_same_arrays(new / "data.npz", old / "data.npz")


def test_training_on_a_models_own_samples_leaves_them_in_place(folder, tmp_path):
    samples = shutil.copytree(folder / "artifacts", tmp_path / "artifacts") / "model.samples.npz"
    call_stage(tmp_path, "train", "--data", samples, "--epochs", 1, "--jobs", 1)
    assert len(load_dataset([samples]).groups) == 80


def test_merged_and_fresh_datasets_are_all_learned_from_and_kept(folder, tmp_path):
    settings = replace(Settings(), sizes=(6,), groups=40, epochs=6)
    save_dataset(make_dataset(settings, 1), tmp_path / "fresh.npz")
    data = load_dataset([folder / "artifacts" / "model.samples.npz", tmp_path / "fresh.npz"])
    run = StoredRun(data, settings, 0, tmp_path / "model.npz")
    fit(run)
    assert (
        sum(len(labels) for _, labels in run.examples.batches(TRAIN)) == 2 * 2 * 32 * 5
    )  # five graphs a group
    samples = load_dataset([run.save()[1]])
    assert Counter(group.round for group in samples.groups) == dict.fromkeys(range(2), 80)


def test_the_newest_run_of_gen_data_is_the_one_that_counts(tmp_path):
    names = ["data.shard2.npz", "data.npz", "data.shard0.npz", "data.shard1.npz"]
    for age, name in enumerate(names):
        save_dataset(Dataset(Settings(), 0, {}, []), tmp_path / name, "old" if age < 2 else "new")
        os.utime(tmp_path / name, (age, age))
    assert [path.name for path in newest_dataset(tmp_path / "data.npz")] == names[2:]
    (tmp_path / "data.npz").touch()
    assert newest_dataset(tmp_path / "data.npz") == [tmp_path / "data.npz"]


def test_weights_do_not_depend_on_the_number_of_blas_threads(tmp_path):
    call_stage(
        tmp_path, "gen_data", "--preset", "paper", "--sizes", 100, "--groups", 50, "--jobs", 1
    )
    for threads in "12":
        flags = "--epochs", 2, "--out", f"{threads}.npz"
        run_stage(tmp_path, "train", *flags, OPENBLAS_NUM_THREADS=threads)
    assert_same_arrays(tmp_path / "1.npz", tmp_path / "2.npz")


def test_training_beats_the_untrained_network():
    settings = replace(Settings(), sizes=(20,), groups=60, epochs=8, rounds=0)
    run = Run(make_dataset(settings, 0), settings, 0)
    problems = [study_instance(30, 0.5, i) for i in range(8)]
    optimum = sum(solve(problem, method="exact").objective for problem in problems)
    untrained, trained = (
        sum(solve(problem, model, refine=0, walk=0).objective for problem in problems) / optimum
        for model in (run.model, fit(run))
    )
    assert trained < 1.05 and untrained > 1.2


def test_a_failed_write_leaves_the_earlier_artifact_whole(folder, tmp_path, monkeypatch):
    path = shutil.copy(folder / "artifacts" / "data.npz", tmp_path)

    def half_written(file, **_):
        file.write(b"PK")
        raise KeyboardInterrupt

    monkeypatch.setattr(np, "savez_compressed", half_written)
    with pytest.raises(KeyboardInterrupt):
        save_dataset(Dataset(Settings(), 0, {}, []), tmp_path / "data.npz")
    assert_same_arrays(path, folder / "artifacts" / "data.npz")
    assert os.listdir(tmp_path) == ["data.npz"]


def test_one_bad_file_does_not_stop_a_batch(tmp_path):
    (tmp_path / "bad.ki").write_text("3\n")
    run = call_stage(tmp_path, "embed_solve", "bad.ki", KNAPSACK, "gone.ki", "--json", status=2)
    assert [record["status"] for record in records(run)] == ["error", "optimal", "error"]
    assert "shipped model" in run.stderr and "error: bad.ki: truncated" in run.stderr


@pytest.mark.parametrize(
    "arguments",
    [
        ("train", "--data", "artifacts/model.npz"),
        ("train", "--out", "artifacts/data.npz"),
        ("gen_data", "--out", "artifacts/model.npz"),
        ("gen_data", "--out", KNAPSACK),
        ("ablate", "--out", KNAPSACK),
        ("embed_solve", "--model", "artifacts/data.npz"),
        ("embed_solve", "--time-limit", "nan"),
        ("embed_solve", "--method", "exact", "--refine", "3"),
        ("gen_data", "--shard", "5/4"),
        ("gen_data", "--sizes", "10000000"),
        ("ablate", "table9"),
        ("analyze", "nowhere"),
    ],
)
def test_bad_usage_gets_one_line_and_status_2(folder, arguments):
    assert len(call_stage(folder, *arguments, status=2).stderr.splitlines()) == 1


def test_an_unfit_model_gives_way_to_the_shipped_one_or_to_one_trained_on_the_file(
    folder, tmp_path
):
    for suffix in ("mps", "aux"):
        shutil.copy(INSTANCES / f"depot.{suffix}", tmp_path / f"my depot.{suffix}")
    flags = tmp_path / "my depot.mps", "--json", "--refine", 0
    assert records(call_stage(folder, "embed_solve", *flags))[0]["model"] == "shipped"
    refused = call_stage(folder, "embed_solve", *flags, "--model", "artifacts/model.npz", status=2)
    assert "leave out --model" in refused.stderr
    call_stage(tmp_path, "gen_data", "--instances", "my depot.mps", "--groups", 4, "--jobs", 1)
    call_stage(tmp_path, "train", "--epochs", 4, "--jobs", 1)
    (record,) = records(call_stage(tmp_path, "embed_solve", "my depot.mps", "--json"))
    assert (record["objective"], record["model"]) == (pytest.approx(21.75), "artifacts/model.npz")


def test_a_study_is_run_once_and_becomes_a_table(tmp_path):
    call_stage(tmp_path, "ablate", "asymmetric", "--quick", "--out", "out")
    trials = {path: path.stat().st_mtime_ns for path in (tmp_path / "out" / "trials").iterdir()}
    call_stage(tmp_path, "ablate", "asymmetric", "--quick", "--out", "out", "--jobs", 1)
    assert len(trials) == 6 and trials == {path: path.stat().st_mtime_ns for path in trials}
    printed = call_stage(tmp_path, "analyze", "out").stdout
    assert printed.strip() == (tmp_path / "out" / "asymmetric.md").read_text("utf-8").strip()
    assert len((tmp_path / "out" / "asymmetric.csv").read_text("utf-8").splitlines()) == 7


def test_the_paper_preset_spends_its_whole_budget_in_half_of_the_samples():
    data = make_dataset(replace(PAPER, sizes=(20,), groups=600), 0)
    counts = np.bincount([int(group.x.sum()) for group in data.groups])
    assert len(counts) == 16 and counts.min() > 5
    assert counts[15] / 600 == pytest.approx(1 / 2 + 1 / 32, abs=0.06)


def test_the_rows_of_a_study_share_their_instances_within_a_size():
    for name, study in ablate.STUDIES.items():
        met = defaultdict(set)
        for trial in study(ablate.Scale(quick=False, time_limit=1)):
            met[trial.n, trial.family, trial.method].add((trial.share, trial.count))
        for n, family, method in met:
            others = [met[key] for key in met if key[:2] == (n, family)]
            assert all(other == met[n, family, method] for other in others), name


def test_a_confidence_interval_has_the_tabulated_width():
    assert interval(np.array([1.0, 2, 3, 4, 5]), 2) == "3.00 (1.04 to 4.96)"  # t = 2.776
