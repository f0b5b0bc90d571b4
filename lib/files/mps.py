"""Read an MPS file through highspy, and split it into two levels as its AUX file says."""

import math
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import sparse

from ..core.errors import InputError
from ..core.problem import Array, Bilevel, Sparse
from .auxfile import Aux
from .build import from_arrays
from .mps_scan import SMALLEST, scan_mps


@dataclass(frozen=True)
class SingleLevel:
    matrix: Sparse
    row_lower: Array
    row_upper: Array
    lower: Array
    upper: Array
    integer: Array
    objective: Array
    maximise: bool
    offset: float
    column_names: list[str]
    row_names: list[str]
    positions_unclear: bool  # a free row stands before a constraint, and may or may not count


def parse_mps(text: str) -> SingleLevel:
    try:
        import highspy
    except ImportError as error:
        raise InputError("reading MPS needs the `mps` extra: pip install highspy") from error
    scan, highs = scan_mps(text), highspy.Highs()
    highs.setOptionValue("output_flag", False)
    highs.setOptionValue("small_matrix_value", SMALLEST)
    highs.setOptionValue("large_matrix_value", math.inf)
    with tempfile.TemporaryDirectory(prefix="graph4bilo-") as folder:  # it reads only from files
        copy = Path(folder, "model.mps")
        copy.write_text(scan.text())
        if highs.readModel(str(copy)) == highspy.HighsStatus.kError:
            raise InputError("HiGHS cannot read it; look for a limit or a cost of 1e20 or more")
    lp, sign = highs.getLp(), -1.0 if scan.negated else 1.0
    entries, shape = lp.a_matrix_, (lp.num_row_, lp.num_col_)
    return SingleLevel(
        sparse.csc_array((entries.value_, entries.index_, entries.start_), shape, float).tocsr(),
        np.array(lp.row_lower_),
        np.array(lp.row_upper_),
        np.array(lp.col_lower_),
        np.array(lp.col_upper_),
        np.array([int(kind) for kind in lp.integrality_] or [0] * lp.num_col_) == 1,
        sign * np.array(lp.col_cost_),
        scan.maximise,
        sign * lp.offset_,
        list(scan.columns),
        [name for name, kind in zip(scan.rows, scan.kinds, strict=True) if kind != "N"],
        "N" in "".join(k for i, k in enumerate(scan.kinds) if i != scan.objective).rstrip("N"),
    )


def combine(model: SingleLevel, aux: Aux) -> Bilevel:
    if model.positions_unclear and not aux.by_name:
        raise InputError("a second N row makes LR positions ambiguous; remove it, or use names")
    if aux.budget is not None:
        columns, rows = _shorthand_positions(model, aux)
        model = _expand_shorthand(model, aux.costs, aux.budget)
    else:
        columns = _positions(aux.columns, model.column_names, aux.by_name, "column")
        rows = _positions(aux.rows, model.row_names, aux.by_name, "row")
    return from_arrays(
        model.matrix,
        row_lower=model.row_lower,
        row_upper=model.row_upper,
        lower=model.lower,
        upper=model.upper,
        integer=model.integer,
        objective=model.objective,
        follower_columns=columns,
        follower_rows=rows,
        follower_objective=aux.objective,
        maximise=model.maximise,
        follower_maximises=aux.maximise,
        offset=model.offset,
        names=model.column_names,
    )


def _positions(words: list[str], names: list[str], by_name: bool, what: str) -> list[int]:
    if not by_name:
        return [int(word) for word in words]
    position = {name: index for index, name in enumerate(names)}
    if unknown := [word for word in words if word not in position]:
        raise InputError(f"the MPS file has no {what} named {unknown[0]!r}")
    return [position[word] for word in words]


def _shorthand_positions(model: SingleLevel, aux: Aux) -> tuple[list[int], list[int]]:
    m, n = model.matrix.shape
    columns, rows = list(range(n, 2 * n)), list(range(1, m + n + 1))
    if aux.columns != list(map(str, columns)) or aux.rows != list(map(str, rows)):
        raise InputError(
            f"with IC and IB, LC must run through {n}..{2 * n - 1} and LR through 1..{m + n}"
        )
    return columns, rows


def _expand_shorthand(model: SingleLevel, costs: list[float], budget: float) -> SingleLevel:
    """Add binary x, the row costs·x ≤ budget, and y_j + u_j·x_j ≤ u_j. The leader opposes."""
    n = len(costs)
    if np.isinf(model.upper).any():
        name = model.column_names[int(np.argmax(np.isinf(model.upper)))]
        raise InputError(f"variable {name} needs an upper bound to be interdicted")
    blocks = [
        [sparse.csr_array([costs]), None],
        [None, model.matrix],
        [sparse.diags_array(model.upper), sparse.eye_array(n)],
    ]
    return replace(
        model,
        matrix=sparse.block_array(blocks),
        row_lower=np.concatenate([[-math.inf], model.row_lower, np.full(n, -math.inf)]),
        row_upper=np.concatenate([[budget], model.row_upper, model.upper]),
        lower=np.append(np.zeros(n), model.lower),
        upper=np.append(np.ones(n), model.upper),
        integer=np.append(np.ones(n, bool), model.integer),
        objective=np.append(np.zeros(n), model.objective if model.maximise else -model.objective),
        maximise=False,
        offset=model.offset if model.maximise else -model.offset,
        column_names=[f"x({name})" for name in model.column_names] + model.column_names,
    )
