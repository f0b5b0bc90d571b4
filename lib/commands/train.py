"""The command around stage 2: its flags, its files, and its table of test errors."""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from train import fit

from .. import cli
from ..core.errors import InputError
from ..core.parallel import workers
from ..files import store
from ..gnn.model import load_model
from ..gnn.settings import TARGETS, UNANCHORED_FIT
from ..learning.dataset_file import load_dataset, newest_dataset
from ..learning.examples import error_measures
from ..learning.stored_run import StoredRun
lazy from ..learning.comparison import compare

OVERRIDES = ("epochs", "depth", "width", "broadcast", "network", "target", "over_weight")


def parse_arguments(usage: str | None) -> argparse.Namespace:
    parser = cli.Parser("train", usage)
    add = parser.add_argument
    add("--data", type=Path, nargs="+", metavar="FILE", help=f"default: {cli.DATA}, or its shards")
    add("--out", type=Path, default=cli.MODEL, metavar="FILE", help=f"default: {cli.MODEL}")
    add("--init", metavar="MODEL", help="go on from this model's weights: a file, or `shipped`")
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


def run_command(usage: str | None) -> int:
    args = parse_arguments(usage)
    paths = args.data or newest_dataset(cli.DATA)
    if not paths:
        raise InputError(f"{cli.DATA} does not exist; first run {cli.command('gen_data')}")
    store.check_destination(args.out, "model")
    data = load_dataset(paths)
    cli.say(f"Read {len(data.groups):,} groups from {', '.join(map(str, paths))}.")
    if len(data.groups) < data.settings.groups:
        cli.say(f"That run planned {data.settings.groups:,} groups, so some shards are missing.")

    given = {name: value for name in OVERRIDES if (value := getattr(args, name)) is not None}
    init = None if args.init is None else load_model(args.init)
    settings = replace(data.settings.shaped_as(init.settings) if init else data.settings, **given)
    if settings.network == "set" and data.settings.anchored:
        settings = replace(settings, **{**UNANCHORED_FIT, **given})
    with workers(args.jobs) as executor:
        run = StoredRun(data, settings, args.seed, args.out, executor, init)
        if run.resume(insist=args.resume):
            cli.say(
                f"Resuming after epoch {len(run.history)} of the {run.settings.epochs} asked for."
            )
        elif args.resume:
            cli.say("No checkpoint yet.")
        model = fit(run, executor)
        if judged := settings.preset != "paper" and settings.epochs > 0:
            model.comparison = run.comparison = compare(model, data, executor)
    written = run.save()

    predictions = run.examples.test_predictions(model)
    sizes = predictions[:, 0]
    print(f"{'test size':>9} {'labels':>7} {'Huber':>9} {'MAE':>9} {'RMSE':>9}")
    for size in np.unique(sizes):
        measures = error_measures(predictions[sizes == size], run.settings.huber)
        cells = " ".join(f"{value:9.5f}" for value in measures.values())
        print(f"{size:9.0f} {(sizes == size).sum():7d} {cells}")
    if judged:
        print(model.verdict)
    print(f"Wrote {' and '.join(map(str, written))}.")
    flags = () if args.out == cli.MODEL else ("--model", args.out)
    print("Next:", cli.command("embed_solve", *flags), "[PATH ...]")
    return 0
