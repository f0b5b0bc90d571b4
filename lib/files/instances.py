"""Find and read instance files."""

import errno
import gzip
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.problem import Bilevel
from .auxfile import parse_aux
from .build import check_size, from_interdiction
from .mps import combine, parse_mps

MAX_CHARACTERS = 64_000_000
INSTANCE_NAME = re.compile(r"([^.].*)\.(ki|mps)(\.gz)?", re.IGNORECASE)
KI_LINES = ("number of items", "capacity", "budget", "weights", "costs", "profits")


def find_instances(paths: Sequence[str]) -> list[str]:
    """Replace each folder by the instances in it and below it. An empty one stays, and fails."""
    found = []
    for path in paths:
        inside = [
            os.path.join(folder, name)
            for folder, _, names in os.walk(path)
            for name in names
            if INSTANCE_NAME.fullmatch(name)
        ]
        found += sorted(inside) or [path]
    return found


def read(path: str | Path, aux: str | Path | None = None) -> Bilevel:
    """Read a `.ki` file, or an MPS file (plain or gzipped) with its AUX file."""
    with blaming(path):
        if Path(path).is_dir():
            raise InputError("this folder holds no .ki, .mps or .mps.gz file")
        text = read_text(path)
        name = INSTANCE_NAME.fullmatch(Path(path).name)
        if name is None:
            raise InputError("not an instance: expected a .ki, .mps or .mps.gz file")
        if name[2].lower() == "ki":
            return parse_ki(text)
        arrays, scan = parse_mps(text)
        aux = aux or _paired_aux(Path(path).parent, name[1])
        with blaming(aux):
            names = scan.columns.keys() | scan.rows.keys()
            return combine(arrays, scan, parse_aux(read_text(aux), names))


@contextmanager
def blaming(path: str | Path) -> Iterator[None]:
    """Put the file's name in front of whatever is wrong with it."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):  # no fault of the file's
            raise
        raise InputError(f"{path}: {error.strerror or error}") from error
    except (InputError, EOFError, zlib.error) as error:
        raise InputError(f"{path}: {error}") from error


def read_text(path: str | Path) -> str:
    opener = gzip.open if str(path).lower().endswith(".gz") else open
    with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
        text = str(file.read(MAX_CHARACTERS + 1))
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"the file exceeds the limit of {MAX_CHARACTERS:,} characters")
    if "\0" in text:
        raise InputError("not UTF-8 text; save it as UTF-8")
    return text


def _paired_aux(folder: Path, stem: str) -> Path:
    for suffix in ("aux", "txt"):
        for letters in product(*zip(suffix, suffix.upper(), strict=True)):
            if (file := folder / f"{stem}.{''.join(letters)}").exists():
                return file
    raise InputError(f"found neither {stem}.aux nor {stem}.txt beside it; name one with --aux")


def parse_ki(text: str) -> Bilevel:
    """Six lines: n, capacity, budget, weights, costs, profits. Later lines are metadata."""
    lines = [(number, line.split()) for number, line in enumerate(text.splitlines(), 1)]
    lines = [(number, words) for number, words in lines if words]
    if len(lines) < len(KI_LINES):
        raise InputError(f"truncated: the file ends before the {KI_LINES[len(lines)]}")
    fields: list[np.ndarray] = []
    for what, (number, words) in zip(KI_LINES, lines, strict=False):
        where = f"line {number} ({what})"
        try:
            values = np.array(words, float)
        except ValueError as error:
            raise InputError(f"{where}: {error}; use spaces and decimal points") from error
        expected = 1 if len(fields) < 3 else int(fields[0][0])
        if len(values) != expected:
            raise InputError(f"{where}: expected a count of {expected}, found {len(values)} values")
        wrong = ~np.isfinite(values) | (values < 0)
        if wrong.any():
            raise InputError(f"{where}: {values[wrong][0]:g} is not a finite, non-negative number")
        if not fields:
            if values[0] < 1 or values[0] % 1:
                raise InputError(f"{where}: {words[0]} is not a positive whole number")
            check_size(2 * int(values[0]))
        fields.append(values)
    _, capacity, budget, weight, cost, profit = fields
    return from_interdiction(profit, weight, capacity, cost, float(budget[0]))
