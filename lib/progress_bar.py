"""Progress on standard error: lively on a terminal, sparse in a log."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def progress_bar(items: Iterable[Any], what: str, total: int, done: int = 0) -> Any:
    interval = 0.1 if sys.stderr.isatty() else 10.0
    return tqdm(items, what, total, leave=False, mininterval=interval, initial=done)
