"""Results as lines of a table or of JSON, and the log of a long solve."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields

from ..bilevel.result import Progress, Result, number, percent
from ..core.console import say
from .solution import DECISION_TITLE

ROW = "{:<{width}}  {:<10} {:>14} {:>14} {:>9}  {:<13} {:>14} {:>8} {:>6}"
TITLES = "status", "objective", "bound", "gap", "found by", "network alone", "seconds", "solves"
QUIET_SECONDS = 2.0
MAX_LISTED = 50  # variables of a decision


def table_header(width: int) -> str:
    return ROW.format("instance", *TITLES, width=width)


def table_row(name: str, result: Result | str, width: int) -> str:
    """A string in place of the result is an error's message."""
    if isinstance(result, str):
        return f"{name:<{width}}  error"
    figures = number(result.objective), number(result.bound), percent(result.gap)
    effort = f"{result.seconds:.3f}", result.follower_solves
    sources = result.found_by or "-", number(result.network_objective)
    return ROW.format(name, result.status, *figures, *sources, *effort, width=width)


def decision_lines(result: Result) -> str:
    remarks = [line for remark in result.remarks() for line in ("", remark)]
    lines = [f"  {line}" for line in result.decision(MAX_LISTED)]
    return "\n".join([*remarks, "", DECISION_TITLE, *lines])


def json_row(name: str, result: Result | str) -> str:
    if isinstance(result, str):
        record = dict.fromkeys(field.name for field in fields(Result))
        record |= {"status": "error", "message": result}
    else:
        record = result.to_dict()
    return json.dumps({"instance": name} | record)


@contextmanager
def gain_log(name: str) -> Iterator[Callable[[Progress], None]]:
    """A callback that holds its lines back until the solve has proved to be a long one."""
    waiting, lock, due = list[Progress](), threading.Lock(), threading.Event()

    def log(*gains: Progress) -> None:
        with lock:
            waiting.extend(gains)
            while due.is_set() and waiting:
                say(f"{name}: {waiting.pop(0)}")

    def begin() -> None:
        due.set()
        log()

    timer = threading.Timer(QUIET_SECONDS, begin)
    try:
        timer.start()
        yield log
    finally:
        timer.cancel()
