"""Labelled decisions on a set of instances."""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from ..core.problem import Bilevel, Reply
from ..gnn.settings import Settings

TRAIN, VALIDATION, TEST = range(3)


@dataclass(frozen=True)
class Job:
    """A group that is still to be labelled."""

    index: int
    instance: int
    split: int
    problem: Bilevel


@dataclass(frozen=True)
class Group:
    """S decisions on one instance. A label is NaN where the decision has no such value."""

    index: int
    instance: int
    split: int
    round: int  # 0 from gen_data.py, then one for each sampling round of train.py
    x: Array  # (S, leader variables)
    follower_value: Array  # φ(x)
    leader_value: Array  # g·y after the reply
    anchors: Array  # the decisions from which others are moves
    y: Array  # the replies to those, end to end

    @property
    def labels(self) -> int:
        return int(np.isfinite(self.follower_value).sum())

    @staticmethod
    def of(
        job: Job, round_: int, size: int, replies: list[Reply | None], anchors: dict[int, Reply]
    ) -> Group:
        problem = job.problem
        x, (follower, leader) = np.tile(problem.x.lower, (size, 1)), np.full((2, size), np.nan)
        for i, reply in enumerate(replies[:size]):
            if reply is not None:
                x[i], follower[i] = reply.x, reply.value
                leader[i] = problem.g @ reply.y if reply.cost < np.inf else np.nan
        y = np.ravel([reply.y for reply in anchors.values()])
        place = job.index, job.instance, job.split, round_
        return Group(*place, x, follower, leader, np.array(list(anchors), int), y)


@dataclass(frozen=True)
class Dataset:
    settings: Settings
    seed: int
    problems: dict[int, Bilevel]
    groups: list[Group]
