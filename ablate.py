"""Stage 4: run the paper's experiments, and ours, beside working baselines.

    python ablate.py --quick             every study, small, in a few minutes
    python ablate.py                     every study in full
    python ablate.py table1 lambda --time-limit 10

Each trained model and each trial is kept in the folder, so a second run does only what is missing.
"""

import argparse
import os
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from embed_solve import solve
from gen_data import make_dataset
from lib import cli
from lib.baselines.mibs import mibs_binary
from lib.bilevel.result import gap
from lib.bilevel.state import State
from lib.core.errors import SolverError
from lib.core.parallel import ordered_map, progress_bar, workers
from lib.core.problem import Array, largest
from lib.exact.table import lower_bound
from lib.files import store
from lib.gnn.model import Model, load_model
from lib.learning.families import preset_for
from lib.learning.run import Run
from lib.studies import published
from lib.studies.trials import Recipe, Trial, study_instance, unreduced_counts
from train import fit

PRESETS = ("paper", "default")
ALONE = {"refine": 0}
FULL = {"refine": 0, "search": "full"}
PLAIN = {"refine": 0, "formulation": "plain"}
UNANCHORED: dict[str, Any] = {"depth": 2, "width": 16}  # there every layer is embedded
SLOW_COUNT = 4  # instances a size, for methods that mostly run to the time limit


