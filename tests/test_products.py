"""Products of variables, against enumeration and against the vertices of the KKT conditions."""

import itertools
from dataclasses import replace

import numpy as np
import priced
import pulp
import pytest
from helpers import grid, run_stage
from scipy import optimize

from lib import Follower, InputError, evaluate, from_arrays, from_pulp, product, read, solve, write
from lib.bilevel.envelope import own_rows, with_envelope
from lib.bilevel.linearisations import with_recognised_products
from lib.bilevel.solve import Solve
from lib.files.build import with_products
from lib.learning.dataset_file import load_dataset
from lib.solvers.cbc import load_pulp

SEEDS = range(6)


def small_problem(seed, integer=True):
    """Two x, three y and three products, in both objectives and perhaps in each level's rows."""
    rng = np.random.default_rng([40, seed])
    matrix = rng.integers(-2, 4, (4, 8)) * (rng.random((4, 8)) < 0.7)
    matrix[0, 2:] *= rng.random() < 0.3
    if rng.random() < 0.5:  # pricing
        matrix[1:, :2] = matrix[1:, 5:] = 0
    lower = np.append(rng.integers(-1, 1, 5), [-np.inf] * 3)
    problem = from_arrays(
        matrix,
        row_upper=rng.integers(1, 6, 4),
        lower=lower,
        upper=[*lower[:5] + rng.integers(1, 4, 5), *[np.inf] * 3],
        integer=[True, True, *[integer] * 3, *[False] * 3],
        objective=rng.integers(-4, 5, 8),
        follower_columns=range(2, 8),
        follower_rows=range(1, 4),
        follower_objective=rng.integers(-3, 4, 6),
        names=[f"v{j}" for j in range(8)],
    )
    return with_products(problem, [(5, 0, 2), (6, 1, 3), (7, 0, 4)])


def cost_at(problem, x):
    """By enumeration, or by two LPs of SciPy's."""
    S = np.vstack([np.eye(3), np.diag(x[[0, 1, 0]])])
    (A, a), (B, b) = (
        (r.on_y @ S, r.limit - r.on_x @ x) for r in (problem.follower, problem.leader)
    )
    q, g, box = problem.q @ S, problem.g @ S, problem.y[:3]
    if box.integer.all():
        ys = grid(box)
        ys = ys[(ys @ A.T <= a).all(axis=1)]
        ys = ys[(ys @ q == (ys @ q).max(initial=-np.inf)) & (ys @ B.T <= b).all(axis=1)]
        return problem.f @ x + (ys @ g).min(initial=np.inf)
    bounds = np.column_stack([box.lower, box.upper])
    if not (best := optimize.linprog(-q, A, a, bounds=bounds)).success:
        return np.inf
    tied = optimize.linprog(g, np.vstack([A, B, -q]), [*a, *b, best.fun + 1e-9], bounds=bounds)
    return problem.f @ x + tied.fun if tied.success else np.inf


@pytest.mark.parametrize("integer", [True, False])
@pytest.mark.parametrize("provers", ["all", "the tree"])
def test_whole_prices_give_the_enumerated_optimum(integer, provers, monkeypatch):
    if provers == "the tree":
        for step in ("enumeration.Enumeration", "branch_and_bound.BranchAndBound"):
            monkeypatch.setattr(f"lib.exact.{step}.applies", lambda *_: False)
    for seed in SEEDS:
        problem = small_problem(seed, integer)
        least = min(cost_at(problem, x) for x in grid(problem.x))
        result = solve(problem, method="exact" if seed % 4 else "auto", time_limit=5)
        if least == np.inf:
            assert result.status == "infeasible", seed
        else:
            assert (result.status, result.objective) == (
                "optimal",
                pytest.approx(least, abs=1e-5),
            ), seed


