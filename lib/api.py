"""The public functions that no stage needs."""

from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np

from .bilevel.bounds import bounded
from .core.errors import InputError
from .core.problem import Bilevel
from .embed.embedding import embed_reduced
from .embed.ranges import Ranges, Region
from .gnn.graph import reported_unit
from .gnn.model import Model, graph_of, load_model
from .solvers.cbc import add_to_pulp
from .solvers.milp import Milp


def add_network(target: Any, x: Sequence[Any], problem: Bilevel, model: Model | None = None) -> Any:
    """Embed the network in a PuLP problem, and return its prediction as a PuLP expression.

    It predicts the follower variables' terms in the leader's objective. `x` holds the PuLP
    variables that stand for the leader's. The embedding is exact whichever way it is pushed, for x
    within the problem's bounds and budget row; both are added as rows.
    """
    model, problem = model or load_model(), bounded(problem.copy())
    model.check_fit(problem)
    if len(x) != len(problem.x):
        raise InputError(f"the problem has {len(problem.x)} leader variables, not {len(x)}")
    for variable, integer in zip(x, problem.x.integer, strict=True):
        if integer and variable.cat == "Continuous":
            raise InputError(f"variable {variable.name} must be integer, as it is in the problem")
    graph, budget, box = graph_of(problem, model.settings), problem.budget, problem.x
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
    return reported_unit(problem, model.settings, graph) * variables[prediction[0]]
