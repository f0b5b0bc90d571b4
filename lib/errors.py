"""The three ways in which a step can stop short."""

import time


class InputError(ValueError):
    """The user's file, array or flag is at fault; the message names the cause."""


class SolverError(RuntimeError):
    """A solver crashed, or its answer failed our own check."""


class OutOfTime(Exception):
    """The deadline passed before the step had a result."""


def seconds_left(deadline: float) -> float:
    """Return the time until `deadline`, a `time.perf_counter` reading; raise once it is gone."""
    left = deadline - time.perf_counter()
    if left <= 0:
        raise OutOfTime
    return left
