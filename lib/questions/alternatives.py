"""The next best decisions: solve, rule the decision out by a no-good cut, and solve again."""

import time
from dataclasses import replace
from itertools import takewhile

import numpy as np
from scipy import sparse

from ..bilevel.bounds import with_derived_bounds
from ..bilevel.result import INTERRUPTED, Alternative, Result, gap, summed_timings
from ..core.arrays import Array
from ..core.errors import InputError, OutOfTime, SolverError, seconds_left
from ..core.problem import Bilevel, Rows, Stated
from ..cuts.disjunction import Linearisation
from ..cuts.no_good import differs
from ..solvers.milp import Milp
from .request import Method, Request


def solve_alternatives(count: int, method: Method, problem: Bilevel, request: Request) -> Result:
    """Decisions count as distinct if they differ in an integer variable."""
    if count > 1 and not problem.x.integer.any():
        raise InputError("alternatives need an integer leader variable: no real number comes next")
    results, message = [first := _in_share(method, problem, request, count)], None
    try:
        while len(results) < count and results[-1].x is not None:
            if results[-1].message == INTERRUPTED:
                break
            seconds_left(request.end)
            found = [result.x[: len(problem.x)] for result in results if result.x is not None]
            rest = _without(_with_finite_integers(problem, request.end), found)
            later = Request(request.end, earlier=results[-1].memory.findings, gap=request.gap)
            results.append(_in_share(method, rest, later, count - len(results)))
    except KeyboardInterrupt:
        message = INTERRUPTED
    except (InputError, OutOfTime, SolverError) as error:
        message = f"the list stopped early: {str(error) or 'out of time'}"
    if first.x is None:
        return first.amended(alternatives=[])
    listed = _as_list(problem, results, count)
    return listed.amended(message=message or listed.message)


def _in_share(method: Method, problem: Bilevel, request: Request, solves: int) -> Result:
    """Twice its even share of the time, as later solves take over its replies and its bound."""
    result = method(problem, request.with_share(2 / (solves + 1)))
    if result.status == "unknown" and result.message is None and time.perf_counter() < request.end:
        return method(problem, request)
    return result


def _with_finite_integers(problem: Bilevel, deadline: float) -> Bilevel:
    integer = problem.x.integer
    box = problem.x if problem.x[integer].finite else with_derived_bounds(problem, deadline).x
    if (missing := integer & np.isinf(box.upper - box.lower)).any():
        name = problem.x_names[missing.argmax()]
        raise InputError(f"alternatives need bounds on {name}, and the rows imply none")
    return replace(problem, x=box)


def _without(problem: Bilevel, decisions: list[Array]) -> Bilevel:
    """For integers that are not binary, the cuts add indicator variables after x."""
    model, rows = Milp(), problem.leader
    model.add_variables(problem.x, problem.f)
    cuts = Linearisation(model)
    for x in decisions:
        cuts.add(differs(problem.x, problem.x.integer, x))
    cuts.write_to(model)
    count, width = model.matrix.shape

    def widened(level: Rows) -> Rows:
        on_x = level.on_x.copy()
        on_x.resize(len(level), width)
        return replace(level, on_x=on_x)

    leader = Rows(
        sparse.vstack([widened(rows).on_x, -model.matrix], "csr"),
        sparse.vstack([rows.on_y, sparse.csr_array((count, len(problem.y)))], "csr"),
        np.append(rows.limit, -model.low),
    )
    oracle, n = problem.oracle, len(problem.x)
    return replace(
        problem,
        x=model.box(np.arange(width)),
        f=model.cost,
        leader=leader,
        follower=widened(problem.follower),
        oracle=oracle and (lambda _, x: oracle(problem, x[:n])),
        names=(),
        stated=Stated(),
    ).frozen()


def _as_list(problem: Bilevel, results: list[Result], count: int) -> Result:
    """The best of them, with the first one's bound. It is `optimal` only if the whole list is."""
    first, last = results[0], results[-1]
    found = [
        Alternative(result.objective, result.x[: len(problem.x)], result.y)
        for result in results
        if result.objective is not None and result.x is not None and result.y is not None
    ]
    found.sort(key=lambda each: problem.sense * each.objective)
    proved = list(takewhile(lambda result: result.status in ("optimal", "infeasible"), results))
    complete = len(proved) == count or (len(proved) == len(results) and last.x is None)
    message = last.message
    if last.status == "unknown":
        message = message or "the list stopped early: out of time"
    elif proved and not complete:
        message = message or f"only the first {len(proved)} of the alternatives are proved"
    best, source = found[0], next(each for each in results if each.y is found[0].y)
    return first.amended(
        status="optimal" if complete else "feasible",
        objective=best.objective,
        gap=None if first.bound is None else abs(gap(first.bound, best.objective)),
        x=best.x,
        y=best.y,
        residual=source.residual,
        found_by=source.found_by,
        follower_objective=problem.follower_objective(best.x, best.y),
        follower_solves=sum(result.follower_solves for result in results),
        timings=summed_timings(results),
        message=message,
        alternatives=found,
    )
