"""Write a problem as MPS + AUX in the forms that MibS reads."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import batched, compress, pairwise
from pathlib import Path

import numpy as np
from scipy import sparse

from ..bilevel.interdiction import Interdiction
from ..bilevel.structure import Structure
from ..core.arrays import Array, Sparse
from ..core.errors import InputError, expect
from ..core.problem import Bilevel, Rows, Variables
from .build import distinct
from .mps_scan import (
    ALIAS_NOTE,
    FOLLOWER_NOTE,
    LEADER_NOTE,
    MAXIMUM_NOTE,
    NEGATED_NOTE,
    PRODUCTS,
    ROW_NOTE,
)
from .store import replacing

# Blanks, control characters, halves of a character, and the marks that start a comment
NOT_IN_A_WORD = re.compile(r"[\s\x00-\x1f\ud800-\udfff]|^[*$]")
MAX_NAME = 150  # bytes; MibS takes 159, and an alias may need a suffix
MAX_NOTE = 150  # characters of a name in one comment; MibS takes lines of 879 bytes


@dataclass(frozen=True)
class _Constraints:
    """Rows as the MPS file has them."""

    names: Array
    kinds: Array  # L or E
    matrix: Sparse
    limit: Array


def shorthand(problem: Bilevel) -> Interdiction | None:
    """The interdiction, if the shorthand dialect says exactly the same, column for column."""
    structure = Structure(problem)
    found = structure.interdiction
    if not found or problem.f.any() or not structure.budget.alone or len(problem.leader) != 1:
        return None
    return found if np.array_equal(found.blocker, np.arange(len(problem.x))) else None


def write(problem: Bilevel, path: str | Path) -> None:
    """Write `path` (.mps) and the .aux file beside it. Spaces in names become underscores.

    MibS ignores OBJSENSE, so a maximum is written as the minimum of its negative, and a comment
    says so. Comments also keep the names for which MibS's form of the file has no place.
    """
    expect("the problem", problem, Bilevel)
    problem, path = problem.frozen(), Path(path)
    if path.suffix.lower() != ".mps":
        raise InputError(f"{path}: the name must end in .mps")
    follower = shorthand(problem)  # MibS uses its interdiction cuts only in this dialect
    mps, rows, tail = _in_full(problem) if follower is None else _in_shorthand(problem, follower)
    notes = [MAXIMUM_NOTE] * (problem.sense < 0)
    notes += [FOLLOWER_NOTE] * bool(np.all(problem.stated.sense > 0))
    n, m = len(problem.x), len(problem.y)
    aux = [f"N {m}", f"M {len(rows)}", *(f"LC {n + j}" for j in range(m))]
    aux += [*(f"LR {i}" for i in rows), *(f"LO {_number(-q)}" for q in problem.q), "OS 1", *tail]
    with replacing(path) as mps_file, replacing(path.with_suffix(".aux")) as aux_file:
        mps_file.write_text("\n".join([*notes, *mps, ""]), "utf-8")
        aux_file.write_text("\n".join(aux) + "\n")


def _in_full(problem: Bilevel) -> tuple[list[str], range, list[str]]:
    """The MPS file's lines, the positions of the follower's rows, and the AUX file's last lines."""
    levels = problem.leader, problem.follower
    leader_kinds, follower_kinds = (_row_kinds(level) for level in levels)
    kinds = np.concatenate([leader_kinds, follower_kinds])
    kept = kinds != ""
    matrix = sparse.vstack([level.matrix for level in levels], format="csr")[kept]
    limit = np.concatenate([level.limit for level in levels])[kept]
    names, row_names, notes = _names(problem, kept)
    rows = _Constraints(row_names, kinds[kept], matrix, limit)
    cost, offset = np.append(problem.f, problem.g), problem.sense * problem.offset
    positions = range(np.count_nonzero(leader_kinds != ""), len(limit))
    lines = _mps(names, problem.variables, cost, offset, rows)
    after_rows = lines.index("COLUMNS")
    lines[after_rows:after_rows] = _products(problem, names)
    return notes + lines, positions, []


def _products(problem: Bilevel, names: Array) -> list[str]:
    """No other reader knows this section. Each stops at it after ROWS, but some skip it before."""
    if (products := problem.products) is None:
        return []
    n = len(problem.x)
    triples = names[np.array([n + products.column, products.leader, n + products.factor])]
    return [PRODUCTS, *(f" {' '.join(triple)}" for triple in triples.T)]


