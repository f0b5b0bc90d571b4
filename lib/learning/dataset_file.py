"""A dataset's `.npz` file, and the merging of shards."""

import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from scipy import sparse

from ..core.arrays import Array, Sparse
from ..core.errors import InputError
from ..core.problem import Bilevel, Rows, Variables
from ..files import store
from ..gnn.settings import settings_from
from .dataset import Dataset, Group
lazy from ..core.products import Products


def save_dataset(data: Dataset, path: Path, run: str = "") -> None:
    """`run` is the same in the shards that belong together."""
    arrays = store.pack("problem", [problem_record(p) for p in data.problems.values()])
    arrays |= {"instances": np.array(list(data.problems)), **pack_groups(data.groups)}
    meta = {"settings": asdict(data.settings), "seed": data.seed, "run": run}
    store.save(path, "dataset", meta, arrays)


def load_dataset(paths: Sequence[Path]) -> Dataset:
    """Read one dataset, the shards of one, or several made with the same preset."""
    parts: list[Dataset] = []
    for path in paths:
        with store.opened(path, "dataset") as (meta, arrays):
            problems = map(_problem_from, store.unpack("problem", arrays))
            numbered = dict(zip(arrays["instances"].tolist(), problems, strict=True))
            settings = settings_from(meta["settings"])
            parts.append(Dataset(settings, meta["seed"], numbered, unpack_groups(arrays)))
            first = parts[0].settings
            if (settings.preset, settings.decisions) != (first.preset, first.decisions):
                raise InputError(f"made with another preset or release than {paths[0]}")
    return _merge(parts)


def _merge(parts: list[Dataset]) -> Dataset:
    """Shards interleave into the dataset that one run makes; other datasets follow it."""
    runs: list[Dataset] = []
    for part in parts:
        for run in runs:
            common = run.problems.keys() & part.problems.keys()
            if (run.settings, run.seed) == (part.settings, part.seed) and (
                fingerprint(run.problems[i] for i in common)
                == fingerprint(part.problems[i] for i in common)
            ):
                run.problems.update(part.problems)
                run.groups.extend(part.groups)
                break
        else:
            runs.append(part)
    problems: dict[int, Bilevel] = {}
    groups: list[Group] = []
    for run in runs:
        shift = max(problems, default=-1) + 1
        problems |= {i + shift: run.problems[i] for i in sorted(run.problems)}
        unique = {(g.round, g.index, g.instance, g.x.tobytes()): g for g in run.groups}
        groups += [replace(unique[k], instance=unique[k].instance + shift) for k in sorted(unique)]
    return Dataset(runs[0].settings, runs[0].seed, problems, groups)


def pack_groups(groups: Sequence[Group]) -> dict[str, Array]:
    records = [{key: np.ravel(value) for key, value in vars(group).items()} for group in groups]
    return store.pack("group", records)


def unpack_groups(arrays: Mapping[str, Array]) -> list[Group]:
    groups = []
    for record in store.unpack("group", arrays):
        index, instance, split, round_ = (
            int(record[key][0]) for key in ("index", "instance", "split", "round")
        )
        labels = record["follower_value"], record["leader_value"]
        x = record["x"].reshape(len(labels[0]), -1)
        anchors = record.get("anchors", np.zeros(0, int)), record.get("y", np.zeros(0))  # version 2
        groups.append(Group(index, instance, split, round_, x, *labels, *anchors))
    return groups


def problem_record(problem: Bilevel) -> dict[str, Array]:
    record = {"f": problem.f, "g": problem.g, "q": problem.q}
    record["sense_offset"] = np.array([problem.sense, problem.offset])
    for name, variables in (("x", problem.x), ("y", problem.y)):
        record |= {
            f"{name}.{key}": getattr(variables, key) for key in ("lower", "upper", "integer")
        }
    for name, rows in (("leader", problem.leader), ("follower", problem.follower)):
        record[f"{name}.limit"] = rows.limit
        for side, matrix in (("x", rows.on_x), ("y", rows.on_y)):
            record[f"{name}.{side}.data"] = matrix.data
            record[f"{name}.{side}.indices"] = matrix.indices.astype(np.int32)
            record[f"{name}.{side}.indptr"] = matrix.indptr.astype(np.int32)
    record["products"] = np.zeros(0, int)
    if products := problem.products:
        triples = np.ravel([products.column, products.leader, products.factor])
        record["products"] = np.append(triples, products.envelope_rows)
    return record


def _problem_from(record: Mapping[str, Array]) -> Bilevel:
    def matrix(name: str, side: str) -> Sparse:
        parts = tuple(record[f"{name}.{side}.{key}"] for key in ("data", "indices", "indptr"))
        return sparse.csr_array(parts, (len(parts[2]) - 1, len(record[f"{side}.lower"])))

    x, y = (
        Variables(*(record[f"{v}.{key}"] for key in ("lower", "upper", "integer"))) for v in "xy"
    )
    leader, follower = (
        Rows(matrix(name, "x"), matrix(name, "y"), record[f"{name}.limit"])
        for name in ("leader", "follower")
    )
    sense, offset = record["sense_offset"].tolist()
    problem = Bilevel(x, y, record["f"], record["g"], record["q"], leader, follower, sense, offset)
    if not len(listed := record.get("products", np.zeros(0)).astype(int)):  # version 3
        return problem
    column, leaders, factor = listed[:-1].reshape(3, -1)
    return replace(problem, products=Products(column, leaders, factor, int(listed[-1])))


def newest_dataset(path: Path) -> list[Path]:
    """`path` or its shards, whichever gen_data wrote last; of the shards, those of that run."""
    shards = sorted(path.parent.glob(store.beside(path, "shard*[0-9]").name))
    newest = max([*path.parent.glob(path.name), *shards], key=os.path.getmtime, default=path)
    if newest == path:
        return [path] * path.exists()
    run = store.meta_of(newest).get("run")
    return [shard for shard in shards if store.meta_of(shard).get("run") == run]


def fingerprint(problems: Iterable[Bilevel], *others: object) -> str:
    """Tells whether interrupted work belongs to the same inputs."""
    digest = hashlib.sha256()
    for problem in problems:
        for array in problem_record(problem).values():
            digest.update(array.tobytes())
    for other in others:
        digest.update(other.tobytes() if isinstance(other, np.ndarray) else repr(other).encode())
    return digest.hexdigest()
