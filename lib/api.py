"""Training and embedding for callers in Python."""

from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import nullcontext
from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np

from .bounds import bounded
from .cbc import add_to_pulp
from .dataset import Dataset
from .embedding import embed_reduced
from .errors import InputError, expect
from .fitting import Training
from .graph import reported_unit
from .labelling import label, plan_given
from .milp import Milp
from .model import Model, graph_of, load_model
from .parallel import workers
from .problem import Bilevel, Oracle
from .ranges import Ranges
from .region import Region
from .settings import preset_for
from .threads import one_blas_thread


@one_blas_thread()
def train(
    problems: Sequence[Bilevel],
    *,
    oracle: Oracle | None = None,
    groups: int | None = None,
    epochs: int | None = None,
    target: str = "auto",
    seed: int = 0,
    jobs: int = 1,
    executor: Executor | None = None,
) -> Model:
    """Label decisions on the problems and fit a network, as gen_data and train do.

    `oracle(problem, x)` returns the follower's optimal y, or None if it has none. Labelling runs
    on `executor`, or else on `jobs` processes.
    """
    problems = [problems] if isinstance(problems, Bilevel) else list(problems)
    for problem in problems:
        expect("each problem", problem, Bilevel)
    if not problems or (groups is not None and groups < 1) or min(epochs or 0, seed) < 0:
        raise InputError("training needs a problem and a group; epochs and seed cannot be negative")
    if target not in ("auto", "follower", "leader"):
        raise InputError(f"{target!r} is not one of auto, follower, leader")
    problems = [replace(bounded(problem), oracle=oracle or problem.oracle) for problem in problems]
    settings = preset_for("default", "files")
    settings = replace(
        settings,
        groups=groups or max(settings.groups, len(problems)),
        epochs=settings.epochs if epochs is None else epochs,
        target=target,
    )
    plan = plan_given(problems, range(settings.groups))
    with workers(jobs) if executor is None else nullcontext(executor) as pool:
        labelled = label(plan, settings, seed, pool)
        data = Dataset(settings, seed, {job.instance: job.problem for job in plan}, labelled)
        return Training(data, settings, seed).fit(pool)


def add_network(target: Any, x: Sequence[Any], problem: Bilevel, model: Model | None = None) -> Any:
    """Embed the network in a PuLP problem, and return its prediction as a PuLP expression.

    It predicts the follower variables' terms in the leader's objective. `x` holds the PuLP
    variables that stand for the leader's. The embedding is exact whichever way it is pushed, for x
    within the problem's bounds and budget row; both are added as rows.
    """
    model, problem = model or load_model(), bounded(problem)
    model.check_fit(problem)
    if len(x) != len(problem.x):
        raise InputError(f"the problem has {len(problem.x)} leader variables, not {len(x)}")
    for variable, integer in zip(x, problem.x.integer, strict=True):
        if integer and variable.cat == "Continuous":
            raise InputError(f"variable {variable.name} must be integer, as it is in the problem")
    graph, budget, box = graph_of(problem, model.settings), problem.budget, problem.x
    region = Region(box, budget.cost, budget.limit)
    ranges = Ranges(model.circuit(problem, graph), region, np.inf)
    milp = Milp()
    columns, prediction = milp.add_variables(box), milp.add_columns(-np.inf, np.inf)
    milp.add_rows([(1.0, columns)], box.lower, box.upper)
    milp.add_rows([(budget.cost[None], columns)], high=budget.limit)
    embed_reduced(milp, columns, prediction, ranges, minimised=False)
    taken = {variable.name.partition("_")[0] for variable in target.variables()}
    prefix = next(f"net{i}" for i in count() if f"net{i}" not in taken)
    variables = add_to_pulp(target, milp, f"{prefix}_", dict(enumerate(x)))
    return reported_unit(problem, model.settings, graph) * variables[prediction[0]]
