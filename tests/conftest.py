import pytest


@pytest.fixture
def no_exact_arithmetic(monkeypatch):
    """Small models then take the path of large ones."""
    for module in ("solvers.certify", "bilevel.ties"):
        monkeypatch.setattr(f"lib.{module}.solve_rational", lambda *_: None)
