"""Run tasks in order on all cores, one thread each, and leave none running after an interrupt."""

import ctypes
import multiprocessing
import os
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from itertools import islice
from multiprocessing.connection import Connection, wait
from typing import Any, TextIO, TypeVar

from tqdm import tqdm

Task = TypeVar("Task")
Result = TypeVar("Result")
IN_FLIGHT = 256  # chunks; bounds the memory held by waiting tasks
BLAS_CONTROLS = (  # to get and to set the count: in NumPy's wheels, other OpenBLAS builds, and MKL
    ("scipy_openblas_get_num_threads64_", "scipy_openblas_set_num_threads64_"),
    ("openblas_get_num_threads", "openblas_set_num_threads"),
    ("MKL_Get_Max_Threads", "MKL_Set_Num_Threads"),
)
_lock = threading.Lock()
_counts_before: list[int] = []


class _Stopped(BaseException):
    """Unwinds a worker, so that its CBC process is killed and its files are removed."""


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
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def workers(jobs: int, relay: bool = False) -> Iterator[Executor | None]:
    """A pool of processes; None for one job, which then runs in this process.

    With `relay`, the first Ctrl-C is raised in the running tasks, and here once the block ends.
    """
    if jobs <= 1:
        yield None
        return
    others, (line, sender) = set(multiprocessing.active_children()), multiprocessing.Pipe(False)
    # Forking is unsafe once HiGHS or BLAS has started threads.
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), _start_worker, (line,))

    def pass_on(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sender.send(None)

    handler = signal.signal(signal.SIGINT, pass_on) if relay else None
    try:
        yield pool
        if line.poll():
            raise KeyboardInterrupt
    except BaseException as error:
        own = set(multiprocessing.active_children()) - others
        for process in own:
            process.terminate()
        for process in own:  # one that is deep inside HiGHS cannot handle the signal
            process.join(0.2)
            process.kill()
        if line.poll():  # a worker that was still starting has died of it
            raise KeyboardInterrupt from error
        raise
    finally:
        pool.shutdown(cancel_futures=True)
        if relay:
            signal.signal(signal.SIGINT, handler)


@dataclass
class _Worker:
    """What this process is doing, if it is one."""

    busy: bool = False
    interrupted: bool = False
    log: TextIO | None = None


_worker = _Worker()


def tell(line: str) -> None:
    """Write to standard error, also from a worker."""
    print(line, file=_worker.log or sys.stderr, flush=True)


def _start_worker(line: Connection) -> None:
    def stop(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        raise _Stopped

    def interrupt(*_: object) -> None:
        if _worker.interrupted and _worker.busy:
            _worker.busy = False
            raise KeyboardInterrupt

    def follow_parent() -> None:
        parent, main = multiprocessing.parent_process(), threading.main_thread().ident
        assert parent is not None and main is not None
        if line in wait([line, parent.sentinel]):
            _worker.interrupted = True
            signal.pthread_kill(main, signal.SIGINT)
        parent.join()
        os.kill(os.getpid(), signal.SIGTERM)

    signal.signal(signal.SIGINT, interrupt)
    signal.signal(signal.SIGTERM, stop)
    threading.Thread(target=follow_parent, daemon=True).start()
    _worker.log = os.fdopen(os.dup(2), "w", errors="backslashreplace")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # errors reach the parent as exceptions


def _run_chunk[Task, Result](function: Callable[[Task], Result], tasks: list[Task]) -> list[Result]:
    try:
        _worker.busy = True
        if _worker.interrupted:
            raise KeyboardInterrupt
        with one_blas_thread():
            return [function(task) for task in tasks]
    except _Stopped:
        os._exit(1)
    finally:
        _worker.busy = False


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
    tasks = iter(tasks)
    while part := list(islice(tasks, chunk)):
        pending.append(executor.submit(_run_chunk, function, part))
        while pending and (len(pending) >= IN_FLIGHT or pending[0].done()):
            yield from pending.popleft().result()
    while pending:
        yield from pending.popleft().result()


def progress_bar(items: Iterable[Any], what: str, total: int, done: int = 0) -> Any:
    interval = 0.1 if sys.stderr.isatty() else 10.0
    return tqdm(items, what, total, leave=False, mininterval=interval, initial=done)
