"""Write a problem as MPS + AUX in the forms that MibS reads."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import sparse

from ..bilevel.interdiction import Interdicted, follower_of
from ..core.errors import InputError, expect
from ..core.problem import Array, Bilevel, Sparse, Variables
from .build import distinct
from .mps_scan import LEADER_NOTE, MAXIMUM_NOTE
from .store import replacing


def shorthand(problem: Bilevel) -> Interdicted | None:
    """The follower, if the shorthand dialect says exactly the same, column for column."""
    follower = follower_of(problem)
    if (
        not isinstance(follower, Interdicted)
        or problem.f.any()
        or not problem.budget.alone
        or len(problem.leader) != 1
    ):
        return None
    return follower if np.array_equal(follower.blocker, np.arange(len(problem.x))) else None


def write(problem: Bilevel, path: str | Path) -> None:
    """Write `path` (.mps) and the .aux file beside it. Spaces in names become underscores.

    MibS ignores OBJSENSE, so a maximum is written as the minimum of its negative, and a comment
    says so. Comments also name the leader's variables where the shorthand has no columns for them.
    """
    expect("the problem", problem, Bilevel)
    problem, path = problem.copy(), Path(path)
    if path.suffix.lower() != ".mps":
        raise InputError(f"{path}: the name must end in .mps")
    n, m, offset = len(problem.x), len(problem.y), problem.sense * problem.offset
    names = distinct(re.sub(r"\s|^[*$]", "_", name) for name in problem.x_names + problem.y_names)
    notes = [MAXIMUM_NOTE] * (problem.sense < 0)
    if (follower := shorthand(problem)) is not None:  # MibS uses its interdiction cuts only here
        y = Variables(problem.y.lower, follower.upper, problem.y.integer)
        mps = _mps(names[n:], y, -problem.g, -offset, follower.use, follower.capacity)
        notes += [f"{LEADER_NOTE} {name}" for name in names[:n]]
        rows = range(1, len(follower.capacity) + m + 1)
        tail = [f"IC {_number(cost)}" for cost in problem.budget.cost]
        tail.append(f"IB {_number(problem.budget.limit)}")
    else:
        levels = problem.leader, problem.follower
        matrix = sparse.vstack([level.matrix for level in levels])
        limit = np.concatenate([level.limit for level in levels])
        mps = _mps(names, problem.variables, np.append(problem.f, problem.g), offset, matrix, limit)
        rows, tail = range(len(problem.leader), len(limit)), []
    aux = [f"N {m}", f"M {len(rows)}", *(f"LC {n + j}" for j in range(m))]
    aux += [*(f"LR {i}" for i in rows), *(f"LO {_number(-q)}" for q in problem.q), "OS 1", *tail]
    with replacing(path) as mps_file, replacing(path.with_suffix(".aux")) as aux_file:
        mps_file.write_text("\n".join([*notes, *mps, ""]), "utf-8")
        aux_file.write_text("\n".join(aux) + "\n")


def _number(value: float) -> str:
    return repr(float(value) + 0.0).removesuffix(".0")


def _mps(
    names: Sequence[str],
    columns: Variables,
    cost: Array,
    offset: float,
    matrix: Sparse,
    limit: Array,
) -> list[str]:
    lines = ["NAME bilevel FREE", "ROWS", " N obj", *(f" L r{i}" for i in range(len(limit)))]
    lines.append("COLUMNS")
    matrix = sparse.csc_array(matrix)
    for j, name in enumerate(names):
        span = slice(*matrix.indptr[j : j + 2])
        entries = zip(matrix.indices[span], matrix.data[span], strict=True)
        column = [f" {name} obj {_number(cost[j])}"]
        column += [f" {name} r{i} {_number(value)}" for i, value in entries]
        if columns.integer[j]:
            column = [" M 'MARKER' 'INTORG'", *column, " M 'MARKER' 'INTEND'"]
        lines += column
    lines += ["RHS", *(f" rhs r{i} {_number(value)}" for i, value in enumerate(limit))]
    if offset:
        lines.append(f" rhs obj {_number(-offset)}")
    lines.append("BOUNDS")
    for name, lower, upper in zip(names, columns.lower, columns.upper, strict=True):
        lines.append(f" LO bnd {name} {_number(lower)}" if lower > -np.inf else f" MI bnd {name}")
        lines.append(f" UP bnd {name} {_number(min(upper, 1e30))}")
    return [*lines, "ENDATA"]
