"""Each kind of cut holds at every bilevel-feasible point of small problems, and bites elsewhere.

A solve cannot show this: its bound never rises above the incumbent, which hides an invalid cut.
"""

import games
import numpy as np
import pytest
from helpers import grid, holds, tiny_bilevel
from scipy import optimize, sparse

from lib import from_arrays
from lib.bilevel.solve import Solve
from lib.core.problem import Reply
from lib.cuts import value_function
from lib.cuts.directions import Directions, ImprovingDirections
from lib.cuts.disjunction import Disjunction, Linearisation
from lib.cuts.duality import Duality
from lib.cuts.interdiction import InterdictionCuts
from lib.cuts.kkt import Complementarity
from lib.cuts.master import Master
from lib.cuts.no_good import no_good
from lib.cuts.outside_option import OutsideOption
from lib.cuts.paths import PathCuts
from lib.cuts.projected import PooledInterdictionCuts
from lib.cuts.registry import SEPARATORS
from lib.cuts.value_function import ValueFunctionCuts
from lib.exact.separation import Separation

# The KKT conditions and the cuts of paths need a continuous follower, and have tests of their own.
# So have those for products, in test_products.py.
OTHERS = Complementarity, PathCuts, Duality, OutsideOption
ON_INTEGERS = [kind for kind in SEPARATORS if kind not in OTHERS]


def general_problems():
    return [tiny_bilevel(np.random.default_rng(seed)) for seed in range(14)]


