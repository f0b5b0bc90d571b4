"""Call SciPy's HiGHS so that a deadline or Ctrl-C always stops it.

HiGHS hears no signal, and its presolve ignores the clock. So only a short try on a small model runs
in this process; the rest goes to a helper process, which can be killed.
"""

import atexit
import ctypes
import os
import pickle
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
from scipy import optimize

from ..core.errors import SolverError, seconds_left
from ..core.problem import Sparse
from .programs import killed_after

SHORT_TRY = 0.5  # seconds
SMALL = 50_000  # nonzeros
LONG_ROWS = 5e6  # Σ length² over the rows, with which presolve's time grows; this is 0.3 s
HELPER = """
import os, pickle, queue, sys, threading, time
from scipy import optimize
answers, tasks = os.fdopen(os.dup(1), "wb"), queue.SimpleQueue()
os.dup2(2, 1)
def listen():
    try:
        while True:
            tasks.put(pickle.load(sys.stdin.buffer))
    finally:
        os._exit(0)
threading.Thread(target=listen).start()
try:
    while True:
        name, arguments, end = tasks.get()
        arguments["options"]["time_limit"] = max(end - time.time(), 0.0)
        pickle.dump(getattr(optimize, name)(**arguments), answers)
        answers.flush()
finally:
    os._exit(1)
"""
_idle: list[subprocess.Popen[bytes]] = []
_lock, _streams_before = threading.Lock(), list[int | None]()


def run_highs(
    name: str, matrix: Sparse, deadline: float, apart: bool = False, **arguments: Any
) -> Any:
    """The result of `scipy.optimize.<name>(**arguments)`, where status 1 means the deadline.

    `apart` keeps it out of this process, so that a crash is only an error.
    """
    options = arguments["options"] = dict(arguments.get("options", {}))
    options["time_limit"] = min(seconds_left(deadline), SHORT_TRY)
    long_rows = np.square(np.diff(matrix.indptr), dtype=float).sum() / LONG_ROWS
    if long_rows > 20:
        options["presolve"] = False
    result = optimize.OptimizeResult(status=1, x=None)
    if matrix.nnz <= SMALL and long_rows <= 1 and not (_idle or apart):
        # SciPy warns of the options that it passes on. `catch_warnings` is not thread-safe.
        warnings.filterwarnings("ignore", "Unrecognized options detected: .* passed to HiGHS")
        with _quiet():
            result = getattr(optimize, name)(**arguments | {"options": dict(options)})
    if result.status != 1 or time.perf_counter() >= deadline:
        return result
    helper = _take_helper()
    left = min(max(deadline - time.perf_counter(), 0.0), 1e6)
    with killed_after(helper, left) as killed:
        try:
            assert helper.stdin and helper.stdout
            pickle.dump((name, arguments, time.time() + left), helper.stdin)
            helper.stdin.flush()
            result = pickle.load(helper.stdout)
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            if not killed.is_set():
                raise SolverError("HiGHS crashed") from error
    if not killed.is_set():
        _idle.append(helper)
    return result


@cache
def _streams() -> tuple[ctypes.c_void_p, int]:
    """The C library's `stdout` variable, and a stream that leads nowhere."""
    libc = ctypes.CDLL(None)
    libc.fopen.restype = ctypes.c_void_p
    name = "__stdoutp" if sys.platform == "darwin" else "stdout"
    return ctypes.c_void_p.in_dll(libc, name), libc.fopen(os.devnull.encode(), b"w")


@contextmanager
def _quiet() -> Iterator[None]:
    """HiGHS prints stray lines from C. Python does not print through that stream, so loses none."""
    if os.name != "posix":
        yield
        return
    stdout, nowhere = _streams()
    with _lock:
        _streams_before.append(stdout.value)
        stdout.value = nowhere
    try:
        yield
    finally:
        with _lock:
            stdout.value = _streams_before.pop()


def _take_helper() -> subprocess.Popen[bytes]:
    """One that no other thread is using. It ends when its input closes, so also with us."""
    try:
        return _idle.pop()
    except IndexError:
        return subprocess.Popen(
            [sys.executable, "-P", "-c", HELPER],
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": os.pathsep.join(sys.path)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # a Ctrl-C at an idle prompt must not end it
        )


@atexit.register
def _dismiss_helpers() -> None:
    while _idle:
        with _idle.pop() as helper:
            helper.kill()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)
