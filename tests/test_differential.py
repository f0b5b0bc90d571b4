"""The quick part of the differential test; docs/proofs.md has the long run."""

import pytest
from differential.problems import flow
from differential.trials import KINDS, against_enumeration, trial


@pytest.mark.parametrize("seed", range(len(KINDS) // 2, len(KINDS)))
def test_the_default_agrees_with_independent_truths(seed):
    verdict = trial(seed, time_limit=60)
    assert verdict.fault is None and verdict.status in ("optimal", "infeasible")


def test_a_tie_gets_no_more_room_than_the_solvers_need():
    """Here a penalty of 10⁵ makes 10⁻⁸ of the follower's value worth 0.01 to the leader."""
    _, fault = against_enumeration(flow, 6807, {"time_limit": 60})
    assert fault is None
