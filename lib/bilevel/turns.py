"""A step's turn at a solve. If it fails or overruns, only that step ends."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from ..core.errors import InputError, OutOfTime, Unbounded, describe, timed
from .solve import Solve


@contextmanager
def turn(solve: Solve, name: str, seconds: float = np.inf) -> Iterator[None]:
    """Credit the step of this name with what the block finds, and with its time."""
    solve.notes.step, solve.turn_ends = name, time.perf_counter() + seconds
    try:
        with surviving(solve, name), timed(solve.notes.timings, name):
            yield
    finally:
        solve.turn_ends = np.inf


@contextmanager
def surviving(solve: Solve, name: str) -> Iterator[None]:
    """Note a failure and go on, unless it is a verdict or the user's to handle."""
    notes = solve.notes
    try:
        with suppress(OutOfTime):
            yield
    except Exception as error:
        if isinstance(error, InputError | Unbounded) or error is notes.raised_by_callback:
            raise
        notes.message, notes.failure = f"{name} stopped early: {describe(error)}", error
