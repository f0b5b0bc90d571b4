import os

import pytest

# Or each of the hundreds of processes that the tests start would compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture
def no_exact_arithmetic(monkeypatch):
    """Small models then take the path of large ones."""
    for module in ("solvers.certify", "bilevel.ties"):
        monkeypatch.setattr(f"lib.{module}.solve_rational", lambda *_: None)


@pytest.fixture
def tree_at_any_size(monkeypatch):
    """SCIP's tree also takes the small masters, whose optimum can be enumerated."""
    monkeypatch.setattr("lib.exact.branch_and_cut.suits_one_run", lambda *_: True)
