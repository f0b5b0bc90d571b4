"""A study's measurements, and tables of them in Markdown and CSV."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
lazy from scipy.special import stdtrit

from ..core.arrays import Array
from ..files import store


def number(value: float, digits: int) -> str:
    return "" if np.isnan(value) else f"{round(value, digits) + 0.0:.{digits}f}"


def spread(values: Array, digits: int) -> str:
    return f"{number(values.mean(), digits)} ± {number(values.std(ddof=1), digits)}"


def interval(values: Array, digits: int) -> str:
    """The mean, and Student's 95% confidence interval for it."""
    mean, half = values.mean(), stdtrit(len(values) - 1, 0.975) * values.std(ddof=1)
    half /= np.sqrt(len(values))
    return "{} ({} to {})".format(*(number(v, digits) for v in (mean, mean - half, mean + half)))


@dataclass(frozen=True)
class Study:
    """Columns of equal length, with one entry a solve."""

    folder: Path
    meta: dict[str, Any]
    columns: dict[str, Array]

    def __getitem__(self, key: str) -> Array:
        return self.columns[key]

    def __len__(self) -> int:
        return len(self["n"])

    def by(self, *keys: str) -> Iterator[tuple[tuple[Any, ...], Study]]:
        """The groups that agree on the keys, sorted by n if it leads, else as first met."""
        labels = list(zip(*(self[key].tolist() for key in keys), strict=True))
        for label in sorted(dict.fromkeys(labels), key=lambda k: k[0] if keys[0] == "n" else 0):
            chosen = np.array([other == label for other in labels])
            yield label, replace(self, columns={k: v[chosen] for k, v in self.columns.items()})

    def has(self, key: str) -> bool:
        return bool(np.isfinite(self[key]).any())

    def average(self, key: str) -> float:
        return float(np.nanmean(self[key])) if self.has(key) else np.nan

    def mean(self, key: str, digits: int) -> str:
        return number(self.average(key), digits)

    @property
    def finished(self) -> str:
        return f"{np.nansum(self['finished']):g} of {len(self)}"


def load_study(path: Path) -> Study:
    with store.opened(path, "study") as (meta, columns):
        return Study(path.parent, meta, columns)


@dataclass
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""

    def markdown(self) -> str:
        lines = [self.header, ["---"] * len(self.header), *self.rows]
        body = "".join(f"| {' | '.join(line)} |\n" for line in lines)
        return f"## {self.title}\n\n{body}" + (f"\n{self.note}\n" if self.note else "")

    def save(self, stem: Path) -> None:
        with store.replacing(stem.with_suffix(".md")) as scratch:
            scratch.write_text(self.markdown(), encoding="utf-8")
        # Spreadsheets need the byte-order mark to read UTF-8.
        with (
            store.replacing(stem.with_suffix(".csv")) as scratch,
            open(scratch, "w", newline="", encoding="utf-8-sig") as file,
        ):
            csv.writer(file).writerows([self.header, *self.rows])
