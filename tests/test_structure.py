"""What is recognised in the matrices, against SciPy's solver at every decision of small games."""

from collections import Counter
from dataclasses import replace

import games
import jobs
import numpy as np
import pytest
from games import valued
from helpers import decisions, enumerated_optimum, follower_of
from scipy import linalg

from lib import from_arrays, read, solve
from lib.bilevel.bounds import with_derived_bounds
from lib.bilevel.flow_followers import MaxFlow, ShortestPaths
from lib.bilevel.pool import CutPool
from lib.bilevel.solve import Solve
from lib.bilevel.structure import Structure
from lib.cuts.value_function import ValueFunctionCuts
from lib.exact import block_tables
from lib.exact.block_tables import BlockTables
from lib.exact.cutting import CuttingPlanes
from lib.exact.dual import dual_model, dual_of
from lib.exact.guessed_dual import guessed_dual
from lib.exact.minimum_cuts import Lagrangian
from lib.exact.ranked_replies import RankedReplies
from lib.portfolio.orientation import complemented, keeping
from lib.solvers.certify import bound_milp, solve_milp
from lib.solvers.flows import SINK, SOURCE, Digraph, maximum_flow

SEEDS = range(3)


def job(tmp_path, kind, size, seed=0):
    model, specialist = jobs.instance(kind, size, seed)
    model.write(tmp_path / "job.mps")
    return read(tmp_path / "job.mps"), model, specialist


@pytest.mark.parametrize("make", games.GAMES)
def test_each_reply_is_optimal_and_its_cuts_are_valid_everywhere_and_tight_there(make):
    for seed in SEEDS:
        problem, xs, values, _ = valued(make, seed)
        state = Solve(problem)
        assert [state.repair(x).value for x in xs] == pytest.approx(values, abs=1e-6)
        pool = CutPool(state)
        asked = np.array([pool.at(x).sum(axis=1) for x in xs])
        assert (asked <= values[:, None] + 1e-6).all() and np.diag(asked) == pytest.approx(
            values, abs=1e-6
        )
        cuts = np.arange(len(pool.totals))
        for at in xs[::5]:
            totals, lost = pool.linearised(cuts, at)
            linear = (totals - xs @ lost.T).reshape(len(xs), len(xs), -1).max(axis=1).sum(axis=1)
            assert (linear <= values + 1e-6).all()


@pytest.mark.parametrize("make", games.WITH_A_DUAL)
def test_the_dual_has_the_followers_value_at_every_decision(make):
    for seed in SEEDS:
        problem, xs, _, costs = valued(make, seed)
        dual = dual_of(Structure(problem))
        generous, columns = guessed_dual(Structure(problem), 100.0)
        for x, cost in zip(xs[::4], costs[::4], strict=True):
            for model in (dual.model, generous):
                model.fix(columns, x)
                assert solve_milp(model, np.inf).bound == pytest.approx(cost, abs=1e-6)


@pytest.mark.parametrize("make", games.GAMES)
def test_a_game_is_recognised_and_solved_however_it_is_written(make):
    for seed in SEEDS:
        problem, _, _, costs = valued(make, seed)
        other = games.rewritten(problem, np.random.default_rng(seed))
        structure = Structure(complemented(other, keeping(Structure(other))))
        kind = {games.max_flow: MaxFlow, games.delayed_paths: ShortestPaths}.get(make, object)
        assert structure.projectable and isinstance(structure.flow_follower, kind)
        result = solve(other, method="auto" if seed == 0 else "exact")
        assert (result.status, result.objective) == (
            "optimal",
            pytest.approx(costs.min(), abs=1e-6),
        )


def test_the_contracted_graph_keeps_the_best_cut_of_a_grid(tmp_path):
    """Its gap is the least that holds the optimum, so one arc merged in error would show."""
    for seed in range(6):
        problem, model, specialist = job(tmp_path, jobs.max_flow, 7, seed)
        structure, optimum = Structure(problem), model.cost(specialist(10)[0])
        lagrangian = Lagrangian(structure, structure.flow_follower)
        for relaxed in lagrangian.ascend():
            blocking, penalty = lagrangian.contracted(relaxed, optimum + 1e-6 - relaxed.bound)
            smaller, _ = dual_model(structure, blocking, penalty)
            assert relaxed.bound <= optimum + 1e-6
            assert solve_milp(smaller, np.inf).bound == pytest.approx(optimum)
        assert len(penalty) < len(problem.y) / 2


def test_a_blocker_that_is_fixed_at_one_is_paid_for_once():
    problem, first = games.max_flow(np.random.default_rng(237)), 1.0 * (np.arange(6) == 0)
    problem = replace(problem, x=replace(problem.x, lower=first), f=200 * first)
    least = min(games.follower_value(problem, x) for x in decisions(problem))
    assert solve(problem, method="exact").objective == pytest.approx(200 + 2 * least)


def test_a_flow_that_is_too_large_to_count_still_comes_with_a_true_cut():
    two_arcs = Digraph(np.array([SOURCE, SOURCE]), np.array([SINK, SINK]), 2)
    flow, cut = maximum_flow(two_arcs, np.array([np.inf, 1 / 3]))
    assert np.isfinite(flow).all() and cut.all()


def test_a_long_chain_of_arcs_without_bounds_is_proved(tmp_path):
    problem, model, specialist = job(tmp_path, jobs.project, 40)
    result = solve(problem, method="exact")
    assert (result.status, result.objective) == ("optimal", model.cost(specialist(10)[0]))


