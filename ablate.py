"""Stage 4: run the paper's experiments, and ours, beside working baselines.

    python ablate.py --quick             every study, small, in a few minutes
    python ablate.py                     every study in full
    python ablate.py table1 lambda --time-limit 60

Each trained model and each trial is kept in the folder, so a second run does only what is missing.
"""

from lib import cli

if __name__ == "__main__":
    cli.begin()  # before the slow imports

import argparse
import os
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from gen_data import make_dataset
from lib.baselines.mibs import mibs_binary
from lib.bilevel.result import INTERRUPTED, Result, gap
from lib.bilevel.solve import Solve
from lib.bilevel.status import result_of
from lib.core.arrays import Array, largest
from lib.core.errors import SolverError
from lib.core.parallel import ordered_map, progress_bar, workers
from lib.core.problem import Bilevel
from lib.exact.table import lower_bound
from lib.files import store
from lib.gnn.model import Model, load_model
from lib.gnn.settings import UNANCHORED_FIT, UNANCHORED_LABELS
from lib.learning.instances import preset_for
from lib.learning.stored_run import StoredRun
from lib.local.refine import LEAST_SOLVES
from lib.methods import solve
from lib.studies import published
from lib.studies.trials import Recipe, Trial, study_instance, unreduced_counts
from train import fit

PRESETS = ("paper", "default")
SET_NETWORK = "Neur2BiLO's set network"
# The studies compare networks, so none walks.
ALONE = frozendict[str, Any](refine=0, walk=0)
REFINED = frozendict(refine=LEAST_SOLVES, walk=0)
FULL = frozendict(refine=0, walk=0, search="full")
PLAIN = frozendict(refine=0, walk=0, formulation="plain")
UNANCHORED: dict[str, Any] = {**UNANCHORED_FIT, **UNANCHORED_LABELS, "depth": 2, "width": 16}
PROVED = ("optimal", "core_optimal")
SHARES = (0.25, 0.5, 0.75)
FEW, MANY = 10, 30  # instances a size: the paper's number, and ours where every row is quick


