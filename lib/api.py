"""The public functions for training, and for using a network in a model of one's own."""

from collections.abc import Sequence
from concurrent.futures import BrokenExecutor, Executor
from contextlib import nullcontext
from dataclasses import replace
from itertools import count
from pickle import PickleError
from typing import Any

import numpy as np

from gen_data import make_dataset
from train import fit

from .bilevel.bounds import bounded
from .bilevel.structure import Structure
from .core.errors import InputError, expect
from .core.parallel import one_blas_thread, workers
from .core.problem import Bilevel, Oracle
from .embed.ranges import Ranges, Region
from .embed.reduced import embed_reduced
from .gnn.graph import reported_unit
from .gnn.model import Model, graph_of, load_model
from .gnn.settings import TARGETS, Settings
from .learning.comparison import compare
from .learning.instances import preset_for
from .learning.run import Run
from .solvers.cbc import add_to_pulp
from .solvers.milp import Milp

WORKER_ADVICE = (
    "Worker processes import your code. Define an oracle at the top level of a .py file, not in a "
    'notebook or a function, and call train under `if __name__ == "__main__":`. '
    "Or leave out `jobs` and `executor`, to label in this process."
)


@one_blas_thread()
def train(
    problems: Sequence[Bilevel],
    *,
    model: Model | None = None,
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
    on `executor`, or else on `jobs` processes. Training goes on from the weights of `model`, or
    else of the shipped one. The new model's `verdict` says whether it has helped.
    """
    problems = [problems] if isinstance(problems, Bilevel) else list(problems)
    for problem in problems:
        expect("each problem", problem, Bilevel)
    if not problems or (groups is not None and groups < 1) or min(epochs or 0, seed) < 0:
        raise InputError("training needs a problem and a group; epochs and seed cannot be negative")
    if target not in TARGETS:
        raise InputError(f"{target!r} is not one of {', '.join(TARGETS)}")
    problems = [bounded(replace(p, oracle=oracle or p.oracle).frozen()) for p in problems]
    settings = preset_for("default", "files")
    if model is not None:
        expect("the model", model, Model)
        if not model.settings.anchored:
            raise InputError("train goes on only from an anchored model, as the default preset's")
        settings = settings.shaped_as(model.settings)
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
            trained = fit(Run(data, settings, seed, pool, model), pool)
            trained.comparison = compare(trained, data, pool)
            return trained
    except PickleError as error:
        raise InputError(f"the oracle cannot reach a worker ({error}). {WORKER_ADVICE}") from error
    except BrokenExecutor as error:  # which is all that a standard pool says of the same fault
        error.add_note(WORKER_ADVICE)
        raise


def add_network(target: Any, x: Sequence[Any], problem: Bilevel, model: Model | None = None) -> Any:
    """Embed the network in a PuLP problem, and return its prediction as a PuLP expression.

    It predicts the follower variables' terms in the leader's objective. `x` holds the PuLP
    variables that stand for the leader's. The embedding is exact whichever way it is pushed, for x
    within the problem's bounds and budget row; both are added as rows.
    """
    model, problem = model or load_model(), bounded(problem.frozen())
    model.check_fit(structure := Structure(problem))
    if len(x) != len(problem.x):
        raise InputError(f"the problem has {len(problem.x)} leader variables, not {len(x)}")
    for variable, integer in zip(x, problem.x.integer, strict=True):
        if integer and variable.cat == "Continuous":
            raise InputError(f"variable {variable.name} must be integer, as it is in the problem")
    graph, budget, box = graph_of(problem, model.settings), structure.budget, problem.x
    region = Region(box, budget.cost, budget.limit)
    ranges = Ranges(model.circuit(graph, box), region, np.inf)
    milp = Milp()
    columns, prediction = milp.add_variables(box), milp.add_columns(-np.inf, np.inf)
    milp.add_rows([(1.0, columns)], box.lower, box.upper)
    milp.add_rows([(budget.cost[None], columns)], high=budget.limit)
    embed_reduced(milp, columns, prediction, ranges, minimised=False)
    taken = {variable.name.partition("_")[0] for variable in target.variables()}
    prefix = next(f"net{i}" for i in count() if f"net{i}" not in taken)
    variables = add_to_pulp(target, milp, f"{prefix}_", dict(enumerate(x)))
    return reported_unit(structure, model.settings, graph) * variables[prediction[0]]
