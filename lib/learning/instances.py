"""The instances that a preset learns from."""

import math
from dataclasses import replace

import numpy as np

from ..core.problem import Bilevel
from ..files.build import from_interdiction
from ..gnn.settings import PAPER, Settings
lazy from .families import FAMILIES

FILE_GROUPS = 150  # on the user's own files, whose labels are dear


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


def generate(settings: Settings, n: int, rng: np.random.Generator) -> Bilevel:
    if settings.family == "tang":  # the studies' own distribution, for baselines that need it
        return tang_knapsack(n, rng, rng.choice([0.25, 0.5, 0.75]))
    published = settings.preset == "paper" and settings.family == "knapsack"
    return tang_knapsack(n, rng) if published else FAMILIES[settings.family].generate(n, rng)


def preset_for(preset: str, family: str, sizes: tuple[int, ...] = ()) -> Settings:
    """The preset's settings for a generated family, or for "files": the user's instances."""
    own = FAMILIES.get(family)
    if preset == "paper":
        sizes = (sizes or (PAPER if family == "knapsack" else own).sizes) if own else ()
        return replace(PAPER, family=family, sizes=sizes, groups=2000 * max(len(sizes), 1))
    if own is None:
        return Settings(family=family, sizes=(), groups=FILE_GROUPS)
    return Settings(family=family, sizes=sizes or own.sizes, groups=own.groups, epochs=own.epochs)