def interdiction_problems():
    """Packings, and followers in which one item makes room for others. Half are zero-sum."""
    for seed in range(32):
        rng = np.random.default_rng(seed // 2)
        least = 0 if seed < 6 else -4
        use, profit = rng.integers(least, 6, (2, 4)), rng.integers(least, 9, 4)
        yield from_arrays(
            np.block([[np.zeros((2, 4)), use], [np.eye(4), np.eye(4)]]),
            row_upper=[*rng.integers(0, 6, 2), 1, 1, 1, 1],
            upper=1,
            integer=True,
            objective=[0] * 4 + [*(rng.integers(-5, 6, 4) if seed % 2 else profit)],
            follower_columns=range(4, 8),
            follower_rows=range(6),
            follower_objective=profit,
            follower_maximises=True,
        )


def enumerated(problem):
    """Each decision's optimal reply, with the y that are as good and those that are worse."""
    ys = grid(problem.y)
    for x in grid(problem.x):
        if len(feasible := ys[holds(problem.follower, x, ys)]):
            values = feasible @ problem.q
            y, optimal = feasible[values.argmax()], values >= values.max() - 1e-9
            allowed = holds(problem.leader, x, feasible)
            reply = Reply(x, y, values.max(), problem.f @ x + problem.g @ y)
            yield reply, feasible[optimal & allowed], feasible[~optimal & allowed]


def point_of(master, x, y):
    eta = master.structure.blocks.sums(master.problem.g * y) / master.unit
    return np.append(x, eta if master.projected else y)


def solutions(master):
    found = enumerated(master.problem)
    return [point_of(master, reply.x, y) for reply, optimal, _ in found for y in optimal]


def admits(model, point):
    """Whether some values of the cuts' own variables go with this point."""
    lower, upper, given = model.lower.copy(), model.upper.copy(), slice(len(point))
    if (point < lower[given]).any() or (point > upper[given]).any():
        return False
    lower[given] = upper[given] = point
    rows = optimize.LinearConstraint(model.matrix, model.low, model.high)
    bounds = optimize.Bounds(lower, upper)
    return optimize.milp(
        0 * lower, integrality=model.integer, bounds=bounds, constraints=rows
    ).success


def with_cuts(master, cuts):
    model, rows = master.model.copy(), Linearisation(master.model)
    for cut in cuts:
        rows.add(cut)
    rows.write_to(model)
    return model


def separated(kind):
    """On each problem: a master, its model with all cuts of this kind, and the points offered."""
    for problem in [*general_problems(), *interdiction_problems()]:
        master = Master(Solve(problem), problem.variables)
        if not kind.applies(master):
            continue
        separator, offered = kind(master), []
        cuts = list(separator.at_root())
        for reply, _, worse in enumerated(problem):
            master.solve.replies[reply.x.tobytes()] = reply
            for y in worse[:2]:
                offered.append(point := point_of(master, reply.x, y))
                cuts += separator.at_any_point(point)
                cuts += separator.at_any_point(0.7 * point)
                cuts += separator.at_integral(point, reply, False)
        yield master, with_cuts(master, cuts), offered


def loses_a_solution(kind):
    for master, model, _ in separated(kind):
        if not all(admits(model, point) for point in solutions(master)):
            return True
    return False


@pytest.mark.parametrize("kind", ON_INTEGERS)
def test_no_solution_is_cut_off(kind):
    assert not loses_a_solution(kind)


@pytest.mark.parametrize("kind", ON_INTEGERS)
def test_other_points_are_cut_off(kind):
    """Those cuts that end a search by themselves must remove every point that they are shown."""
    kept = [admits(model, point) for _, model, offered in separated(kind) for point in offered[:6]]
    assert kept.count(False) >= 5
    assert kind not in (ValueFunctionCuts, InterdictionCuts) or not any(kept)


def rows_break_one_step_later(monkeypatch):
    def broken_rows(*given, real=value_function._broken_rows):
        return [row._replace(low=row.low + 1) for row in real(*given)]

    monkeypatch.setattr(value_function, "_broken_rows", broken_rows)


def no_item_needs_another(monkeypatch):
    monkeypatch.setattr("lib.bilevel.mending.ByDropping._gains_that_need", lambda *_: 0.0)


def rows_block_a_direction_one_step_later(monkeypatch):
    def cuts(self, W, real=Directions.cuts):
        for cut in real(self, W):
            yield Disjunction([term._replace(low=term.low + 1) for term in cut.terms])

    monkeypatch.setattr(Directions, "cuts", cuts)


@pytest.mark.parametrize(
    "kind, break_it",
    [
        (ValueFunctionCuts, rows_break_one_step_later),
        (InterdictionCuts, no_item_needs_another),
        (ImprovingDirections, rows_block_a_direction_one_step_later),
    ],
)
def test_a_cut_that_is_broken_on_purpose_is_noticed(kind, break_it, monkeypatch):
    break_it(monkeypatch)
    assert loses_a_solution(kind)


def test_the_cuts_of_all_improving_directions_leave_just_the_solutions():
    for problem in general_problems():
        master, ys = Master(Solve(problem), problem.variables), grid(problem.y)
        steps = np.unique((ys[:, None] - ys).reshape(-1, len(problem.y)), axis=0)
        cuts = Directions(problem).cuts(sparse.csr_array(steps[steps @ problem.q > 1e-9]))
        model = with_cuts(master, cuts)
        for reply, optimal, worse in enumerated(problem):
            assert all(admits(model, point_of(master, reply.x, y)) for y in optimal)
            assert not any(admits(model, point_of(master, reply.x, y)) for y in worse[:1])


@pytest.mark.parametrize(
    "kind, make",
    [(PathCuts, games.delayed_paths), *((PooledInterdictionCuts, make) for make in games.GAMES)],
)
def test_a_projected_cut_keeps_every_solution_up_to_the_cutoff(kind, make):
    for seed in range(3):
        problem, xs, _, costs = games.valued(make, seed)
        replies = list(map((state := Solve(problem)).repair, xs))
        master, rng = Master(state, problem.x), np.random.default_rng(seed)
        master.cutoff, separator = np.quantile(costs, 0.2) + 1e-6, kind(master)
        points = np.array([point_of(master, reply.x, reply.y) for reply in replies])
        probes = points - np.append(0 * xs[0], np.ones(len(master.eta)))
        probes = [*probes, *rng.dirichlet(np.full(len(xs), 0.1), 10) @ probes]
        rows = [cut.terms[0] for probe in probes for cut in separator.at_any_point(probe)]
        assert len(rows) > len(xs)
        for point in points[costs <= master.cutoff]:
            assert max(row.violation(point) for row in rows) < 1e-7


def test_a_no_good_cut_removes_one_value_of_the_linking_variables_alone():
    for problem in general_problems()[:6]:
        master = Master(Solve(problem), problem.variables)
        points, linking = solutions(master), np.flatnonzero(master.structure.linking)
        for gone in points[:1]:
            model = with_cuts(master, [no_good(master.structure, gone[master.x])])
            for point in points:
                assert admits(model, point) == (point != gone)[linking].any()


def test_the_kkt_rows_admit_the_optimum_of_an_lp_follower_and_no_worse_point(monkeypatch):
    """With indicators. test_exact.py holds the SOS1 form to enumeration."""
    monkeypatch.setattr("lib.exact.separation.SEPARATORS", [Complementarity])
    for seed in range(8):
        rng = np.random.default_rng(seed)
        use = rng.integers(0, 6, (3, 4)) * [1, 1, 1, -1]
        on_x, profit = rng.integers(-2, 3, (3, 2)), rng.integers(1, 9, 4) * [1, 1, 1, -1]
        problem = from_arrays(
            np.hstack([on_x, use]),
            row_upper=8,
            upper=2,
            objective=1,
            follower_columns=range(2, 6),
            follower_rows=range(3),
            follower_objective=profit,
            follower_maximises=True,
        )
        model = Separation(Master(Solve(problem), problem.variables)).relaxation()
        for x in 2 * rng.random((3, 2)):
            best = optimize.linprog(-profit, use, 8 - on_x @ x, bounds=(0, 2)).x
            assert admits(model, np.append(x, best))
            assert not best.any() or not admits(model, np.append(x, 0.9 * best))
