"""Stage 1: take instances, sample leader decisions, and label each with an exact follower solve.

    python gen_data.py                                   knapsack interdiction
    python gen_data.py --preset paper                    the published protocol
    python gen_data.py --family multiknapsack --sizes 20 30
    python gen_data.py --instances my_problems/          your own .ki or MPS + AUX files
    python gen_data.py --shard $SLURM_ARRAY_TASK_ID/16   one part of a job array

An interrupted run goes on from where it stopped when the same command is given again.
"""

import argparse
import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from lib import cli, store
from lib.bounds import bounded
from lib.dataset import Dataset
from lib.errors import InputError
from lib.families import FAMILIES
from lib.graph import check_coupling
from lib.instances import blaming, find_instances, read
from lib.labelling import label, plan_generated, plan_given
from lib.parallel import workers
from lib.problem import Bilevel
from lib.settings import PRESETS, preset_for

MAX_GROUPS = 1_000_000
MAX_GENERATED_VARIABLES = 20_000_000  # leader variables, summed over one run's instances


def shard(text: str) -> tuple[int, int]:
    """I may count from 0 or from 1: shard N/N is shard 0/N."""
    match = re.fullmatch(r"(\d+)/([1-9]\d*)", text)
    if match is None or int(match[1]) > int(match[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not I/N with 0 <= I <= N")
    return int(match[1]) % int(match[2]), int(match[2])


def parse_arguments() -> argparse.Namespace:
    parser = cli.Parser("gen_data", __doc__)
    add = parser.add_argument
    add("--preset", choices=PRESETS, default="default", help="ours, or the published protocol")
    add("--family", choices=FAMILIES, help="instances to generate (default: knapsack)")
    add("--sizes", type=cli.whole(1), nargs="+", metavar="N", help="items, or the grid's side")
    add("--instances", nargs="+", metavar="PATH", help="learn from these files or folders")
    add("--aux", metavar="FILE", help="the AUX file, where it does not share the MPS file's stem")
    add("--groups", type=cli.whole(1, MAX_GROUPS), help="groups of decisions to label, in all")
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


def main() -> int:
    args = parse_arguments()
    part, parts = args.shard
    out: Path = args.out or (store.beside(cli.DATA, f"shard{part}") if parts > 1 else cli.DATA)
    store.check_destination(out, "dataset")
    family = "files" if args.instances else args.family or "knapsack"
    settings = preset_for(args.preset, family, tuple(dict.fromkeys(args.sizes or ())))

    paths = find_instances(args.instances or [])
    problems = read_instances(paths, args.aux)
    if paths and not problems:
        return 2
    settings = replace(settings, groups=args.groups or max(settings.groups, len(problems)))
    indices = range(part, settings.groups, parts)
    if not indices:
        raise InputError(f"there are only {settings.groups} groups for {parts} shards")
    if problems:
        jobs = plan_given(problems, indices)
    else:
        variables = np.mean([float(n) ** (1 + (family == "assignment")) for n in settings.sizes])
        if variables * len(indices) > MAX_GENERATED_VARIABLES:
            raise InputError(
                f"over {MAX_GENERATED_VARIABLES:,} leader variables in all; "
                "lower --sizes or --groups, or use --shard"
            )
        jobs = plan_generated(settings, args.seed, indices)

    progress_file = store.beside(out, "labelling")
    with workers(args.jobs) as executor:
        groups = label(jobs, settings, args.seed, executor, progress_file)
    data = Dataset(settings, args.seed, {job.instance: job.problem for job in jobs}, groups)
    data.save(out)
    progress_file.unlink(missing_ok=True)

    labels = sum(int(np.isfinite(group.follower_value).sum()) for group in groups)
    print(f"Wrote {out}: {labels:,} labelled decisions in {len(groups):,} groups.")
    if parts > 1:
        print(f"Next, once all {parts} shards are done: {cli.command('train', '--data')} SHARD ...")
    else:
        print("Next:", cli.command("train", *(() if out == cli.DATA else ("--data", out))))
    return 0 if len(problems) == len(paths) else 2


if __name__ == "__main__":
    cli.run(main)
