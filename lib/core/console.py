"""The standard streams, any of which may be missing, closed or failing."""

import os
import sys
from contextlib import suppress
from typing import Any, TextIO

UNUSABLE = AttributeError, ValueError, OSError  # a stream that is None, closed, or failing


class _StandardError:
    """Whatever `sys.stderr` is at the time. A message that it cannot take is dropped."""

    def write(self, text: str) -> None:
        with suppress(*UNUSABLE):
            sys.stderr.write(text)
            sys.stderr.flush()

    def flush(self) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return getattr(sys.stderr, name)


MESSAGES = _StandardError()


def say(message: str) -> None:
    MESSAGES.write(f"{message}\n")


def is_terminal(stream: TextIO) -> bool:
    with suppress(*UNUSABLE):
        return stream.isatty()
    return False


def fill_closed_streams() -> None:
    """Or the next file to be opened would take a closed stream's number, and get its output."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)


def reserve_standard_output() -> TextIO:
    """Return the only way to it. What libraries and workers print then goes to standard error."""
    reserved = os.dup(1)
    os.dup2(2, 1)
    encoding = getattr(sys.stdout, "encoding", None)
    return open(reserved, "w", encoding=encoding, errors="backslashreplace")
