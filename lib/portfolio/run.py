"""The methods `auto` and `exact`: a first decision, then all steps in turns."""

import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from embed_solve import NetworkSolve

from ..bilevel.estimates import Scorer
from ..bilevel.solve import Solve
from ..bilevel.step import Step
from ..bilevel.turns import turn
from ..exact.unbounded import bound_by_branching, useful_box
from ..gnn.graph import GraphTooLarge
from ..gnn.model import Model, load_model
from ..local.dual_start import DualStart
from ..local.least_decision import LeastDecision
from ..solvers.certify import GOOD_SECONDS
from .orientation import Complemented, keeping
from .ranking import Ranking
from .schedule import PROOF_SECONDS, TURN_SECONDS, is_near, take_turns
from .steps import all_steps, steps_for_products

# For the first decision: enough for the network on all but huge problems, and little of the whole.
FIRST_SHARE = 0.1  # of a time limit
FIRST_SECONDS_UNLIMITED = 3.0
DESCENT_SHARE = 0.025  # of it, but one MILP of the leader's at least; the rest is for a solution
LEAD_SHARE = 0.25  # of the time limit: the most that a prover gets before the network


def run_portfolio(solve: Solve, model: Model | None, solver: Any, limited: bool) -> None:
    """`limited` says that the user has set the time limit."""
    if not (solve.problem.products or _bound_the_leader(solve)):
        return
    inner, ranking, steps = solve, Ranking(solve), list[Step]()
    try:
        with turn(solve, "presolve"):
            if (kept := keeping(solve.structure)).any():
                inner = ranking.solve = Complemented(solve, kept)
            steps = (
                steps_for_products(solve.structure, ranking)
                if solve.problem.products
                else all_steps(ranking)
            )
            steps = [step for step in steps if step.applies(inner.structure)]
        unfinished, patient = _lead(inner, steps, limited), limited or model is None
        is_late = not patient and time.perf_counter() > solve.start + FIRST_SECONDS_UNLIMITED
        if not (inner.done or (is_late and is_near(inner))):
            _first_solution(solve, ranking, model, solver, limited)
        with turn(inner, "presolve"):
            inner.prove(inner.structure.least_cost)
        take_turns(inner, unfinished, patient)
    finally:
        for step in steps:
            step.close()
        if isinstance(inner, Complemented):
            inner.exchange()


def _lead(solve: Solve, steps: list[Step], limited: bool) -> list[Step]:
    """What comes before the network. Returns the steps that have work left."""
    if solve.structure.large:  # a solution comes before anything that costs many replies
        with turn(solve, LeastDecision.name):
            LeastDecision().run(solve, np.inf)
    seconds = LEAD_SHARE * (solve.end - solve.start) if limited else FIRST_SECONDS_UNLIMITED
    return [step for step in steps if _goes_on(solve, step, solve.start + seconds, limited)]


def _goes_on(solve: Solve, step: Step, until: float, limited: bool) -> bool:
    if not step.leads(solve.structure):
        return True
    with turn(solve, step.name, np.inf if limited else PROOF_SECONDS):
        while step.leads(solve.structure) and not solve.done and time.perf_counter() < until:
            if not step.run(solve, TURN_SECONDS):
                return False
        return True
    return False  # it has failed


def _first_solution(
    solve: Solve, ranking: Ranking, model: Model | None, solver: Any, limited: bool
) -> None:
    """The network's decision, or else the duals'."""
    inner = ranking.solve
    seconds = FIRST_SHARE * (solve.end - solve.start) if limited else FIRST_SECONDS_UNLIMITED
    if model is not None and solve.problem.x.finite:
        ranking.network = _first_decision(solve, model, solver, seconds)
    if isinstance(inner, Complemented):
        inner.exchange()
        ranking.network = ranking.network and inner.scorer(ranking.network)
    if ranking.network is None and not (inner.done or solve.problem.products):
        with turn(inner, DualStart.name, seconds):
            DualStart().run(inner, seconds)


def _first_decision(solve: Solve, model: Model, solver: Any, seconds: float) -> Scorer | None:
    """The network's. Returns its scorer, if it has come that far."""
    score, has_root = None, False
    with turn(solve, "presolve", seconds):  # the network reads it, but so does any other start
        has_root = bool(solve.follower.relaxation.root(solve.last_moment))
    with turn(solve, "network", seconds), suppress(GraphTooLarge):
        if has_root:
            model = load_model() if model.unmet(solve.structure) else model
            network = NetworkSolve(solve, model, plain=False, full=False, solver=solver)
            network.descent_seconds = max(DESCENT_SHARE * (solve.end - solve.start), GOOD_SECONDS)
            score = network.surrogate.score
            network.run()
    return score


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