def _in_shorthand(problem: Bilevel, follower: Interdiction) -> tuple[list[str], range, list[str]]:
    """As `_in_full`. An equality stays two rows: here MibS miscounts the halves of an E row."""
    n, own = len(problem.x), problem.follower
    names, row_names, notes = _names(problem, np.ones(1 + len(own), bool))
    blocking = row_names[1:][own.has_x][np.argsort(own.on_x.indices)]
    notes += [f"{LEADER_NOTE} {name}" for name in names[:n]]
    notes += [f"{ROW_NOTE} {name}" for name in (row_names[0], *blocking)]
    kinds = np.full(len(follower.capacity), "L")
    rows = _Constraints(row_names[1:][~own.has_x], kinds, follower.use, follower.capacity)
    y = Variables(problem.y.lower, follower.upper, problem.y.integer)
    mps = _mps(names[n:], y, -problem.g, -problem.sense * problem.offset, rows)
    budget = Structure(problem).budget
    tail = [f"IC {_number(cost)}" for cost in budget.cost]
    tail.append(f"IB {_number(budget.limit)}")
    return notes + mps, range(1, len(own) + 1), tail


def _row_kinds(rows: Rows) -> Array:
    """L for an inequality; E for the first half of an equality, and "" for its second half.

    The halves are compared in full, because an edit may have changed one of them.
    """
    kinds, matrix = np.full(len(rows), "L"), rows.matrix.sorted_indices()
    unpaired: dict[object, list[int]] = {}
    for i, (start, end) in enumerate(pairwise(matrix.indptr)):
        name = None if rows.names is None else rows.names[i]
        columns = matrix.indices[start:end].tobytes()
        numbers = np.append(matrix.data[start:end], rows.limit[i])
        if opposite := unpaired.get((name, columns, tuple(-numbers))):
            kinds[opposite.pop(0)], kinds[i] = "E", ""
        else:
            unpaired.setdefault((name, columns, tuple(numbers)), []).append(i)
    return kinds


def _names(problem: Bilevel, kept: Array) -> tuple[Array, Array, list[str]]:
    """The names in the file of the columns and of the kept rows, and notes on them."""
    given = np.concatenate(
        [
            np.full(len(level), None) if level.names is None else level.names
            for level in (problem.leader, problem.follower)
        ]
    )
    columns = _words(problem.x_names + problem.y_names)
    rows = _words(name or f"r{i}" for i, name in enumerate(given[kept]))
    # The names that need no alias come first, so that no alias displaces one.
    originals = sorted(dict.fromkeys(columns + rows), key=lambda name: _for_mibs(name) != name)
    alias = dict(zip(originals, distinct(map(_for_mibs, originals)), strict=True))
    notes = [
        f"{ALIAS_NOTE} {alias[name]} {''.join(piece)}"
        for name in originals
        if alias[name] != name
        for piece in batched(name, MAX_NOTE, strict=False)
    ]
    negated = np.concatenate(
        [
            np.zeros(len(level), bool) if level.negated is None else level.negated
            for level in (problem.leader, problem.follower)
        ]
    )
    notes += [f"{NEGATED_NOTE} {alias[name]}" for name in compress(rows, negated[kept])]
    columns_in_file = np.array([alias[name] for name in columns], object)
    return columns_in_file, np.array([alias[name] for name in rows], object), notes


def _words(names: Iterable[str]) -> tuple[str, ...]:
    return distinct(NOT_IN_A_WORD.sub("_", name) for name in names)


def _for_mibs(name: str) -> str:
    """Its reader joins a lone sign to the next word, and overruns its buffer on a long name."""
    if name in ("+", "-") or name.upper().startswith("'MARKER'"):
        name = f"_{name}"
    return name.encode()[:MAX_NAME].decode(errors="ignore")


def _number(value: float) -> str:
    return repr(float(value) + 0.0).removesuffix(".0")


def _mps(
    names: Array, columns: Variables, cost: Array, offset: float, rows: _Constraints
) -> list[str]:
    objective = distinct([*rows.names, "obj"])[-1]
    lines = ["NAME bilevel FREE", "ROWS", f" N {objective}"]
    lines += [f" {kind} {name}" for kind, name in zip(rows.kinds, rows.names, strict=True)]
    lines.append("COLUMNS")
    matrix = sparse.csc_array(rows.matrix)
    for j, name in enumerate(names):
        span = slice(*matrix.indptr[j : j + 2])
        entries = zip(rows.names[matrix.indices[span]], matrix.data[span], strict=True)
        column = [f" {name} {objective} {_number(cost[j])}"]
        column += [f" {name} {row} {_number(value)}" for row, value in entries]
        if columns.integer[j]:
            column = [" M 'MARKER' 'INTORG'", *column, " M 'MARKER' 'INTEND'"]
        lines += column
    lines.append("RHS")
    lines += [f" rhs {row} {_number(b)}" for row, b in zip(rows.names, rows.limit, strict=True)]
    if offset:
        lines.append(f" rhs {objective} {_number(-offset)}")
    lines.append("BOUNDS")
    for name, lower, upper in zip(names, columns.lower, columns.upper, strict=True):
        lines.append(f" LO bnd {name} {_number(lower)}" if lower > -np.inf else f" MI bnd {name}")
        lines.append(f" UP bnd {name} {_number(min(upper, 1e30))}")
    return [*lines, "ENDATA"]
