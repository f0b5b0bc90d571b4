"""Labels that are already paid for, by a fingerprint of all that decides them."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from ..core.console import say
from ..core.problem import Bilevel
from ..files import store
from ..gnn.model import Model
from ..gnn.settings import Settings
from .dataset import Dataset, Group, Job
from .dataset_file import fingerprint, pack_groups, unpack_groups

KIND = "partial labelling"
SAVE_EVERY = 5.0  # seconds


class Ledger:
    """With `out`, unfinished work is kept beside that file, and found there by a later run."""

    def __init__(
        self,
        jobs: Sequence[Job],
        settings: Settings,
        seed: int,
        round_: int = 0,
        model: Model | None = None,
        out: Path | None = None,
    ) -> None:
        self.jobs, self.settings, self.seed = jobs, settings, seed
        self.round, self.model = round_, model
        self.path = out and store.beside(out, "labelling")
        self.groups: dict[str, Group] = {}
        self.next_save = time.monotonic() + SAVE_EVERY
        problems = self.problems = {job.instance: job.problem for job in jobs}
        recipe = settings, seed, round_, None if model is None else model.weights
        self.keys = dict(zip(jobs, _keys(problems, jobs, *recipe), strict=True))
        if self.path and self.path.exists():
            with store.opened(self.path, KIND) as (meta, arrays):
                if "keys" in arrays:
                    keys = arrays["keys"].tolist()
                else:  # version 0.1 kept one key for the whole run
                    whole = fingerprint(problems.values(), *recipe, [job.index for job in jobs])
                    keys = list(self.keys.values()) * (meta["key"] == whole)
                self.groups = dict(zip(keys, unpack_groups(arrays), strict=False))
            if not self.groups:
                store.set_aside(self.path)
        self.found: dict[str, Group] = {}

    def adopt(self, data: Dataset) -> bool:
        """Take up a finished dataset's labels; whether this run has a place for all of them."""
        first = [group for group in data.groups if group.round == 0]
        keys = _keys(data.problems, first, data.settings, data.seed, 0, None)
        self.found = dict(zip(keys, first, strict=True))
        kept = {self.keys[job] for job in self.jobs if self.has(job)}
        return len(first) == len(data.groups) and kept.issuperset(keys)

    def has(self, job: Job) -> bool:
        """A group with a label missing is tried again: it may have run out of time."""
        group = self.groups.get(self.keys[job]) or self.found.get(self.keys[job])
        return group is not None and group.labels == len(group.x)

    def waves(self) -> Iterator[list[Job]]:
        """One group of each instance, then the rest of those instances that got a label in it."""
        jobs = [job for job in self.jobs if not self.has(job)]
        firsts = {job.instance: job for job in reversed(jobs)}
        yield [job for job in jobs if job is firsts[job.instance]]
        rest = []
        for job in jobs:
            if not (first := self[firsts[job.instance]]).labels:
                self[job] = replace(first, index=job.index)
            elif job is not firsts[job.instance]:
                rest.append(job)
        yield sorted(rest, key=lambda job: job.instance)  # a chunk then holds few problems

    def __getitem__(self, job: Job) -> Group:
        group = self.groups.get(self.keys[job]) or self.found[self.keys[job]]
        return replace(group, instance=job.instance, split=job.split)

    def __setitem__(self, job: Job, group: Group) -> None:
        if self.keys[job] not in self.groups or group.labels >= self[job].labels:
            self.groups[self.keys[job]] = group
        if time.monotonic() > self.next_save:
            self.save()

    def save(self) -> None:
        if self.path and self.groups:
            arrays = pack_groups(list(self.groups.values()))
            meta = {"seed": self.seed, "settings": asdict(self.settings)}
            store.save(self.path, KIND, meta, arrays | {"keys": np.array(list(self.groups))})
        self.next_save = time.monotonic() + SAVE_EVERY

    def close(self) -> None:
        """Once this run's labels are safe elsewhere, keep only those of other runs."""
        for key in self.keys.values():
            self.groups.pop(key, None)
        if self.path and self.groups:
            self.save()
            say(f"Labels of another run stay in {self.path}.")
        elif self.path:
            self.path.unlink(missing_ok=True)


def _keys(
    problems: Mapping[int, Bilevel],
    entries: Sequence[Job] | Sequence[Group],
    settings: Settings,
    *recipe: object,
) -> list[str]:
    run = fingerprint([], replace(settings, groups=0, sizes=()), *recipe)
    digests = {i: fingerprint([problem], run)[:24] for i, problem in problems.items()}
    return [f"{digests[entry.instance]}.{entry.index}" for entry in entries]
