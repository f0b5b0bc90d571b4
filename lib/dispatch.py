"""Run the chosen method on one problem with optimistic ties, and audit its answer."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np

from embed_solve import NetworkSolve

from .bilevel.audit import audit
from .bilevel.result import INTERRUPTED, Result
from .bilevel.solve import Solve
from .bilevel.status import result_of
from .bilevel.turns import surviving, turn
from .core import interrupts
from .core.errors import InputError, Unbounded
from .core.problem import Bilevel
from .files.instances import blaming
from .gnn.model import Model
from .questions.request import Request
lazy from .baselines.heuristics import solve_greedy, solve_relaxation
lazy from .baselines.mibs import solve_mibs
lazy from .bilevel.bounds import bounded, with_derived_bounds
lazy from .bilevel.decision import reply_to
lazy from .bilevel.linearisations import with_recognised_products
lazy from .exact.enumeration import Enumeration
lazy from .local.refine import refine as refine_by_search
lazy from .local.walk import WALK_STEPS
lazy from .portfolio.run import run_portfolio
lazy from .questions.restart import take_over, try_decision


@dataclass(frozen=True)
class Options:
    method: str
    model: Model | None = None  # for `auto` and `gnn`
    limited: bool = True  # the user has set the time limit
    plain: bool = False
    full: bool = False
    refine: int | None = None
    walk: int | None = None
    solver: Any = None


def run(options: Options, problem: Bilevel, request: Request) -> Result:
    solve = Solve(problem, request.end - time.perf_counter(), request.gap, request.callback)
    try:
        _begin(solve, request)
        with surviving(solve, "the solve"):
            if not (request.earlier and solve.done):
                _run_method(solve, options)
            while audit(solve) and not solve.done:  # the method has worked from a wrong cost
                solve.end = solve.limit
                _run_method(solve, options)
    except Unbounded:
        solve.notes.unbounded = True
    except KeyboardInterrupt:
        solve.notes.message, solve.notes.failure = INTERRUPTED, None
    with interrupts.responding(interrupts.do_nothing):  # there is nothing left to stop
        return result_of(solve)


def _begin(solve: Solve, request: Request) -> None:
    if request.start is None and not request.earlier:
        return
    with turn(solve, "start"), blaming("the start"):
        for findings in request.earlier:
            take_over(solve, findings)
        if request.start is not None and request.rough:
            try_decision(solve, request.start)
        elif request.start is not None:
            solve.adopt(reply_to(solve.problem, request.start, solve.last_moment))


def _run_method(solve: Solve, options: Options) -> None:
    method, problem = options.method, solve.given
    if not len(problem.x):  # no method has anything to decide
        with turn(solve, Enumeration.name):
            Enumeration().run(solve, np.inf)
        return
    if method in ("auto", "exact"):
        problem = with_recognised_products(problem)
    elif problem.products and method != "gnn":
        raise InputError(f"the method {method} does not take products of variables")
    if problem.products or not (
        problem.variables.finite or method in ("auto", "exact") and _is_plain_flow(solve)
    ):
        derive = with_derived_bounds if method in ("auto", "exact") else bounded
        solve.restate(derive(problem, solve.last_moment))
    if method in ("auto", "exact"):
        run_portfolio(solve, options.model, options.solver, options.limited)
    elif options.model is not None:
        _run_network(solve, options.model, options)
    else:
        baselines = {"relaxation": solve_relaxation, "greedy": solve_greedy, "mibs": solve_mibs}
        with turn(solve, method):
            baselines[method](solve)


def _is_plain_flow(solve: Solve) -> bool:
    """Its arcs need no bounds, and those that rows imply can double from node to node."""
    structure = solve.structure
    return solve.problem.x.finite and structure.projectable and structure.flow_network is not None


def _run_network(solve: Solve, model: Model, options: Options) -> None:
    """`gnn`: the network's decision, and the moves that it ranks."""
    steps, had_start = None, solve.best is not None
    with turn(solve, "network"):
        steps = NetworkSolve(solve, model, options.plain, options.full, options.solver)
        steps.run(_walk_steps(solve, options) if model.settings.anchored else 0)
    if steps is None or solve.closed:
        return
    if options.refine != 0:
        with turn(solve, "refinement"):
            refine_by_search(solve, steps.surrogate.score, options.refine, options.limited)
    elif steps.own and not had_start:  # its own decision, even where its anchor was better
        solve.best, solve.notes.found_by = steps.own, "network"


def _walk_steps(solve: Solve, options: Options) -> int:
    """On a knapsack the search is quicker than the walk, as exact replies are cheap."""
    if options.walk is not None:
        return options.walk
    return 0 if solve.follower.quick and options.refine != 0 else WALK_STEPS
