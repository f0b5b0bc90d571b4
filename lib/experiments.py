"""Train a model, or run a method on fresh instances, once: finished work is found on disk."""

import time
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from . import store
from .dataset import Dataset, fingerprint
from .embedding import embed_plain
from .errors import SolverError
from .exact_knapsack import MAX_TABLE_BYTES, lower_bound, whole_items
from .families import tang_knapsack
from .fitting import Training
from .labelling import label, plan_generated
from .milp import Milp
from .model import Model, graph_of, load_model
from .problem import Array, Bilevel, largest
from .result import Progress, conclude, gap
from .settings import Settings
from .solving import solve


@dataclass(frozen=True)
class Recipe:
    settings: Settings
    seed: int = 0

    @property
    def file(self) -> str:
        return f"models/{fingerprint([], self)[:16]}.npz"


@dataclass(frozen=True)
class Trial:
    """One method on `count` instances of n items with a budget of ⌈share·n⌉."""

    method: str  # as the tables name it
    n: int
    count: int
    recipe: Recipe | None = None
    options: dict[str, Any] = field(default_factory=dict)  # for `solve`
    share: float = 0.75
    penalty: float | None = None

    @property
    def file(self) -> str:
        return f"trials/{fingerprint([], replace(self, method=''))[:16]}.npz"


def train_once(folder: Path, recipe: Recipe) -> Model:
    """The model, with its test predictions and training time in a file beside it."""
    path, settings, seed = folder / recipe.file, recipe.settings, recipe.seed
    if not path.exists():
        start = time.perf_counter()
        jobs = plan_generated(settings, seed, range(settings.groups))
        groups = label(jobs, settings, seed, None)
        data = Dataset(settings, seed, {job.instance: job.problem for job in jobs}, groups)
        training = Training(data, settings, seed, path)
        training.resume()
        training.fit()
        meta = asdict(recipe) | {"seconds": time.perf_counter() - start}
        predictions = {"predictions": training.test_predictions()}
        store.save(store.beside(path, "test"), "test record", meta, predictions)
        training.save()
    return load_model(path)


def test_predictions(model_file: Path) -> Array:
    with store.opened(store.beside(model_file, "test"), "test record") as (_, arrays):
        return arrays["predictions"]


def study_instance(n: int, share: float, index: int) -> Bilevel:
    """Its seed has four words, so that it is never a training instance, whose seed has three."""
    return tang_knapsack(n, np.random.default_rng([n, round(100 * share), index, 1]), share)


@cache
def reference(n: int, share: float, index: int) -> tuple[float, bool]:
    """The optimum, or the table's lower bound where that cannot be proved; and which it is."""
    problem = study_instance(n, share, index)
    items = whole_items(problem)
    if items is not None and items.table_bytes <= MAX_TABLE_BYTES:
        result = solve(problem, method="exact")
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
        result = conclude(problem, Progress(), np.nan)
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
        "finished": report.status != "time_limit" if report else result.status == "optimal",
        "over_prediction": (report.predicted - own) / unit if report else None,
        **{size: getattr(report, size, None) for size in ("binaries", "rows", "variables")},
    }


def unreduced_counts(model: Model, problem: Bilevel) -> dict[str, int]:
    """Count the plain MILP, apart from x, the prediction and the sums that the broadcast shares."""
    circuit = model.circuit(problem, graph_of(problem, model.settings), reduce=False)
    milp = Milp()
    x, prediction = milp.add_variables(problem.x), milp.add_columns(-np.inf, np.inf)
    embed_plain(milp, x, prediction, circuit, problem.x)
    sums = 1 + sum(len(layer.offset) for layer in circuit.layers if not layer.relu)
    return {
        "binaries": int(milp.integer.sum()) - len(x),
        "continuous": int((~milp.integer).sum()) - sums,
        "rows": len(milp.low) - sums,
    }
