"""Has learning helped? The same short search with a model, the shipped one, and no network."""

from concurrent.futures import Executor
from contextlib import suppress
from functools import partial

import numpy as np

from embed_solve import NetworkSolve

from ..bilevel.solve import Solve
from ..core.arrays import Array
from ..core.errors import OutOfTime, SolverError
from ..core.parallel import ordered_map, progress_bar
from ..core.problem import Bilevel
from ..gnn.model import Model, load_model
from ..gnn.verdict import REPLIES
from ..local.dual_start import DualStart
from ..local.moves import dual_scorer
from ..local.search import LocalSearch
from .dataset import TEST, Dataset

INSTANCES = 20  # that makes 600 replies in all: a sixteenth of the labels on a user's own files


def compare(model: Model, data: Dataset, executor: Executor | None = None) -> Array:
    """Gaps in % to the best that any finds: (test instances, contenders, first and last)."""
    tested = list(dict.fromkeys(group.instance for group in data.groups if group.split == TEST))
    problems = [data.problems[instance] for instance in tested[:INSTANCES]]
    found = ordered_map(partial(_gaps, model), problems, executor)
    gaps = np.reshape(list(progress_bar(found, "comparing", len(problems))), (-1, 3, 2))
    return np.asarray(gaps[np.isfinite(gaps).all(axis=(1, 2))])


def _gaps(model: Model, problem: Bilevel) -> Array:
    seconds = REPLIES * model.settings.label_seconds
    costs = np.array(
        [_costs(Solve(problem, seconds), each) for each in (model, load_model(), None)]
    )
    if not np.isfinite(costs).all():
        return costs
    return np.asarray(100 * (costs - costs.min()) / max(abs(problem.reported(costs.min())), 1))


def _costs(solve: Solve, model: Model | None) -> tuple[float, float]:
    """Of the first decision, and of the best in `REPLIES` exact replies."""
    first = np.inf
    with suppress(OutOfTime, SolverError):
        if model is None:
            DualStart().run(solve, np.inf)
            score = dual_scorer(solve.follower)
        else:
            network = NetworkSolve(solve, model, plain=False, full=False, solver=None)
            network.run()
            score = network.surrogate.score
        first = solve.cost
        LocalSearch(solve, score).run(REPLIES - len(solve.replies))
    return first, solve.cost
