"""A solver's model, kept between runs on one matrix so that each starts from the last basis."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any
from uuid import UUID, uuid4
from weakref import WeakValueDictionary

_threads = WeakValueDictionary[tuple[int, int], ThreadPoolExecutor]()


class WarmStart:
    def __init__(self) -> None:
        self.key = uuid4()
        self.model: Any = None
        self.integer = b""  # the columns that are integer in that model
        self.vectors: list[Any] = []  # its costs, bounds and sides
        self.thread: ThreadPoolExecutor | None = None

    def call(self, function: Callable[[], object]) -> None:
        """In a thread that the user's own runs never see, and that ends with the last warm start.

        HiGHS keeps a pool of workers for each thread that calls it, and refuses to resize one.
        A new thread for each run would take as long as a warm LP.
        """
        caller = os.getpid(), threading.get_ident()
        self.thread = _threads.setdefault(caller, ThreadPoolExecutor(1))
        self.thread.submit(function).result()

    def __reduce__(self) -> tuple[Any, ...]:
        """A solver's model cannot be pickled, so another process keeps one of its own."""
        return _in_this_process, (self.key,)


@lru_cache(maxsize=4)  # most solves have two; more would only hold memory
def _in_this_process(key: UUID) -> WarmStart:
    return WarmStart()
