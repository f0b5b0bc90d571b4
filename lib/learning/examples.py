"""A dataset as the network meets it: graphs, scaled labels and batches."""

from dataclasses import replace

import numpy as np

from ..core.errors import InputError
from ..core.parallel import progress_bar
from ..core.problem import Array
from ..gnn.batch import Batch
from ..gnn.graph import learns_leader_value
from ..gnn.model import Model, graph_of, traits
from ..gnn.optimiser import huber
from ..gnn.settings import Settings
from .dataset import TEST, TRAIN, Dataset, Group, Job

Batches = list[tuple[Batch, Array]]


class Examples:
    def __init__(self, data: Dataset, settings: Settings, seed: int) -> None:
        self.data = replace(data, groups=list(data.groups))
        self.settings, self.seed = settings, seed
        problems = progress_bar(data.problems.items(), "graphs", len(data.problems))
        self.graphs = {i: graph_of(problem, settings) for i, problem in problems}
        self.inputs = {t: X.shape[1] for t, X in next(iter(self.graphs.values())).features.items()}
        self.traits = sorted(set().union(*map(traits, data.problems.values())))
        if not any(g.split == TRAIN and np.isfinite(self.labels(g)).any() for g in data.groups):
            raise InputError(
                "no training decision has a label: none is feasible, or none was solved in time"
            )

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

    def labels(self, group: Group) -> Array:
        leader = learns_leader_value(self.data.problems[group.instance], self.settings)
        values = group.leader_value if leader else group.follower_value
        return values / self.graphs[group.instance].unit

    def batch(self, groups: list[Group]) -> tuple[Batch, Array]:
        graphs = [self.graphs[group.instance] for group in groups]
        batch = Batch(graphs, [group.x for group in groups], np.float32)
        return batch, np.array([self.labels(group) for group in groups])

    def batches(self, split: int) -> Batches:
        """Mixed in size and drawn once a round. A `narrow` preset keeps the newest round alone."""
        newest, narrow, size = self.newest_rounds(), self.settings.narrow, self.settings.batch
        groups = [g for g in self.data.groups if g.split == split]
        groups = [g for g in groups if g.round == newest[g.instance] or not narrow]
        order = np.random.default_rng([self.seed, 1, min(newest.values())]).permutation(len(groups))
        return [
            self.batch([groups[i] for i in order[first : first + size]])
            for first in range(0, len(groups), size)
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
