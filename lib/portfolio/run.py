"""The methods `auto` and `exact`: a first decision, then all steps in turns."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from embed_solve import NetworkSolve

from ..bilevel.solve import Solve
from ..bilevel.step import Step
from ..bilevel.turns import turn
from ..exact.unbounded import bound_by_branching, useful_box
from ..gnn.graph import GraphTooLarge
from ..gnn.model import Model, load_model
from ..local.dual_start import DualStart
from ..local.moves import dual_scorer
from .schedule import take_turns
from .steps import all_steps

# For the first decision: enough for the network on all but huge problems, and little of the whole.
FIRST_SHARE = 0.1  # of a time limit
FIRST_SECONDS_UNLIMITED = 3.0


def run_portfolio(solve: Solve, model: Model | None, solver: Any, limited: bool) -> None:
    """`limited` says that the user has set the time limit."""
    if not _bound_the_leader(solve):
        return
    seconds = FIRST_SHARE * (solve.end - solve.start) if limited else FIRST_SECONDS_UNLIMITED
    score = None
    if model is not None:
        with turn(solve, "network", seconds), suppress(GraphTooLarge):
            model = load_model() if model.unmet(solve.structure) else model
            network = NetworkSolve(solve, model, plain=False, full=False, solver=solver)
            score = network.surrogate.score
            network.run()
    if score is None:
        with turn(solve, DualStart.name, seconds):
            DualStart().run(solve, seconds)
    steps: list[Step] = []
    with turn(solve, "presolve"):
        solve.prove(solve.structure.least_cost)
        candidates = all_steps(score or dual_scorer(solve.follower))
        steps = [step for step in candidates if step.applies(solve.structure)]
    try:
        take_turns(solve, steps, patient=limited or model is None)
    finally:
        for step in steps:
            step.close()


def _bound_the_leader(solve: Solve) -> bool:
    """Branch until a solution's cost bounds the leader's variables; False if it never does."""
    problem, cost = solve.problem, -np.inf
    if not problem.x.finite:
        with turn(solve, "bounding"):
            for _ in bound_by_branching(solve):
                if solve.done:
                    break
                if cost != solve.cost and (box := useful_box(solve)).finite:
                    solve.restate(replace(problem, x=box[: len(problem.x)]))
                    break
                cost = solve.cost
    return solve.problem.x.finite
