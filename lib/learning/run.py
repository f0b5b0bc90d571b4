"""What one training run has reached, and the files that keep it."""

import math
from concurrent.futures import Executor
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..files import store
from ..gnn.model import Model, load_model, new_network
from ..gnn.optimiser import AdamW
from ..gnn.settings import Settings
from .dataset import Dataset, Group, fingerprint, load_dataset
from .examples import Examples


class Run:
    """With `out`, its checkpoint and its samples are kept beside that file."""

    def __init__(
        self,
        data: Dataset,
        settings: Settings,
        seed: int,
        out: Path | None = None,
        executor: Executor | None = None,
    ) -> None:
        if settings.target == "auto":
            opposed = all(problem.opposition for problem in data.problems.values())
            settings = replace(settings, target="follower" if opposed else "leader")
        self.settings, self.seed, self.out = settings, seed, out
        self.earlier: Path | None = None  # where the files of the run before this one go
        self.examples = Examples(data, settings, seed, executor)
        self.round = min(self.examples.newest_rounds().values())
        self.begin()
        values = np.concatenate([group.follower_value for group in data.groups])
        self.key = fingerprint(data.problems.values(), values, replace(settings, epochs=0), seed)

    def begin(self) -> None:
        """From random weights or, since the user's own labels are dear, from the shipped ones."""
        settings = self.settings
        self.network = new_network(settings, self.examples.inputs, np.float32)
        self.network.initialise(np.random.default_rng([self.seed, 0]))
        weights = self.network.weights
        if settings.family == "files" and settings.epochs:
            shipped = load_model().network
            if shipped.layout == self.network.layout:
                weights[:] = shipped.weights
        self.optimiser = AdamW(np.zeros_like(weights), np.zeros_like(weights))
        self.best, self.best_loss = weights.copy(), math.inf
        self.history = np.zeros((0, 2))  # training and validation loss, by epoch

    @property
    def model(self) -> Model:
        """The weights with the best validation loss since the last round of labels."""
        examples = self.examples
        return Model(
            self.settings, examples.inputs, self.best, examples.traits, self.seed, self.history
        )

    def file(self, role: str) -> Path:
        assert self.out is not None
        return store.beside(self.out, role)

    def add_round(self, groups: list[Group]) -> None:
        self.examples.add(groups)
        self.round, self.best_loss = self.round + 1, math.inf  # the validation set has changed
        if self.out:  # pending until the end, to spare an earlier model's samples
            self.examples.data.save(self.file("pending"))

    def save_checkpoint(self) -> None:
        if self.out is None:
            return
        meta = {"settings": asdict(self.settings), "seed": self.seed, "key": self.key}
        meta |= {"round": self.round, "steps": self.optimiser.steps, "best_loss": self.best_loss}
        arrays = {"weights": self.network.weights, "best": self.best, "history": self.history}
        arrays |= {"mean": self.optimiser.mean, "variance": self.optimiser.variance}
        store.save(self.file("checkpoint"), "checkpoint", meta, arrays)

    def resume(self, insist: bool = False) -> bool:
        """Go on from this very run's checkpoint, or if we `insist`, from one of another length.

        Any other checkpoint is moved aside.
        """
        path, meta = self.file("checkpoint"), store.meta_of(self.file("checkpoint"))
        samples = [file for file in map(self.file, ("pending", "samples")) if file.exists()][:1]
        fits = meta.get("key") == self.key and bool(samples or meta["round"] == self.round)
        if insist and path.exists() and not fits:
            raise InputError(
                f"{path}: made with other data, settings or seed, or incomplete; "
                "train without --resume"
            )
        if not fits or not (insist or meta["settings"]["epochs"] == self.settings.epochs):
            self.earlier = store.set_aside(path, self.file("pending"))
            return False
        with store.opened(path, "checkpoint") as (_, arrays):
            self.network.weights[:], self.best = arrays["weights"], arrays["best"]
            self.optimiser = AdamW(arrays["mean"], arrays["variance"], meta["steps"])
            self.history, self.best_loss = arrays["history"], meta["best_loss"]
        if meta["round"] > self.round:
            newest, self.round = self.examples.newest_rounds(), meta["round"]
            stored = load_dataset(samples).groups
            self.examples.add([g for g in stored if newest[g.instance] < g.round <= self.round])
        return True

    def save(self) -> list[Path]:
        """Write the model and its samples. Another model in their place is moved aside."""
        assert self.out is not None
        model, samples, pending = self.model, self.file("samples"), self.file("pending")
        try:
            same = np.array_equal(load_model(self.out).weights, model.weights)
        except InputError:  # there is none, or this release cannot read it
            same = False
        if not same:
            store.set_aside(self.out, samples, folder=self.earlier)
        model.save(self.out)
        if not any(group.round for group in self.examples.data.groups):
            return [self.out]
        if pending.exists():
            pending.replace(samples)
        elif not samples.exists():
            self.examples.data.save(samples)
        return [self.out, samples]
