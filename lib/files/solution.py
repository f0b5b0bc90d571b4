"""Solution files: comment lines that start with #, then a name and a value a line."""

from collections.abc import Sequence
from pathlib import Path

from ..bilevel.result import Result, number, percent
from ..core.errors import InputError
from .auxfile import finite
from .instances import INSTANCE_NAME, blaming, read_text
from .store import replacing, set_aside


def solution_paths(folder: Path, instances: Sequence[str]) -> dict[str, Path]:
    """STEM.sol for each instance. Refused before any work if two would share one."""
    owners: dict[Path, str] = {}
    paths = {}
    for instance in instances:
        name = INSTANCE_NAME.fullmatch(Path(instance).name)
        paths[instance] = path = folder / f"{name[1] if name else Path(instance).name}.sol"
        if owners.setdefault(path, instance) != instance:
            raise InputError(f"{owners[path]} and {instance} would both be written to {path}")
    with blaming(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return paths


def write_solution(path: Path, result: Result) -> None:
    """An earlier file with another solution is moved aside: it may be the better one."""
    figures = {"status": result.status, "objective": number(result.objective)}
    figures |= {"bound": number(result.bound), "gap": percent(result.gap)}
    values = [f"{name} {value!r}".removesuffix(".0") for name, value in result.values.items()]
    text = "\n".join([*(f"# {key} {value}" for key, value in figures.items()), *values, ""])
    if path.is_file() and path.read_bytes() != text.encode():
        set_aside(path)
    with replacing(path) as scratch:
        scratch.write_bytes(text.encode())


def read_solution(path: str | Path, names: Sequence[str] = ()) -> dict[str, float]:
    """A line that starts with # is a comment, unless it sets one of these `names`."""
    values, known = {}, set(names)
    with blaming(path):
        for count, line in enumerate(read_text(path).splitlines(), 1):
            if not (words := line.strip().rsplit(None, 1)):
                continue
            if words[0].startswith("#") and words[0] not in known:
                continue
            with blaming(f"line {count}"):
                if len(words) != 2:
                    raise InputError("expected a name, a space and a value")
                if words[0] in values:
                    raise InputError(f"{words[0]!r} is given twice")
                values[words[0]] = finite(words[1])
        if not values:
            raise InputError("holds no values")
    return values
