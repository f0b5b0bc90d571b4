"""Pessimistic ties, as an optimistic problem. With Y*(x) for the follower's optimal replies:

    min over x of  f·x + max { g·y : y ∈ Y*(x) },   subject to A·x + B·y ≤ a for every y ∈ Y*(x).

The cost, and each row B_r that holds y, gets a copy of the follower that does its worst there: it
maximises d·y over Y*(x), for d = g or B_r. Each copy is kept within Y*(x) in one of two ways.

    Weights, where y and q are whole:   it maximises W·q·y + d·y, for a W that puts q first.
    A level, otherwise (Zeng, 2020):    the leader also picks a feasible ȳ, and the copy maximises
                                        d·y subject to q·y ≥ q·ȳ. A better ȳ leaves the copy less
                                        choice, so the leader can do no better than an optimal one.
"""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import sparse

from ..bilevel.bounds import with_derived_bounds
from ..bilevel.decision import Decision, reply_to
from ..bilevel.result import INTERRUPTED, Findings, Result, summed_timings
from ..bilevel.solve import Solve
from ..bilevel.status import result_of
from ..bilevel.structure import Structure
from ..bilevel.ties import lexicographic
from ..bilevel.turns import turn
from ..bilevel.worst import extreme_reply, row_at_risk
from ..core import interrupts
from ..core.arrays import Array
from ..core.errors import OVERTIME, InputError, OutOfTime, SolverError, Unbounded
from ..core.problem import Bilevel, Reply, Rows, Variables
from ..core.products import Products
from ..files.build import check_size
from .request import Method, Request

OPTIMISTIC_SHARE = 0.4  # of the time, for the bound and the decisions that come before a level
TRIED_DECISIONS = 5  # of those; later ones are seldom better at their worst


def worst_reply(problem: Bilevel, given: Decision, deadline: float) -> Reply:
    """An `InputError` says why the decision is not feasible under pessimistic ties."""
    reply = reply_to(replace(problem, g=0 * problem.g), given, deadline)  # any, not the best
    if row := row_at_risk(problem, reply, deadline):
        raise InputError(f"an optimal reply to the decision breaks the leader's {row}")
    try:
        y = extreme_reply(problem, reply, problem.g, deadline)
    except Unbounded:
        raise InputError("the optimal replies to the decision cost the leader ever more") from None
    return Reply(reply.x, y, reply.value, float(problem.f @ reply.x + problem.g @ y))


def solve_pessimistic(method: Method, problem: Bilevel, request: Request) -> Result:
    if Structure(problem).value_decides:
        return method(problem, request)
    solve, results = Solve(replace(problem, oracle=None), wanted_gap=request.gap), list[Result]()
    solve.end = solve.limit = request.end
    try:
        with suppress(OutOfTime):
            _search(method, solve, request, results)
    except KeyboardInterrupt:
        solve.notes.message = INTERRUPTED
    except (InputError, SolverError) as error:
        if not results or solve.best is None:
            raise
        solve.notes.message = f"the pessimistic problem stopped early: {error}"
    with interrupts.responding(interrupts.do_nothing):  # there is nothing left to stop
        return _combined(solve, results)


def _search(method: Method, solve: Solve, request: Request, results: list[Result]) -> None:
    problem = solve.problem
    if request.start is not None and not request.rough:
        with turn(solve, "start"):
            solve.adopt(worst_reply(problem, request.start, solve.last_moment))
        request = replace(request, start=None if solve.best is None else solve.best.x, rough=True)
    if (weighted := _with_weights(problem, request.end)) is not None:
        results.append(method(weighted, request))
        solve.notes.unbounded = results[0].status == "unbounded"
        _take_worst_reply(solve, results[0])
    elif problem.products:
        raise InputError(
            "with products, pessimistic ties need whole and bounded prices and replies, "
            "and objectives with few digits; round them if you can"
        )
    else:
        _by_level(method, solve, request, results)


def _by_level(method: Method, solve: Solve, request: Request, results: list[Result]) -> None:
    """The optimistic problem comes first. Its bound holds, and with no ties it is all there is."""
    problem, solve.callback = solve.problem, request.callback
    first = method(problem, replace(request.with_share(OPTIMISTIC_SHARE), callback=None))
    results.append(first)
    found, interrupted = first.memory.findings[0], first.message == INTERRUPTED
    for reply in found.replies[: 1 if interrupted else TRIED_DECISIONS]:
        if reply.cost < solve.cost:
            _try(solve, reply.x, first)
    solve.prove(found.bound)
    if solve.done or interrupted:
        return
    lifted = _with_level(problem)
    start = None if solve.best is None else np.append(solve.best.x, solve.best.y)
    earlier = [*request.earlier, Findings(lifted, [], solve.bound)]
    results.append(
        last := method(lifted, replace(request, start=start, rough=True, earlier=earlier))
    )
    solve.notes.unbounded = first.status == last.status == "unbounded"
    if last.x is not None:
        _try(solve, last.x[: len(problem.x)], last)


