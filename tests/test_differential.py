"""The quick part of the differential test; docs/proofs.md has the long run."""

import pytest
from differential.trials import KINDS, trial


@pytest.mark.parametrize("seed", range(len(KINDS) // 2, len(KINDS)))
def test_the_default_agrees_with_independent_truths(seed):
    verdict = trial(seed, time_limit=60)
    assert verdict.fault is None and verdict.status in ("optimal", "infeasible")
