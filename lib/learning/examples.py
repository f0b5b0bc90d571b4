"""A dataset as the network meets it: graphs, scaled labels and batches."""

from collections import defaultdict
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..bilevel.follower import Follower
from ..bilevel.structure import Structure
from ..core.arrays import Array
from ..core.errors import InputError
from ..core.parallel import ordered_map, progress_bar
from ..core.problem import Bilevel
from ..gnn.batch import Batch
from ..gnn.graph import Graph, learns_leader_value
from ..gnn.model import Model, graph_for, traits
from ..gnn.optimiser import huber
from ..gnn.settings import Settings
from .dataset import TEST, TRAIN, Dataset, Group, Job
lazy from ..gnn.anchor import Anchors

Batches = list[tuple[Batch, Array]]


@dataclass(frozen=True)
class Example:
    group: Group
    graph: Graph
    labels: Array
    traits: set[str]


def examples_of(settings: Settings, task: tuple[Bilevel, list[Group]]) -> list[Example]:
    """Each group on its problem's graph and, for an anchored network, at each of its anchors."""
    (problem, groups), examples = task, []
    follower = Follower(structure := Structure(problem))
    anchors = Anchors(follower, settings) if settings.anchored else None
    graph = anchors.at(None) if anchors else graph_for(follower, settings)
    leader, seen = learns_leader_value(structure, settings), traits(structure)
    for group in groups:
        labels = (group.leader_value if leader else group.follower_value) / graph.unit
        examples.append(Example(group, graph, labels, seen))
        if anchors is not None:
            near = anchors.with_nearest(group.x, group.anchors, group.y, group.follower_value)
            examples += [
                Example(group, at, np.where(mask, labels, np.nan), seen) for at, mask in near
            ]
    return examples


class Examples:
    def __init__(
        self, data: Dataset, settings: Settings, seed: int, executor: Executor | None = None
    ) -> None:
        self.data, self.settings, self.seed = replace(data, groups=[]), settings, seed
        self.executor, self.examples = executor, list[Example]()
        self.add(data.groups)
        self.inputs = {t: X.shape[1] for t, X in self.examples[0].graph.features.items()}
        self.traits = sorted(set().union(*(example.traits for example in self.examples)))
        if not any(e.group.split == TRAIN and np.isfinite(e.labels).any() for e in self.examples):
            raise InputError(
                "no training decision has a label: none is feasible, or none was solved in time"
            )

    def add(self, groups: list[Group]) -> None:
        self.data.groups.extend(groups)
        by_instance = defaultdict(list)
        for group in groups:
            by_instance[self.data.problems[group.instance]].append(group)
        work, count = partial(examples_of, self.settings), len(by_instance)
        parts = ordered_map(work, by_instance.items(), self.executor, 1 + count // 100)
        self.examples += [e for part in progress_bar(parts, "graphs", count) for e in part]
        self.examples.sort(key=lambda e: (e.group.round, e.group.index))

    def newest_rounds(self) -> dict[int, int]:
        """Per instance. They differ where fresh data stands beside an earlier model's samples."""
        return {g.instance: g.round for g in sorted(self.data.groups, key=lambda g: g.round)}

    def jobs(self, round_: int) -> list[Job]:
        """One for each original group whose instance has not had this round."""
        data, newest = self.data, self.newest_rounds()
        return [
            Job(index, group.instance, group.split, data.problems[group.instance])
            for index, group in enumerate(g for g in data.groups if g.round == 0)
            if newest[group.instance] < round_
        ]

    def batches(self, split: int) -> Batches:
        """Mixed in size and drawn once a round. A `narrow` preset keeps the newest round alone."""
        newest, narrow, size = self.newest_rounds(), self.settings.narrow, self.settings.batch
        chosen = [e for e in self.examples if e.group.split == split]
        chosen = [e for e in chosen if e.group.round == newest[e.group.instance] or not narrow]
        order = np.random.default_rng([self.seed, 1, min(newest.values())]).permutation(len(chosen))
        parts = ([chosen[i] for i in order[at : at + size]] for at in range(0, len(chosen), size))
        return [
            (
                Batch([e.graph for e in part], [e.group.x for e in part], np.float32),
                np.array([e.labels for e in part]),
            )
            for part in parts
        ]

    def test_predictions(self, model: Model) -> Array:
        """Rows (leader variables, label, prediction) on the test split."""
        rows = [np.zeros((0, 3))]
        for batch, labels in self.batches(TEST):
            sizes = np.repeat(batch.counts["x"], batch.S)
            predictions, _ = model.network.forward(batch)
            rows.append(np.column_stack([sizes, labels.ravel(), predictions.ravel()]))
        table = np.concatenate(rows)
        return table[~np.isnan(table[:, 1])]


def error_measures(predictions: Array, delta: float) -> dict[str, float]:
    error = predictions[:, 2] - predictions[:, 1]
    return {
        "Huber": float(huber(error, delta)[0].mean()),
        "MAE": float(np.abs(error).mean()),
        "RMSE": float(np.sqrt(np.mean(error**2))),
    }
