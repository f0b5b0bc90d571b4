"""Ctrl-C, SIGTERM and SIGHUP as one request to stop, which each block answers in its own way.

Only our commands and workers call `catch`. In a user's program, the signals stay as they are.
"""

import _thread
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

NAMES = "SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK"  # no system has them all
SIGNALS = [getattr(signal, name) for name in NAMES if hasattr(signal, name)]
REPEAT_SECONDS = 5.0  # a signal this soon after another is the same request


def do_nothing() -> None:
    pass


def unwind() -> None:
    raise KeyboardInterrupt


_response = ContextVar[Callable[[], None]]("response", default=do_nothing)


def catch() -> None:
    """From now on, a signal has no effect but the response that `responding` has set."""
    for number in SIGNALS:
        # What `nohup` has us ignore stays ignored. `interrupt_main_thread` needs SIGTERM.
        if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda *_: _response.get()())
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_UNBLOCK, SIGNALS)


def block() -> None:
    """Keep the signals from this thread, and from each process that it starts until `catch`."""
    if hasattr(signal, "pthread_sigmask"):
        signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)


def ignore() -> None:
    """For the exit, in which Python would give a caught signal its fatal default back."""
    for number in SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def responding(action: Callable[[], object]) -> AbstractContextManager[object]:
    """Answer a request with `action`, from now until the end of the `with` block, if any.

    Repeats are dropped, so that a second Ctrl-C cannot spoil the saving that the first began.
    """
    last = float("-inf")

    def respond() -> None:
        nonlocal last
        if time.monotonic() > last + REPEAT_SECONDS:
            last = time.monotonic()
            action()

    return _response.set(respond)


@contextmanager
def deferred() -> Iterator[None]:
    """A request that comes during the block is answered after it."""
    requests = []
    try:
        with responding(lambda: requests.append(True)):
            yield
    finally:
        if requests:
            _response.get()()


def interrupt_main_thread() -> None:
    """A real signal also ends a wait for a solver. On Windows, Ctrl-C ends the solver itself."""
    if hasattr(signal, "pthread_kill"):
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    else:
        _thread.interrupt_main(signal.SIGTERM)
