import ast

from helpers import ROOT

# A package imports only from the layers before its own.
LAYERS = ["core", "solvers", "bilevel", "files", "gnn", "embed", "learning"]
LAYERS += ["local", "exact", "baselines", "studies"]


def test_imports_point_one_way():
    assert {path.parent.name for path in ROOT.glob("lib/*/*.py")} == set(LAYERS)
    for path in ROOT.glob("lib/*/*.py"):
        own = path.parent.name
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == 2:
                other = node.module.partition(".")[0]
                assert LAYERS.index(other) < LAYERS.index(own), (path, other)
