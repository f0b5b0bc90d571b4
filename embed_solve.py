"""Stage 3: embed the network in a MILP, solve it with CBC, and repair the reply exactly.

    python embed_solve.py examples/instances/knapsack.ki
    python embed_solve.py my_problems/ --json
    python embed_solve.py --search full --refine 0       the network's own proved optimum
    python embed_solve.py problem.mps --method exact     no network: prove the bilevel optimum

With no PATH, it solves fresh instances of the kind that the model was trained on.
"""

import argparse
import json
import os
import sys
from dataclasses import asdict, fields, replace
from functools import partial
from pathlib import Path

import numpy as np

from lib import cli
from lib.dataset import TEST, load_dataset
from lib.errors import InputError
from lib.instances import find_instances
from lib.labelling import generate
from lib.model import SHIPPED, Model, UnfitModel, load_model
from lib.parallel import ordered_map, workers
from lib.problem import Bilevel
from lib.progress_bar import progress_bar
from lib.result import Result
from lib.solving import FORMULATIONS, METHODS, REFINE, SEARCHES, TIME_LIMIT, attempt

TEST_INSTANCES = 10  # of each size
BLANK_FIELDS = [field.name for field in fields(Result) if field.name != "status"]
ROW = "{:<{width}}  {:<10} {:>14} {:>14} {:>14} {:>8} {:>6}  {}"


def parse_arguments() -> argparse.Namespace:
    parser = cli.Parser("embed_solve", __doc__)
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help=".ki or MPS files, or folders of them")
    add("--aux", metavar="FILE", help="the AUX file, where it does not share the MPS file's stem")
    add("--model", type=Path, metavar="FILE", help=f"default: {cli.MODEL}, else the shipped model")
    add("--method", choices=METHODS, default="gnn", help="the network (default), or a baseline")
    add("--search", choices=SEARCHES, help="default: core, but full for the plain formulation")
    add("--formulation", choices=FORMULATIONS, default="reduced", help="plain is the published one")
    add(
        "--refine",
        type=cli.whole(0),
        default=REFINE,
        metavar="SOLVES",
        help=f"exact follower solves to spend after the repair (default: {REFINE})",
    )
    add(
        "--time-limit",
        type=cli.positive,
        default=TIME_LIMIT,
        metavar="SECONDS",
        help=f"per instance, all steps included (default: {TIME_LIMIT:g})",
    )
    add(
        "--lambda",
        dest="penalty",
        type=cli.positive,
        help="the slack's penalty (paper preset: 0.1)",
    )
    add("--json", action="store_true", help="print one JSON object an instance")
    parser.add_jobs()
    return parser.parse_intermixed_args()


def test_instances(model: Model) -> dict[str, str | Bilevel]:
    settings = model.settings
    if settings.family != "files":
        return {  # the third seed word keeps them apart from every training instance
            f"{settings.family}-n{n}-{i}": generate(
                settings, n, np.random.default_rng([n, i, 2**40])
            )
            for n in settings.sizes
            for i in range(TEST_INSTANCES)
        }
    if not cli.DATA.exists():
        raise InputError("this model learned from files, so name the instances to solve")
    data = load_dataset([cli.DATA])
    held_out = sorted({group.instance for group in data.groups if group.split == TEST})
    return {f"{cli.DATA}[{i}]": data.problems[i] for i in held_out}


def explain(name: str, error: Exception, aux: str | None) -> str:
    message = str(error) if str(error).startswith(f"{name}: ") else f"{name}: {error}"
    if isinstance(error, UnfitModel):
        path = os.path.join(".", name) if name.startswith("-") else name
        label = cli.command("gen_data", "--instances", path, *(("--aux", aux) if aux else ()))
        message += f"; use --method exact, or train one: {label} && {cli.command('train')}"
    return message


def table_row(name: str, result: Result, width: int) -> str:
    values = (result.objective, result.network_objective, result.bound)
    numbers = ["-" if value is None else f"{value:.10g}" for value in values]
    surrogate = "-" if result.surrogate is None else result.surrogate.status
    cells = result.status, *numbers, f"{result.seconds:.3f}", result.follower_solves, surrogate
    return ROW.format(name, *cells, width=width)


def main() -> int:
    args = parse_arguments()
    model = None
    if args.method == "gnn" or not args.paths:
        path = args.model or (cli.MODEL if cli.MODEL.exists() else SHIPPED)
        model = load_model(path)
        cli.say("Using the shipped model." if path == SHIPPED else f"Using the model {path}.")
        if args.penalty is not None:
            model.settings = replace(model.settings, slack_penalty=args.penalty)
    names = find_instances(args.paths)
    sources: list[str | Bilevel] = list(names)
    if model is not None and not names:
        generated = test_instances(model)
        names, sources = list(generated), list(generated.values())

    keys = ("method", "search", "formulation", "refine", "time_limit")
    work = partial(attempt, aux=args.aux, model=model, options={k: getattr(args, k) for k in keys})
    width = max(map(len, ["instance", *names]))
    if not args.json:
        titles = "status", "objective", "network alone", "bound", "seconds", "solves", "surrogate"
        print(ROW.format("instance", *titles, width=width))
    failures: list[Exception] = []
    with workers(min(args.jobs, len(names))) as executor:
        results = zip(names, ordered_map(work, sources, executor), strict=True)
        if (
            sys.stderr.isatty() and not sys.stdout.isatty()
        ):  # otherwise the results themselves show progress
            results = progress_bar(results, "solving", len(names))
        for name, result in results:
            if isinstance(result, Exception):
                failures.append(result)
                message = explain(name, result, args.aux)
                cli.say(f"error: {message}")
                record = {"status": "error", "message": message} | dict.fromkeys(BLANK_FIELDS)
                line = f"{name:<{width}}  error"
            else:
                record, line = asdict(result), table_row(name, result, width)
            if args.json:
                line = json.dumps({"instance": name} | record, default=np.ndarray.tolist)
            print(line)

    if failures:
        return 2 if all(isinstance(error, InputError) for error in failures) else 1
    hint = "raise --time-limit for any unproved" if args.method == "exact" else "try --method exact"
    hint = hint if args.json else "add --json to get x and y"
    cli.say(f"Wrote {len(names)} result{'s' * (len(names) != 1)} to standard output. Next: {hint}.")
    return 0


if __name__ == "__main__":
    cli.run(main)
