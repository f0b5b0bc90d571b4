"""Random problems with delicate numbers, and their optima by enumeration in exact arithmetic.

python tests/rationals.py 20000        the long run; the test suite does a few hundred
"""

import itertools
import sys
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from helpers import random_model

from lib import from_arrays, solve

KINDS = ("big-M", "mixed scales", "equalities", "wide costs")


@dataclass
class Case:
    """Rows matrix·v ≤ limit, and = where `equal`. Columns: x, integer y, then continuous y."""

    n: int
    continuous: int
    lower: list
    upper: list
    matrix: list
    limit: list
    equal: list
    own: list  # the follower's rows
    cost: list
    profit: list

    def problem(self):
        size, limit = len(self.lower), np.array(self.limit, float)
        return from_arrays(
            np.array(self.matrix, float),
            row_lower=np.where(self.equal, limit, -np.inf),
            row_upper=limit,
            lower=self.lower,
            upper=self.upper,
            integer=np.arange(size) < size - self.continuous,
            objective=np.array(self.cost, float),
            follower_columns=range(self.n, size),
            follower_rows=np.flatnonzero(self.own),
            follower_objective=np.array(self.profit[self.n :], float),
            follower_maximises=True,
        )


def random_case(seed):
    rng = np.random.default_rng([7, seed])
    kind, n, m, rows = KINDS[seed % len(KINDS)], *rng.integers([1, 1, 1], [4, 4, 5]).tolist()
    continuous = int(rng.integers(0, min(m, 2) + 1))

    def numbers(count, wide):
        powers = rng.integers(-4, 7, count) * wide
        digits = rng.integers(-9, 10, count) * (rng.random(count) < 0.8)
        return [int(d) * Fraction(10) ** int(p) for d, p in zip(digits, powers, strict=True)]

    lower = (rng.integers(-2, 1, n + m) * (rng.random(n + m) < 0.3)).tolist()
    upper = [low + int(rng.integers(1, 4)) for low in lower]
    point = [int(rng.integers(low, high + 1)) for low, high in zip(lower, upper, strict=True)]
    matrix = [numbers(n + m, kind == "mixed scales") for _ in range(rows)]
    equal = (rng.random(rows) < (0.6 if kind == "equalities" else 0.1)).tolist()
    room = [Fraction(int(rng.choice([0, 0, 8, 30, -2])), 10) * (not same) for same in equal]
    limit = [dot(row, point) + spare for row, spare in zip(matrix, room, strict=True)]
    for _ in range(int(rng.integers(1, 4)) * (kind == "big-M")):  # binds at one end of an x alone
        big_m, j, row = 10 ** int(rng.integers(4, 10)), rng.integers(n), numbers(n + m, False)
        sign, end = (1, upper[j]) if rng.random() < 0.5 else (-1, lower[j])
        row[j] = Fraction(0)
        limit.append(dot(row, point) + int(rng.integers(-4, 2)) + sign * big_m * end)
        row[j] = Fraction(sign * big_m)
        matrix.append(row)
        equal.append(False)
    if kind == "big-M" and continuous and rng.random() < 0.5:
        upper[-1] = big_m
    own = (rng.random(len(limit)) < 0.7).tolist()
    cost, profit = (numbers(n + m, kind in ("mixed scales", "wide costs")) for _ in range(2))
    if rng.random() < 0.2:
        cost[n:] = profit[n:]
    return Case(n, continuous, lower, upper, matrix, limit, equal, own, cost, profit)


def dot(row, values):
    return sum((a * v for a, v in zip(row, values, strict=True) if a and v), Fraction(0))


def vertices(case, whole):
    """With the integers fixed: every point where enough rows and bounds, of either level, meet."""
    k, planes = case.continuous, []
    for row, limit in zip(case.matrix, case.limit, strict=True):
        planes.append((row[len(whole) :], limit - dot(row[: len(whole)], whole)))
    for j in range(k):
        unit = [Fraction(i == j) for i in range(k)]
        planes += [(unit, side[len(whole) + j]) for side in (case.lower, case.upper)]
    for chosen in itertools.combinations(planes, k):
        if k == 0:
            yield whole
        elif k == 1 and chosen[0][0][0]:
            yield (*whole, chosen[0][1] / chosen[0][0][0])
        elif k == 2:
            ((a, b), e), ((c, d), f) = chosen
            if a * d != b * c:
                yield (*whole, (e * d - b * f) / (a * d - b * c), (a * f - e * c) / (a * d - b * c))


def meets(case, point, own):
    rows = zip(case.matrix, case.limit, case.equal, case.own, strict=True)
    return all(a <= v <= b for a, v, b in zip(case.lower, point, case.upper, strict=True)) and all(
        dot(row, point) == limit if equal else dot(row, point) <= limit
        for row, limit, equal, level in rows
        if level == own
    )


def true_costs(case):
    """x → (φ(x), the leader's cost), for each x that has a reply which the leader's rows allow."""
    whole = len(case.lower) - case.continuous
    ranges = [range(case.lower[j], case.upper[j] + 1) for j in range(whole)]
    found = {}
    for x in itertools.product(*ranges[: case.n]):
        points = {p for y in itertools.product(*ranges[case.n :]) for p in vertices(case, x + y)}
        values = {
            p: dot(case.profit[case.n :], p[case.n :]) for p in points if meets(case, p, True)
        }
        phi = max(values.values(), default=None)
        costs = [dot(case.cost, p) for p in values if values[p] == phi and meets(case, p, False)]
        if costs:
            found[x] = phi, min(costs)
    return found


def judge(case, truth, result):
    """The false claim that a result makes, or None."""
    if not truth:
        return None if result.x is None else "a solution of an infeasible problem"
    optimum = float(min(cost for _, cost in truth.values()))
    tolerance = 1e-6 * max(abs(optimum), 1e-3)
    if result.status == "infeasible":
        return "infeasible"
    if result.bound is not None and result.bound > optimum + tolerance:
        return f"a bound of {result.bound} on {optimum}"
    if result.x is None:
        return None
    if tuple(result.x) not in truth:
        return f"the infeasible decision {result.x}"
    phi, cost = map(float, truth[tuple(result.x)])
    if abs(float(dot(case.profit[case.n :], result.y)) - phi) > 1e-6 * max(abs(phi), 1e-3):
        return "a reply that is not optimal"
    if result.objective < cost - 1e-6 * max(abs(cost), 1e-3):
        return f"{result.objective} for a decision that costs {cost}"
    return None


def trial(seed):
    """Per method, its status and its false claim. An untrained network takes every fifth."""
    case = random_case(seed)
    problem, truth = case.problem(), true_costs(case)
    results = {"exact": solve(problem, method="exact")}
    if seed % 5 == 0:
        model = random_model(problem, np.random.default_rng(seed))
        results["gnn"] = solve(problem, model, method="gnn", refine=3)
    return {name: (result.status, judge(case, truth, result)) for name, result in results.items()}


if __name__ == "__main__":
    tally, seeds = Counter(), range(*map(int, sys.argv[1:]))
    for seed in seeds:
        for name, (status, fault) in trial(seed).items():
            tally[name, "false claim" if fault else status] += 1
            if fault or (name == "exact" and status not in ("optimal", "infeasible")):
                print(f"seed {seed}, {name}: {fault or status}", flush=True)
    print(
        *(f"{name}: {count} {status}" for (name, status), count in sorted(tally.items())), sep="\n"
    )
    sys.exit(any(status == "false claim" for _, status in tally))
