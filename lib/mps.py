"""Read an MPS file through highspy, and split it into two levels as its AUX file says."""

import math
import re
import tempfile
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from pathlib import Path

import numpy as np
from scipy import sparse

from .auxfile import Aux, finite
from .build import check_size, from_arrays
from .errors import InputError
from .problem import Array, Bilevel, Sparse

SECTIONS = {"ROWS", "COLUMNS", "RHS", "RANGES", "BOUNDS", "OBJSENSE", "ENDATA"}
VALUED_BOUNDS = {"UP", "LO", "FX", "UI", "LI"}
INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)
UNSUPPORTED = {"SOS", "SETS", "QUADOBJ", "QMATRIX", "QSECTION", "QCMATRIX", "INDICATORS"}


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
    scan, highs = _scan(text), highspy.Highs()
    complaints: list[str] = []
    highs.setOptionValue("log_to_console", False)
    highs.setOptionValue("small_matrix_value", 1e-12)
    highs.setOptionValue("large_matrix_value", math.inf)
    highs.cbLogging.subscribe(lambda event: complaints.append(event.message))
    # HiGHS reads only from files, and chooses the format by a lower-case extension.
    with tempfile.TemporaryDirectory(prefix="graph4bilo-") as folder:
        copy = Path(folder, "model.mps")
        copy.write_text("\n".join(scan.lines) + "\n", encoding="utf-8")
        status = highs.readModel(str(copy))
    # It skips an entry that it cannot place with a mere warning, which changes the problem.
    # The one harmless warning, on rounded integer bounds, counts "0 duplicate values".
    faults = [line for line in complaints if re.search(r"^ERROR|^WARNING.*ignored(?! 0 dup)", line)]
    if faults or status == highspy.HighsStatus.kError:
        cause = faults[0].replace(str(copy), "") if faults else "HiGHS cannot read it"
        raise InputError("invalid MPS: " + " ".join(cause.split()[bool(faults) :]))
    lp = highs.getLp()
    for listed, read in zip_longest(scan.columns, lp.col_names_):
        if listed != read:
            raise InputError(
                f"column {read or listed!r} is missing from COLUMNS, or stands there twice"
            )
    entries = lp.a_matrix_
    kinds = np.array([int(kind) for kind in lp.integrality_] or [0] * lp.num_col_)
    if (kinds > 1).any():
        raise InputError("semi-continuous variables are not supported")
    shape = (lp.num_row_, lp.num_col_)
    return SingleLevel(
        sparse.csc_array((entries.value_, entries.index_, entries.start_), shape, float).tocsr(),
        np.array(lp.row_lower_),
        np.array(lp.row_upper_),
        np.array(lp.col_lower_),
        np.array(lp.col_upper_),
        kinds == 1,
        np.array(lp.col_cost_),
        scan.maximise,
        lp.offset_,
        list(lp.col_names_),
        list(lp.row_names_),
        scan.row_kinds.rstrip("N").count("N") > 1,
    )


@dataclass
class Scan:
    """What HiGHS would misread without a word: it takes `1,5` for 1, and `MAXIMIZE` for MIN."""

    lines: list[str] = field(default_factory=list)  # without comments, blank lines and OBJSENSE
    columns: dict[str, None] = field(default_factory=dict)
    row_kinds: str = ""
    maximise: bool = False


def _scan(text: str) -> Scan:
    scan, section, nonzeros = Scan(), "", 0
    for number, line in enumerate(text.splitlines(), 1):
        words, where = line.split(), f"line {number}"
        scan.maximise |= words == ["*SENSE:Maximize"]  # all that PuLP writes by default
        if not words or words[0].startswith("*"):
            continue
        head = words[0].upper()
        if head in UNSUPPORTED and not line[0].isspace() and len(words) <= 2:
            raise InputError(f"{where}: section {head} is not supported")
        if head in ("NAME", "OBJSENSE") and section == "COLUMNS" and len(words) > 2:
            raise InputError(f"{where}: HiGHS cannot read a column named {words[0]!r}; rename it")
        if head in SECTIONS and len(words) <= 1 + (head == "OBJSENSE"):
            section, words = head, words[1:]
        if section == "OBJSENSE" and not head.startswith("NAME"):
            if words and words[0][:3].upper() not in ("MIN", "MAX"):
                raise InputError(f"{where}: the sense must be MIN or MAX, not {words[0]!r}")
            scan.maximise = words[0][:3].upper() == "MAX" if words else scan.maximise
            continue
        scan.lines.append(line.rstrip().replace("\t", " "))
        if section == "ROWS" and words:
            scan.row_kinds += head[0]
        elif section in ("COLUMNS", "RHS", "RANGES") and words and "'MARKER'" not in words:
            for word in words[:0:-2]:
                finite(word, where)
            if section == "COLUMNS":
                scan.columns[words[0]] = None
                nonzeros += len(words) // 2
                check_size(len(scan.columns), nonzeros - len(scan.columns))
        elif section == "BOUNDS" and head in VALUED_BOUNDS and not INFINITY.fullmatch(words[-1]):
            finite(words[-1], where)
    if section != "ENDATA":
        raise InputError("truncated, or not an MPS file: it does not end with ENDATA")
    return scan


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
