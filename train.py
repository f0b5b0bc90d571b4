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

import argparse
import math
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, Executor
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from pickle import PickleError

import numpy as np

from gen_data import label, make_dataset
from lib.bilevel.bounds import bounded
from lib.core.errors import InputError, SolverError, expect
from lib.core.parallel import one_blas_thread, progress_bar, workers
from lib.core.problem import Bilevel, Oracle
from lib.files import store
from lib.gnn.model import Model
from lib.gnn.optimiser import loss
from lib.gnn.settings import UNANCHORED_FIT, Settings
from lib.learning.dataset import TRAIN, VALIDATION, load_dataset, newest_dataset
from lib.learning.examples import Batches, error_measures
from lib.learning.families import preset_for
from lib.learning.ledger import Ledger
from lib.learning.run import Run

TARGETS = ("auto", "follower", "leader")
OVERRIDES = ("epochs", "depth", "width", "broadcast", "network", "target", "over_weight")
WORKER_ADVICE = (
    "Worker processes import your code. Define an oracle at the top level of a .py file, not in a "
    'notebook or a function, and call train under `if __name__ == "__main__":`. '
    "Or leave out `jobs` and `executor`, to label in this process."
)


def fit(run: Run, executor: Executor | None = None) -> Model:
    """Epochs of AdamW, with rounds of new labels near the network's own choice in between."""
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
    """For each batch, in a new order: forward, loss, backward, and a step of AdamW."""
    settings, network, epoch, total = run.settings, run.network, len(run.history), 0.0
    order = np.random.default_rng([run.seed, 2, epoch]).permutation(len(batches))
    for step, index in enumerate(order):
        batch, labels = batches[index]
        prediction, backward = network.forward(batch)
        value, d_prediction = loss(prediction, labels, settings)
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


@one_blas_thread()
def train(
    problems: Sequence[Bilevel],
    *,
    oracle: Oracle | None = None,
    groups: int | None = None,
    epochs: int | None = None,
    target: str = "auto",
    seed: int = 0,
    jobs: int = 1,
    executor: Executor | None = None,
    label_seconds: float = Settings.label_seconds,
) -> Model:
    """Label decisions on the problems and fit a network, as gen_data and train do.

    `oracle(problem, x)` returns the follower's optimal y, or None if it has none. Labelling runs
    on `executor`, or else on `jobs` processes.
    """
    problems = [problems] if isinstance(problems, Bilevel) else list(problems)
    for problem in problems:
        expect("each problem", problem, Bilevel)
    if not problems or (groups is not None and groups < 1) or min(epochs or 0, seed) < 0:
        raise InputError("training needs a problem and a group; epochs and seed cannot be negative")
    if target not in TARGETS:
        raise InputError(f"{target!r} is not one of {', '.join(TARGETS)}")
    problems = [bounded(replace(p.copy(), oracle=oracle or p.oracle)) for p in problems]
    settings = preset_for("default", "files")
    settings = replace(
        settings,
        groups=groups or max(settings.groups, len(problems)),
        epochs=settings.epochs if epochs is None else epochs,
        target=target,
        label_seconds=label_seconds,
    )
    try:
        with workers(jobs) if executor is None else nullcontext(executor) as pool:
            data = make_dataset(settings, seed, problems, pool)
            return fit(Run(data, settings, seed, executor=pool), pool)
    except PickleError as error:
        raise InputError(f"the oracle cannot reach a worker ({error}). {WORKER_ADVICE}") from error
    except BrokenExecutor as error:  # which is all that a standard pool says of the same fault
        error.add_note(WORKER_ADVICE)
        raise


def parse_arguments() -> argparse.Namespace:
    parser = cli.Parser("train", __doc__)
    add = parser.add_argument
    add("--data", type=Path, nargs="+", metavar="FILE", help=f"default: {cli.DATA}, or its shards")
    add("--out", type=Path, default=cli.MODEL, metavar="FILE", help=f"default: {cli.MODEL}")
    add("--epochs", type=cli.whole(0), help="0 writes the untrained network")
    add(
        "--resume",
        action="store_true",
        help="insist on the checkpoint beside --out, whatever --epochs is",
    )
    add("--depth", type=cli.whole(1, 16), help="message-passing layers")
    add("--width", type=cli.whole(1, 512), help="channels a node")
    add("--no-broadcast", dest="broadcast", action="store_false", default=None, help="omit it")
    add("--network", choices=("graph", "set"), help="set: Neur2BiLO's baseline, knapsacks only")
    add("--target", choices=TARGETS, help="whose value (auto: the follower's if objectives oppose)")
    add("--over-weight", type=cli.positive, metavar="W", help="of over-prediction, in the loss")
    parser.add_seed()
    parser.add_jobs()
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    paths = args.data or newest_dataset(cli.DATA)
    if not paths:
        raise InputError(f"{cli.DATA} does not exist; first run {cli.command('gen_data')}")
    store.check_destination(args.out, "model")
    data = load_dataset(paths)
    cli.say(f"Read {len(data.groups):,} groups from {', '.join(map(str, paths))}.")
    if len(data.groups) < data.settings.groups:
        cli.say(f"That run planned {data.settings.groups:,} groups, so some shards are missing.")

    given = {name: value for name in OVERRIDES if (value := getattr(args, name)) is not None}
    if args.network == "set" and data.settings.anchored:
        given = {**UNANCHORED_FIT, **given}
    with workers(args.jobs) as executor:
        run = Run(data, replace(data.settings, **given), args.seed, args.out, executor)
        if run.resume(insist=args.resume):
            cli.say(
                f"Resuming after epoch {len(run.history)} of the {run.settings.epochs} asked for."
            )
        elif args.resume:
            cli.say("No checkpoint yet.")
        model = fit(run, executor)
    written = run.save()

    predictions = run.examples.test_predictions(model)
    sizes = predictions[:, 0]
    print(f"{'test size':>9} {'labels':>7} {'Huber':>9} {'MAE':>9} {'RMSE':>9}")
    for size in np.unique(sizes):
        measures = error_measures(predictions[sizes == size], run.settings.huber)
        cells = " ".join(f"{value:9.5f}" for value in measures.values())
        print(f"{size:9.0f} {(sizes == size).sum():7d} {cells}")
    print(f"Wrote {' and '.join(map(str, written))}.")
    flags = () if args.out == cli.MODEL else ("--model", args.out)
    print("Next:", cli.command("embed_solve", *flags), "[PATH ...]")
    return 0


if __name__ == "__main__":
    cli.run(main)
