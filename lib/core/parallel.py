"""Run tasks in order on all cores, with one thread each."""

import ctypes
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from importlib import import_module
from itertools import batched
from typing import Any
lazy from concurrent.futures import Executor, Future
lazy from multiprocessing import current_process

lazy from tqdm import tqdm

from .console import MESSAGES, is_terminal
lazy from .workers import Pool

IN_FLIGHT = 256  # chunks; bounds the memory held by waiting tasks
BLAS_CONTROLS = (  # to get and to set the count: in NumPy's wheels, other OpenBLAS builds, and MKL
    ("scipy_openblas_get_num_threads64_", "scipy_openblas_set_num_threads64_"),
    ("openblas_get_num_threads", "openblas_set_num_threads"),
    ("MKL_Get_Max_Threads", "MKL_Set_Num_Threads"),
)
_lock = threading.Lock()
_counts_before: list[int] = []


@cache
def blas_controls() -> tuple[Any, Any]:
    """A library's symbols include those of the libraries that it links."""
    numpy = ctypes.CDLL(import_module("numpy._core._multiarray_umath").__file__)
    for getter, setter in BLAS_CONTROLS:
        if hasattr(numpy, getter):
            return numpy[getter], numpy[setter]
    return lambda: 1, lambda count: None


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """On our narrow arrays more threads are slower, and they change the rounding.

    The caller's own count returns once the last of any nested or parallel blocks ends.
    """
    get_count, set_count = blas_controls()
    with _lock:
        _counts_before.append(get_count())
        set_count(1)
    try:
        yield
    finally:
        with _lock:
            set_count(_counts_before.pop())


def all_cores() -> int:
    return os.process_cpu_count() or 1


def workers(jobs: int, isolate: bool = False) -> AbstractContextManager[Pool | None]:
    """A pool of processes, or None where the work is to run in this one.

    That is so for one job, unless we `isolate` it to survive its crash. It is also so in a
    daemonic process, such as a worker of the user's own pool, which may not start others.
    """
    if (jobs <= 1 and not isolate) or current_process().daemon:
        return nullcontext()
    return Pool(jobs)


def _run_chunk[Task, Result](
    function: Callable[[Task], Result], tasks: Iterable[Task]
) -> list[Result]:
    with one_blas_thread():
        return [function(task) for task in tasks]


def ordered_map[Task, Result](
    function: Callable[[Task], Result],
    tasks: Iterable[Task],
    executor: Executor | None,
    chunk: int = 1,
) -> Iterator[Result]:
    if executor is None:
        yield from map(function, tasks)
        return
    pending: deque[Future[list[Result]]] = deque()
    for part in batched(tasks, chunk, strict=False):
        pending.append(executor.submit(_run_chunk, function, part))
        while pending and (len(pending) >= IN_FLIGHT or pending[0].done()):
            yield from pending.popleft().result()
    while pending:
        yield from pending.popleft().result()


def progress_bar(items: Iterable[Any], what: str, total: int, done: int = 0) -> Any:
    watched = is_terminal(sys.stderr)
    return tqdm(
        items,
        what,
        total,
        leave=False,
        file=MESSAGES,
        mininterval=0.1 if watched else 10.0,
        initial=done,
        dynamic_ncols=watched,
    )
