"""What one training run has reached."""

import math
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path

import numpy as np

from ..bilevel.structure import Structure
from ..core.errors import InputError
from ..gnn.model import Model, load_model, new_network
from ..gnn.optimiser import AdamW
from ..gnn.settings import Settings
from .dataset import Dataset, Group
from .examples import Examples


class Run:
    out: Path | None = None  # the model's file, in a `StoredRun`

    def __init__(
        self,
        data: Dataset,
        settings: Settings,
        seed: int,
        executor: Executor | None = None,
        init: Model | None = None,
    ) -> None:
        """`init` has the first weights, and must have the architecture of the `settings`."""
        if settings.target == "auto":
            opposed = all(Structure(problem).zero_sum for problem in data.problems.values())
            settings = replace(settings, target="follower" if opposed else "leader")
        self.settings, self.seed, self.init = settings, seed, init
        self.examples = Examples(data, settings, seed, executor)
        self.round = min(self.examples.newest_rounds().values())
        self.begin()

    def begin(self) -> None:
        """From random weights or, since the user's own labels are dear, from the shipped ones."""
        settings, init = self.settings, self.init
        self.network = new_network(settings, self.examples.inputs, np.float32)
        self.network.initialise(np.random.default_rng([self.seed, 0]))
        weights = self.network.weights
        if init is None and settings.family == "files" and settings.epochs:
            init = load_model()
        if init and init.network.layout == self.network.layout:
            weights[:] = init.weights
        elif self.init:
            raise InputError(
                f"the model {self.init.source} has another preset or architecture than this run"
            )
        self.optimiser = AdamW(np.zeros_like(weights), np.zeros_like(weights))
        self.best, self.best_loss = weights.copy(), math.inf
        self.history = np.zeros((0, 2))  # training and validation loss, by epoch

    @property
    def model(self) -> Model:
        """The weights with the best validation loss since the last round of labels."""
        examples = self.examples
        fields = examples.inputs, self.best, examples.traits, self.seed, self.history
        best_epoch = np.flatnonzero(self.history[:, 1] == self.best_loss).max(initial=-1) + 1
        return Model(self.settings, *fields, best_epoch=int(best_epoch))

    def add_round(self, groups: list[Group]) -> None:
        self.examples.add(groups)
        self.round, self.best_loss = self.round + 1, math.inf  # the validation set has changed

    def save_checkpoint(self) -> None:
        """A run without files keeps none."""