@dataclass(frozen=True)
class Scale:
    """Shrinks the studies for a quick run."""

    quick: bool
    time_limit: float

    @property
    def sizes(self) -> tuple[int, ...]:
        return (20, 40) if self.quick else (20, 40, 60, 80, 100)

    def seeds(self, count: int) -> range:
        return range(2 if self.quick else count)

    def recipe(self, preset: str, n: int | None = None, seed: int = 0, **changes: Any) -> Recipe:
        """The preset on its own sizes, or on the single size n."""
        settings = replace(preset_for(preset, "knapsack", (n,) if n else ()), **changes)
        if n and preset == "default":
            settings = replace(settings, groups=settings.groups // 5)
        if self.quick:
            groups = 300 if preset == "paper" else 20
            settings = replace(settings, groups=groups, epochs=min(settings.epochs, 4))
        return Recipe(settings, seed)

    def trial(
        self,
        method: str,
        n: int,
        recipe: Recipe | None,
        options: Mapping[str, Any],
        count: int = FEW,
        share: float = 0.75,
    ) -> Trial:
        options = frozendict({"method": "gnn", **options, "time_limit": self.time_limit})
        return Trial(method, n, 2 if self.quick else count, recipe, options, share)


def set_network(scale: Scale, n: int | None) -> Recipe:
    return scale.recipe("default", n, network="set", family="tang", **UNANCHORED)


def table1(scale: Scale) -> Iterator[Trial]:
    """All methods at n = 20 to 100."""
    others = {name: name for name in ("auto", "exact", "relaxation", "greedy")}
    others |= {"MibS": "mibs"} if mibs_binary() else {}
    for n in scale.sizes:
        yield scale.trial("paper preset, plain", n, scale.recipe("paper"), PLAIN)
        yield scale.trial("paper preset, reduced", n, scale.recipe("paper"), FULL)
        yield scale.trial(f"{SET_NETWORK}, plain", n, set_network(scale, n), PLAIN)
        yield scale.trial(f"{SET_NETWORK}, reduced", n, set_network(scale, n), FULL)
        yield scale.trial("default, network alone", n, scale.recipe("default"), ALONE)
        for name, method in others.items():
            yield scale.trial(name, n, None, {"method": method})


def table2(scale: Scale) -> Iterator[Trial]:
    """Trained on n = 20, solved on larger instances."""
    for n in (40, 60, 200) if scale.quick else (40, 60, 100, 200, 1000):
        count, search = MANY if n <= 200 else 3, "full" if n <= 60 else "core"
        for seed in scale.seeds(3):
            recipe, options = scale.recipe("paper", 20, seed), ALONE | {"search": search}
            yield scale.trial(f"paper preset, {search}", n, recipe, options, count)
        if n <= 60:
            yield scale.trial(f"{SET_NETWORK}, of this size", n, set_network(scale, n), FULL, count)
        yield scale.trial("default, network alone", n, scale.recipe("default", 20), ALONE, count)
        yield scale.trial("relaxation", n, None, {"method": "relaxation"}, count)


def table3(scale: Scale) -> Iterator[Trial]:
    """Depth and broadcast at d = 4, over seeds, on knapsacks and on independent sets."""
    for title, family, options in (("paper", "knapsack", FULL), ("paper on indep", "indep", ALONE)):
        for depth, broadcast in ((1, True), (2, True), (3, True), (4, True), (4, False)):
            name = f"{title}: depth {depth}" + ("" if broadcast else ", no broadcast")
            shape: dict[str, Any] = {"depth": depth, "width": 4, "broadcast": broadcast}
            for seed in scale.seeds(5):
                recipe = scale.recipe("paper", 20, seed, family=family, **shape)
                yield replace(scale.trial(name, 20, recipe, options, MANY), family=family)


def formulation(scale: Scale) -> Iterator[Trial]:
    """Plain against reduced, by n and d; the narrow network is trained on n = 20."""
    for width, recipe in ((4, scale.recipe("paper", 20, width=4)), (32, scale.recipe("paper"))):
        for n in scale.sizes[::2]:
            for name, options in (("plain", PLAIN), ("reduced", FULL)):
                yield scale.trial(f"d = {width}, {name}", n, recipe, options)


def penalty(scale: Scale) -> Iterator[Trial]:
    """The slack's penalty λ."""
    for value in (0.1, 1.0, 2.0, 10.0):
        trial = scale.trial(f"paper: λ = {value:g}", scale.sizes[-1], scale.recipe("paper"), FULL)
        yield replace(trial, penalty=value)


def ingredients(scale: Scale) -> Iterator[Trial]:
    """The default preset, less one ingredient at a time."""
    variants: dict[str, dict[str, Any]] = {
        "default": {},
        "without the anchor": UNANCHORED | {"features": "priced"},
        "without the anchor or prices": UNANCHORED | {"features": "unpriced"},
        "without a round near its own choice": {"rounds": 0},
        "without splitting the error's level from its spread": {"level_weight": None},
        "with one layer": {"depth": 1},
        "without broadcast": {"broadcast": False},
        "without training": {"epochs": 0},
    }
    for n, share in product((20, scale.sizes[-1]), SHARES):
        for name, changes in variants.items():
            yield scale.trial(name, n, scale.recipe("default", **changes), REFINED, MANY, share)


def sets(scale: Scale) -> Iterator[Trial]:
    """Neur2BiLO's set network against the graph network, across sizes."""
    for n, share in product(scale.sizes[::2], SHARES):
        for data, size in (("this size", n), ("all sizes", None), ("n = 20", 20)):
            graph = scale.recipe("default", size, family="tang")
            for name, recipe in (("graph network", graph), (SET_NETWORK, set_network(scale, size))):
                yield scale.trial(f"{name}, trained on {data}", n, recipe, ALONE, MANY, share)


def asymmetric(scale: Scale) -> Iterator[Trial]:
    """A loss that weighs over-prediction apart from under-prediction."""
    for preset, weight in product(PRESETS, (0.1, 1.0, 10.0)):
        recipe = scale.recipe(preset, 20, over_weight=weight)
        yield scale.trial(f"{preset}: over-prediction × {weight:g}", 20, recipe, FULL, MANY)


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
        run = StoredRun(make_dataset(settings, seed), settings, seed, path)
        run.resume()
        predictions = {"predictions": run.examples.test_predictions(fit(run))}
        meta = asdict(recipe) | {"seconds": time.perf_counter() - start}
        store.save(store.beside(path, "test"), "test record", meta, predictions)
        run.save()
    return load_model(path)


def whole_solve(problem: Bilevel, model: Model | None = None, **options: Any) -> Result:
    """`solve` returns on Ctrl-C, but such a result must not be stored as a measurement."""
    result = solve(problem, model, **options)
    if result.message == INTERRUPTED:
        raise KeyboardInterrupt
    return result


@cache
def reference(n: int, share: float, index: int, family: str) -> tuple[float, bool]:
    """The optimum, or a lower bound where that cannot be proved; and which it is."""
    problem = study_instance(n, share, index, family)
    result = whole_solve(problem, method="exact", time_limit=20)
    if result.status == "optimal" and result.objective is not None:
        return result.objective, True
    return lower_bound(problem) if family == "knapsack" else result.bound or 0.0, False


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
    instance = trial.n, trial.share, index, trial.family
    problem, (optimum, proved) = study_instance(*instance), reference(*instance)
    try:
        result = whole_solve(problem, model, **trial.options)
    except SolverError:  # a crash is a result too: no solution
        result = replace(result_of(Solve(problem)), seconds=np.nan)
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
        "finished": (result if trial.recipe is None else report or result).status in PROVED,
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
    parser.add_time_limit("seconds a solve (default: 10; quick: 1)")
    parser.add_jobs()
    args = parser.parse_intermixed_args()
    if unknown := [name for name in args.studies if name not in STUDIES]:
        parser.error(f"no study is named {unknown[0]!r}; choose from {', '.join(STUDIES)}")
    return args


def main() -> int:
    args = parse_arguments()
    folder, scale = args.out, Scale(args.quick, args.time_limit or (1.0 if args.quick else 10.0))
    plans = {name: list(STUDIES[name](scale)) for name in args.studies or STUDIES}
    for name in plans:
        store.check_destination(folder / f"{name}.npz", "study")
    if not mibs_binary():
        cli.say("MibS is not installed, so its rows are left out.")
    every = [trial for trials in plans.values() for trial in trials]
    recipes = list(dict.fromkeys(trial.recipe for trial in every if trial.recipe))
    for file in [every[0].file, *(recipe.file for recipe in recipes[:1])]:  # in two subfolders
        store.check_writable(folder / file)

    with workers(args.jobs) as executor:
        models = ordered_map(partial(train_once, folder), recipes, executor)
        list(progress_bar(models, "models", len(recipes)))
        for name, trials in plans.items():
            distinct = {trial.file: trial for trial in trials}
            runs = ordered_map(partial(run_once, folder), distinct.values(), executor)
            done = dict(zip(distinct, progress_bar(runs, name, len(distinct)), strict=True))
            results = [done[trial.file] for trial in trials]
            counts = [trial.count for trial in trials]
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
