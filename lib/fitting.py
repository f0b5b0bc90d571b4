"""The training loop: epochs of AdamW, with rounds of new labels near the network's own choice."""

import math
from concurrent.futures import Executor
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from . import store
from .batch import Batch
from .dataset import TEST, TRAIN, VALIDATION, Dataset, Group, fingerprint, load_dataset
from .errors import InputError, SolverError
from .graph import learns_leader_value
from .labelling import Job, label
from .model import Model, graph_of, new_network
from .optimiser import AdamW, huber, loss
from .problem import Array
from .progress_bar import progress_bar
from .settings import Settings
from .structure import traits

Batches = list[tuple[Batch, Array]]


class Training:
    """One run. With `out`, its samples and its checkpoint are kept beside that file."""

    def __init__(
        self, data: Dataset, settings: Settings, seed: int, out: Path | None = None
    ) -> None:
        self.data, self.seed, self.out = data, seed, out
        if settings.target == "auto":
            opposed = all(problem.opposition for problem in data.problems.values())
            settings = replace(settings, target="follower" if opposed else "leader")
        self.settings, self.groups = settings, list(data.groups)
        problems = progress_bar(data.problems.items(), "graphs", len(data.problems))
        self.graphs = {i: graph_of(problem, settings) for i, problem in problems}
        self.traits = sorted(set().union(*map(traits, data.problems.values())))
        if not any(g.split == TRAIN and np.isfinite(self.labels(g)).any() for g in self.groups):
            raise InputError("the data holds no feasible training decision to learn from")
        inputs = {t: X.shape[1] for t, X in next(iter(self.graphs.values())).features.items()}
        self.network = new_network(settings, inputs, np.float32)
        self.network.initialise(np.random.default_rng([seed, 0]))
        weights = self.network.weights
        self.optimiser = AdamW(np.zeros_like(weights), np.zeros_like(weights))
        self.best, self.best_loss = weights.copy(), math.inf
        self.history = np.zeros((0, 2))
        self.round = max(group.round for group in self.groups)
        values = np.concatenate([group.follower_value for group in data.groups])
        self.key = fingerprint(data.problems.values(), values, replace(settings, epochs=0), seed)

    @property
    def model(self) -> Model:
        """The weights with the best validation loss since the last round of labels."""
        fields = self.network.inputs, self.best, self.traits, self.seed, self.history
        return Model(self.settings, *fields)

    def labels(self, group: Group) -> Array:
        leader = learns_leader_value(self.data.problems[group.instance], self.settings)
        values = group.leader_value if leader else group.follower_value
        return values / self.graphs[group.instance].unit

    def batch(self, groups: list[Group]) -> tuple[Batch, Array]:
        graphs = [self.graphs[group.instance] for group in groups]
        batch = Batch(graphs, [group.x for group in groups], np.float32)
        return batch, np.array([self.labels(group) for group in groups])

    def batches(self, split: int) -> Batches:
        """Mixed in size and drawn once a round; each epoch visits them in a new order."""
        oldest = self.round if self.settings.narrow else 0
        groups = [group for group in self.groups if group.split == split and group.round >= oldest]
        order = np.random.default_rng([self.seed, 1, self.round]).permutation(len(groups))
        size = self.settings.batch
        return [
            self.batch([groups[i] for i in order[first : first + size]])
            for first in range(0, len(groups), size)
        ]

    def run_epoch(self, batches: Batches) -> float:
        settings, network, epoch, total = self.settings, self.network, len(self.history), 0.0
        order = np.random.default_rng([self.seed, 2, epoch]).permutation(len(batches))
        for step, index in enumerate(order):
            batch, labels = batches[index]
            prediction, backward = network.forward(batch)
            value, d_prediction = loss(prediction, labels, settings)
            backward(d_prediction)
            progress = (epoch + step / len(batches)) / max(settings.epochs, 1)
            decay = (1 + math.cos(math.pi * progress)) / 2 if settings.anneal else 1.0
            rate = settings.learning_rate * decay
            self.optimiser.step(network.weights, network.gradient, rate, settings.weight_decay)
            total += value
        return total / len(batches)

    def mean_loss(self, batches: Batches) -> float:
        losses = [
            loss(self.network.forward(b)[0], labels, self.settings)[0] for b, labels in batches
        ]
        return float(np.average(losses, weights=[len(labels) for _, labels in batches]))

    def add_round(self, executor: Executor | None) -> None:
        """Label new decisions around the network's own choice, for every original group."""
        self.round += 1
        jobs = [
            Job(index, group.instance, group.split, self.data.problems[group.instance])
            for index, group in enumerate(g for g in self.data.groups if g.round == 0)
        ]
        progress = self.out and store.beside(self.out, "labelling")
        settings = self.settings
        self.groups += label(jobs, settings, self.seed, executor, progress, self.round, self.model)
        if self.out and progress:
            replace(self.data, groups=self.groups).save(store.beside(self.out, "pending"))
            progress.unlink(missing_ok=True)
        self.best_loss = math.inf  # the validation set has changed

    def fit(self, executor: Executor | None = None) -> Model:
        settings, done = self.settings, len(self.history)
        # Rounds fall early, so that most of the training sees decisions near the final ones.
        due = [
            math.ceil(settings.epochs * r / (2 * settings.rounds))
            for r in range(1, settings.rounds + 1)
        ]
        training: Batches = []
        bar = progress_bar(range(done, settings.epochs), "training", settings.epochs, done)
        for epoch in bar:
            if self.round < settings.rounds and epoch >= due[self.round]:
                training = []
                self.add_round(executor)
            if not training:
                training = self.batches(TRAIN)
                validation = self.batches(VALIDATION) or training
            losses = self.run_epoch(training), self.mean_loss(validation)
            if not np.isfinite(losses).all():
                raise SolverError("training diverged: the loss is no longer finite")
            self.history = np.vstack([self.history, losses])
            if losses[1] < self.best_loss:
                self.best, self.best_loss = self.network.weights.copy(), losses[1]
            bar.set_postfix(validation=f"{losses[1]:.3g}", refresh=False)
            self.save_checkpoint()
        return self.model

    def save_checkpoint(self) -> None:
        if self.out is None:
            return
        meta = {"settings": asdict(self.settings), "seed": self.seed, "key": self.key}
        meta |= {"round": self.round, "steps": self.optimiser.steps, "best_loss": self.best_loss}
        arrays = {"weights": self.network.weights, "best": self.best, "history": self.history}
        arrays |= {"mean": self.optimiser.mean, "variance": self.optimiser.variance}
        store.save(store.beside(self.out, "checkpoint"), "checkpoint", meta, arrays)

    def resume(self) -> bool:
        """Go on from the last finished epoch, if there is one."""
        if self.out is None or not (path := store.beside(self.out, "checkpoint")).exists():
            return False
        with store.opened(path, "checkpoint") as (meta, arrays):
            if meta["key"] != self.key:
                raise InputError("made with other data, settings or seed; train without --resume")
            self.network.weights[:], self.best = arrays["weights"], arrays["best"]
            self.optimiser = AdamW(arrays["mean"], arrays["variance"], meta["steps"])
            self.history, self.best_loss, reached = (
                arrays["history"],
                meta["best_loss"],
                meta["round"],
            )
        if reached > self.round:
            pending, finished = (store.beside(self.out, role) for role in ("pending", "samples"))
            samples = load_dataset([pending if pending.exists() else finished]).groups
            self.groups += [group for group in samples if self.round < group.round <= reached]
            self.round = reached
        return True

    def save(self) -> list[Path]:
        """Write the model. Its samples stay pending until now, to spare an earlier model's."""
        assert self.out is not None
        pending, samples = (store.beside(self.out, role) for role in ("pending", "samples"))
        self.model.save(self.out)
        if len(self.groups) == len(self.data.groups):
            return [self.out]
        if pending.exists():
            pending.replace(samples)
        return [self.out, samples]

    def test_predictions(self) -> Array:
        """Rows (leader variables, label, prediction) of the best weights on the test split."""
        network, rows = self.model.network, [np.zeros((0, 3))]
        for batch, labels in self.batches(TEST):
            sizes = np.repeat(batch.counts["x"], batch.S)
            rows.append(np.column_stack([sizes, labels.ravel(), network.forward(batch)[0].ravel()]))
        table = np.concatenate(rows)
        return table[~np.isnan(table[:, 1])]


def error_measures(predictions: Array, delta: float) -> dict[str, float]:
    error = predictions[:, 2] - predictions[:, 1]
    return {
        "Huber": float(huber(error, delta)[0].mean()),
        "MAE": float(np.abs(error).mean()),
        "RMSE": float(np.sqrt(np.mean(error**2))),
    }
