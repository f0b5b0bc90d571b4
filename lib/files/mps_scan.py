"""Check an MPS file line by line, and restate it in the one form that HiGHS always reads rightly.

HiGHS takes `1,5` for 1 and `MAXIMIZE` for MIN, and skips or merges what it cannot place.
"""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

from ..core.errors import InputError
from .auxfile import finite
from .build import check_size

BODY = ("ROWS", "COLUMNS", "RHS", "RANGES", "BOUNDS")
PRODUCTS = "PRODUCTS"  # our own section: a product's column, its leader's factor and its follower's
HEADERS = ("NAME", "OBJSENSE", "OBJNAME")  # these may carry their value on the same line
UNSUPPORTED = ("SOS", "SETS", "QUADOBJ", "QMATRIX", "QSECTION", "QCMATRIX", "CSECTION")
SIDES = {"UP": "U", "UI": "U", "PL": "U", "LO": "L", "LI": "L", "MI": "L"}
SIDES |= dict.fromkeys(("FX", "FR", "BV"), "LU")
FIXED_LINE = re.compile(r" (..) (.{8})  (.{8})  (.{12})   (.{8})  (.{12})")
INFINITY = re.compile(r"inf(inity)?$", re.IGNORECASE)
# Comments in which `write` keeps what MibS's form of the file cannot hold
MAXIMUM_NOTE = "* GRAPH4BILO NEGATED MAXIMUM"
FOLLOWER_NOTE = "* GRAPH4BILO FOLLOWER MAXIMISES"
NEGATED_NOTE = "* GRAPH4BILO AT LEAST"  # a ≥ row, which the file holds negated
LEADER_NOTE = "* GRAPH4BILO LEADER"  # a column that the shorthand implies
ROW_NOTE = "* GRAPH4BILO ROW"  # a row that it implies
ALIAS_NOTE = "* GRAPH4BILO ALIAS"  # a name in the file, and a piece of the one that it stands for
SMALLEST = 1e-12  # HiGHS drops a coefficient that is no larger


@dataclass
class Scan:
    """Rows and columns are renamed by their numbers, so that no name can pass for a keyword."""

    rows: dict[str, int] = field(default_factory=dict)
    kinds: list[str] = field(default_factory=list)
    columns: dict[str, int] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    sets: dict[str, str] = field(default_factory=dict)
    lines: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    given: set[tuple[str, int, int]] = field(default_factory=set)
    negative_upper: list[int] = field(default_factory=list)
    objective: int | None = None
    maximise: bool = False
    negated: bool = False  # the file holds the negative of the objective
    notes: list[str] = field(default_factory=list)  # the comment lines
    products: list[list[str]] = field(default_factory=list)

    def text(self) -> str:
        # As in MibS, a negative upper bound with no lower one means that there is none.
        lone = [j for j in self.negative_upper if ("L", j, 0) not in self.given]
        lines = self.lines | {"BOUNDS": [f" MI b c{j}" for j in lone] + self.lines["BOUNDS"]}
        body = [line for section in BODY for line in (section, *lines.get(section, ()))]
        return "\n".join(["NAME", *body, "ENDATA", ""])

    def noted(self, note: str) -> list[str]:
        """What follows this prefix in each comment that has it."""
        return [line[len(note) + 1 :] for line in self.notes if line.startswith(f"{note} ")]

    def once(self, key: tuple[str, int, int], what: str, name: str) -> None:
        if key in self.given:
            raise InputError(f"{what} {name!r} is given twice")
        self.given.add(key)

    def one_set(self, section: str, name: str) -> None:
        if (first := self.sets.setdefault(section, name)) != name:
            raise InputError(f"{section} has a second set, {name!r} after {first!r}; keep one")

    def read_row(self, words: list[str]) -> None:
        if len(words) != 2 or words[0].upper() not in ("N", "L", "G", "E"):
            raise InputError("expected N, L, G or E, and a row's name")
        kind, name, i = words[0].upper(), words[1], len(self.rows)
        if self.rows.setdefault(name, i) != i:
            raise InputError(f"row {name!r} is listed twice")
        self.kinds.append(kind)
        if kind == "N" and self.objective is None and self.headers.get("OBJNAME", name) == name:
            self.objective = i
        if kind != "N" or i == self.objective:
            self.lines["ROWS"].append(f" {kind} r{i}")

    def read_column(self, words: list[str]) -> None:
        if len(words) > 2 and words[-2].upper() == "'MARKER'":
            if (marker := words[-1].upper()) not in ("'INTORG'", "'INTEND'"):
                raise InputError(f"the marker {marker} is not supported")
            self.lines["COLUMNS"].append(f" m 'MARKER' {marker}")
            return
        known = len(self.columns)
        j = self.columns.setdefault(words[0], known)
        if j < known - 1:
            raise InputError(f"column {words[0]!r} stands in COLUMNS twice")
        if not self.read_pairs("COLUMNS", j, words[1:]) and j == known:
            self.lines["COLUMNS"].append(f" c{j} r{self.objective} 0")  # it is only in free rows
        check_size(len(self.columns), len(self.given) - len(self.columns))

    def read_limits(self, section: str, words: list[str]) -> None:
        if named := len(words) % 2:
            self.one_set(section, words[0])
        self.read_pairs(section, 0, words[named:])

    def read_pairs(self, section: str, j: int, words: list[str]) -> bool:
        """Pairs of row and value; whether any was in a row that counts."""
        if not words or len(words) % 2:
            raise InputError("expected a name, and pairs of a row and a number")
        kept = False
        for name, word in zip(words[::2], words[1::2], strict=True):
            if (i := self.rows.get(name)) is None:
                raise InputError(f"row {name!r} is missing from ROWS")
            value = finite(word)
            if section == "COLUMNS" and 0 < abs(value) <= SMALLEST and i != self.objective:
                raise InputError(f"the coefficient {word} is too small to read; rescale its row")
            self.once((section, j, i), "the value in row", name)
            if self.kinds[i] != "N" or (i == self.objective and section != "RANGES"):
                self.lines[section].append(f" c{j} r{i} {value!r}")
                kept = True
        return kept

    def read_bound(self, words: list[str]) -> None:
        kind, words, value = words[0].upper(), words[1:], 0.0
        if kind not in SIDES:
            what = "semi-continuous variables" if kind in ("SC", "SI") else f"{kind!r} bounds"
            raise InputError(f"{what} are not supported")
        if kind in ("UP", "UI", "LO", "LI", "FX") and words:
            value = finite(INFINITY.sub("1e30", words.pop()))
        elif len(words) == 3 or [word in self.columns for word in words] == [True, False]:
            finite(words.pop())  # a value that this kind ignores
        if len(words) not in (1, 2):
            raise InputError("expected a kind of bound, a set, a column and a number")
        if len(words) == 2:
            self.one_set("BOUNDS", words[0])
        if (j := self.columns.get(words[-1])) is None:
            raise InputError(f"column {words[-1]!r} is missing from COLUMNS")
        for side in SIDES[kind]:
            self.once((side, j, 0), "a bound of", words[-1])
        if value < 0 and SIDES[kind] == "U":
            self.negative_upper.append(j)
        self.lines["BOUNDS"].append(f" {kind} b c{j} {value!r}")


