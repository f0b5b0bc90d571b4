"""`solve` and `evaluate`: check the arguments, and answer the questions that they ask."""

import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any

lazy from pulp import LpSolver

from .bilevel.result import INTERRUPTED, Progress, Result
from .bilevel.solve import Solve
from .bilevel.status import result_of
from .bilevel.structure import Structure
from .bilevel.turns import turn
from .core.errors import InputError, Unbounded, expect, timed
from .core.parallel import one_blas_thread
from .core.problem import Bilevel, Oracle
from .dispatch import Options, run
from .gnn.model import Model, load_model
from .questions.request import Method, Request
from .solvers.cbc import load_pulp
lazy from .bilevel.decision import Decision, reply_to
lazy from .questions.alternatives import solve_alternatives
lazy from .questions.infeasibility import explain
lazy from .questions.pessimistic import solve_pessimistic, worst_reply
lazy from .questions.restart import restarted
lazy from .questions.risk import with_worst_objective

METHODS = ("auto", "gnn", "exact", "relaxation", "greedy", "mibs")
SEARCHES, FORMULATIONS = ("core", "full"), ("reduced", "plain")
TIES = "optimistic", "pessimistic"
TIME_LIMIT = 60.0  # where the user sets none
MAX_ALTERNATIVES = 1000  # each is a solve with one more row
# The worst tie, or the cause of infeasibility, gets as long again as the solve took. In seconds:
LEAST_FOR_REMARKS = 3.0  # or so long, if that is more
PAST_THE_LIMIT = 0.3  # but no longer than this after the time limit


@one_blas_thread()
def solve(
    problem: Bilevel,
    model: Model | None = None,
    *,
    method: str | None = None,
    time_limit: float | None = None,
    gap: float = 0.0,
    ties: str = "optimistic",
    alternatives: int | None = None,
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
    and `walk` imply "gnn". `ties` says which of its optimal replies the follower takes, and
    `alternatives` how many of the best decisions to list. `start` is a known decision, or a result
    of which all is used that still holds. `callback` hears of each gain.
    `solver` is a PuLP solver to use on the embedded network in place of CBC.
    `oracle(problem, x)` returns the follower's optimal y, or None if it has none.
    """
    _check_choices((method, METHODS), (search, SEARCHES), (formulation, FORMULATIONS), (ties, TIES))
    own = {"search": search, "formulation": formulation, "refine": refine, "walk": walk}
    method = chosen_method(method, own)
    expect("the problem", problem, Bilevel)
    for name, option, kind in (
        ("the model", model, Model),
        ("time_limit", time_limit, Real),
        ("gap", gap, Real),
        ("refine", refine, Real),
        ("walk", walk, Integral),
        ("alternatives", alternatives, Integral),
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
    if alternatives is not None and not 1 <= alternatives <= MAX_ALTERNATIVES:
        raise InputError(f"alternatives must be from 1 to {MAX_ALTERNATIVES:,}")

    model = (model or load_model()) if method in ("auto", "gnn") else None
    if method in ("auto", "gnn", "relaxation"):
        load_pulp()
    plain = formulation == "plain"
    full = search == "full" if search else plain
    options = Options(method, model, time_limit is not None, plain, full, refine, walk, solver)
    problem = replace(problem, oracle=oracle or problem.oracle).frozen()
    began = time.perf_counter()
    request = Request(began + min(time_limit or TIME_LIMIT, 1e9), start, gap=gap, callback=callback)
    if isinstance(start, Result):
        request = restarted(problem, start, request)

    answer = _method(options, ties)
    if alternatives is not None:
        answer = partial(solve_alternatives, alternatives, answer)
    result = _with_remarks(problem, answer(problem, request), ties, began, request.end)
    for variable, name in zip(problem.pulp_variables, problem.names, strict=False):
        variable.varValue = result.values.get(name)
    return result


@one_blas_thread()
def evaluate(
    problem: Bilevel, x: Decision, *, time_limit: float = TIME_LIMIT, ties: str = "optimistic"
) -> Result:
    """The follower's exact reply to your own decision, given by name or in the order of x."""
    expect("the problem", problem, Bilevel)
    _check_choices((ties, TIES))
    solve = Solve(problem := problem.frozen(), time_limit)
    reply = worst_reply if ties == "pessimistic" else reply_to
    try:
        with turn(solve, "evaluate"):
            solve.adopt(reply(problem, x, solve.last_moment))
    except Unbounded:
        solve.notes.unbounded = True
    result = _with_remarks(problem, result_of(solve), ties, solve.start, solve.end)
    if ties == "pessimistic":  # a later solve would take its reply for the leader's favourite
        result.memory.findings.clear()
    return result


def _check_choices(*pairs: tuple[str | None, tuple[str, ...]]) -> None:
    for value, choices in pairs:
        if value is not None and value not in choices:
            raise InputError(f"{value!r} is not one of {', '.join(choices)}")


def _method(options: Options, ties: str) -> Method:
    optimistic = partial(run, options)
    return partial(solve_pessimistic, optimistic) if ties == "pessimistic" else optimistic


def _with_remarks(problem: Bilevel, result: Result, ties: str, began: float, end: float) -> Result:
    """With the objective under the worst tie, or with the reason that there is no solution."""
    structure, now, pessimistic = Structure(problem), time.perf_counter(), ties == "pessimistic"
    deadline = min(now + max(now - began, LEAST_FOR_REMARKS), end + PAST_THE_LIMIT)
    try:
        if pessimistic or structure.value_decides:
            result = result.amended(worst_objective=result.objective)
        elif result.x is not None and result.message != INTERRUPTED:
            with timed(result.timings, "ties"):
                result = with_worst_objective(problem, result, deadline)
        if result.status == "infeasible":
            prover = _method(Options("exact"), ties)
            result = result.amended(message=explain(prover, problem, pessimistic, deadline))
    except KeyboardInterrupt:
        result = result.amended(message=INTERRUPTED)
    variables = zip(problem.pulp_variables, problem.names, strict=False)
    result.memory.pulp_names = {(hash(each), each.name): name for each, name in variables}
    return result.amended(seconds=time.perf_counter() - began)


def chosen_method(method: str | None, network_options: Mapping[str, object]) -> str:
    """An option of the network's own implies `gnn`."""
    given = [name for name, value in network_options.items() if value is not None]
    if given and method not in (None, "gnn"):
        raise InputError(f"{given[0]} belongs to the method gnn, not to {method}")
    return method or ("gnn" if given else "auto")
