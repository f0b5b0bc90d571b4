"""Python processes in which a solver runs, so that it can be killed, and its crash survived."""

import atexit
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from .programs import kill

type Process = subprocess.Popen[bytes]


class HelperPool:
    """Idle helpers are kept, as a new one takes a while to import its solver.

    A helper talks through its standard input and output. It must end when its input closes, and
    so also with this process.
    """

    def __init__(self, *arguments: str) -> None:
        self.arguments, self.idle = arguments, list[Process]()
        atexit.register(self._dismiss)
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.idle.clear)

    def take(self) -> Process:
        """One that no other thread is using. Append it to `idle` when it is free again."""
        with suppress(IndexError):
            while (process := self.idle.pop()).poll() is not None:
                kill(process)
            return process
        path = os.pathsep.join(map(str, [*sys.path, Path(__file__).parents[2]]))
        return subprocess.Popen(
            [sys.executable, "-P", *self.arguments],
            env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "PYTHONPATH": path},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # a Ctrl-C at an idle prompt must not end it
        )

    def _dismiss(self) -> None:
        while self.idle:
            kill(self.idle.pop())