@pytest.mark.parametrize("integer", [True, False])
def test_no_bound_on_continuous_prices_passes_a_decision_on_a_fine_grid(integer):
    for seed in SEEDS[: len(SEEDS) // 3]:
        problem = small_problem(seed, integer)
        problem = replace(problem, x=replace(problem.x, integer=np.zeros(2, bool)))
        axes = (
            np.arange(problem.x.lower[0], problem.x.upper[0] + 0.1, 0.25),
            np.arange(problem.x.lower[1], problem.x.upper[1] + 0.1, 0.25),
        )
        least = min(cost_at(problem, np.array(x)) for x in itertools.product(*axes))
        result = solve(problem, method="exact", time_limit=0.7)
        assert result.status != "infeasible" or least == np.inf, seed
        assert (result.bound or -np.inf) <= least + 1e-6, seed
        assert result.status != "optimal" or result.objective <= least + 1e-6, seed


def small_tolls(seed):
    """A ring with chords. The ring is free of tolls, so each trip has a way round them."""
    rng = np.random.default_rng([41, seed])
    arcs = [[v, (v + 1) % 6, float(rng.integers(4, 9)), 0] for v in range(6)]
    arcs += [[v, (v + step) % 6, rng.uniform(0, 4), 1] for v, step in ((0, 2), (2, 3), (3, 4))]
    ends = [rng.choice(6, 2, replace=False).tolist() for _ in range(3)]
    return {"arcs": arcs, "trips": [[*pair, rng.uniform(1, 9)] for pair in ends]}


def paths(arcs, at, goal, seen=()):
    if at == goal:
        yield np.zeros(len(arcs))
    for k, (tail, head, *_) in enumerate(arcs if at != goal else ()):
        if tail == at and head not in seen:
            yield from (way + np.eye(len(arcs))[k] for way in paths(arcs, head, goal, (*seen, at)))


def most_revenue(data):
    """For each choice of a path a trip, the LP of the tolls under which all are cheapest."""
    length, best = np.array([arc[2] for arc in data["arcs"]]), 0.0
    ways = [np.array(list(paths(data["arcs"], *trip[:2]))) for trip in data["trips"]]
    for choice in itertools.product(*ways):
        excess = np.vstack([taken - others for taken, others in zip(choice, ways, strict=True)])
        paid = np.array([trip[2] for trip in data["trips"]]) @ np.array(choice)[:, 6:]
        lp = optimize.linprog(-paid, excess[:, 6:], -excess @ length)
        best = max(best, -lp.fun if lp.success else 0.0)
    return best


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 3])
def test_tolls_without_a_bound_are_proved(seed):
    problem, most = priced.tolls(small_tolls(seed)), most_revenue(small_tolls(seed))
    result = solve(problem, time_limit=10)
    assert (result.status, result.objective) == ("optimal", pytest.approx(most, abs=1e-6))
    assert evaluate(problem, result).objective == pytest.approx(most, abs=1e-6)


def test_a_solvers_infinity_is_neither_a_price_nor_a_bound():
    state = Solve(priced.tolls(small_tolls(0)))
    state.prove(-2e20)
    assert state.repair(np.full(3, 1e20)) is None and state.bound == -np.inf


def test_revenue_without_a_ceiling_gets_a_solution_and_no_bound():
    result = solve(priced.tolls({"arcs": [[0, 1, 1.0, 1]], "trips": [[0, 1, 2.0]]}), time_limit=0.5)
    assert result.status == "feasible" and result.objective > 0 and result.bound is None


def small_subsidy(seed):
    rng = np.random.default_rng([42, seed])
    cost = rng.integers(50, 100, 7)
    data = {
        "cost": cost,
        "worth": cost * rng.uniform(0.4, 1.2, 7) // 1,
        "donor_worth": rng.integers(1, 99, 7),
    }
    limits = {"outside_worth": 750, "outside_cost": 1000, "donor_budget": 90, "budget": 160}
    return {key: values.tolist() for key, values in data.items()} | limits


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 6])
def test_a_subsidy_gets_the_recipients_best_reply_and_no_random_one_beats_its_bound(seed):
    data, rng = small_subsidy(seed), np.random.default_rng(seed)
    sets, cost = np.array(list(itertools.product((0, 1), repeat=7))), np.array(data["cost"])

    def earned(x):
        left = data["budget"] - sets @ (cost * (1 - x))
        value = np.where(left >= -1e-9, sets @ data["worth"] + 0.75 * left, -np.inf)
        return (sets @ data["donor_worth"])[value >= value.max() - 1e-6].max()

    result = solve(priced.subsidy(data), time_limit=1.5)
    draws = np.minimum(rng.dirichlet(np.full(7, 0.3), 500) * 90 / cost, 1)
    assert result.objective == earned(result.x) and cost @ result.x <= 90 + 1e-9
    assert result.bound >= max(result.objective, *map(earned, draws))


def test_products_that_are_linearised_by_hand_are_recognised_in_any_order_and_scale():
    problem = priced.subsidy(small_subsidy(0)).frozen()
    by_hand, rng = replace(with_envelope(problem), products=None), np.random.default_rng(0)
    rows = by_hand.follower[rng.permutation(len(by_hand.follower))]
    scale = rng.choice([0.1, 1, 7], (len(rows), 1))
    rows = replace(
        rows,
        on_x=(rows.on_x * scale).tocsr(),
        on_y=(rows.on_y * scale).tocsr(),
        limit=rows.limit * scale[:, 0],
    )
    found = with_recognised_products(replace(by_hand, follower=rows))
    assert len(own_rows(found)) == 1
    assert {
        *zip(found.products.column, found.products.leader, found.products.factor, strict=True)
    } == {(8 + i, i, i) for i in range(7)}
    loose = replace(by_hand.follower, limit=by_hand.follower.limit + 0.5)
    assert with_recognised_products(replace(by_hand, follower=loose)).products is None
    continuous = replace(by_hand.y, integer=by_hand.y.integer & False)
    assert with_recognised_products(replace(by_hand, y=continuous)).products is None


