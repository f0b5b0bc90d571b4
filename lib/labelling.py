"""Plan groups of decisions, label them exactly, and pick up after an interruption."""

import time
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from . import store
from .dataset import TEST, TRAIN, VALIDATION, Group, fingerprint, pack_groups, unpack_groups
from .families import FAMILIES, tang_knapsack
from .follower import Reply, repair
from .model import Model
from .parallel import ordered_map
from .problem import Bilevel
from .progress_bar import progress_bar
from .sampling import decide, sample_scores
from .settings import Settings
from .structure import interdiction

SPLIT_PATTERN = [TRAIN, VALIDATION, TEST] + [TRAIN] * 7
SAVE_EVERY = 5.0  # seconds


@dataclass(frozen=True)
class Job:
    index: int
    instance: int
    split: int
    problem: Bilevel


def generate(settings: Settings, n: int, rng: np.random.Generator) -> Bilevel:
    if settings.family == "tang":  # the studies' own distribution, for baselines that need it
        return tang_knapsack(n, rng, rng.choice([0.25, 0.5, 0.75]))
    published = settings.preset == "paper" and settings.family == "knapsack"
    return tang_knapsack(n, rng) if published else FAMILIES[settings.family](n, rng)


def plan_generated(settings: Settings, seed: int, indices: range) -> list[Job]:
    """One fresh instance a group. Sizes take turns, and each size is split 80/10/10."""
    jobs = []
    for index in indices:
        rank, which = divmod(index, len(settings.sizes))
        problem = generate(settings, settings.sizes[which], np.random.default_rng([seed, 0, index]))
        jobs.append(Job(index, index, SPLIT_PATTERN[rank % 10], problem))
    return jobs


def plan_given(problems: Sequence[Bilevel], indices: range) -> list[Job]:
    """The instances take turns, and are split 80/10/10 in order of size.

    Under ten instances, none can be spared, so the groups of each instance are split instead.
    """
    by_size = np.argsort([len(problem.x) for problem in problems], kind="stable").tolist()
    jobs = []
    for index in indices:
        turn, rank = divmod(index, len(problems))
        split = SPLIT_PATTERN[(rank if len(problems) >= 10 else turn) % 10]
        jobs.append(Job(index, by_size[rank], split, problems[by_size[rank]]))
    return jobs


def label_group(settings: Settings, seed: int, round_: int, model: Model | None, job: Job) -> Group:
    problem = job.problem
    rng = np.random.default_rng([seed, 1 + round_, job.index])
    xs = np.tile(problem.x.lower, (settings.decisions, 1))
    labels = np.full((2, settings.decisions), np.nan)
    known: dict[bytes, Reply | None] = {}
    for i, scores in enumerate(sample_scores(problem, settings, model, rng)):
        # The follower's rows make the choice slower, so add them only when it has no reply.
        for with_follower in (True,) if problem.coupled else (False, True):
            x = decide(problem, scores, with_follower)
            if x is None:
                break
            if x.tobytes() not in known:
                known[x.tobytes()] = repair(problem, x)
            if (reply := known[x.tobytes()]) is not None:
                xs[i], labels[0, i] = reply.x, reply.value
                labels[1, i] = problem.g @ reply.y if reply.cost < np.inf else np.nan
                break
    return Group(job.index, job.instance, job.split, round_, xs, labels[0], labels[1])


def label(
    jobs: Sequence[Job],
    settings: Settings,
    seed: int,
    executor: Executor | None,
    progress_file: Path | None = None,
    round_: int = 0,
    model: Model | None = None,
) -> list[Group]:
    """Label all jobs; with a `model`, near its own decisions. The result ignores the executor."""
    groups: list[Group] = []
    key = ""
    if progress_file is not None:
        distinct = {job.instance: job.problem for job in jobs}.values()
        weights = None if model is None else model.weights
        key = fingerprint(distinct, settings, seed, round_, weights, [job.index for job in jobs])
        if progress_file.exists():
            with store.opened(progress_file, "partial labelling") as (meta, arrays):
                groups = unpack_groups(arrays) if meta["key"] == key else []

    def save_progress() -> float:
        if progress_file is not None:
            meta = {"key": key, "seed": seed, "settings": vars(settings)}
            store.save(progress_file, "partial labelling", meta, pack_groups(groups))
        return time.monotonic() + SAVE_EVERY

    view = interdiction(jobs[0].problem)
    chunk = 25 if view is not None and view.weight is not None else 1
    work = partial(label_group, settings, seed, round_, model)
    results = ordered_map(work, jobs[len(groups) :], executor, chunk)
    next_save = time.monotonic() + SAVE_EVERY
    try:
        for group in progress_bar(results, "labelling", len(jobs), len(groups)):
            groups.append(group)
            if time.monotonic() > next_save:
                next_save = save_progress()
    except KeyboardInterrupt:
        save_progress()
        raise
    return groups
