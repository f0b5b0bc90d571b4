"""Signals, crashes, full disks, odd streams and other people's pools."""

import errno
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import BrokenExecutor
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout, suppress
from copy import copy
from functools import partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from helpers import INSTANCES, ROOT, fake_program, small_knapsack, stage_command

import ablate
from hatch_build import lay_out
from lib import InputError, SolverError, cli, read, read_solution, solve, train
from lib.commands.batch import Batch
from lib.core import interrupts
from lib.core.parallel import ordered_map, progress_bar, workers
from lib.files import store
from lib.solvers import cbc, programs
from lib.solvers.milp import Milp
from lib.studies.trials import Trial

KNAPSACK = INSTANCES / "knapsack.ki"
NO_SPACE = OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
needs_full_device = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no /dev/full")


@contextmanager
def captured():
    """Both streams, as Python, C and child processes write them."""
    printed, saved = SimpleNamespace(), [os.dup(1), os.dup(2)]
    with tempfile.TemporaryFile("a+", 1) as out, tempfile.TemporaryFile("a+", 1) as err:
        os.dup2(out.fileno(), 1)
        os.dup2(err.fileno(), 2)
        try:
            with redirect_stdout(out), redirect_stderr(err):
                yield printed
        finally:
            for number, descriptor in enumerate(saved, 1):
                os.dup2(descriptor, number)
                os.close(descriptor)
            out.seek(0)
            err.seek(0)
            printed.stdout, printed.stderr = out.read(), err.read()


def call_stage(folder, stage, *arguments, status=0):
    """As `run_stage`, without the second that a new process takes."""
    argv = [stage, *map(str, arguments)]
    with chdir(folder), mock.patch("sys.argv", argv), captured() as printed:
        found = cli.exit_status(import_module(stage).main)
    assert found == status and "Traceback" not in printed.stderr, printed.stderr
    return printed


def run_python(folder, *arguments, **environment):
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | environment
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def statuses(printed):
    return [json.loads(line)["status"] for line in printed.splitlines()]


def knapsacks(folder, count):
    return [KNAPSACK.copy(folder / f"{i}.ki") for i in range(count)]


@pytest.fixture(scope="module")
def result():
    return solve(read(KNAPSACK), method="greedy")


@pytest.fixture
def caught():
    """This process answers signals as a command does."""
    before = {number: signal.getsignal(number) for number in interrupts.SIGNALS}
    interrupts.catch()
    yield
    for number, handler in before.items():
        signal.signal(number, handler)


# A failure costs one instance.


@pytest.mark.parametrize("jobs", [1, 2])
def test_an_exception_or_a_dead_worker_costs_one_instance(result, jobs):
    attempts = {
        "bug": partial(divmod, 1, 0),
        "killed": partial(signal.raise_signal, signal.SIGKILL),
        "good": partial(copy, result),
        "exit": partial(sys.exit, 3),
        "terminated": partial(signal.raise_signal, signal.SIGTERM),
        "last": partial(copy, result),
    }
    with captured() as printed:
        batch = Batch(list(attempts), None, as_json=True)
        batch.run(list(attempts.values()), jobs)
    assert statuses(printed.stdout) == ["error", "error", "feasible", "error", "error", "feasible"]
    assert batch.status == 1 and len(printed.stderr.splitlines()) == 4
    assert "bug: ZeroDivisionError" in printed.stderr
    assert "killed: a worker process died with exit status -9" in printed.stderr


def test_a_bug_in_a_single_solve_still_gives_its_record(tmp_path, monkeypatch):
    monkeypatch.setattr("lib.commands.embed_solve.solve", mock.Mock(side_effect=IndexError("oops")))
    run = call_stage(tmp_path, "embed_solve", KNAPSACK, "--json", status=1)
    assert json.loads(run.stdout)["message"] == f"{KNAPSACK}: IndexError: oops"


def test_an_exception_that_cannot_be_pickled_is_described():
    code = "class Own(Exception): pass\nraise Own('its cause')"
    with workers(2) as pool, pytest.raises(SolverError, match="Own: its cause"):
        pool.submit(exec, code, {"__name__": "nowhere"}).result()


# Outputs.


