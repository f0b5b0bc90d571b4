"""The Graph4BiLO method on one instance: embed the network, solve, repair, refine."""

import time
from dataclasses import replace
from typing import Any

import numpy as np

from .clock import OVERTIME, timed
from .follower import repair
from .model import Model, graph_of
from .problem import Array, Bilevel
from .refine import Refinement
from .result import Progress
from .search import Search
from .structure import interdiction
from .surrogate import Surrogate

REPAIR_SHARE = 0.25  # of the time limit, kept from CBC for the repair where that is a MILP
MAX_EXCLUSIONS = 100


def solve_learned(
    problem: Bilevel,
    progress: Progress,
    deadline: float,
    model: Model,
    full: bool,
    plain: bool,
    refine: int,
    solver: Any,
) -> None:
    model.check_fit(problem)
    last_moment = deadline + OVERTIME
    view = interdiction(problem)
    quick_repair = view is not None and view.weight is not None
    reserve = 0.0 if quick_repair else min(REPAIR_SHARE * (deadline - time.perf_counter()), 10.0)
    with timed(progress.timings, "graph"):
        graph = graph_of(problem, model.settings, last_moment)
    with timed(progress.timings, "circuit"):
        surrogate = Surrogate(problem, model, graph)

    domain = surrogate.first_domain()
    while progress.best is None:
        with timed(progress.timings, "descent"):
            start = domain.anchor(last_moment)
            if start is None:
                # With a continuous linking variable, an exclusion also removes nearby decisions.
                if not domain.excluded or problem.x.integer[problem.linking].all():
                    progress.bound = np.inf
                return
            incumbent = surrogate.descend(domain, start, last_moment - reserve)
        search = Search(surrogate, domain, deadline - reserve, progress.timings)
        decision, progress.surrogate = search.run(incumbent, full, plain, solver)
        with timed(progress.timings, "repair"):
            reply = repair(problem, decision.x, last_moment)
        progress.record(reply)
        if progress.best is None:
            if len(domain.excluded) == MAX_EXCLUSIONS or (reply is None and domain.with_follower):
                return
            if reply is None:
                domain = replace(domain, with_follower=True)
            else:
                domain = domain.without(reply, last_moment)

    progress.network_cost = progress.cost
    floor = problem.x.least(problem.f) + problem.y.least(problem.g)
    if progress.cost > floor and refine:

        def scores(x: Array) -> Array:
            return surrogate.linearised(x).scores

        with timed(progress.timings, "refinement"):
            Refinement(problem, progress, scores, deadline).run(refine)
    if progress.cost <= floor:  # nothing within the variables' bounds costs less
        progress.bound = floor
