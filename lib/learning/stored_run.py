"""A training run whose checkpoint and samples are kept beside the model's file."""

from concurrent.futures import Executor
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..files import store
from ..gnn.model import Model, load_model
from ..gnn.optimiser import AdamW
from ..gnn.settings import Settings
from .dataset import Dataset, Group
from .dataset_file import fingerprint, load_dataset, save_dataset
from .run import Run


class StoredRun(Run):
    out: Path

    def __init__(
        self,
        data: Dataset,
        settings: Settings,
        seed: int,
        out: Path,
        executor: Executor | None = None,
        init: Model | None = None,
    ) -> None:
        super().__init__(data, settings, seed, executor, init)
        self.out, self.comparison = out, self.model.comparison
        self.earlier: Path | None = None  # where the files of the run before this one go
        values = np.concatenate([group.follower_value for group in data.groups])
        if init is not None:
            values = np.append(values, init.weights)
        recipe = [replace(self.settings, epochs=0), seed]
        recipe += ["row means"] * self.settings.row_means
        self.key = fingerprint(data.problems.values(), values, *recipe)

    def file(self, role: str) -> Path:
        return store.beside(self.out, role)

    def add_round(self, groups: list[Group]) -> None:
        """Its samples are pending until the end, to spare those of an earlier model."""
        super().add_round(groups)
        save_dataset(self.examples.data, self.file("pending"))

    def save_checkpoint(self) -> None:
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
        model, samples, pending = self.model, self.file("samples"), self.file("pending")
        model.comparison = self.comparison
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
            save_dataset(self.examples.data, samples)
        return [self.out, samples]
