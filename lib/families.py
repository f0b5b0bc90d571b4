"""Generators of interdiction instances."""

import math
from collections.abc import Callable

import numpy as np
from scipy import sparse

from .build import from_interdiction
from .problem import Bilevel


def tang_knapsack(n: int, rng: np.random.Generator, share: float = 0.75) -> Bilevel:
    """Tang, Richard and Smith (2016): unit costs, and a budget of ⌈share·n⌉ items."""
    budget = math.ceil(share * n)
    # With under four items or so, no draw lets every item fit.
    for _ in range(100):
        profit, weight = rng.integers(1, 101, (2, n))
        capacity = math.ceil((n - budget) * weight.sum() / (2 * n))
        if weight.max() <= capacity:
            break
    return from_interdiction(profit, weight, capacity, 1.0, budget)


def knapsack(n: int, rng: np.random.Generator) -> Bilevel:
    """Unit or general costs, some correlation, and a wide range of budgets and capacities."""
    profit, weight, cost = rng.integers(1, 101, (3, n))
    if rng.random() < 0.2:
        spread = rng.integers(0, 11)
        profit = np.maximum(1, weight + rng.integers(0, 11) + rng.integers(-spread, spread + 1, n))
    if rng.random() < 0.5:
        cost, share = np.ones(n, int), rng.uniform(0.05, 0.9)
        fill = (1 - share) * rng.uniform(0.15, 0.9)
    else:
        share = rng.uniform(0.05, 0.97)
        fill = share if rng.random() < 0.5 else rng.uniform(0.03, 0.95)
        if rng.random() < 0.15:
            cost = weight + rng.integers(0, 11, n)
    capacity, budget = math.ceil(fill * weight.sum()), math.ceil(share * cost.sum())
    return from_interdiction(profit, weight, capacity, cost, budget)


def multiknapsack(n: int, rng: np.random.Generator) -> Bilevel:
    """Five rows, each a quarter full, and profits correlated with the weights."""
    weight = rng.integers(1, 1001, (5, n))
    profit = weight.sum(axis=0) // 5 + rng.integers(0, 501, n)
    return from_interdiction(profit, weight, weight.sum(axis=1) // 4, 1.0, n // 4)


def assignment(n: int, rng: np.random.Generator) -> Bilevel:
    """A maximum-profit matching on an n × n grid, of which the leader removes 2n edges."""
    line, each = np.ones((1, n)), sparse.eye_array(n)
    use = sparse.vstack([sparse.kron(each, line), sparse.kron(line, each)])
    return from_interdiction(rng.integers(1, 101, n * n), use, 1.0, 1.0, 2 * n)


FAMILIES: dict[str, Callable[[int, np.random.Generator], Bilevel]] = {
    "knapsack": knapsack,
    "multiknapsack": multiknapsack,
    "assignment": assignment,
}
