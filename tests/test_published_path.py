"""The published method stays small: docs/method.md lists all that an auditor has to read."""

import ast
import re
import subprocess
import sys

import pytest
from helpers import INSTANCES, ROOT

# Runs a stage in one process with HiGHS and SCIP absent, and logs each file whose functions ran.
TRACED = """
import atexit, inspect, runpy, sys
from pathlib import Path

root, stage = Path(sys.argv[1]), sys.argv.pop(2)
del sys.argv[1]
sys.path.insert(0, str(root))
sys.modules["highspy"] = sys.modules["pyscipopt"] = None
entered, monitor = set(), sys.monitoring

def note(code, offset):
    if code.co_flags & inspect.CO_NEWLOCALS and not code.co_name.startswith(("<", "__annotate")):
        entered.add(Path(code.co_filename))
    return monitor.DISABLE

def log():
    monitor.set_events(monitor.PROFILER_ID, 0)
    own = [path for path in entered if path.parent == root or path.is_relative_to(root / "lib")]
    with open("entered", "a") as file:
        print(*(path.relative_to(root).as_posix() for path in own), file=file)

monitor.use_tool_id(monitor.PROFILER_ID, "path")
monitor.register_callback(monitor.PROFILER_ID, monitor.events.PY_START, note)
monitor.set_events(monitor.PROFILER_ID, monitor.events.PY_START)
atexit.register(log)
runpy.run_path(str(root / f"{stage}.py"), run_name="__main__")
"""


def listed(heading):
    """The files that one section of the manual names."""
    section = (ROOT / "docs" / "method.md").read_text("utf-8").split(f"# {heading}\n")[1]
    names = re.findall(r"`([\w/]+\.py)`", section.partition("\n#")[0])
    return {name if (ROOT / name).exists() else f"lib/{name}" for name in names}


@pytest.fixture
def method():
    return listed("The published path") | listed("What it stands on")


@pytest.fixture
def plumbing():
    return listed("Around it")


def run_pipeline(folder, *stages):
    for stage, *flags in stages:
        command = [sys.executable, "-c", TRACED, ROOT, stage, *map(str, flags), "--jobs", "1"]
        run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert run.returncode == 0 and "warning" not in run.stderr, run.stderr
    return run.stdout, set((folder / "entered").read_text().split())


def test_the_published_pipeline_runs_the_listed_files_and_no_others(tmp_path, method, plumbing):
    output, entered = run_pipeline(
        tmp_path,
        ("gen_data", "--preset", "paper", "--sizes", 8, "--groups", 30),
        ("train", "--epochs", 2, "--width", 2, "--depth", 1),
        ("embed_solve", INSTANCES / "knapsack.ki", "--formulation", "plain", "--refine", 0),
    )
    assert " feasible " in output
    assert entered - plumbing == method


def test_the_default_knapsack_pipeline_needs_neither_highs_nor_scip(tmp_path):
    output, entered = run_pipeline(
        tmp_path,
        ("gen_data", "--groups", 10),
        ("train", "--epochs", 2, "--width", 4),
        ("embed_solve", INSTANCES / "knapsack.ki", "--method", "gnn"),
    )
    assert " feasible " in output and "lib/gnn/anchored.py" in entered


def eager_imports(file):
    path = ROOT / file
    for node in ast.parse(path.read_text("utf-8")).body:
        if isinstance(node, ast.ImportFrom) and not node.is_lazy:
            base = path.parents[node.level - 1] if node.level else ROOT
            module = base.joinpath(*(node.module or "").split("."))
            for source in [module, *(module / alias.name for alias in node.names)]:
                if source.with_suffix(".py").is_file():
                    yield source.with_suffix(".py").relative_to(ROOT).as_posix()


def test_every_way_off_the_published_path_is_a_lazy_import(method, plumbing):
    assert "lib/bilevel/solve.py" in eager_imports("embed_solve.py")
    for file in method:
        assert set(eager_imports(file)) <= method | plumbing, file