def test_a_dual_whose_small_costs_no_solver_sees_gives_no_bound(tmp_path):
    problem = with_derived_bounds(job(tmp_path, jobs.project, 400, 1)[0])
    assert problem.y.upper.max() > 1e20
    assert bound_milp(dual_of(Structure(problem)).model, np.inf, 1810).bound == -np.inf


def test_cuts_with_several_blockers_prove_competitive_location(tmp_path):
    problem, model, specialist = job(tmp_path, jobs.centroid, 13)
    result, (x, proved) = solve(problem, method="exact"), specialist(20)
    assert proved and (result.status, result.objective) == ("optimal", model.cost(x))


def independent_followers(rng):
    """Three followers with two variables each, that see x0 and one x of their own."""
    F = linalg.block_diag(*rng.integers(-2, 4, (3, 2, 2)))
    L = np.hstack([np.ones((6, 1)) * (rng.random() < 0.5), np.repeat(np.eye(3), 2, axis=0)])
    own = np.append(rng.integers(-1, 3, 4), np.zeros(6))
    return from_arrays(
        np.vstack([own, np.hstack([L * rng.integers(-2, 3, L.shape), F])]),
        row_upper=rng.integers(0, 4, 7),
        upper=2,
        integer=True,
        objective=rng.integers(-5, 6, 10),
        follower_columns=range(4, 10),
        follower_rows=range(1, 7),
        follower_objective=rng.integers(-2, 3, 6),
    )


@pytest.mark.parametrize("listed", [True, False])
def test_the_tables_of_independent_followers_give_the_enumerated_optimum(listed, monkeypatch):
    if not listed:
        monkeypatch.setattr(block_tables, "_costs_by_listing", lambda *_: None)
    solved = 0
    for seed in range(3 * len(SEEDS)):
        problem = independent_followers(np.random.default_rng([31, seed]))
        if BlockTables().applies((state := Solve(problem)).structure):
            BlockTables().run(state, np.inf)
            assert state.closed and state.progress.objective == enumerated_optimum(problem)
            solved += 1
    assert solved >= 6


def test_preference_rows_give_the_enumerated_optimum():
    for problem in map(games.choosers, range(12)):
        assert RankedReplies().applies((state := Solve(problem)).structure)
        RankedReplies().run(state, np.inf)
        assert state.closed and state.progress.objective == enumerated_optimum(problem)


def test_a_cut_for_each_independent_follower_gives_the_enumerated_optimum(monkeypatch):
    monkeypatch.setattr("lib.exact.separation.SEPARATORS", [ValueFunctionCuts])
    for seed in range(6):
        problem = independent_followers(np.random.default_rng([32, seed]))
        CuttingPlanes().run(state := Solve(problem), np.inf)
        assert state.structure.blocks.count > 1
        assert state.closed and state.progress.objective == enumerated_optimum(problem)


def test_a_part_of_the_follower_may_see_no_leader_variable():
    rng = np.random.default_rng(0)
    use, profit = linalg.block_diag(*rng.integers(1, 9, (2, 2, 20))), rng.integers(1, 50, 40)
    blocks = [(k, [k], 0) for k in range(games.BLOCKERS)]
    problem = games.game(rng, use, -np.inf, 30, 1.0 * profit, np.ones(40), blocks, True)
    milp, x = follower_of(problem).milp, np.eye(games.BLOCKERS)[0]
    assert [len(block.x) for block, _ in milp.parts] == [games.BLOCKERS, 0]
    y = milp._by_parts(x, problem.q, np.inf, None)
    assert problem.q @ y == pytest.approx(games.follower_value(problem, x))


def test_only_the_followers_whose_decision_has_changed_are_solved_again(tmp_path):
    problem, model, _ = job(tmp_path, jobs.grants, 3)
    follower, x = follower_of(problem), np.zeros(30)
    for changed in (0, 1, 25):
        x = x + (np.arange(30) == changed)
        assert follower.reply(x).cost == pytest.approx(model.cost(x), abs=1e-3)
    assert sorted(len(part.known) for _, part in follower.milp.parts) == [1, 2, 2]


def any_flow(rng):
    """Rows of every sense, and arcs to the outside that may be too narrow or missing."""
    supply = rng.choice([-4, -2.5, 0, 3, 5], 5)
    sense, kept = rng.integers(-1, 2, 5), (supply != 0) & (rng.random(5) < 0.9)
    use = np.hstack([games.incidence(rng, 5, 10), np.diag(np.sign(supply))[:, kept]])
    upper = np.append(
        rng.integers(2, 8, 10), np.abs(supply[kept]) * rng.choice([0.5, 1, 1, 1, 2], kept.sum())
    )
    profit = -1.0 * np.append(rng.integers(0, 9, 10), rng.integers(0, 30, kept.sum()))
    low, high = np.where(sense > 0, -np.inf, supply), np.where(sense < 0, np.inf, supply)
    blocks = games.single_blocks(rng, range(10), upper)
    return games.game(rng, use, low, high, profit, upper, blocks, rng.random() < 0.3)


def test_a_penalty_on_a_flow_is_never_less_than_what_blocking_costs():
    counts = Counter()
    for seed in range(30):
        problem = any_flow(np.random.default_rng([34, seed]))
        structure, follower = Structure(problem), follower_of(problem)
        counts[structure.penalties is None] += 1
        if structure.penalties is None or (first := follower.reply(0 * problem.f)) is None:
            continue
        for x in np.vstack([np.eye(games.BLOCKERS), np.ones(games.BLOCKERS)]):
            taken = np.maximum(first.y - structure.blocking.upper_at(x), 0)
            least = first.value - structure.penalties @ taken
            assert games.follower_value(problem, x) >= least - 1e-6, seed
    assert min(counts[True], counts[False]) >= 5
