"""Rows by name: in messages, and for a change of their right-hand side."""

import re
from collections.abc import Iterable
from dataclasses import replace
from difflib import get_close_matches
from numbers import Real

import numpy as np

from .arrays import Array
from .errors import InputError, expect
from .problem import Bilevel, Rows

MOST_LISTED = 10  # names in one message
MAX_LIMIT = 1e15  # as for a coefficient


def names_of(rows: Rows) -> Array:
    """Rows with no names, as a dataset's are, go by their positions."""
    if rows.names is None:
        return np.array([f"r{i}" for i in range(len(rows))], object)
    return rows.names


def listed(names: Iterable[str]) -> str:
    found = list(dict.fromkeys(names))
    rest = f" and {len(found) - MOST_LISTED:,} more" * (len(found) > MOST_LISTED)
    return ", ".join(found[:MOST_LISTED]) + rest


def breaches(rows: Rows, chosen: Array, x: Array, y: Array) -> str:
    """Such as "row budget by 3", for the `chosen` rows."""
    excess, names = (rows.on_x @ x + rows.on_y @ y - rows.limit)[chosen], names_of(rows)[chosen]
    each = (f"{name} by {amount:.6g}" for name, amount in zip(names, excess, strict=True))
    return f"row{'s' * (len(names) > 1)} {listed(each)}"


def pulp_name(name: str) -> str:
    """What PuLP makes of a row's name."""
    return re.sub(r"[-+\[\] ]", "_", name)


def with_limit(problem: Bilevel, name: str, value: float) -> Bilevel:
    expect("the row's name", name, str)
    expect("the limit", value, Real)
    if not abs(value) <= MAX_LIMIT:
        raise InputError(f"the limit must be a number of at most {MAX_LIMIT:g} in size")
    levels = {"leader": problem.leader, "follower": problem.follower}
    for spelling in (name, pulp_name(name)):
        for level, rows in levels.items():
            if rows.names is not None and (chosen := rows.names == spelling).any():
                return replace(problem, **{level: _with_limit(rows, chosen, value)})  # type: ignore[arg-type]
    known = [str(each) for rows in levels.values() if rows.names is not None for each in rows.names]
    hint = "".join(f"; did you mean {near!r}?" for near in get_close_matches(name, known, 1))
    raise InputError(f"the problem has no row named {name!r}{hint}")


def _with_limit(rows: Rows, chosen: Array, value: float) -> Rows:
    sign = np.ones(len(rows)) if rows.negated is None else 1.0 - 2 * rows.negated
    if np.ptp((sign * rows.limit)[chosen]):
        raise InputError(f"row {names_of(rows)[chosen][0]} is a range, so it has two limits")
    return replace(rows, limit=np.where(chosen, sign * value + 0.0, rows.limit))
