"""Read an MPS file through highspy, and split it into two levels as its AUX file says."""

import math
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
lazy import highspy

from ..core.errors import InputError
from ..core.problem import Bilevel, Stated
from ..core.rows import names_of
from .auxfile import Aux, whole
from .build import from_arrays, with_products
from .mps_scan import (
    ALIAS_NOTE,
    FOLLOWER_NOTE,
    LEADER_NOTE,
    MAXIMUM_NOTE,
    NEGATED_NOTE,
    ROW_NOTE,
    SMALLEST,
    Scan,
    scan_mps,
)

Arrays = dict[str, Any]  # arguments of `from_arrays`


def parse_mps(text: str) -> tuple[Arrays, Scan]:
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
    arrays = {
        "matrix": sparse.csc_array((entries.value_, entries.index_, entries.start_), shape, float),
        "row_lower": lp.row_lower_,
        "row_upper": lp.row_upper_,
        "lower": lp.col_lower_,
        "upper": lp.col_upper_,
        "integer": [int(kind) for kind in lp.integrality_] or [0] * lp.num_col_,
        "objective": sign * np.array(lp.col_cost_),
        "maximise": scan.maximise,
        "offset": sign * lp.offset_,
        "names": list(scan.columns),
        "row_names": [name for name, i in scan.rows.items() if scan.kinds[i] != "N"],
    }
    return arrays, scan


def combine(arrays: Arrays, scan: Scan, aux: Aux) -> Bilevel:
    others = "".join(kind for i, kind in enumerate(scan.kinds) if i != scan.objective)
    if "N" in others.rstrip("N") and not aux.by_name:
        raise InputError("a second N row makes LR positions ambiguous; remove it, or use names")
    if aux.budget is not None:
        m, n = arrays["matrix"].shape
        columns, rows = list(range(n, 2 * n)), list(range(1, m + n + 1))
        if list(map(whole, aux.columns)) != columns or list(map(whole, aux.rows)) != rows:
            raise InputError(
                f"with IC and IB, LC must run through {n}..{2 * n - 1} and LR through 1..{m + n}"
            )
        arrays = _expand_shorthand(arrays, aux.costs, aux.budget)
        if len(names := scan.noted(LEADER_NOTE)) == n:
            arrays["names"][:n] = names
        if len(names := scan.noted(ROW_NOTE)) == 1 + n:
            arrays["row_names"] = [names[0], *arrays["row_names"][1:-n], *names[1:]]
    else:
        columns = _positions(aux.columns, arrays["names"], aux.by_name, "column")
        rows = _positions(aux.rows, arrays["row_names"], aux.by_name, "row")
    originals = _aliases(scan)
    for key in ("names", "row_names"):
        arrays[key] = [originals.get(name, name) for name in arrays[key]]
    own: Arrays = {"follower_objective": aux.objective, "follower_maximises": aux.maximise}
    problem = from_arrays(**arrays, follower_columns=columns, follower_rows=rows, **own)
    listed = [name for words in scan.products for name in words]
    place = np.argsort(np.argsort(np.isin(np.arange(len(problem.names)), columns), stable=True))
    triples = place[np.array(_positions(listed, list(scan.columns), True, "column"), int)]
    if listed and aux.budget is not None:
        raise InputError("the interdiction shorthand cannot have products")
    problem = with_products(problem, triples.reshape(-1, 3).tolist())
    problem = _as_stated(problem, scan, {originals.get(n, n) for n in scan.noted(NEGATED_NOTE)})
    negated = MAXIMUM_NOTE in scan.notes and not scan.maximise
    return replace(problem, sense=-1.0, offset=-problem.offset) if negated else problem


def _as_stated(problem: Bilevel, scan: Scan, negated: set[str]) -> Bilevel:
    """`write` turns each ≥ row into a ≤ row, and the follower's maximum into a minimum."""
    leader, follower = (
        replace(rows, negated=rows.negated | np.array([n in negated for n in names_of(rows)], bool))
        for rows in (problem.leader, problem.follower)
    )
    stated = Stated(1.0) if FOLLOWER_NOTE in scan.notes else problem.stated
    return replace(problem, leader=leader, follower=follower, stated=stated)


def _aliases(scan: Scan) -> dict[str, str]:
    """The original of each name that `write` had to replace."""
    originals: dict[str, str] = {}
    for note in scan.noted(ALIAS_NOTE):
        alias, _, piece = note.partition(" ")
        originals[alias] = originals.get(alias, "") + piece
    return originals


def _positions(words: list[str], names: list[str], by_name: bool, what: str) -> list[int]:
    if not by_name:
        return [int(float(word)) for word in words]
    position = {name: index for index, name in enumerate(names)}
    if unknown := [word for word in words if word not in position]:
        raise InputError(f"the MPS file has no {what} named {unknown[0]!r}")
    return [position[word] for word in words]


def _expand_shorthand(own: Arrays, costs: list[float], budget: float) -> Arrays:
    """Add binary x, the row costs·x ≤ budget, and y_j + u_j·x_j ≤ u_j. The leader opposes."""
    n, upper, names, sign = len(costs), own["upper"], own["names"], 1 if own["maximise"] else -1
    if math.inf in upper:
        name = names[list(upper).index(math.inf)]
        raise InputError(f"variable {name} needs an upper bound to be interdicted")
    blocks = [
        [sparse.csr_array([costs]), None],
        [None, own["matrix"]],
        [sparse.diags_array(np.array(upper)), sparse.eye_array(n)],
    ]
    return {
        "matrix": sparse.block_array(blocks),
        "row_lower": [-math.inf, *own["row_lower"], *[-math.inf] * n],
        "row_upper": [budget, *own["row_upper"], *upper],
        "lower": [*[0] * n, *own["lower"]],
        "upper": [*[1] * n, *upper],
        "integer": [*[1] * n, *own["integer"]],
        "objective": [*[0] * n, *sign * own["objective"]],
        "offset": sign * own["offset"],
        "names": [f"x({name})" for name in names] + names,
        "row_names": ["budget", *own["row_names"], *(f"block({name})" for name in names)],
    }
