"""The command around stage 3: its flags, the instances and model that they name, and advice."""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from numpy.random import default_rng

from .. import cli
from ..bilevel.result import Result
from ..bilevel.structure import Structure
from ..core import interrupts
from ..core.errors import InputError
from ..core.imports import import_sparingly
from ..core.problem import Bilevel
from ..files.instances import find_instances, read
from ..files.report import gain_log
from ..files.solution import read_solution
from ..gnn.model import SHIPPED, Model, load_model
from ..methods import (
    FORMULATIONS,
    MAX_ALTERNATIVES,
    METHODS,
    SEARCHES,
    TIES,
    TIME_LIMIT,
    chosen_method,
    solve,
)
from .batch import Batch
lazy from ..learning.dataset import TEST
lazy from ..learning.dataset_file import load_dataset, newest_dataset
lazy from ..learning.instances import generate
lazy from ..portfolio.schedule import LEAST_WAIT
lazy from .check import run_check

TEST_INSTANCES = 10  # of each size, as in the paper


def attempt(
    name: str, problem: Bilevel | None, args: argparse.Namespace, model: Model | None
) -> Result:
    """Solve the problem, or else the file of that name, as the command line asks."""
    keys = ["method", "time_limit", "gap", "ties", "alternatives"]
    keys += ["search", "formulation", "refine", "walk"]
    options = {key: getattr(args, key) for key in keys}
    problem = problem or read(name, args.aux)
    if args.start:
        options["start"] = read_solution(args.start, problem.names)
    if model and not args.model and model.unmet(Structure(problem)):
        model = model_for(args, SHIPPED)
    with gain_log(name) as log:
        result = solve(problem, model, callback=log, **options)
    result.memory.findings.clear()  # a batch would hold those of all its instances
    return result


def parse_arguments(usage: str | None) -> argparse.Namespace:
    parser = cli.Parser("embed_solve", usage)
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help=".ki or MPS files, or folders of them")
    parser.add_aux()
    add("--method", choices=METHODS, help="default: auto, which is the network and then a bound")
    parser.add_time_limit("work on the gap for so long an instance (default: answer quickly)")
    add("--gap", type=cli.share, default=0.0, metavar="G", help="stop at this gap, such as 0.01")
    add("--ties", choices=TIES, default=TIES[0], help="which optimal reply the follower takes")
    add(
        "--alternatives",
        type=cli.whole(1, MAX_ALTERNATIVES),
        metavar="K",
        help="list the K best decisions",
    )
    add("--check", type=Path, metavar="FILE", help="only check this solution file, all of it")
    add("--start", type=Path, metavar="FILE", help="begin from the decision in this solution file")
    add("--out", type=Path, metavar="DIR", help="write a solution file for each instance")
    add("--json", action="store_true", help="print one JSON object an instance")
    add("--model", metavar="FILE", help=f"or `shipped`; default: {cli.MODEL}, else shipped")
    parser.add_jobs()
    add = parser.add_argument_group("options that imply --method gnn").add_argument
    add("--refine", type=cli.whole(0), metavar="SOLVES", help="follower solves for local search")
    add("--walk", type=cli.whole(0), metavar="STEPS", help="of the network's, on cheap replies")
    add("--search", choices=SEARCHES, help="default: core, but full for the plain formulation")
    add("--formulation", choices=FORMULATIONS, help="default: reduced; plain is the published one")
    add("--lambda", type=cli.positive, help="the slack's penalty (paper: 0.1)")
    args = parser.parse_intermixed_args()
    keys = "refine", "walk", "search", "formulation", "lambda"
    own = {f"--{key}": vars(args)[key] for key in keys}
    args.method = chosen_method(args.method, own)
    return args


def model_for(args: argparse.Namespace, path: str | Path) -> Model:
    model = load_model(path)
    if (penalty := vars(args)["lambda"]) is not None:
        model.settings = replace(model.settings, slack_penalty=penalty)
    return model


def test_instances(model: Model) -> list[tuple[str, Bilevel | None]]:
    settings = model.settings
    if settings.family != "files":
        return [  # the third seed word keeps them apart from every training instance
            (f"{settings.family}-n{n}-{i}", generate(settings, n, default_rng([n, i, 2**40])))
            for n in settings.sizes
            for i in range(TEST_INSTANCES)
        ]
    if not (paths := newest_dataset(cli.DATA)):
        raise InputError("this model learned from files, so name the instances to solve")
    data = load_dataset(paths)
    held_out = sorted({group.instance for group in data.groups if group.split == TEST})
    return [(f"{cli.DATA}[{i}]", data.problems[i]) for i in held_out]


def next_step(args: argparse.Namespace, results: list[Result]) -> str:
    """Only advice that can help."""
    unproved = [result for result in results if result.status in ("feasible", "unknown")]
    if args.method in ("auto", "exact"):
        limit = args.time_limit or (TIME_LIMIT if args.method == "exact" else LEAST_WAIT)
        if any(r.seconds > 0.9 * limit and (r.gap or np.inf) > args.gap for r in unproved):
            return " Next: a longer --time-limit works on the gap."
    elif unproved:
        return " Next: the default method, auto, also proves a bound."
    solved = any(result.x is not None for result in results)
    return " Next: --out DIR or --json gives every value." * (
        solved and not (args.out or args.json)
    )


def run_command(usage: str | None) -> int:
    args, model = parse_arguments(usage), None
    if args.check:
        return run_check(args)
    if args.method in ("auto", "gnn") or not args.paths:
        path = args.model or (cli.MODEL if cli.MODEL.exists() else SHIPPED)
        model = model_for(args, path)
        is_shipped = model.source == "shipped"
        cli.say("Using the shipped model." if is_shipped else f"Using the model {path}.")
        if not len(model.history):
            cli.say("warning: this model is untrained, as --epochs 0 wrote it")
    tasks: list[tuple[str, Bilevel | None]] = [(name, None) for name in find_instances(args.paths)]
    if model is not None and not tasks:
        tasks = test_instances(model)
    names = [name for name, _ in tasks]
    batch = Batch(names, args.out, args.json)
    if model is not None:  # only now, as the import can print, and the batch guards the output
        with interrupts.deferred():
            import_sparingly("pulp")
    batch.run([partial(attempt, *task, args, model) for task in tasks], args.jobs)
    if batch.status:
        return batch.status
    places = "standard output" + f", and the solutions to {args.out}" * bool(args.out)
    count = f"{len(names)} result{'s' * (len(names) != 1)}"
    cli.say(f"Wrote {count} to {places}.{next_step(args, batch.results)}")
    return 0
