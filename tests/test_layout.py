import ast
import subprocess
import sys

import pytest
from helpers import ROOT

import lib
from hatch_build import with_installed_names

# A package imports only from the layers before its own.
LAYERS = ["core", "solvers", "bilevel", "cuts", "files", "gnn", "embed", "local"]
LAYERS += ["learning", "exact", "portfolio", "baselines", "questions"]
LAYERS += ["studies", "methods", "cli", "commands"]


def layers_imported(source):
    """Lazy imports are the same nodes as others."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.level == 2:
            yield (node.module or node.names[0].name).partition(".")[0]


def test_imports_point_one_way():
    assert list(layers_imported("lazy from ..gnn.model import Model")) == ["gnn"]
    assert {path.parent.name for path in ROOT.glob("lib/*/*.py")} <= set(LAYERS)
    for path in ROOT.glob("lib/*/*.py"):
        for other in layers_imported(path.read_text("utf-8")):
            assert LAYERS.index(other) < LAYERS.index(path.parent.name), (path, other)


def test_the_wheel_renames_lazy_imports_and_refuses_what_it_cannot_rename():
    renamed = with_installed_names("lazy from lib.api import a\nlazy from train import fit\n")
    assert renamed.splitlines() == [
        "lazy from graph4bilo.api import a",
        "lazy from graph4bilo.stages.train import fit",
    ]
    with pytest.raises(ValueError, match="lazy import lib.api"):
        with_installed_names("lazy import lib.api\n")


def test_every_public_name_is_there():
    assert dir(lib) == sorted(lib.__all__)
    assert all(callable(getattr(lib, name)) for name in lib.__all__)


def test_the_stages_start_without_the_slow_libraries():
    code = "import sys, ablate, analyze; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert not {"pulp", "tqdm", "matplotlib"} & set(loaded)


def test_a_command_puts_off_unused_modules_and_they_still_load_when_needed():
    code = """
import sys
from lib import cli
cli.begin()
import embed_solve
sys.argv[1:] = ["examples/instances/depot.mps"]
assert embed_solve.main() == 0
assert not {"pytest", "orloge"} & set(sys.modules)
assert sys.get_lazy_imports() == "normal" and sys.get_lazy_imports_filter() is None
from pulp.core.lp_stats import orloge
assert orloge.__name__ in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
