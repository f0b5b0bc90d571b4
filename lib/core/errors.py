"""How a step stops short: errors, and deadlines, which are `time.perf_counter` readings."""

import time
from collections.abc import Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from typing import Any

OVERTIME = 0.6  # seconds past the limit that the steps to a first solution may take


class InputError(ValueError):
    """The user's file, array or flag is at fault; the message names the cause."""


class SolverError(RuntimeError):
    """A solver crashed, or its answer failed our own check."""


class OutOfTime(Exception):
    """The deadline passed, or precision ran out, before the step had a result."""


class Unbounded(Exception):
    """There are solutions of ever lower cost to the leader."""


# Faults of the input, a solver or the machine, as opposed to bugs. They get no traceback.
FAILURES = InputError, SolverError, OutOfTime, OSError, MemoryError, BrokenExecutor


def expect(name: str, value: object, kind: Any) -> None:
    """Catch the commonest slip in a call, such as a path where the loaded object belongs."""
    if not isinstance(value, kind):
        raise InputError(f"{name} must be a {kind.__name__}, not a {type(value).__name__}")


def describe(error: BaseException) -> str:
    """One line for the user."""
    if not isinstance(error, FAILURES):
        return " ".join(f"{type(error).__name__}: {error}".split()).removesuffix(":")
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error) or f"out of {'memory' if isinstance(error, MemoryError) else 'precision'}"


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
