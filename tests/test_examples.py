"""The examples, each held against an answer that is found another way."""

import os
import re
import shutil
import subprocess
import sys
from itertools import combinations

import numpy as np
import pytest
from helpers import INSTANCES, ROOT, run_stage
from scipy import optimize, sparse
from scipy.sparse import csgraph

from hatch_build import lay_out


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """Run an example against the package as the wheel lays it out; return its lines' numbers."""
    site = tmp_path_factory.mktemp("site")
    lay_out(ROOT, site / "graph4bilo")
    (site / "lib.py").write_text("raise ImportError('a module of the user, not ours')")

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(site)}
        command = [sys.executable, *arguments]
        done = subprocess.run(command, cwd=site, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    run.folder = site
    return run


def numbers(example, name):
    lines = example(ROOT / "examples" / f"{name}.py")
    return [list(map(int, re.findall(r"\d+", line))) for line in lines]


def knapsack_value(profit, weight, capacity, blocked):
    table = np.zeros(capacity + 1)
    for p, w in np.delete(np.column_stack([profit, weight]), blocked, axis=0):
        table[w:] = np.maximum(table[w:], table[:-w] + p)
    return table[-1]


def test_from_arrays(example):
    (optimum, alone), blocked = numbers(example, "from_arrays")
    profit, weight, cost = np.random.default_rng(0).integers(1, 101, (3, 60))
    assert optimum <= alone < 1.03 * optimum
    assert cost[blocked].sum() <= 600 and knapsack_value(profit, weight, 700, blocked) == optimum


def test_network_in_pulp(example):
    blocked, (predicted,) = numbers(example, "network_in_pulp")
    lines = (INSTANCES / "knapsack.ki").read_text().splitlines()[:6]
    _, (capacity,), _, weight, _, profit = (list(map(int, line.split())) for line in lines)
    assert predicted <= 300
    before, after = (knapsack_value(profit, weight, capacity, items) for items in ([], blocked))
    assert after < before


def test_own_oracle(example):
    (learned,), (optimal,) = numbers(example, "own_oracle")
    assert optimal <= learned < 1.15 * optimal


def test_own_problem(example):
    (jobs, unrefined), granted = numbers(example, "own_problem")
    created, profit, cost = np.random.default_rng(100).integers(10, 101, (3, 40))
    limit, price = cost.sum() // 4, np.where(np.isin(np.arange(40), granted), cost, 2 * cost)
    assert jobs >= unrefined and cost[granted].sum() <= limit
    # The firm's best plan, with ties going to the one with more jobs.
    assert knapsack_value(10**4 * profit + created, price, 2 * limit, []) % 10**4 == jobs


def test_the_modelling_page(example):
    """Its blocks run as one program. Each prints a result, and this checks its objective."""
    page = (ROOT / "docs" / "modelling.md").read_text("utf-8")
    lines = example("-c", "\n".join(re.findall(r"(?s)```python\n(.*?)```", page)))
    found = [
        float(value) for value in re.findall(r"(?m)^optimal .* objective (\S+),", "\n".join(lines))
    ]

    ends = [0, 0, 1, 1, 2, 2, 3], [1, 2, 2, 3, 3, 4, 4]
    length, capacity = np.array([[2, 4, 1, 6, 3, 8, 2], [9, 6, 4, 5, 7, 4, 10]], np.int32)
    pairs = [np.isin(range(7), pair) for pair in combinations(range(7), 2)]
    path = max(
        csgraph.dijkstra(sparse.csr_array((length + 5 * x, ends), (5, 5)))[0, 4] for x in pairs
    )
    cuts = (sparse.csr_array((capacity * (np.arange(7) != k), ends), (5, 5)) for k in range(7))
    flow = min(csgraph.maximum_flow(graph, 0, 4).flow_value for graph in cuts)

    def supply_cost(closed):
        sent = np.hstack([np.eye(5)[ends[0]].T - np.eye(5)[ends[1]].T, -np.eye(5)[:, 3:]])
        bounds = [(0, most) for most in [*capacity * ~closed, 5, 6]]
        rows = sent[:2], [8, 4], sent[2:], [0, -5, -6]
        return optimize.linprog([*length, 50, 50], *rows, bounds=bounds).fun

    assert found.pop(2) == pytest.approx(max(map(supply_cost, pairs)))

    place, demand = np.array([[0, 2, 5, 9, 10, 14], [30, 10, 25, 20, 15, 40]])
    distance = np.abs(place[:, None] - place)
    lost = min(
        max(demand @ (distance[rival] < distance[list(ours)].min(axis=0)) for rival in range(6))
        for ours in combinations(range(6), 2)
    )

    def welfare(water, power):
        plan = optimize.linprog([-5, -4], [[3, 1], [1, 2]], [6 + water, 4 + power], bounds=(0, 9)).x
        return plan @ [-1, 6] - water - power

    best = max(welfare(water, power) for water in range(9) for power in range(9 - water))
    assert found[:4] == pytest.approx([path, flow, lost, best])

    def revenue(ab, bd):
        """Each trip's ways, as minutes and tolls. Of the cheapest, it pays the most toll."""
        trips = {
            100: [(7, ab + bd), (15, 0), (14, ab), (18, 0)],
            60: [(3, bd), (10, 0)],
            30: [(7, 0), (6, ab)],
        }
        return sum(n * min(ways, key=lambda w: (sum(w), w[0]))[1] for n, ways in trips.items())

    def jobs(grants, cost, profit, created, limit):
        sets = np.array(list(np.ndindex(2, 2, 2)))
        sets = sets[sets @ (np.array(cost) * (1 - np.array(grants) / 2)) <= limit]
        return max(zip(sets @ profit, sets @ created, strict=True))[1]

    north, south = (
        ([60, 40, 50], [50, 45, 30], [12, 3, 9], 80),
        ([30, 70, 50], [25, 80, 20], [8, 2, 11], 75),
    )
    plans = [plan for plan in np.ndindex(*[2] * 6) if np.dot(plan, north[0] + south[0]) <= 140]
    tolls, tariff, grants = found[4:]
    assert tolls == max(revenue(*pair) for pair in np.ndindex(12, 12)) and tariff > 0
    assert grants == max(jobs(plan[:3], *north) + jobs(plan[3:], *south) for plan in plans)


def test_the_page_of_questions(example):
    """Its blocks assert their own figures, which a listing of all 256 plans has given."""
    page = (ROOT / "docs" / "questions.md").read_text("utf-8")
    shutil.copy(ROOT / "examples" / "projects.csv", example.folder)
    lines = example("-c", "\n".join(re.findall(r"(?s)```python\n(.*?)```", page)))
    assert any("against you, the objective is 49" in line for line in lines)
    checked, solved = (
        run_stage(example.folder, *command.split()).stdout
        for command in re.findall(r"(?m)^    graph4bilo (.*)", page)
    )
    assert "holds" in checked and "Alternative 2" in solved


def test_budget_sweep(example):
    pytest.importorskip("matplotlib")
    *lines, _ = example(ROOT / "examples" / "budget_sweep.py")
    profit, weight, _ = np.random.default_rng(0).integers(1, 101, (3, 40))
    assert lines[-1] == f"0 optimal {knapsack_value(profit, weight, 600, [])}"
    assert (example.folder / "budget_sweep.png").exists()
