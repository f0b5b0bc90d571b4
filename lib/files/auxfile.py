"""Parse the five dialects of the AUX file, which names the follower's part of an MPS file."""

import math
import re
from collections.abc import Set
from dataclasses import dataclass, field

from ..core.errors import InputError

# MibS, its manual and other writers spell the row keywords with CONSTRS, CONSTR or CONSTS.
ROW_SPELLINGS = re.compile(r"CONSTRS?|CONSTS")
ALIASES = {"@NUMVARS": "N", "@NUMROWS": "M", "@OBJSENSE": "OS"}
SENSES = {1: False, "MIN": False, -1: True, "MAX": True}
COMMENT_MARKS = ("#", "*", "//", "%")
FREE_TEXT = re.compile(r"^@(NAME|MPS|LP)\b\s*(?![NM]\s+\d)[^@\s].*$", re.M | re.I)


@dataclass
class Aux:
    columns: list[str] = field(default_factory=list)
    rows: list[str] = field(default_factory=list)
    objective: list[float] = field(default_factory=list)
    maximise: bool = False
    by_name: bool = False
    costs: list[float] = field(default_factory=list)  # interdiction shorthand only
    budget: float | None = None


def finite(word: str, what: str = "") -> float:
    try:
        value = float(word)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"{what}: {word!r} is not a finite number".removeprefix(": "))
    return value


def whole(word: str) -> int | None:
    """Also from 2.0 or 2e0, as pandas and NumPy save an index."""
    try:
        value = float(word)
    except ValueError:
        return None
    return int(value) if value.is_integer() else None


def _without_comment(line: str, names: Set[str]) -> str:
    words = line.split()
    for k, word in enumerate(words):
        if word.startswith(COMMENT_MARKS) and word not in names:
            return " ".join(words[:k])
    return " ".join(words)


def parse_aux(text: str, names: Set[str]) -> Aux:
    """`names` are the MPS file's: a row called `#1` is no comment, and `2.0` no position."""
    aux, counts = Aux(), {}
    text = "\n".join(_without_comment(line, names) for line in text.splitlines())
    words = FREE_TEXT.sub("", text).split()[::-1]

    def take(key: str) -> str:
        if not words:
            raise InputError(f"truncated: the file ends inside {key}")
        return words.pop()

    def in_section() -> bool:
        return bool(words) and not words[-1].startswith("@")

    while words:
        word = words.pop()
        key = ROW_SPELLINGS.sub("ROWS", word.upper())
        key = ALIASES.get(key, key)
        if key in ("N", "M"):
            counts[key] = finite(take(word), word)
        elif key in ("LC", "LR"):
            (aux.columns if key == "LC" else aux.rows).append(take(word))
        elif key in ("LO", "IC"):
            (aux.objective if key == "LO" else aux.costs).append(finite(take(word), word))
        elif key == "IB":
            aux.budget = finite(take(word), word)
        elif key == "OS":
            given = take(word)
            if (sense := whole(given) or given.upper()) not in SENSES:
                raise InputError(f"{word} must be 1, -1, MIN or MAX, not {given!r}")
            aux.maximise = SENSES[sense]
        elif key == "@VARSBEGIN":
            aux.by_name = True
            while in_section() and len(aux.columns) != counts.get("N"):
                aux.columns.append(words.pop())
                aux.objective.append(finite(take(word), f"the cost of {aux.columns[-1]}"))
        elif key == "@ROWSBEGIN":
            while in_section() and len(aux.rows) != counts.get("M"):
                aux.rows.append(words.pop())
        elif key not in ("@VARSEND", "@ROWSEND", "@NAME", "@MPS", "@LP"):
            raise InputError(f"unexpected {word!r}: an unknown keyword, or one value too many")

    listed = [("N", "columns", len(aux.columns)), ("N", "objective values", len(aux.objective))]
    listed.append(("M", "rows", len(aux.rows)))
    if aux.costs or aux.budget is not None:
        listed.append(("N", "IC values", len(aux.costs)))
        if aux.budget is None:
            raise InputError("IC values are given, but the budget IB is missing")
    for key, what, found in listed:
        if key not in counts:
            raise InputError(f"the count {key} of the follower's {what} is missing")
        if counts[key] != found:
            raise InputError(f"{key} is {counts[key]:g}, but {found} {what} are listed")
    aux.by_name |= _are_names(aux.columns + aux.rows, names)
    return aux


def _are_names(words: list[str], names: Set[str]) -> bool:
    if all(re.fullmatch(r"-?\d+", word) for word in words):
        return False
    return names >= set(words) or None in map(whole, words)