def scan_mps(text: str) -> Scan:
    """Free format, or else fixed columns, in which names may hold spaces."""
    try:
        return _scan(text, fixed=False)
    except InputError:
        with suppress(InputError):
            return _scan(text, fixed=True)
        raise


def _scan(text: str, fixed: bool) -> Scan:
    scan, section = Scan(), ""
    if not re.search(r"(?im)^[ \t]*ENDATA\s*$", text):
        raise InputError("truncated, or not an MPS file: it does not end with ENDATA")
    for number, line in enumerate(text.splitlines(), 1):
        if not (words := line.split()) or words[0].startswith("*"):
            scan.notes.append(" ".join(words))
            continue
        try:
            in_body = section in BODY or section == PRODUCTS
            if in_body and len(words) > 2:  # the bulk of a file; no header has as many words
                _read_line(scan, section, _fields(line) if fixed else words)
                continue
            head = words[0].upper().removesuffix(":")
            if head in BODY + (PRODUCTS, "ENDATA") and len(words) == 1:
                section = head
            elif head in HEADERS and not (in_body and line[0].isspace()):
                section, scan.headers[head] = head, " ".join(words[1:])
            elif not line[0].isspace() and (head in UNSUPPORTED or in_body and len(words) == 1):
                raise InputError(f"section {head} is not supported")
            elif section in HEADERS and not scan.headers[section]:
                scan.headers[section] = " ".join(words)
            elif in_body:
                _read_line(scan, section, _fields(line) if fixed else words)
            else:
                raise InputError(f"unexpected {words[0]!r} outside the sections")
        except InputError as error:
            raise InputError(f"line {number}: {error}") from error
    _settle_objective(scan, text)
    return scan


def _fields(line: str) -> list[str]:
    if (match := FIXED_LINE.fullmatch(line.rstrip().ljust(61))) is None:
        raise InputError("not in fixed columns")
    return [word.strip() for word in match.groups() if word.strip()]


def _read_line(scan: Scan, section: str, words: list[str]) -> None:
    if section == "ROWS":
        scan.read_row(words)
    elif section == "COLUMNS":
        scan.read_column(words)
    elif section == "BOUNDS":
        scan.read_bound(words)
    elif section == PRODUCTS:
        if len(words) != 3:
            raise InputError("expected a product, a leader's variable and a follower's")
        scan.products.append(words)
    else:
        scan.read_limits(section, words)


def _settle_objective(scan: Scan, text: str) -> None:
    name = scan.headers.get("OBJNAME")
    if scan.objective is None or (name and scan.rows.get(name) != scan.objective):
        cause = f"OBJNAME {name!r} must name an N row, and stand before ROWS"
        raise InputError(cause if name else "ROWS has no objective: a row of kind N")
    if (sense := scan.headers.get("OBJSENSE")) is not None:
        if sense[:3].upper() not in ("MIN", "MAX"):
            raise InputError(f"OBJSENSE must be MIN or MAX, not {sense!r}")
        scan.maximise = sense[:3].upper() == "MAX"
    elif re.search(r"(?m)^\s*\*SENSE:Maximize\s*$", text):
        # PuLP 4 also negates the costs, and PuLP 3 does not. Their exponents tell them apart.
        scan.maximise, scan.negated = True, bool(re.search(r"\.\d{12}e(\d+|-\d)\b", text))
        if scan.negated and re.search(r"\.\d{12}e(\+|-0)", text):
            raise InputError(
                "*SENSE:Maximize is ambiguous here, as PuLP 4 negates the costs and PuLP 3 does "
                "not; write the file with with_objsense=True"
            )
