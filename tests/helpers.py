"""Small random problems, and brute force that shares no code with the solvers."""

import itertools
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from lib import from_arrays, from_interdiction
from lib.bilevel.follower import Follower
from lib.bilevel.structure import Structure
from lib.gnn.model import Model, graph_of, new_network, traits
from lib.gnn.settings import PRESETS

ROOT = Path(__file__).resolve().parent.parent
INSTANCES = ROOT / "examples" / "instances"
SETTINGS = PRESETS | {
    "priced": replace(PRESETS["default"], features="priced", depth=2, decisions=8)
}


def follower_of(problem):
    return Follower(Structure(problem))


def grid(variables):
    bounds = zip(variables.lower, variables.upper, strict=True)
    return np.array(list(itertools.product(*(np.arange(a, b + 1) for a, b in bounds))))


def decisions(problem):
    """Every x that meets the leader's rows, for problems whose leader rows hold no y."""
    xs = grid(problem.x)
    return xs[(xs @ problem.leader.on_x.T <= problem.leader.limit + 1e-9).all(axis=1)]


def holds(rows, x, ys):
    rounding = np.minimum(1e-13 * abs(rows.limit), 0.25)
    return (rows.on_x @ x + ys @ rows.on_y.T <= rows.limit + rounding).all(axis=1)


def enumerated_cost(problem, x):
    ys = grid(problem.y)
    ys = ys[holds(problem.follower, x, ys)]
    if len(ys):
        values = ys @ problem.q
        ys = ys[(values >= values.max() - 1e-13 * abs(values.max())) & holds(problem.leader, x, ys)]
    return problem.f @ x + (ys @ problem.g).min(initial=np.inf)


def enumerated_optimum(problem):
    """In the user's sense; None if the problem is infeasible."""
    cost = min(enumerated_cost(problem, x) for x in grid(problem.x))
    return None if cost == np.inf else problem.sense * cost + problem.offset


def small_knapsack(rng, n=7):
    profit, weight, cost = rng.integers(1, 101, (3, n))
    cost = cost if rng.random() < 0.5 else np.ones(n)
    return from_interdiction(profit, weight, weight.sum() // 3, cost, cost.sum() // 2)


def tiny_bilevel(rng, coupled=True, integer=True):
    """Mixed signs, equality and ≥ rows, either sense at either level, and many ties."""
    n, m, rows = rng.integers(1, 4), rng.integers(1, 4), rng.integers(2, 5)
    lower = rng.integers(-1, 1, n + m)
    upper = lower + rng.integers(1, 4, n + m)
    matrix = rng.integers(-3, 4, (rows, n + m)) * rng.choice([1.0, 0.5, 0.1, 1 / 3], (rows, 1))
    own = np.flatnonzero(rng.random(rows) < 0.7)
    if not coupled:
        matrix[np.setdiff1d(np.arange(rows), own), n:] = 0
    middle, kind = matrix @ rng.integers(lower, upper + 1), rng.choice(3, rows, p=[0.5, 0.4, 0.1])
    room = rng.integers(0, 3, rows) + 0.01
    if (kind == 2).any():  # keep equalities exact in floating point
        matrix[kind == 2] = np.round(matrix[kind == 2])
        middle[kind == 2] = matrix[kind == 2] @ rng.integers(lower, upper + 1)
    return from_arrays(
        matrix,
        row_lower=np.choose(kind, [-np.inf, middle - room, middle]),
        row_upper=np.choose(kind, [middle + room, np.inf, middle]),
        lower=lower,
        upper=upper,
        integer=integer or rng.random(n + m) < 0.5,
        objective=rng.integers(-5, 6, n + m),
        follower_columns=np.arange(n, n + m),
        follower_rows=own,
        follower_objective=rng.integers(-2, 3, m),
        maximise=rng.random() < 0.5,
        follower_maximises=rng.random() < 0.5,
        offset=float(rng.integers(0, 3)),
    )


def random_model(problem, rng, preset="default", **changes):
    """Weights large enough that many ReLUs switch as x changes."""
    settings = replace(SETTINGS[preset], **{"width": 4} | changes)
    inputs = {t: X.shape[1] for t, X in graph_of(problem, settings).features.items()}
    network = new_network(settings, inputs)
    network.initialise(rng)
    return Model(settings, inputs, 1.5 * network.weights, sorted(traits(Structure(problem))), 0)


def stage_command(stage, *arguments):
    return [sys.executable, str(ROOT / f"{stage}.py"), *map(str, arguments)]


def run_stage(folder, stage, *arguments, status=0, **environment):
    run = subprocess.run(
        stage_command(stage, *arguments),
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert "Traceback" not in run.stderr, run.stderr
    assert run.returncode == status, run.stderr
    return run


def fake_program(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)
