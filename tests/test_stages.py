import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from helpers import INSTANCES, ROOT, fake_program, run_stage, stage_command

from lib import labelling
from lib.dataset import TEST, TRAIN, VALIDATION, Dataset, load_dataset
from lib.fitting import Training
from lib.settings import Settings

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
    alone = records(run_stage(folder, "embed_solve", "--json", "--jobs", 1))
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
    assert {group.round for group in data.groups} == {0, 1, 2, 3}
    assert len({(group.instance, group.split) for group in data.groups}) == 40
    for n in (8, 12):
        splits = [g.split for g in data.groups if g.round == 0 and g.x.shape[1] == n]
        assert [splits.count(split) for split in (TRAIN, VALIDATION, TEST)] == [16, 2, 2]


def test_jobs_and_shards_do_not_change_the_arrays(folder, tmp_path):
    for part in (1, 2):
        run_stage(tmp_path, "gen_data", *SMALL, "--jobs", 1, "--shard", f"{part}/2")
    run_stage(tmp_path, "train", "--epochs", 8, "--jobs", 1)
    for name in ("model.npz", "model.samples.npz"):
        assert_same_arrays(tmp_path / "artifacts" / name, folder / "artifacts" / name)


@pytest.mark.parametrize("last_epoch", [1, 2, 5])
def test_resumed_training_equals_an_unbroken_one(folder, tmp_path, monkeypatch, last_epoch):
    data, out = folder / "artifacts" / "data.npz", tmp_path / "model.npz"
    dataset = load_dataset([data])
    training = Training(dataset, replace(dataset.settings, epochs=8), 0, out)

    def run_epoch(batches):
        if len(training.history) == last_epoch:
            raise KeyboardInterrupt
        return Training.run_epoch(training, batches)

    monkeypatch.setattr(training, "run_epoch", run_epoch)
    with pytest.raises(KeyboardInterrupt):
        training.fit()
    flags = "--data", data, "--out", out, "--epochs", 8, "--jobs", 1, "--resume"
    assert f"after epoch {last_epoch}" in run_stage(tmp_path, "train", *flags).stderr
    assert_same_arrays(out, folder / "artifacts" / "model.npz")
    assert "other data" in run_stage(tmp_path, "train", *flags, "--seed", 1, status=2).stderr


def test_interrupted_labelling_goes_on_from_where_it_stopped(tmp_path, monkeypatch):
    settings, calls, real = replace(Settings(), sizes=(8,)), [], labelling.label_group
    jobs = labelling.plan_generated(settings, 0, range(10))

    def stopping_once(*arguments):
        calls.append(arguments[-1].index)
        if len(calls) == 7:
            raise KeyboardInterrupt
        return real(*arguments)

    whole = labelling.label(jobs, settings, 0, None)
    monkeypatch.setattr(labelling, "label_group", stopping_once)
    with pytest.raises(KeyboardInterrupt):
        labelling.label(jobs, settings, 0, None, tmp_path / "part.npz")
    resumed = labelling.label(jobs, settings, 0, None, tmp_path / "part.npz")
    assert calls == [0, 1, 2, 3, 4, 5, 6, 6, 7, 8, 9]
    np.testing.assert_array_equal([g.x for g in resumed], [g.x for g in whole])


def test_a_failed_write_leaves_the_earlier_artifact_whole(folder, tmp_path, monkeypatch):
    path = shutil.copy(folder / "artifacts" / "data.npz", tmp_path)

    def half_written(file, **_):
        file.write(b"PK")
        raise KeyboardInterrupt

    monkeypatch.setattr(np, "savez_compressed", half_written)
    with pytest.raises(KeyboardInterrupt):
        Dataset(Settings(), 0, {}, []).save(tmp_path / "data.npz")
    assert_same_arrays(path, folder / "artifacts" / "data.npz")
    assert os.listdir(tmp_path) == ["data.npz"]


def test_one_bad_file_does_not_stop_a_batch(tmp_path):
    (tmp_path / "bad.ki").write_text("3\n")
    run = run_stage(tmp_path, "embed_solve", "bad.ki", KNAPSACK, "gone.ki", "--json", status=2)
    assert [record["status"] for record in records(run)] == ["error", "feasible", "error"]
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
        ("gen_data", "--shard", "5/4"),
        ("gen_data", "--sizes", "10000000"),
        ("ablate", "table9"),
        ("analyze", "nowhere"),
    ],
)
def test_bad_usage_gets_one_line_and_status_2(folder, arguments):
    assert len(run_stage(folder, *arguments, status=2).stderr.splitlines()) == 1


def test_an_unfit_model_names_the_command_that_trains_a_fitting_one(tmp_path):
    pytest.importorskip("highspy")
    for suffix in ("mps", "aux"):
        shutil.copy(INSTANCES / f"depot.{suffix}", tmp_path / f"my depot.{suffix}")
    (record,) = records(run_stage(tmp_path, "embed_solve", "my depot.mps", "--json", status=2))
    assert "python gen_data.py --instances 'my depot.mps' && python train.py" in record["message"]
    run_stage(tmp_path, "gen_data", "--instances", "my depot.mps", "--groups", 10, "--jobs", 1)
    run_stage(tmp_path, "train", "--epochs", 40, "--jobs", 1)
    (record,) = records(run_stage(tmp_path, "embed_solve", "my depot.mps", "--json"))
    assert record["objective"] == pytest.approx(21.75)


@pytest.mark.parametrize("jobs", [1, 2])
def test_ctrl_c_leaves_no_cbc_process_and_no_temporary_file(tmp_path, jobs):
    scratch, pids = tmp_path / "temp", tmp_path / "pids"
    scratch.mkdir()
    pids.touch()
    cbc = fake_program(tmp_path / "cbc", f"echo $$ >> '{pids}'; exec sleep 600")
    process = subprocess.Popen(
        stage_command("embed_solve", KNAPSACK, KNAPSACK, "--jobs", jobs),
        cwd=tmp_path,
        env=os.environ | {"GRAPH4BILO_CBC": cbc, "TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while len(pids.read_text().split()) < jobs and process.poll() is None:
        time.sleep(0.05)
    process.send_signal(signal.SIGINT)
    assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == 130 and not list(scratch.iterdir())
    for pid in pids.read_text().split():
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)


def test_a_study_is_run_once_and_becomes_a_table(tmp_path):
    run_stage(tmp_path, "ablate", "asymmetric", "--quick", "--out", "out")
    trials = {path: path.stat().st_mtime_ns for path in (tmp_path / "out" / "trials").iterdir()}
    run_stage(tmp_path, "ablate", "asymmetric", "--quick", "--out", "out", "--jobs", 1)
    assert len(trials) == 6 and trials == {path: path.stat().st_mtime_ns for path in trials}
    printed = run_stage(tmp_path, "analyze", "out").stdout
    assert printed.strip() == (tmp_path / "out" / "asymmetric.md").read_text("utf-8").strip()
    assert len((tmp_path / "out" / "asymmetric.csv").read_text("utf-8").splitlines()) == 7


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.name)
def test_examples_run(script, tmp_path):
    (tmp_path / "graph4bilo").symlink_to(ROOT / "lib")
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    run = subprocess.run([sys.executable, script], env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert len(run.stdout.splitlines()) >= 2
