"""Stage 2: fit the network to the labels, and keep the weights that validate best.

    python train.py                                the dataset's preset
    python train.py --depth 3 --width 4 --no-broadcast
    python train.py --data shards/*.npz --out my_model.npz
    python train.py --resume                       go on after an interruption

The default preset also labels decisions near the network's own choice while it trains. All that
it learned from is then written beside the model, as the dataset <model>.samples.npz.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from lib import cli, store
from lib.dataset import load_dataset
from lib.errors import InputError
from lib.fitting import Training, error_measures
from lib.parallel import workers

OVERRIDES = ("epochs", "depth", "width", "broadcast", "network", "target", "over_weight")


def parse_arguments() -> argparse.Namespace:
    parser = cli.Parser("train", __doc__)
    add = parser.add_argument
    add("--data", type=Path, nargs="+", metavar="FILE", help=f"default: {cli.DATA}, or its shards")
    add(
        "--out",
        type=Path,
        default=cli.MODEL,
        metavar="FILE",
        help=f"default: {cli.MODEL}",
    )
    add("--epochs", type=cli.whole(0), help="0 writes the untrained network")
    add("--resume", action="store_true", help="go on from the checkpoint beside --out")
    add("--depth", type=cli.whole(1, 16), help="message-passing layers")
    add("--width", type=cli.whole(1, 512), help="channels a node")
    add("--no-broadcast", dest="broadcast", action="store_false", default=None, help="omit it")
    add("--network", choices=("graph", "set"), help="set: Neur2BiLO's baseline, knapsacks only")
    add(
        "--target",
        choices=("auto", "follower", "leader"),
        help="whose value to learn (auto: the follower's only if the objectives oppose)",
    )
    add(
        "--over-weight",
        type=cli.positive,
        metavar="W",
        help="weight of over-prediction in the loss",
    )
    parser.add_seed()
    parser.add_jobs()
    return parser.parse_args()


def main() -> int:
    args = parse_arguments()
    shards = sorted(cli.ARTIFACTS.glob("data.shard*[0-9].npz"))
    paths = args.data or ([cli.DATA] if cli.DATA.exists() else shards)
    if not paths:
        raise InputError(f"{cli.DATA} does not exist; first run {cli.command('gen_data')}")
    store.check_destination(args.out, "model")
    data = load_dataset(paths)
    cli.say(f"Read {len(data.groups):,} groups from {', '.join(map(str, paths))}.")
    if len(data.groups) < data.settings.groups:
        cli.say(f"That run planned {data.settings.groups:,} groups, so some shards are missing.")

    given = {name: value for name in OVERRIDES if (value := getattr(args, name)) is not None}
    training = Training(data, replace(data.settings, **given), args.seed, args.out)
    if args.resume:
        resumed = training.resume()
        cli.say(
            f"Resuming after epoch {len(training.history)}." if resumed else "No checkpoint yet."
        )
    with workers(args.jobs) as executor:
        training.fit(executor)
    written = training.save()

    predictions = training.test_predictions()
    sizes = predictions[:, 0]
    print(f"{'test size':>9} {'labels':>7} {'Huber':>9} {'MAE':>9} {'RMSE':>9}")
    for size in np.unique(sizes):
        measures = error_measures(predictions[sizes == size], training.settings.huber)
        cells = " ".join(f"{value:9.5f}" for value in measures.values())
        print(f"{size:9.0f} {(sizes == size).sum():7d} {cells}")
    print(f"Wrote {' and '.join(map(str, written))}.")
    model = () if args.out == cli.MODEL else ("--model", args.out)
    print("Next:", cli.command("embed_solve", *model), "[PATH ...]")
    return 0


if __name__ == "__main__":
    cli.run(main)
