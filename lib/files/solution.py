"""Solution files: a name and a value a line, or the forms that HiGHS, CBC and SCIP write."""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path

from ..bilevel.result import Result, number, percent
from ..core.errors import InputError, expect
from .auxfile import finite
from .instances import INSTANCE_NAME, blaming, read_text
from .store import check_writable, replacing, set_aside

type Lines = list[tuple[int, str]]  # each with its number in the file

DECISION_TITLE = "The leader's decision, without its zeros:"
OBJECTIVE = re.compile(r"=obj=|objective value:")  # of MIPLIB, and of SCIP
STATED_OBJECTIVE = re.compile(  # also as we, CBC and HiGHS write it
    rf"(?:^\s*(?:#\s*objective(?: value)?\s*[=:]?|{OBJECTIVE.pattern}|Objective value:)"
    r"|\W objective value|^# Primal solution values\s+Feasible\s+Objective)[ \t]*([-+.\d]\S*)",
    re.MULTILINE | re.IGNORECASE,
)
REMARK = re.compile(rf"#|{OBJECTIVE.pattern}|solution status:|(?i:name, ?(solution|value))$")
TRAILING_COMMENT = re.compile(r"(?<=[\d.])\s+(#\s|\(obj:).*")
PAIR = re.compile(r"(.*?\S)(?:\s*[=,]\s+|\s+=|\s+)(\S+)")
PAIR_WITHOUT_SPACES = re.compile(r"(\S+)[=,](\S+)")
HIGHS_SPARSE = re.compile(r"(?P<name>.+) (?P<value>\S+) \d+")
# Index, basis status, lower, upper, value, dual, type, name
HIGHS_TABLE = re.compile(
    r"\d+ +([A-Z]{2} +)?\S+ +\S+ +(?P<value>-?\d\S*) +(-?\d\S* +)?"
    r"((Integer|Continuous) +)?(?P<name>.+)"
)
CBC_HEADER = re.compile(r"(?P<status>\w.*)\s\W\sobjective\svalue\s+\S+")
# A mark on a broken bound, index, name, value, reduced cost
CBC_TABLE = re.compile(r"(\*\* *)?\d+ +(?P<name>\S+) +(?P<value>\S+) +\S+")


def solution_paths(folder: Path, instances: Sequence[str]) -> dict[str, Path]:
    """STEM.sol for each instance. Refused before any work if two would share one."""
    owners: dict[Path, str] = {}
    paths = {}
    for instance in instances:
        name = INSTANCE_NAME.fullmatch(Path(instance).name)
        paths[instance] = path = folder / f"{name[1] if name else Path(instance).name}.sol"
        if owners.setdefault(path, instance) != instance:
            raise InputError(f"{owners[path]} and {instance} would both be written to {path}")
    return paths


def write_solution(result: Result, path: str | Path) -> None:
    """An earlier file with another solution is moved aside: it may be the better one."""
    expect("the first argument", result, Result)
    if result.x is None:
        raise InputError(f"there is no solution to write, as the status is {result.status}")
    check_writable(path := Path(path))
    figures = {"status": result.status, "objective": number(result.objective)}
    figures |= {"bound": number(result.bound), "gap": percent(result.gap)}
    values = [f"{name} {value!r}".removesuffix(".0") for name, value in result.values.items()]
    text = "\n".join([*(f"# {key} {value}" for key, value in figures.items()), *values, ""])
    if path.is_file() and path.read_bytes() != text.encode():
        set_aside(path)
    with replacing(path) as scratch:
        scratch.write_bytes(text.encode())


def read_solution(path: str | Path, names: Sequence[str] = ()) -> dict[str, float]:
    """The values by name. `names` tells a variable such as `#1` from a comment."""
    values, known = {}, set(names)
    with blaming(path):
        lines = [(at, line.strip()) for at, line in enumerate(read_text(path).splitlines(), 1)]
        for at, line in _value_lines([(at, line) for at, line in lines if line], known):
            with blaming(f"line {at}"):
                name, value = _name_and_value(line, known)
                if name in values:
                    raise InputError(f"{name!r} is given twice")
                values[name] = value
    return values