@pytest.mark.parametrize("stage", ["gen_data", "train", "embed_solve", "ablate"])
@pytest.mark.parametrize("place", ["file/out", "n" * 300, "/proc/out", "pipe"])
def test_an_out_that_cannot_be_written_is_refused_before_any_work(tmp_path, stage, place):
    if place == "/proc/out" and not os.path.isdir("/proc"):
        pytest.skip("no folder that even root cannot write")
    (tmp_path / "file").touch()
    os.mkfifo(tmp_path / "pipe")
    flags = {"train": ["--data", "file"], "embed_solve": [KNAPSACK, "--method", "greedy"]}
    run = call_stage(tmp_path, stage, *flags.get(stage, []), "--out", place, status=2)
    assert not run.stdout and len(run.stderr.splitlines()) == 1
    assert "cannot be written" in run.stderr


def test_a_folder_in_the_place_of_a_solution_or_a_table_is_refused_first(tmp_path):
    (tmp_path / "knapsack.sol").mkdir()
    assert not call_stage(tmp_path, "embed_solve", KNAPSACK, "--out", ".", status=2).stdout
    (tmp_path / "lambda.md").mkdir()
    store.save(tmp_path / "lambda.npz", "study", {}, {})
    assert "it is a folder" in call_stage(tmp_path, "analyze", ".", status=2).stderr


@pytest.mark.parametrize("folder", [".", "new"])
def test_on_a_full_disk_results_are_printed_and_the_batch_goes_on(
    tmp_path, monkeypatch, result, folder
):
    def no_new_folder(path, mode):
        raise FileExistsError if os.path.exists(path) else NO_SPACE

    monkeypatch.setattr(os, "mkdir", no_new_folder)
    monkeypatch.setattr(Path, "write_bytes", mock.Mock(side_effect=NO_SPACE))
    with captured() as printed:
        batch = Batch(["a.ki", "b.ki"], tmp_path / folder, as_json=True)
        batch.run_here([partial(copy, result)] * 2)
        batch.output.close()
    assert statuses(printed.stdout) == ["feasible"] * 2 and batch.status == 1
    assert printed.stderr.count(".sol: cannot be written: No space left") == 2


def test_a_full_disk_is_not_the_users_fault(tmp_path, monkeypatch):
    monkeypatch.setattr(np, "savez_compressed", mock.Mock(side_effect=NO_SPACE))
    run = call_stage(tmp_path, "gen_data", "--sizes", 5, "--groups", 1, "--jobs", 1, status=1)
    assert "error: artifacts/data.npz: cannot be written: No space left" in run.stderr


def test_a_full_temporary_folder_is_a_failure_of_cbc_alone(monkeypatch):
    model = Milp()
    model.add_columns(0.0, 1.0)
    monkeypatch.setattr(tempfile, "mkdtemp", mock.Mock(side_effect=NO_SPACE))
    with pytest.raises(SolverError, match="CBC's files cannot be written"):
        cbc.solve_pulp(model, np.inf, {})


@needs_full_device
def test_a_full_standard_output_gets_one_line_and_the_solution_is_written(tmp_path):
    command = stage_command("embed_solve", KNAPSACK, "--method", "greedy", "--out", tmp_path)
    with open("/dev/full", "w") as full:
        run = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (run.returncode, run.stderr) == (1, "error: No space left on device\n")
    assert len(read_solution(tmp_path / "knapsack.sol")) == 40


# Signals.


