"""Stage 2: fit the network to the labels, and keep the weights that validate best.

    python train.py                                the dataset's preset
    python train.py --depth 3 --width 4 --no-broadcast
    python train.py --data shards/*.npz --out my_model.npz
    python train.py --resume --epochs 48           go on for longer

The default preset also labels decisions near the network's own choice while it trains. All that
it learned from is then written beside the model, as the dataset <model>.samples.npz.
An interrupted run goes on from where it stopped when the same command is given again.
"""

from lib import cli

if __name__ == "__main__":
    cli.begin()  # before the slow imports

import math
from concurrent.futures import Executor

import numpy as np

from lib.core.errors import SolverError
from lib.core.parallel import progress_bar
from lib.gnn.model import Model
from lib.gnn.optimiser import loss
from lib.learning.dataset import TRAIN, VALIDATION
from lib.learning.examples import Batches
from lib.learning.ledger import Ledger
from lib.learning.run import Run
lazy from gen_data import label
lazy from lib.commands.train import run_command


def fit(run: Run, executor: Executor | None = None) -> Model:
    """Epochs of AdamW. Only the default preset has rounds of new labels in between."""
    settings, done = run.settings, len(run.history)
    training: Batches = []
    bar = progress_bar(range(done, settings.epochs), "training", settings.epochs, done)
    for epoch in bar:
        # Rounds fall in the first half, so that most epochs see decisions near the final ones.
        due = settings.epochs * (run.round + 1) <= 2 * settings.rounds * epoch
        if due and run.round < settings.rounds and run.best_loss < math.inf:  # one an epoch
            training = []
            label_round(run, executor)
        if not training:
            training = run.examples.batches(TRAIN)
            validation = run.examples.batches(VALIDATION) or training

        losses = run_epoch(run, training), mean_loss(run, validation)
        if not np.isfinite(losses).all():
            raise SolverError("training diverged: the loss is no longer finite")
        run.history = np.vstack([run.history, losses])
        if losses[1] < run.best_loss:  # keep the best
            run.best, run.best_loss = run.network.weights.copy(), losses[1]
        run.save_checkpoint()
        bar.set_postfix(validation=f"{losses[1]:.3g}", refresh=False)
    return run.model


def run_epoch(run: Run, batches: Batches) -> float:
    """For each batch, in a new order: forward, loss, backward, and a step of AdamW.

    1. Input      H_t = X_t·W_t + b_t
    2. Layers     H_s ← ReLU(Σ over relations t→s of  H_s·W_self + A_{t→s}·H_t·W_nbr + b)
    3. Broadcast  H_t ← ReLU([H_t ‖ mean H_y ‖ mean H_x ‖ mean H_c]·W_t + b_t)
    4. Readout    φ_G = w·[mean H_y ‖ mean H_x ‖ mean H_c ‖ r1 ‖ r2] + b
    5. Loss       with e = φ_G − φ:  ½·e² up to |e| = δ, and then δ·(|e| − ½·δ)
    """
    settings, network, epoch, total = run.settings, run.network, len(run.history), 0.0
    order = np.random.default_rng([run.seed, 2, epoch]).permutation(len(batches))
    for step, index in enumerate(order):
        batch, labels = batches[index]
        prediction, backward = network.forward(batch)  # 1 to 4
        value, d_prediction = loss(prediction, labels, settings)  # 5
        backward(d_prediction)  # fills network.gradient
        progress = (epoch + step / len(batches)) / max(settings.epochs, 1)
        decay = (1 + math.cos(math.pi * progress)) / 2 if settings.anneal else 1.0
        rate = settings.learning_rate * decay
        run.optimiser.step(network.weights, network.gradient, rate, settings.weight_decay)
        total += value
    return total / len(batches)


def mean_loss(run: Run, batches: Batches) -> float:
    losses = [
        loss(run.network.forward(batch)[0], labels, run.settings)[0] for batch, labels in batches
    ]
    return float(np.average(losses, weights=[len(labels) for _, labels in batches]))


def label_round(run: Run, executor: Executor | None) -> None:
    """Stage 1 again, with the decisions sampled around the best network's choice."""
    round_ = run.round + 1
    ledger = Ledger(run.examples.jobs(round_), run.settings, run.seed, round_, run.model, run.out)
    run.add_round(label(ledger, executor).groups)
    run.save_checkpoint()
    ledger.close()


def main() -> int:
    return run_command(__doc__)


if __name__ == "__main__":
    cli.run(main)
