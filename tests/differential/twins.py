"""Problems with rows of hundreds of decimal terms, and their twins in whole numbers.

A twin has the same solutions, but its sums are exact. Budgets and capacities are multiples of a
common term, so the best solutions tend to fill them to the last digit.
"""

import numpy as np

from lib import from_arrays, from_interdiction


def long_row(rng, count):
    """Whole terms of few sizes, and a limit that the smallest of them fill exactly.

    A running sum of equal terms drifts past 10⁻¹⁴ in a fifth of all cases from 600 terms on, and
    never below 300. So nearly all of the terms fit.
    """
    sizes = rng.integers(1, 100) * np.array([1, 1, 2, 3])[: rng.integers(1, 5)]
    terms = rng.choice(sizes, count)
    return terms, np.sort(terms)[: count - rng.integers(1, 60)].sum()


def long_budget(rng, unit):
    """Interdiction in which the leader blocks hundreds of items."""
    count = int(rng.integers(600, 800))
    cost, budget = long_row(rng, count)
    profit = np.ones(count) if rng.random() < 0.5 else rng.integers(1, 4, count)
    room = count - int((np.sort(cost).cumsum() <= budget).sum()) + 5
    return from_interdiction(profit, np.ones(count), min(room, 150), cost / unit, budget / unit)


def long_capacity(rng, unit):
    """Interdiction in which the follower packs hundreds of items, in one row or two."""
    count = int(rng.integers(700, 1000))
    weight, capacity = zip(
        *(long_row(rng, count) for _ in range(rng.choice([1, 1, 2]))), strict=True
    )
    cost = np.where(np.arange(count) < 4, 1, 9)
    return from_interdiction(
        np.ones(count), np.array(weight) / unit, np.array(capacity) / unit, cost, rng.integers(3)
    )


def long_leader_row(rng, unit):
    """The leader earns by hundreds of binaries, and the follower takes one item that is left."""
    count = int(rng.integers(700, 1000))
    cost, budget = long_row(rng, count)
    matrix = np.zeros((2, count + 1))
    matrix[0, :count], matrix[1, [0, count]] = cost / unit, 1
    return from_arrays(
        matrix,
        row_upper=[budget / unit, 1],
        upper=1,
        integer=True,
        objective=[*[-1] * count, rng.integers(-2, 3)],
        follower_columns=[count],
        follower_rows=[1],
        follower_objective=[-1],
    )


KINDS = long_budget, long_capacity, long_leader_row


def false_claim(result, twin, at_decision):
    """`at_decision` is the twin's objective at the result's x; None if it refuses that x."""
    if result.status == "infeasible":
        return "infeasible"
    if result.bound is not None and result.bound > twin.objective + 1e-6:
        return f"{result.status} with a bound of {result.bound}; the twin has {twin.objective}"
    if result.x is not None and at_decision != result.objective:
        return f"{result.objective} for a decision that costs {at_decision} in the twin"
    return None
