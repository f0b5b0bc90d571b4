"""Run an external solver so that it never outlives its deadline, or this process's interrupt."""

import os
import shutil
import subprocess
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ..core import interrupts
from ..core.errors import OutOfTime, SolverError

GRACE = 0.3  # seconds past its own limit, after which a solver is killed


def find_program(setting: str, default: str) -> str | None:
    """The executable that the environment variable names, or else `default`."""
    found = shutil.which(os.environ.get(setting) or default)
    return found and os.path.abspath(found)


def kill(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    with suppress(OSError), process:  # closes its pipes, and waits for it
        pass


@contextmanager
def killed_after(process: subprocess.Popen[bytes], seconds: float) -> Iterator[threading.Event]:
    """Kill the process if the block fails or overruns. The event says that it was killed."""
    killed = threading.Event()

    def stop() -> None:
        killed.set()
        process.kill()

    timer = threading.Timer(seconds + GRACE, stop)  # wait(timeout) would poll, and add its delay
    try:
        timer.start()
        yield killed
    except BaseException:
        stop()
        raise
    finally:
        timer.cancel()
        if killed.is_set():
            kill(process)


def _start(name: str, command: list[str], log: Path) -> subprocess.Popen[bytes]:
    with open(log, "wb") as output:
        try:
            return subprocess.Popen(
                command,
                cwd=log.parent,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # its thread pool is slow to start
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        except OSError as error:
            raise SolverError(f"{name} could not be started: {error.strerror}") from error


def run_program(name: str, command: list[str], folder: str, seconds: float) -> str:
    """Return what it printed. It works inside `folder`, so no path with spaces reaches it."""
    log = Path(folder, "log")
    with ExitStack() as stack:
        with interrupts.deferred():  # one between these two lines would leave it running
            process = _start(name, command, log)
            killed = stack.enter_context(killed_after(process, seconds))
        process.wait()
    if killed.is_set():
        raise OutOfTime
    printed = log.read_text(errors="replace")
    if process.returncode != 0:
        last = printed.strip().rpartition("\n")[2].strip() or "no output"
        raise SolverError(f"{name} crashed with exit status {process.returncode}: {last}")
    return printed
