"""Variables without bounds. No big-M is valid for them, so a cut's terms are branched on instead.

Each node is a certified MILP, since a verdict of unbounded or infeasible needs two runs that agree.
"""

import heapq
from collections.abc import Iterator
from dataclasses import replace
from itertools import count

import numpy as np
from scipy import sparse

from ..bilevel.bounds import completed
from ..bilevel.leader import high_point
from ..bilevel.solve import Solve
from ..bilevel.ties import break_ties
from ..core import tolerances
from ..core.arrays import Array, largest
from ..core.errors import Unbounded, seconds_left
from ..core.problem import Rows, Variables
from ..cuts.directions import Directions
from ..cuts.dominated import undominated
from ..local.least_decision import LeastDecision
from ..solvers.certify import is_feasible, solve_milp
from ..solvers.milp import Inequality, Milp
from .cutoff import cutoff_for
from .separation import is_optimal

FARTHEST = 1e6  # beyond the numbers in the rows: where a point of an unbounded part is sought


def useful_box(solve: Solve) -> Variables:
    """Bounds on x and y that hold for each solution that is no worse than the best known.

    A projected master has no y, and gets those of x alone. It needs a solution instead, from which
    η takes its scale and its first cuts.
    """
    problem, n = solve.problem, len(solve.problem.x)
    if solve.structure.projectable and problem.x.finite:
        LeastDecision().run(solve, np.inf)
        return problem.x
    if problem.products:
        return problem.variables
    box = replace(problem, y=undominated(problem)).variables
    if box.finite:
        return box
    terms = np.array([np.append(problem.f, problem.g), np.append(0 * problem.f, -problem.q)])
    limit = np.array([cutoff_for(solve), -solve.follower.milp.least_value(solve.last_moment)])
    known = Rows(sparse.csr_array(terms[:, :n]), sparse.csr_array(terms[:, n:]), limit)[
        limit < np.inf
    ]
    return completed(box, [problem.leader, problem.follower, known], solve.last_moment)


def bound_by_branching(solve: Solve) -> Iterator[None]:
    """Best first. A part's point is a solution, or has an improving direction to split on."""
    if solve.best is None and solve.follower.milp.is_unbounded(solve.last_moment):
        solve.prove(np.inf)
        return
    tree, order, unsettled = Branching(solve), count(), np.inf
    near = largest(tree.root.high)
    parts = [(-np.inf, next(order), tree.root, near)]
    while parts and not solve.closes(parts[0][0]):
        solve.prove(min(parts[0][0], unsettled))
        yield
        seconds_left(solve.last_moment)
        bound, _, part, radius = heapq.heappop(parts)
        outcome = solve_milp(part, solve.last_moment)
        bound = max(bound, outcome.bound)
        if bound == np.inf or solve.closes(bound):
            continue
        unbounded = outcome.status == "unbounded"
        point = _point_within(part, radius, solve.last_moment) if unbounded else outcome.values
        pieces = None if point is None else tree.split(part, point, unbounded)
        if pieces is None and unbounded and radius < FARTHEST * near:
            pieces, radius = [part], 10 * radius
        for piece in pieces or ():
            heapq.heappush(parts, (bound, next(order), piece, radius))
        unsettled = min(unsettled, bound) if pieces is None else unsettled
    solve.prove(min([unsettled, *(part[0] for part in parts[:1])]))


class Branching:
    def __init__(self, solve: Solve) -> None:
        self.solve, self.problem, self.directions = solve, solve.problem, Directions(solve.problem)
        self.root, self.x, self.y = high_point(replace(self.problem, y=undominated(self.problem)))

    def split(self, part: Milp, point: Array, unbounded: bool) -> list[Milp] | None:
        """Pieces that hold all of the part's solutions but not its point, if such are found."""
        solve, directions, x, y = self.solve, self.directions, point[self.x], point[self.y]
        if (reply := solve.repair(x)) is None:
            return None
        if is_optimal(self.problem, y, reply):
            solve.offer(break_ties(solve.follower, reply, solve.last_moment))
            if unbounded and self.has_unbounded_optimal_face(part, x, y):
                raise Unbounded
            return None
        w = [*directions.continuous(x, y, solve.last_moment), reply.y - y][0]
        (cut,) = directions.cuts(sparse.csr_array(w[None]))
        if any(term.violation(point) <= tolerances.MILP_FEASIBILITY for term in cut.terms):
            return None
        return [_with_rows(part, [term]) for term in cut.terms]

    def has_unbounded_optimal_face(self, part: Milp, x: Array, y: Array) -> bool:
        """If q is a non-negative sum of the tight rows, any y that keeps them tight is optimal."""
        rows, q, deadline = self.directions.rows, self.problem.q, self.solve.last_moment
        tight, duals = np.flatnonzero(self.directions.slack(x, y) == 0), Milp()
        multipliers = duals.add_columns(
            0.0, np.where(np.isin(np.arange(len(rows)), tight), np.inf, 0)
        )
        duals.add_rows([(rows.on_y.T, multipliers)], q, q)
        if (values := solve_milp(duals, deadline).values if len(rows) else multipliers) is None:
            return False
        active = np.flatnonzero(values).tolist()
        face = _with_rows(
            part, [Inequality.from_row(rows.matrix, r, rows.limit[r]) for r in active]
        )
        return solve_milp(face, deadline).status == "unbounded" and is_feasible(face, deadline)


def _with_rows(part: Milp, rows: list[Inequality]) -> Milp:
    part = part.copy()
    part.add_inequalities(rows)
    return part


def _point_within(part: Milp, radius: float, deadline: float) -> Array | None:
    part, radius = part.copy(), np.ceil(radius)
    centre = np.clip(0.0, part.lower, part.upper)
    part.lower = np.where(np.isinf(part.lower), centre - radius, part.lower)
    part.upper = np.where(np.isinf(part.upper), centre + radius, part.upper)
    return solve_milp(part, deadline).values
