"""The command around stage 1: its flags, its files, and the labels of earlier runs."""

import argparse
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from gen_data import label, plan

from .. import cli
from ..core.errors import InputError
from ..core.parallel import workers
from ..core.problem import Bilevel
from ..files import store
from ..files.instances import blaming, find_instances, read
from ..gnn.graph import check_coupling
from ..gnn.settings import PRESETS, Settings
from ..learning.dataset_file import fingerprint, load_dataset, save_dataset
from ..learning.families import FAMILIES
from ..learning.instances import preset_for
from ..learning.ledger import Ledger
lazy from ..bilevel.bounds import bounded

# Past these, a dataset outgrows a laptop's memory.
MAX_GROUPS = 1_000_000
MAX_GENERATED_VARIABLES = 20_000_000  # leader variables, summed over one run's instances


def shard(text: str) -> tuple[int, int]:
    """I may count from 0 or from 1: shard N/N is shard 0/N."""
    match = re.fullmatch(r"(\d+)/([1-9]\d*)", text)
    if match is None or int(match[1]) > int(match[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not I/N with 0 <= I <= N")
    return int(match[1]) % int(match[2]), int(match[2])


def parse_arguments(usage: str | None) -> argparse.Namespace:
    parser = cli.Parser("gen_data", usage)
    add = parser.add_argument
    add("--preset", choices=PRESETS, default="default", help="ours, or the published protocol")
    add("--family", choices=FAMILIES, help="instances to generate (default: knapsack)")
    add("--sizes", type=cli.whole(1), nargs="+", metavar="N", help="items, or the grid's side")
    add("--instances", nargs="+", metavar="PATH", help="learn from these files or folders")
    parser.add_aux()
    add("--groups", type=cli.whole(1, MAX_GROUPS), help="groups of decisions to label, in all")
    parser.add_time_limit("seconds a label (default: %(default)g)", Settings.label_seconds)
    add("--out", type=Path, metavar="FILE", help=f"default: {cli.DATA}")
    add("--shard", type=shard, default=(0, 1), metavar="I/N", help="do every N-th group only")
    parser.add_seed()
    parser.add_jobs()
    args = parser.parse_args()
    if args.instances and (args.family or args.sizes):
        parser.error("--instances cannot be combined with --family or --sizes")
    return args


def read_instances(paths: list[str], aux: str | None) -> list[Bilevel]:
    problems = []
    for path in paths:
        try:
            problem = read(path, aux)
            with blaming(path):
                problem = bounded(problem)
                check_coupling(problem)
            problems.append(problem)
        except InputError as error:
            cli.say(f"error: {error}")
    return problems


def run_command(usage: str | None) -> int:
    args = parse_arguments(usage)
    part, parts = args.shard
    out: Path = args.out or (store.beside(cli.DATA, f"shard{part}") if parts > 1 else cli.DATA)
    store.check_destination(out, "dataset")
    family = "files" if args.instances else args.family or "knapsack"
    settings = preset_for(args.preset, family, tuple(dict.fromkeys(args.sizes or ())))

    paths = find_instances(args.instances or [])
    problems = read_instances(paths, args.aux)
    if paths and not problems:
        return 2
    groups = args.groups or max(settings.groups, len(problems))
    settings = replace(settings, groups=groups, label_seconds=args.time_limit)
    if not (count := len(range(part, settings.groups, parts))):
        raise InputError(f"there are only {settings.groups} groups for {parts} shards")
    if not problems:
        variables = np.mean([float(n) ** FAMILIES[family].power for n in settings.sizes])
        if variables * count > MAX_GENERATED_VARIABLES:
            raise InputError(
                f"over {MAX_GENERATED_VARIABLES:,} leader variables in all; "
                "lower --sizes or --groups, or use --shard"
            )

    jobs = plan(settings, args.seed, problems, slice(part, None, parts))
    ledger, replaceable = Ledger(jobs, settings, args.seed, out=out), False
    with suppress(InputError):  # there is no earlier dataset, or this release cannot read it
        replaceable = ledger.adopt(load_dataset([out]))
    if known := sum(map(ledger.has, jobs)):
        cli.say(f"Using {known:,} groups that were labelled earlier.")
    with workers(args.jobs) as executor:
        data = label(ledger, executor)
    labels = sum(group.labels for group in data.groups)
    advice = f"no optimal reply was found within {settings.label_seconds:g} s (see --time-limit)"
    if not labels:
        raise InputError(f"no decision has a label: {advice}")
    if not replaceable:
        store.set_aside(out)
    save_dataset(data, out, fingerprint(problems, settings, args.seed, parts) if parts > 1 else "")
    ledger.close()

    if missing := count * settings.decisions - labels:
        cli.say(f"{missing:,} decisions have no label: {advice}.")
    print(f"Wrote {out}: {labels:,} labelled decisions in {count:,} groups.")
    if parts > 1:
        print(f"Next, once all {parts} shards are done: {cli.command('train', '--data')} SHARD ...")
    else:
        print("Next:", cli.command("train", *(() if out == cli.DATA else ("--data", out))))
    return 0 if len(problems) == len(paths) else 2