@dataclass(frozen=True)
class Scale:
    """Shrinks the studies for a quick run."""

    quick: bool
    time_limit: float

    @property
    def sizes(self) -> tuple[int, ...]:
        return (20, 40) if self.quick else (20, 40, 60, 80, 100)

    def recipe(self, preset: str, n: int | None = None, seed: int = 0, **changes: Any) -> Recipe:
        """The preset on its own sizes, or on the single size n."""
        settings = preset_for(preset, "knapsack", (n,) if n else ())
        if n and preset == "default":
            settings = replace(settings, groups=settings.groups // 5)
        settings = replace(settings, **changes)
        if self.quick:
            groups = 300 if preset == "paper" else 20
            settings = replace(settings, groups=groups, epochs=min(settings.epochs, 4))
        return Recipe(settings, seed)

    def trial(
        self,
        method: str,
        n: int,
        recipe: Recipe | None,
        options: dict[str, Any],
        count: int = 10,
        share: float = 0.75,
        penalty: float | None = None,
    ) -> Trial:
        options = {"method": "gnn"} | options | {"time_limit": self.time_limit}
        return Trial(method, n, 2 if self.quick else count, recipe, options, share, penalty)


def baselines(scale: Scale, n: int, methods: tuple[str, ...]) -> Iterator[Trial]:
    for method in methods:
        if method != "mibs" or mibs_binary():
            name, count = ("MibS", SLOW_COUNT) if method == "mibs" else (method, 10)
            yield scale.trial(name, n, None, {"method": method}, count)


def set_network(scale: Scale, n: int | None) -> Recipe:
    return scale.recipe("default", n, network="set", family="tang")


def table1(scale: Scale) -> Iterator[Trial]:
    """All methods at n = 20 to 100."""
    for n in scale.sizes:
        yield scale.trial("paper preset, plain", n, scale.recipe("paper"), PLAIN, SLOW_COUNT)
        yield scale.trial("paper preset, reduced", n, scale.recipe("paper"), FULL)
        yield scale.trial("default, network alone", n, scale.recipe("default"), ALONE)
        yield scale.trial("default", n, scale.recipe("default"), {})
        yield scale.trial("set network, plain", n, set_network(scale, n), PLAIN, SLOW_COUNT)
        yield scale.trial("set network, reduced", n, set_network(scale, n), FULL)
        yield from baselines(scale, n, ("greedy", "relaxation", "exact", "mibs"))


def table2(scale: Scale) -> Iterator[Trial]:
    """Trained on n = 20, solved on larger instances."""
    for n in (40, 60, 200) if scale.quick else (40, 60, 100, 200, 500, 1000):
        count = 10 if n <= 100 else 5
        if n <= 60:
            yield scale.trial("paper preset, full", n, scale.recipe("paper", 20), FULL, SLOW_COUNT)
        yield scale.trial("paper preset, core", n, scale.recipe("paper", 20), ALONE, count)
        yield scale.trial("default, network alone", n, scale.recipe("default", 20), ALONE, count)
        yield scale.trial("default", n, scale.recipe("default", 20), {}, count)
        yield scale.trial("relaxation", n, None, {"method": "relaxation"}, count)
        yield from baselines(scale, n, ("mibs",) if n <= 60 else ())


def table3(scale: Scale) -> Iterator[Trial]:
    """Depth and broadcast at d = 4, over seeds."""
    for preset in PRESETS:
        for depth, broadcast in ((1, True), (2, True), (3, True), (4, True), (4, False)):
            name = f"{preset}: depth {depth}" + ("" if broadcast else ", no broadcast")
            for seed in range(2 if scale.quick else 3):
                recipe = scale.recipe(preset, 20, seed, depth=depth, width=4, broadcast=broadcast)
                yield scale.trial(name, 20, recipe, FULL)


def formulation(scale: Scale) -> Iterator[Trial]:
    """Plain against reduced, by n and d; the narrow networks are trained on n = 20."""
    for width in (4, 32) if scale.quick else (4, 16, 32):
        recipe = scale.recipe("paper") if width == 32 else scale.recipe("paper", 20, width=width)
        for n in scale.sizes[::2]:
            for name, options in (("plain", PLAIN), ("reduced", FULL)):
                yield scale.trial(
                    f"d = {width}, {name}", n, recipe, options, SLOW_COUNT if width == 32 else 2
                )


def penalty(scale: Scale) -> Iterator[Trial]:
    """The slack's penalty λ."""
    for preset in PRESETS:
        for value in (0.1, 1.0, 2.0, 10.0):
            name, recipe = f"{preset}: λ = {value:g}", scale.recipe(preset)
            yield scale.trial(name, scale.sizes[-1], recipe, FULL, SLOW_COUNT, penalty=value)


def ingredients(scale: Scale) -> Iterator[Trial]:
    """The default preset, less one ingredient at a time."""
    variants: dict[str, dict[str, Any]] = {
        "default": {},
        "without the anchor": UNANCHORED | {"features": "priced"},
        "without the anchor or prices": UNANCHORED | {"features": "unpriced"},
        "with the paper preset's features and scaling": UNANCHORED | {"features": "published"},
        "without a round near its own choice": {"rounds": 0},
        "without splitting the error's level from its spread": {"level_weight": None},
        "without annealing": {"anneal": False},
        "without broadcast": {"broadcast": False},
        "without training": {"epochs": 0},
    }
    for n in (20, scale.sizes[-1]):
        for share in (0.25, 0.5, 0.75):
            for name, changes in variants.items():
                yield scale.trial(name, n, scale.recipe("default", **changes), {}, 30, share)
            options = {"search": "full"}
            yield scale.trial("without the core", n, scale.recipe("default"), options, 30, share)


def sets(scale: Scale) -> Iterator[Trial]:
    """The set network against the graph network, on the same data."""
    for n in scale.sizes[::2]:
        for network in ("graph", "set"):
            for data, size in (("this size", n), ("all sizes", None), ("n = 20", 20)):
                recipe = scale.recipe("default", size, network=network, family="tang")
                for share in (0.25, 0.5, 0.75):
                    yield scale.trial(f"{network}, trained on {data}", n, recipe, ALONE, 30, share)


def asymmetric(scale: Scale) -> Iterator[Trial]:
    """A loss that weighs over-prediction apart from under-prediction."""
    for preset in PRESETS:
        for weight in (0.1, 1.0, 10.0):
            recipe = scale.recipe(preset, 20, over_weight=weight)
            yield scale.trial(f"{preset}: over-prediction × {weight:g}", 20, recipe, FULL, 30)


STUDIES: dict[str, Callable[[Scale], Iterator[Trial]]] = {
    "table1": table1,
    "table2": table2,
    "table3": table3,
    "formulation": formulation,
    "lambda": penalty,
    "ingredients": ingredients,
    "sets": sets,
    "asymmetric": asymmetric,
}


def train_once(folder: Path, recipe: Recipe) -> Model:
    """The model, with its test predictions and training time in a file beside it."""
    path, settings, seed = folder / recipe.file, recipe.settings, recipe.seed
    if not path.exists():
        start = time.perf_counter()
        run = Run(make_dataset(settings, seed), settings, seed, path)
        run.resume()
        predictions = {"predictions": run.examples.test_predictions(fit(run))}
        meta = asdict(recipe) | {"seconds": time.perf_counter() - start}
        store.save(store.beside(path, "test"), "test record", meta, predictions)
        run.save()
    return load_model(path)


@cache
def reference(n: int, share: float, index: int) -> tuple[float, bool]:
    """The optimum, or the table's lower bound where that cannot be proved; and which it is."""
    problem = study_instance(n, share, index)
    result = solve(problem, method="exact", time_limit=20)
    if result.status == "optimal" and result.objective is not None:
        return result.objective, True
    return lower_bound(problem), False


def run_once(folder: Path, trial: Trial) -> dict[str, Array]:
    """One entry an instance in each column; NaN where there is no such value."""
    path = folder / trial.file
    if not path.exists():
        model = None if trial.recipe is None else load_model(folder / trial.recipe.file)
        if model is not None and trial.penalty is not None:
            model.settings = replace(model.settings, slack_penalty=trial.penalty)
        rows = [_measure(trial, model, index) for index in range(trial.count)]
        columns = {key: np.array([row[key] for row in rows], float) for key in rows[0]}
        store.save(path, "trial", asdict(trial), columns)
    with store.opened(path, "trial") as (_, columns):
        return columns


def _measure(trial: Trial, model: Model | None, index: int) -> dict[str, float | None]:
    problem = study_instance(trial.n, trial.share, index)
    optimum, proved = reference(trial.n, trial.share, index)
    try:
        result = solve(problem, model, **trial.options)
    except SolverError:  # a crash is a result too: no solution
        result = replace(State(problem).result(problem), seconds=np.nan)
    unit, report = largest(problem.q), result.surrogate
    objective, own = np.array([result.objective, result.network_objective], float)
    solver = result.timings.get("solver", np.nan)
    return {
        "n": trial.n,
        "share": trial.share,
        "reference_proved": proved,
        "objective": objective / unit,  # the paper divides profits by the largest
        "gap": 100 * gap(objective, optimum),
        "network_gap": 100 * gap(own, optimum),
        "seconds": result.seconds,
        "solver_seconds": solver,
        "build_seconds": result.seconds - np.nan_to_num(solver),
        "finished": (report or result).status.endswith("optimal"),
        "over_prediction": (report.predicted - own) / unit if report else None,
        **{size: getattr(report, size, None) for size in ("binaries", "rows", "variables")},
    }


def check_counts(folder: Path) -> list[list[Any]]:
    """Build the unreduced n = 100 model, and hold its size against the published formula."""
    rows = []
    for (broadcast, what), expected in published.COUNTS.items():
        settings = replace(preset_for("paper", "knapsack"), groups=1, epochs=0, broadcast=broadcast)
        model = train_once(folder, Recipe(settings))
        counted = unreduced_counts(model, study_instance(100, 0.75, 0))[what]
        if counted != expected:
            raise SolverError(
                f"the plain model has {counted:,} {what}; the formula says {expected:,}"
            )
        rows.append([what + ("" if broadcast else ", without broadcast"), counted, expected])
    return rows


def parse_arguments() -> argparse.Namespace:
    parser = cli.Parser("ablate", __doc__)
    parser.epilog = "\n".join(f"{name:<12} {study.__doc__}" for name, study in STUDIES.items())
    add = parser.add_argument
    add("studies", nargs="*", metavar="STUDY", help="default: all")
    add("--quick", action="store_true", help="small data, two instances a size")
    add("--out", type=Path, default=cli.STUDIES, metavar="DIR", help=f"default: {cli.STUDIES}")
    parser.add_time_limit("seconds a solve (default: 30; quick: 1)")
    parser.add_jobs()
    args = parser.parse_intermixed_args()
    if unknown := [name for name in args.studies if name not in STUDIES]:
        parser.error(f"no study is named {unknown[0]!r}; choose from {', '.join(STUDIES)}")
    return args


def main() -> int:
    args = parse_arguments()
    folder, scale = args.out, Scale(args.quick, args.time_limit or (1.0 if args.quick else 30.0))
    plans = {name: list(STUDIES[name](scale)) for name in args.studies or STUDIES}
    for name in plans:
        store.check_destination(folder / f"{name}.npz", "study")
    if not mibs_binary():
        cli.say("MibS is not installed, so its rows are left out.")
    every = [trial for trials in plans.values() for trial in trials]
    recipes = list(dict.fromkeys(trial.recipe for trial in every if trial.recipe))

    with workers(args.jobs) as executor:
        models = ordered_map(partial(train_once, folder), recipes, executor)
        list(progress_bar(models, "models", len(recipes)))
        for name, trials in plans.items():
            distinct = {trial.file: trial for trial in trials}
            runs = ordered_map(partial(run_once, folder), distinct.values(), executor)
            done = dict(zip(distinct, progress_bar(runs, name, len(distinct)), strict=True))
            results, counts = (
                [done[trial.file] for trial in trials],
                [trial.count for trial in trials],
            )
            columns = {key: np.concatenate([part[key] for part in results]) for key in results[0]}
            columns["method"] = np.repeat([trial.method for trial in trials], counts)
            columns["model"] = np.repeat(
                [t.recipe.file if t.recipe else "" for t in trials], counts
            )
            meta: dict[str, Any] = {"settings": vars(scale) | {"jobs": args.jobs}}
            meta["seed"] = sorted({trial.recipe.seed for trial in trials if trial.recipe})
            if name == "formulation":
                meta["counts"] = check_counts(folder)
            if store.meta_of(path := folder / f"{name}.npz") != meta:
                store.set_aside(path)
            store.save(path, "study", meta, columns)

    print(f"Wrote {', '.join(f'{name}.npz' for name in plans)} in {folder}{os.sep}.")
    print("Next:", cli.command("analyze", *(() if folder == cli.STUDIES else (folder,))))
    return 0


if __name__ == "__main__":
    cli.run(main)
