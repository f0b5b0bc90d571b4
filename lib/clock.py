"""Deadlines, which are `time.perf_counter` readings, and the time that each step takes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from .errors import OutOfTime

OVERTIME = 0.6  # seconds past the limit that the steps to a first solution may take


def seconds_left(deadline: float) -> float:
    left = deadline - time.perf_counter()
    if left <= 0:
        raise OutOfTime
    return left


@contextmanager
def timed(timings: dict[str, float], step: str) -> Iterator[None]:
    start = time.perf_counter()
    try:
        yield
    finally:
        timings[step] = timings.get(step, 0.0) + time.perf_counter() - start