@pytest.mark.parametrize(
    "instances, number, send",
    [
        (1, signal.SIGINT, os.kill),
        (3, signal.SIGINT, os.killpg),  # as a terminal does
        (3, signal.SIGTERM, os.kill),
        (1, signal.SIGHUP, os.killpg),
    ],
)
def test_repeated_signals_keep_the_best_solutions_and_leave_nothing_behind(
    tmp_path, instances, number, send
):
    scratch, pids, running = tmp_path / "temp", tmp_path / "pids", min(instances, 2)
    scratch.mkdir()
    pids.touch()
    script = f"trap '' INT HUP; echo $$ $PPID >> '{pids}'; exec sleep 600"
    flags = "--json", "--jobs", 2, "--time-limit", 600, "--out", "out"
    process = subprocess.Popen(
        stage_command("embed_solve", *knapsacks(tmp_path, instances), *flags),
        cwd=tmp_path,
        env=os.environ
        | {"GRAPH4BILO_CBC": fake_program(tmp_path / "cbc", script), "TMPDIR": str(scratch)},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        process_group=0,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    )
    while len(pids.read_text().splitlines()) < running and process.poll() is None:
        time.sleep(0.02)
    while process.poll() is None:
        send(process.pid, number)
        time.sleep(0.001)
    printed, errors = process.communicate()
    assert (process.returncode, errors) == (130, "Using the shipped model.\ninterrupted\n")
    records = [json.loads(line) for line in printed.splitlines()]
    assert [(r["status"], r["message"]) for r in records] == [("feasible", "interrupted")] * running
    for record in records:
        written = read_solution(tmp_path / "out" / f"{Path(record['instance']).stem}.sol")
        assert list(written.values()) == record["x"] + record["y"]
    assert not list(scratch.iterdir())
    for pid in pids.read_text().split():
        with pytest.raises(ProcessLookupError):
            os.kill(int(pid), 0)


@pytest.mark.parametrize("stage", [*cli.STAGES, "installed"])
def test_ctrl_c_during_the_imports_shows_no_traceback(tmp_path, stage):
    (tmp_path / "numpy.py").write_text("import signal; signal.raise_signal(signal.SIGINT)")
    arguments = [ROOT / f"{stage}.py"]
    if stage == "installed":
        lay_out(ROOT, tmp_path / "graph4bilo")
        arguments = ["-c", "from graph4bilo.cli import dispatch; dispatch()", "embed_solve"]
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # CI may have it ignored
    run = run_python(tmp_path, *arguments, PYTHONPATH=str(tmp_path))
    signal.signal(signal.SIGINT, before)
    assert (run.returncode, run.stderr) == (130, "interrupted\n")


def test_ctrl_c_does_not_kill_a_worker_that_is_still_starting(tmp_path):
    (tmp_path / "script.py").write_text("""
import os, signal
from lib.core.parallel import workers
if __name__ == "__main__":
    with workers(2) as pool:
        print(pool.submit(abs, -1).result())
else:
    os.kill(os.getpid(), signal.SIGINT)
""")
    run = run_python(tmp_path, "script.py")
    assert (run.stdout, run.stderr) == ("1\n", "")


def test_a_worker_ends_with_a_parent_that_is_killed(tmp_path):
    code = """
from lib.core.parallel import workers
task = "import os, time; os.kill(os.getppid(), 9); time.sleep(600)"
with workers(2) as pool:
    pool.submit(exec, task).result()
"""
    run = run_python(tmp_path, "-c", code)  # this returns once no process holds the streams
    assert (run.returncode, run.stderr) == (-9, "")


def test_a_signal_as_a_solver_starts_does_not_leave_it_running(tmp_path, monkeypatch, caught):
    started, start = [], subprocess.Popen

    def signalled_start(*arguments, **options):
        started.append(start(*arguments, **options))
        signal.raise_signal(signal.SIGTERM)
        return started[0]

    monkeypatch.setattr(subprocess, "Popen", signalled_start)
    with pytest.raises(KeyboardInterrupt), interrupts.responding(interrupts.unwind):
        programs.run_program("sleep", ["sleep", "600"], str(tmp_path), 600)
    assert started[0].returncode == -9


def test_a_later_signal_counts_again_but_one_that_nohup_ignores_never(monkeypatch, caught):
    heard = []
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    interrupts.catch()
    monkeypatch.setattr(interrupts, "REPEAT_SECONDS", -1)
    with interrupts.responding(lambda: heard.append(1)):
        for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGTERM):
            signal.raise_signal(number)
    assert len(heard) == 2