def _try(solve: Solve, x: Array, source: Result) -> None:
    with turn(solve, source.found_by or ""), suppress(InputError):
        solve.adopt(worst_reply(solve.problem, x, solve.end + OVERTIME))


def _take_worst_reply(solve: Solve, result: Result) -> None:
    """It is the first copy's."""
    if result.x is not None and result.y is not None:
        y, solve.notes.step = result.y[: len(solve.problem.y)], result.found_by or ""
        solve.adopt(solve.follower.with_cost(result.x, y, float(solve.problem.q @ y)))


def _combined(solve: Solve, results: list[Result]) -> Result:
    """The solution is checked and audited again, against the user's own problem."""
    if not results:
        return result_of(solve)
    last, worst = results[-1], solve.best
    solve.prove(last.memory.findings[0].bound)
    solve.notes.message = solve.notes.message or last.message
    own = result_of(solve)
    if solve.best is not worst and solve.best is not None:
        raise SolverError("the worst reply failed its audit")
    own.memory.findings = [found for result in results for found in result.memory.findings]
    return own.amended(
        follower_solves=sum(result.follower_solves for result in results),
        timings=summed_timings([*results, own]),
        model=last.model,
    )


def _directions(problem: Bilevel) -> Array:
    """d for each copy."""
    rows, count = problem.leader, 1 + int(problem.leader.has_y.sum())
    try:
        check_size(len(problem.x) + count * len(problem.y), count * problem.follower.matrix.nnz)
    except InputError as error:
        raise InputError(
            f"pessimistic ties need {count} copies of the follower: {error}"
        ) from error
    return np.vstack([problem.g, rows.on_y[rows.has_y].toarray()])


def _with_weights(problem: Bilevel, deadline: float) -> Bilevel | None:
    bounded = with_derived_bounds(problem, deadline + OVERTIME)
    structure = Structure(bounded)
    profits = []
    for direction in _directions(problem):
        if (joint := lexicographic(structure, direction) if direction.any() else problem.q) is None:
            return None
        profits.append(joint)
    return _with_copies(replace(problem, x=bounded.x, y=bounded.y), np.concatenate(profits))


def _with_level(problem: Bilevel) -> Bilevel:
    """The leader's variables are x, then ȳ. Each independent follower has a level of its own."""
    leader, follower = problem.leader, problem.follower
    blocks, m = Structure(problem).components, len(problem.y)
    q = sparse.csr_array((problem.q, (blocks.of_y, np.arange(m))), (blocks.count, m))
    leader = Rows(
        sparse.block_array([[leader.on_x, None], [follower.on_x, follower.on_y]], format="csr"),
        sparse.vstack([leader.on_y, 0 * follower.on_y], "csr"),
        np.append(leader.limit, follower.limit),
    )
    follower = Rows(
        sparse.block_diag([follower.on_x, q], "csr"),
        sparse.vstack([follower.on_y, -q], "csr"),
        np.append(follower.limit, np.zeros(blocks.count)),
    )
    f = np.append(problem.f, np.zeros(m))
    lifted = replace(problem, x=problem.variables, f=f, leader=leader.frozen(), follower=follower)
    return _with_copies(lifted, _directions(problem).ravel())


def _with_copies(problem: Bilevel, q: Array) -> Bilevel:
    """The first copy stands in the leader's cost, and each other in one of the leader's rows."""
    m, rows, own = len(problem.y), problem.leader, problem.follower
    count, terms = len(q) // m, sparse.coo_array(rows.on_y)
    columns = terms.col + m * np.cumsum(rows.has_y)[terms.row]
    on_y = sparse.csr_array((terms.data, (terms.row, columns)), (len(rows), len(q)))
    follower = Rows(
        sparse.vstack([own.on_x] * count, "csr"),
        sparse.block_diag([own.on_y] * count, "csr"),
        np.tile(own.limit, count),
    )
    if products := problem.products:
        shifts = m * np.arange(count)[:, None]
        column, factor = (products.column + shifts).ravel(), (products.factor + shifts).ravel()
        products = Products(column, np.tile(products.leader, count), factor)
    y = Variables(*(np.tile(part, count) for part in vars(problem.y).values()))
    g, leader = np.append(problem.g, np.zeros(len(q) - m)), Rows(rows.on_x, on_y, rows.limit)
    arrays = problem.x, y, problem.f, g, q, leader, follower
    return Bilevel(*arrays, problem.sense, problem.offset, products=products).frozen()
