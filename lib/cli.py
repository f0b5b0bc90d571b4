"""What the stage scripts share on the command line, and the installed `graph4bilo` command."""

import argparse
import io
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import NoReturn
lazy import shlex

from . import __version__
from .core import interrupts
from .core.console import UNUSABLE, fill_closed_streams
from .core.console import say as say
from .core.imports import import_sparingly
lazy from .core.errors import FAILURES, InputError, describe
lazy from .core.parallel import all_cores, one_blas_thread

STAGES = frozendict(
    gen_data="label leader decisions, to train a network of your own",
    train="fit the network to those labels",
    embed_solve="solve bilevel problems; this needs no training",
    ablate="run the paper's studies",
    analyze="print the studies' tables, or a model's learning curve",
)
ARTIFACTS = Path("artifacts")
DATA, MODEL, STUDIES = ARTIFACTS / "data.npz", ARTIFACTS / "model.npz", ARTIFACTS / "studies"
VERSION = f"graph4bilo {__version__}"
INSTALLED = __package__ != "lib"
INTERRUPTED_STATUS = 130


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
    return " ".join(quoted(str(word)) for word in [*start, *arguments])


def quoted(word: str) -> str:
    if sys.platform == "win32":  # cmd knows double quotes only, which no path there can hold
        return word if re.fullmatch(r"[\w.:/\\-]+", word) else f'"{word}"'
    return shlex.quote(word)


def begin() -> None:
    """Make this process a command. Call it before the slow imports, which Ctrl-C may cut short."""

    def leave() -> None:
        # Nothing needs saving yet, and an import can swallow or disguise a KeyboardInterrupt.
        say("interrupted")
        os._exit(INTERRUPTED_STATUS)

    interrupts.responding(leave)
    interrupts.catch()
    fill_closed_streams()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # or it starts threads that `one_blas_thread` idles
    import_sparingly("scipy.sparse.csgraph")


def exit_status(main: Callable[[], int]) -> int:
    """2 for bad input and 1 for other failures, each told in one line and with no traceback."""
    try:
        with interrupts.responding(interrupts.unwind), one_blas_thread():
            return main()
    except KeyboardInterrupt:
        say("interrupted")
        return INTERRUPTED_STATUS
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        return 141
    except FAILURES as error:
        say(f"error: {describe(error)}")
        return 2 if isinstance(error, InputError) else 1


def run(main: Callable[[], int]) -> NoReturn:
    """Run a stage in a process that has called `begin`, and exit."""
    interrupts.responding(interrupts.do_nothing)  # for after the stage, when all is decided
    status = exit_status(main)
    interrupts.ignore()
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except UNUSABLE:  # Python would try again as it exits, and change the status
            with suppress(*UNUSABLE):
                stream.close()
    sys.exit(status)


def dispatch() -> NoReturn:
    """`graph4bilo STAGE ...` runs the stage's script, which the wheel carries."""
    begin()
    stage = sys.argv.pop(1) if len(sys.argv) > 1 else ""
    if stage == "--version":
        print(VERSION)
        sys.exit(0)
    if stage not in STAGES:
        asked = stage in ("-h", "--help")
        tell = print if asked else say
        if stage and not asked:
            tell(f"error: there is no command named {stage!r}")
        tell(f"usage: graph4bilo {{{','.join(STAGES)}}} [--help]")
        for name, purpose in STAGES.items():
            tell(f"  {name:<13}{purpose}")
        sys.exit(0 if asked else 2)
    run(import_module(f".stages.{stage}", __package__).main)
