"""The families of instances that gen_data.py can generate, each with its sizes and settings."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..core.problem import Bilevel
from ..files.build import from_interdiction
from ..gnn.settings import PAPER, Settings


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


@dataclass(frozen=True)
class Family:
    generate: Callable[[int, np.random.Generator], Bilevel]
    settings: Settings  # of the default preset
    sizes: tuple[int, ...] = ()  # none: the preset's
    power: int = 1  # size n makes about n**power leader variables


# Beyond the knapsack, labels are dearer and prices say less, so sample widely and keep it all.
GENERAL = replace(Settings(), groups=1200, narrow=False, epochs=36, weight_decay=0.01)
FAMILIES = {
    "knapsack": Family(knapsack, Settings()),
    "multiknapsack": Family(multiknapsack, GENERAL, (20, 30)),
    "assignment": Family(assignment, GENERAL, (4, 5, 6, 8), power=2),
}


def generate(settings: Settings, n: int, rng: np.random.Generator) -> Bilevel:
    if settings.family == "tang":  # the studies' own distribution, for baselines that need it
        return tang_knapsack(n, rng, rng.choice([0.25, 0.5, 0.75]))
    published = settings.preset == "paper" and settings.family == "knapsack"
    return tang_knapsack(n, rng) if published else FAMILIES[settings.family].generate(n, rng)


def preset_for(preset: str, family: str, sizes: tuple[int, ...] = ()) -> Settings:
    """The preset's settings for a generated family, or for "files": the user's instances."""
    own = FAMILIES.get(family)
    base = PAPER if preset == "paper" else own.settings if own else GENERAL
    sizes = (sizes or own.sizes or base.sizes) if own else ()
    groups = 2000 * max(len(sizes), 1) if preset == "paper" else base.groups
    return replace(base, family=family, sizes=sizes, groups=groups)
