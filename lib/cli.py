"""What the stage scripts share on the command line, and the installed `graph4bilo` command."""

import argparse
import importlib
import io
import os
import shlex
import signal
import sys
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from . import __version__
from .core.errors import FAILURES, InputError, OutOfTime, describe
from .core.parallel import all_cores, one_blas_thread

STAGES = ("gen_data", "train", "embed_solve", "ablate", "analyze")
ARTIFACTS = Path("artifacts")
DATA, MODEL, STUDIES = ARTIFACTS / "data.npz", ARTIFACTS / "model.npz", ARTIFACTS / "studies"
VERSION = f"graph4bilo {__version__}"
INSTALLED = __package__ != "lib"


class Parser(argparse.ArgumentParser):
    def __init__(self, stage: str, description: str | None) -> None:
        raw = argparse.RawDescriptionHelpFormatter
        super().__init__(command(stage), description=description, formatter_class=raw)
        self.add_argument("--version", action="version", version=VERSION)

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")

    def add_aux(self) -> None:
        self.add_argument("--aux", metavar="FILE", help="the AUX file, if it has another stem")

    def add_time_limit(self, what: str, default: float | None = None) -> None:
        self.add_argument("--time-limit", type=positive, default=default, metavar="S", help=what)

    def add_jobs(self) -> None:
        self.add_argument(
            "--jobs", type=whole(1), default=all_cores(), help="processes (default: all cores)"
        )

    def add_seed(self) -> None:
        self.add_argument("--seed", type=whole(0), default=0, help="random seed (default: 0)")


def whole(least: int, most: int = 2**63) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least {least}")
        if int(text) > most:
            raise argparse.ArgumentTypeError(f"{text} exceeds the limit of {most:,}")
        return int(text)

    return parse


def positive(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < float("inf"):
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a positive number")


def share(text: str) -> float:
    with suppress(ValueError):
        if 0 <= (value := float(text.removesuffix("%"))) < float("inf"):
            return value / 100 if text.endswith("%") else value
    raise argparse.ArgumentTypeError(f"{text!r} is not a share, such as 0.01 or 1%")


def command(stage: str, *arguments: str | Path) -> str:
    """How this user would type a stage, quoted for the shell."""
    start = ["graph4bilo", stage] if INSTALLED else ["python", f"{stage}.py"]
    return shlex.join([*start, *map(str, arguments)])


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def run(main: Callable[[], int]) -> NoReturn:
    """Exit with 2 for bad input and 1 for other failures, in one line and with no traceback."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # unwind, so CBC is stopped too
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    try:
        with one_blas_thread():
            sys.exit(main())
    except KeyboardInterrupt:
        say("interrupted")
        sys.exit(130)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os._exit(141)
    except (*FAILURES, BrokenExecutor, OutOfTime) as error:
        with suppress(OSError):
            say(f"error: {describe(error)}")
        with suppress(OSError):  # on a full disk, Python would otherwise try again as it exits
            sys.stdout.close()
        sys.exit(2 if isinstance(error, InputError) else 1)


def dispatch() -> NoReturn:
    """`graph4bilo STAGE ...` runs the stage's script, which the wheel carries."""
    stage = sys.argv.pop(1) if len(sys.argv) > 1 else ""
    if stage == "--version":
        print(VERSION)
        sys.exit(0)
    if stage not in STAGES:
        asked = stage in ("-h", "--help")
        usage = f"usage: graph4bilo {{{','.join(STAGES)}}} [--help]"
        print(usage, file=sys.stdout if asked else sys.stderr)
        sys.exit(0 if asked else 2)
    run(importlib.import_module(f".stages.{stage}", __package__).main)
