"""Versioned `.npz` artifacts, written atomically and never pickled."""

import errno
import json
import os
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib.npyio import NpzFile

from ..core.arrays import Array
from ..core.console import say
from ..core.errors import InputError

FORMAT_VERSION = 4
UNREADABLE = zipfile.BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError


def beside(path: Path, role: str) -> Path:
    """model.npz → model.<role>.npz."""
    return path.with_name(f"{path.name.removesuffix('.npz')}.{role}.npz")


@contextmanager
def _scratch_for(path: Path) -> Iterator[Path]:
    """A passing name in the same folder. A failure is the path's fault, unless the disk is full."""
    scratch = path.parent / f".{os.urandom(8).hex()}.partial"
    try:
        with suppress(FileExistsError):  # a file in the folder's place fails below, more clearly
            path.parent.mkdir(parents=True)
        try:
            yield scratch
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        cause = f"cannot be written: {error.strerror}"
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise OSError(error.errno, cause, str(path)) from error
        raise InputError(f"{path}: {cause}") from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only once it is complete."""
    with _scratch_for(path) as scratch:
        yield scratch
        os.replace(scratch, path)


def check_writable(path: Path) -> None:
    """Before long work, try the place out: permissions alone do not tell."""
    with _scratch_for(path) as scratch:
        scratch.touch()
        with suppress(FileNotFoundError):
            path.stat()  # fails on a name that is too long
    if path.exists() and not path.is_file():
        what = "a folder" if path.is_dir() else "not a regular file"
        raise InputError(f"{path}: cannot be written: it is {what}")


def check_destination(path: Path, kind: str) -> None:
    """Refuse a place that cannot be written, or that holds something else."""
    check_writable(path)
    if not path.exists() or path.stat().st_size == 0:
        return
    found = kind if path.suffix.lower() == ".npz" else ""  # a damaged artifact may be replaced
    with suppress(OSError, *UNREADABLE), open(path, "rb") as file, NpzFile(file) as archive:
        found = str(archive.get("kind", ""))
    if found != kind:
        raise InputError(f"{path}: is not a {kind}, so it is not overwritten; choose another name")


def set_aside(*paths: Path, folder: Path | None = None) -> Path | None:
    """Move those that exist into `folder`, or a new earlier/N/ beside them, and say so."""
    if found := [path for path in paths if path.exists()]:
        folders = (found[0].parent / "earlier" / str(number) for number in count(1))
        folder = folder or next(folder for folder in folders if not folder.exists())
        folder.mkdir(parents=True, exist_ok=True)
        for path in found:
            path.rename(folder / path.name)
        names = ", ".join(path.name for path in found)
        say(f"Moved the earlier {names} to {folder}.")
    return folder


def save(path: Path, kind: str, meta: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    header = {"format_version": FORMAT_VERSION, "kind": kind, "meta": json.dumps(meta)}
    with replacing(path) as scratch, open(scratch, "wb") as file:
        np.savez_compressed(file, allow_pickle=False, **header, **arrays)  # type: ignore[arg-type]
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def opened(path: Path, kind: str) -> Iterator[tuple[dict[str, Any], dict[str, Array]]]:
    """Yield (meta, arrays). Whatever is missing or malformed inside becomes an InputError."""
    try:
        with open(path, "rb") as file, NpzFile(file) as archive:
            arrays = dict(archive)
        version, found = int(arrays.pop("format_version")), str(arrays.pop("kind"))
        if version > FORMAT_VERSION:
            raise InputError(f"format version {version} is newer than this release; upgrade it")
        if found != kind:
            raise InputError(f"holds a {found}, but a {kind} is needed here")
        yield json.loads(str(arrays.pop("meta"))), arrays
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except UNREADABLE as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path}: corrupt, or not a Graph4BiLO {kind}: {cause}") from error


def meta_of(path: Path) -> dict[str, Any]:
    """The settings and seed alone; empty if there is no such artifact."""
    with suppress(OSError, *UNREADABLE), open(path, "rb") as file, NpzFile(file) as archive:
        return dict(json.loads(str(archive["meta"])))
    return {}


def pack(prefix: str, records: Sequence[Mapping[str, Array]]) -> dict[str, Array]:
    """Records of vectors as two arrays a field: all values end to end, and each one's length."""
    arrays = {}
    for key in records[0] if records else ():
        arrays[f"{prefix}.{key}"] = np.concatenate([record[key] for record in records])
        arrays[f"{prefix}.{key}.lengths"] = np.array([len(record[key]) for record in records])
    return arrays


def unpack(prefix: str, arrays: Mapping[str, Array]) -> list[dict[str, Array]]:
    fields = {
        name.removeprefix(f"{prefix}."): np.split(values, np.cumsum(arrays[f"{name}.lengths"])[:-1])
        for name, values in arrays.items()
        if name.startswith(f"{prefix}.") and not name.endswith(".lengths")
    }
    return [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)]