def test_a_study_does_not_store_an_interrupted_solve(tmp_path):
    options = frozendict(method="greedy", callback=mock.Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        ablate.run_once(tmp_path, Trial("greedy", 8, 1, options=options))
    assert not list(tmp_path.iterdir())


# Streams, settings and other people's processes.


def test_json_stays_pure_with_no_standard_error_a_talkative_cbcbox_and_strict_warnings(tmp_path):
    run = subprocess.run(
        stage_command("embed_solve", KNAPSACK, "gone.ki", "--json", "--jobs", 1),
        cwd=tmp_path,
        env=os.environ | {"CBCBOX_BUILD": "generic", "PYTHONWARNINGS": "error"},
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: os.close(2),
    )
    assert (run.returncode, statuses(run.stdout)) == (2, ["optimal", "error"])
    assert json.loads(run.stdout.splitlines()[0])["message"] is None


@needs_full_device
@pytest.mark.parametrize("state", ["none", "closed", "full"])
def test_messages_that_cannot_be_written_are_dropped(tmp_path, capsys, state):
    (tmp_path / "old").touch()
    with suppress(OSError), open("/dev/full", "w") as stream:
        if state == "closed":
            stream.close()
        with redirect_stderr(None if state == "none" else stream):
            store.set_aside(tmp_path / "old")
            counted = list(progress_bar(range(3), "counting", 3))
    assert counted == [0, 1, 2] and not capsys.readouterr().out


def test_an_unknown_cbcbox_build_is_a_solver_error(monkeypatch):
    monkeypatch.setenv("CBCBOX_BUILD", "fastest")
    with pytest.raises(SolverError, match="CBCBOX_BUILD"):
        cbc._packaged_cbc.__wrapped__()


def test_a_notebook_with_strict_warnings_a_path_in_sys_path_and_a_forked_pool(tmp_path):
    code = """
import multiprocessing, os, pathlib, sys, warnings
os.cpu_count = os.process_cpu_count = lambda: 128
import lib
from lib.core.parallel import all_cores

def oracle(problem, x):
    return 0 * problem.q

def learn(**options):
    return lib.train([problem], groups=2, epochs=0, **options)

def in_daemon():
    return lib.solve(problem, learn(jobs=all_cores())).status

problem = lib.from_interdiction([5, 4, 3, 2], [2] * 4, 4, 1, 1)
print(lib.solve(problem).status)
with warnings.catch_warnings(action="ignore"), multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply(in_daemon))
sys.path.append(pathlib.Path.cwd())
try:
    learn(oracle=oracle, jobs=2)
except lib.InputError as error:
    print(error)
"""
    run = run_python(tmp_path, "-c", code, PYTHONWARNINGS="error")
    first, forked, advice = run.stdout.splitlines()
    assert (first, forked) == ("optimal", "optimal") and "top level of a .py file" in advice
    assert "Warning" not in run.stderr


def test_an_oracle_that_cannot_travel_gets_advice():
    problems = [small_knapsack(np.random.default_rng(0))]
    with pytest.raises(InputError, match="top level of a .py file"):
        train(problems, oracle=lambda problem, x: None, groups=1, jobs=2)
    broken = mock.Mock(submit=mock.Mock(side_effect=BrokenExecutor))
    with pytest.raises(BrokenExecutor, match="top level of a .py file"):
        train(problems, groups=1, executor=broken)


# Windows, as far as it can be played here.


def test_windows_gets_its_own_quotes_and_any_number_of_workers(monkeypatch):
    with workers(2):  # imports what the platform really needs
        pass
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        typed = cli.command("train", "--data", r"C:\data\a.npz", r"C:\R&D\my b.npz")
        pool = workers(100)
    assert typed == r'python train.py --data C:\data\a.npz "C:\R&D\my b.npz"'
    with pool:
        assert list(ordered_map(abs, [-1], pool)) == [1]


def test_a_worker_is_interrupted_without_the_signals_of_unix(tmp_path):
    (tmp_path / "script.py").write_text("""
import os, signal, time
del signal.pthread_kill, signal.pthread_sigmask, signal.SIGHUP
from lib.core.parallel import workers

def spin():
    try:
        open("started", "w").close()
        while True:
            time.sleep(0.01)
    except KeyboardInterrupt:
        return "best so far"

if __name__ == "__main__":
    with workers(2) as pool:
        future = pool.submit(spin)
        while not (os.path.exists("started") or future.done()):
            time.sleep(0.01)
        pool.interrupt()
        print(future.result())
""")
    run = run_python(tmp_path, "script.py")
    assert (run.stdout, run.stderr) == ("best so far\n", "")
