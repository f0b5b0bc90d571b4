"""`solve` and `evaluate`: check the arguments, run the chosen method, and audit its answer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np
lazy from pulp import LpSolver

from embed_solve import NetworkSolve

from .bilevel.audit import audit
from .bilevel.result import INTERRUPTED, Progress, Result
from .bilevel.solve import Solve
from .bilevel.status import result_of
from .bilevel.turns import surviving, turn
from .core import interrupts
from .core.errors import InputError, Unbounded, expect
from .core.parallel import one_blas_thread
from .core.problem import Bilevel, Oracle
from .files.instances import blaming
from .gnn.model import Model, load_model
from .solvers.cbc import load_pulp
lazy from .baselines.heuristics import solve_greedy, solve_relaxation
lazy from .baselines.mibs import solve_mibs
lazy from .bilevel.bounds import bounded, with_derived_bounds
lazy from .bilevel.decision import Decision, reply_to
lazy from .bilevel.linearisations import with_recognised_products
lazy from .exact.enumeration import Enumeration
lazy from .local.refine import refine as refine_by_search
lazy from .local.walk import WALK_STEPS
lazy from .portfolio.run import run_portfolio

METHODS = ("auto", "gnn", "exact", "relaxation", "greedy", "mibs")
SEARCHES, FORMULATIONS = ("core", "full"), ("reduced", "plain")
TIME_LIMIT = 60.0  # where the user sets none


@one_blas_thread()
def solve(
    problem: Bilevel,
    model: Model | None = None,
    *,
    method: str | None = None,
    time_limit: float | None = None,
    gap: float = 0.0,
    start: Decision | None = None,
    callback: Callable[[Progress], object] | None = None,
    search: str | None = None,
    formulation: str | None = None,
    refine: int | None = None,
    walk: int | None = None,
    solver: Any = None,
    oracle: Oracle | None = None,
) -> Result:
    """Solve one problem, and verify the answer outside the solver. Ctrl-C returns the best so far.

    `model` defaults to the shipped one, and `method` to "auto". `search`, `formulation`, `refine`
    and `walk` imply "gnn". `start` is a known decision, and `callback` hears of each gain.
    `solver` is a PuLP solver to use on the embedded network in place of CBC.
    `oracle(problem, x)` returns the follower's optimal y, or None if it has none.
    """
    for value, choices in ((method, METHODS), (search, SEARCHES), (formulation, FORMULATIONS)):
        if value is not None and value not in choices:
            raise InputError(f"{value!r} is not one of {', '.join(choices)}")
    own = {"search": search, "formulation": formulation, "refine": refine, "walk": walk}
    method = chosen_method(method, own)
    expect("the problem", problem, Bilevel)
    for name, option, kind in (
        ("the model", model, Model),
        ("time_limit", time_limit, Real),
        ("gap", gap, Real),
        ("refine", refine, Real),
        ("walk", walk, Integral),
        ("callback", callback, Callable),
    ):
        if option is not None:
            expect(name, option, kind)
    if solver is not None:
        expect("solver", solver, LpSolver)
    if min(refine or 0, walk or 0, gap or 0) < 0 or not (time_limit is None or time_limit > 0):
        raise InputError(
            "refine, walk and gap must not be negative, and time_limit must be positive"
        )

    model = (model or load_model()) if method in ("auto", "gnn") else None
    if method in ("auto", "gnn", "relaxation"):
        load_pulp()
    plain = formulation == "plain"
    full = search == "full" if search else plain
    options = Options(method, model, time_limit is not None, plain, full, refine, walk, solver)
    problem = replace(problem, oracle=oracle or problem.oracle).frozen()
    result = _solve(Solve(problem, time_limit or TIME_LIMIT, gap, callback), options, start)
    for variable, name in zip(problem.pulp_variables, problem.names, strict=False):
        variable.varValue = result.values.get(name)
    return result


@one_blas_thread()
def evaluate(problem: Bilevel, x: Decision, *, time_limit: float = TIME_LIMIT) -> Result:
    """The follower's exact reply to your own decision, given by name or in the order of x."""
    expect("the problem", problem, Bilevel)
    solve = Solve(problem.frozen(), time_limit)
    try:
        with turn(solve, "evaluate"):
            solve.adopt(reply_to(solve.problem, x, solve.last_moment))
    except Unbounded:
        solve.notes.unbounded = True
    return result_of(solve)


def chosen_method(method: str | None, network_options: Mapping[str, object]) -> str:
    """An option of the network's own implies `gnn`."""
    given = [name for name, value in network_options.items() if value is not None]
    if given and method not in (None, "gnn"):
        raise InputError(f"{given[0]} belongs to the method gnn, not to {method}")
    return method or ("gnn" if given else "auto")


@dataclass(frozen=True)
class Options:
    method: str
    model: Model | None  # for `auto` and `gnn`
    limited: bool  # the user has set the time limit
    plain: bool
    full: bool
    refine: int | None
    walk: int | None
    solver: Any


def _solve(solve: Solve, options: Options, start: Decision | None) -> Result:
    try:
        if start is not None:
            with turn(solve, "start"), blaming("the start"):
                solve.adopt(reply_to(solve.problem, start, solve.last_moment))
        with surviving(solve, "the solve"):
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