def test_a_file_with_products_is_read_back_and_stops_other_readers(tmp_path):
    import highspy
    import pyscipopt

    write(problem := small_problem(1), path := tmp_path / "priced.mps")
    again = read(path)
    assert vars(again.products).keys() == vars(problem.products).keys()
    assert all(
        np.array_equal(a, vars(problem.products)[k]) for k, a in vars(again.products).items()
    )
    assert (highs := highspy.Highs()).silent() is None
    assert highs.readModel(str(path)) == highspy.HighsStatus.kError
    with pytest.raises(OSError):
        pyscipopt.Model().readProblem(str(path))
    path.write_text(path.read_text().replace(" v5 v0 v2", " v5 v3 v2"))
    with pytest.raises(
        InputError, match="product v5 must be the follower's, with one factor of each"
    ):
        read(path)


def test_the_three_stages_take_products(tmp_path):
    write(problem := priced.subsidy(small_subsidy(0)), tmp_path / "aid.mps")
    run_stage(tmp_path, "gen_data", "--instances", "aid.mps", "--groups", 3, "--jobs", 1)
    data = load_dataset([tmp_path / "artifacts" / "data.npz"])
    group = data.groups[0]
    replies = [problem.q @ evaluate(problem, x).y for x in group.x[:3]]
    assert data.problems[0].products and group.follower_value[:3] == pytest.approx(replies)
    run_stage(tmp_path, "train", "--epochs", 1, "--jobs", 1)
    assert " feasible " in run_stage(tmp_path, "embed_solve", "aid.mps", "--refine", 3).stdout


def two_buyers():
    load_pulp()
    model = pulp.LpProblem("shop", pulp.LpMaximize)
    price = model.add_variable("price", 0, 10)
    a, b = model.add_variable("a", 0), model.add_variable("b", 0)
    model += product(model, price, a) + product(model, b, price)
    first = Follower([a], [a <= 2], 7 * a - product(model, price, a), maximises=True, name="Ann")
    second = Follower([b], {"most": b <= 3}, product(model, b, price) - 4 * b)
    return model, price, first, second


def test_each_follower_has_its_own_sense_and_rows():
    model, price, first, second = two_buyers()
    model += second.rows["most"], "also_here"
    problem = from_pulp(model, followers=[first, second])
    result = solve(problem)
    assert len(problem.leader) == 0 and len(problem.follower) == 2
    assert (result.status, result.objective, price.varValue) == ("optimal", 20, 4)
    assert result["price*a"] == 8 and evaluate(problem, {"price": 7}).objective == 14


@pytest.mark.parametrize("cat", ["Binary", "Continuous"])
def test_a_large_follower_lends_a_small_one_no_room_for_ties(cat):
    model = pulp.LpProblem("shop", pulp.LpMaximize)
    price = model.add_variable("price", 0, 5.01)
    a, b = (model.add_variable(name, 0, 1, cat) for name in "ab")
    model += product(model, price, a) + product(model, price, b)
    buyers = [
        Follower(y, [], scale * (product(model, price, y) - worth * y))
        for y, worth, scale in ((a, 5, 1), (b, 8, 1e9))
    ]
    assert evaluate(from_pulp(model, followers=buyers), [5.01]).objective == pytest.approx(5.01)


def test_a_huge_cost_on_an_unused_arc_makes_no_tie():
    arcs = [[0, 1, 1.0, 1], [0, 1, 5.0, 0], [0, 1, 1e9, 0]]
    problem = priced.tolls({"arcs": arcs, "trips": [[0, 1, 1.0]]})
    assert [evaluate(problem, [toll]).objective for toll in (4, 4.001)] == pytest.approx([4, 0])


def test_an_error_names_the_follower():
    model, price, first, second = two_buyers()
    (a,), (b,) = first.variables, second.variables
    for change, message in (
        ({"rows": {"shared": a + b <= 3}}, "follower 2: its row shared holds a, .* follower Ann"),
        ({"objective": b + product(model, price, a)}, r"follower 2: its objective holds price\*a"),
        ({"variables": [a, b]}, "follower 2: a is also another follower's"),
        ({"rows": [False]}, "follower 2: row 1 is `False`"),
        ({"maximises": pulp.LpMinimize}, "follower 2: maximises must be True or False"),
        ({"objective": "cheap"}, "follower 2: objective must be a PuLP expression"),
    ):
        with pytest.raises(InputError, match=message):
            from_pulp(model, followers=[first, replace(second, **change)])
    with pytest.raises(InputError, match="one PuLP variable"):
        product(model, price + 1, a)
    with pytest.raises(InputError, match="not on a copy"):
        from_pulp(model.copy(), [a, b], [], a + b)
    product(model, a, b)
    with pytest.raises(InputError, match=r"product a\*b needs a leader's and a follower's"):
        from_pulp(model, followers=[first, second])
