"""The families of instances that gen_data.py can generate, each with its sizes and settings."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..core.problem import Bilevel
from ..gnn.settings import Settings
from .generators import (
    assignment,
    cover,
    defence,
    grants,
    indep,
    knapsack,
    max_flow,
    multiknapsack,
    regulator,
    shared_rows,
    shortest_path,
    steer,
    subsidy,
    tolls,
)


@dataclass(frozen=True)
class Family:
    generate: Callable[[int, np.random.Generator], Bilevel]
    sizes: tuple[int, ...]
    large: int  # a further size for the mix, at which a label still takes under 0.1 s
    power: int = 1  # size n makes about n**power leader variables
    groups: int = 600
    epochs: int = Settings.epochs
    share: int = 1  # of the mix


def family_in_mix(rng: np.random.Generator) -> str:
    names = [name for name, family in FAMILIES.items() for _ in range(family.share)]
    return names[rng.integers(len(names))]


def mix(n: int, rng: np.random.Generator) -> Bilevel:
    """An instance of any other family, at n per cent of one of its own sizes."""
    family = FAMILIES[family_in_mix(rng)]
    size = rng.choice([*family.sizes, family.large])
    return family.generate(max(round(size * n / 100), 2), rng)


FAMILIES = {
    "knapsack": Family(knapsack, Settings.sizes, 200, groups=Settings.groups, share=6),
    "multiknapsack": Family(multiknapsack, (20, 30), 35),
    "assignment": Family(assignment, (4, 5, 6), 9, power=2),
    "indep": Family(indep, (20, 30, 40), 100, share=3),
    "steer": Family(steer, (15, 20, 30), 40, share=2),
    "cover": Family(cover, (20, 30, 40), 80, share=2),
    "max_flow": Family(max_flow, (3, 4, 5), 9, power=2),
    "shortest_path": Family(shortest_path, (3, 4), 7, power=2),
    "defence": Family(defence, (12, 20), 40, share=2),
    "regulator": Family(regulator, (4, 6, 10), 25, share=2),
    "shared_rows": Family(shared_rows, (6, 10, 14), 18),
    "grants": Family(grants, (2, 3, 4), 8),
    "subsidy": Family(subsidy, (8, 12, 20), 40),
    "tolls": Family(tolls, (3, 4), 5, power=2),
    "mix": Family(mix, (100,), 100, groups=5000, epochs=24, share=0),
}
