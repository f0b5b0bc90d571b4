"""Worker processes that fail one at a time, stop on request, and never outlive their parent.

`ProcessPoolExecutor` fails every task when one worker dies, cannot interrupt a task without losing
its result, and takes at most 61 workers on Windows. Here each thread of a thread pool hands its
tasks to a process of its own.
"""

import multiprocessing
import pickle
import threading
import time
import traceback
import warnings
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from . import interrupts
from .console import fill_closed_streams
from .errors import SolverError, describe

# A fork is unsafe once HiGHS or BLAS has threads. The fork server is shared with the user's
# program, keeps the environment of its first use, and cannot start with a Path in sys.path.
CONTEXT = multiprocessing.get_context("spawn")
GRACE = 2.0  # seconds in which a worker can kill its solver and remove its files


class Pool(Executor):
    def __init__(self, size: int) -> None:
        fill_closed_streams()
        self.threads = ThreadPoolExecutor(size, initializer=interrupts.block)
        self.workers: dict[int, tuple[BaseProcess, Connection]] = {}  # by thread
        self.lock = threading.Lock()  # processes cannot be started and awaited side by side
        # Nothing is ever read from this pipe, so all see it become ready, as it does if we die.
        self.alarm, self.alarm_sender = CONTEXT.Pipe(duplex=False)
        self.interrupted = False

    def submit[**P, T](
        self, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
    ) -> Future[T]:
        return self.threads.submit(self._delegate, partial(function, *args, **kwargs))

    def interrupt(self) -> None:
        """Raise KeyboardInterrupt in the running tasks, and start no other. Safe in a handler."""
        if not self.interrupted:
            self.interrupted = True
            self.alarm_sender.send(None)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        """End all work, finished or not."""
        self.interrupt()
        deadline = time.monotonic() + GRACE
        with self.lock:
            for process, _ in self.workers.values():
                _reap(process, deadline - time.monotonic())
        self.threads.shutdown(cancel_futures=True)
        for _, line in self.workers.values():
            line.close()
        self.alarm.close()
        self.alarm_sender.close()

    def _own_worker(self) -> tuple[BaseProcess, Connection]:
        """This thread's, or a new one if that has died."""
        thread = threading.get_ident()
        with self.lock:
            if self.interrupted:
                raise CancelledError
            if thread not in self.workers or not self.workers[thread][0].is_alive():
                line, far_end = CONTEXT.Pipe()
                with far_end:
                    process = CONTEXT.Process(target=_serve, args=(far_end, self.alarm))
                    process.start()
                self.workers[thread] = process, line
            return self.workers[thread]

    def _delegate[T](self, task: Callable[[], T]) -> T:
        process, line = self._own_worker()
        try:
            line.send(task)
            answer = line.recv_bytes()
        except EOFError, OSError:
            if self.interrupted:  # it left without taking the task
                raise CancelledError from None
            with self.lock:
                _reap(process, GRACE)
            cause = f"a worker process died with exit status {process.exitcode}"
            raise BrokenExecutor(cause) from None
        value: T
        value, error = pickle.loads(answer)
        if error is not None:
            raise error
        return value


def _reap(process: BaseProcess, seconds: float) -> None:
    """Give it so long to end by itself. One that is deep inside a solver hears no signal."""
    process.join(max(seconds, 0))
    process.kill()
    process.join()


def _serve(line: Connection, alarm: Connection) -> None:
    """A worker's life. A signal interrupts the task at hand, and between tasks does nothing."""

    def listen() -> None:
        wait([alarm])
        interrupts.interrupt_main_thread()

    interrupts.catch()
    threading.Thread(target=listen, daemon=True).start()
    with suppress(EOFError, OSError):  # the parent has died
        while alarm not in wait([line, alarm]):
            line.send_bytes(_answer(line.recv_bytes(), alarm))


def _answer(task: bytes, alarm: Connection) -> bytes:
    """The task's value and its error, of which one is None."""
    try:
        function = _unpickled(task)
        with interrupts.responding(interrupts.unwind):
            if wait([alarm], 0):  # it came while the task was on its way
                raise KeyboardInterrupt
            value = function()
        return pickle.dumps((value, None))
    except BaseException as error:
        with warnings.catch_warnings(action="ignore"):  # Python warns about a worker's __main__
            error.add_note(f"In a worker process:\n{traceback.format_exc()}")
        try:
            pickle.loads(answer := pickle.dumps((None, error)))
        except Exception:  # not every exception survives the trip
            answer = pickle.dumps((None, SolverError(describe(error))))
        return answer


def _unpickled(task: bytes) -> Any:
    try:
        return pickle.loads(task)
    except (AttributeError, ImportError) as error:  # it names what only the parent has
        raise pickle.UnpicklingError(str(error)) from error