def stated_objective(path: str | Path) -> float | None:
    """The objective that a solution file claims, if it claims one."""
    with blaming(path):
        found = STATED_OBJECTIVE.search(read_text(path))
        return None if found is None else finite(found[1])


def _value_lines(lines: Lines, known: set[str]) -> Lines:
    """The lines that give a variable's value, without the fields that a solver adds."""
    texts = [line for _, line in lines]
    if DECISION_TITLE in texts:
        return _printed_decision(lines[texts.index(DECISION_TITLE) + 1 :])
    if texts[:1] == ["Model status"]:
        return _highs_raw(lines)
    if texts[:1] == ["Columns"]:
        return _fields(takewhile(lambda line: line[1] != "Rows", lines[2:]), HIGHS_TABLE)
    if texts and (header := CBC_HEADER.fullmatch(texts[0])):
        return _cbc(header["status"], lines[1:])
    kept = [(at, line) for at, line in lines if _sets(line, known) or not REMARK.match(line)]
    # An objective alone is a solution of zeros, since those may be left out.
    if not kept and not any(map(OBJECTIVE.match, texts)):
        raise InputError("holds no values")
    return kept


def _sets(line: str, known: set[str]) -> bool:
    """Whether the line is one of these names and a value, however odd the name."""
    return line.rsplit(None, 1)[0].removesuffix(" =") in known


def _name_and_value(line: str, known: set[str]) -> tuple[str, float]:
    if not _sets(line, known):
        line = TRAILING_COMMENT.sub("", line)
    words = line.rsplit(None, 1)
    if len(words) == 2 and words[0] in known:
        return words[0], finite(words[1])
    if (pair := PAIR.fullmatch(line) or PAIR_WITHOUT_SPACES.fullmatch(line)) is None:
        raise InputError("expected a name, a space and a value")
    return pair[1], finite(pair[2])


def _printed_decision(lines: Lines) -> Lines:
    if lines and re.fullmatch(r"and [\d,]+ more", lines[-1][1]):
        raise InputError("the printed decision is cut short; --out writes all of it")
    if not lines:
        raise InputError("holds no values")
    return [(at, line) for at, line in lines if line != "all 0"]


def _highs_raw(lines: Lines) -> Lines:
    """The first `# Columns` block, unless that is already of the duals or the basis."""
    for start, (at, line) in enumerate(lines, 1):
        if line == "# Dual solution values":
            break
        if header := re.fullmatch(r"# Columns (-?)(\d+)( sparse)?", line):
            block = lines[start : start + int(header[2])]
            if len(block) < int(header[2]):
                raise InputError(f"truncated: line {at} announces {header[2]} columns")
            return _fields(block, HIGHS_SPARSE) if header[1] else block
    raise InputError("holds no values: HiGHS found no solution")


def _cbc(status: str, lines: Lines) -> Lines:
    """With `printingOptions all` the rows come first, and the columns start the count again."""
    if re.search("infeasible|unbounded|no integer solution", status, re.IGNORECASE):
        raise InputError(f"holds no solution: CBC says {status!r}")
    entries = _fields(lines, CBC_TABLE)
    indices = [int(line.lstrip("* ").split()[0]) for _, line in lines]
    restarts = [k for k in range(1, len(indices)) if indices[k] <= indices[k - 1]]
    return entries[max(restarts, default=0) :]


def _fields(lines: Iterable[tuple[int, str]], layout: re.Pattern[str]) -> Lines:
    """Restate each line of a solver's table as `name = value`."""
    found = []
    for at, line in lines:
        if (match := layout.fullmatch(line)) is None:
            raise InputError(f"line {at}: expected a variable and its value, not {line!r}")
        found.append((at, f"{match['name']} = {match['value']}"))
    return found
