"""The families of instances that gen_data.py can generate, each with its sizes and settings."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..core.problem import Bilevel
from ..gnn.settings import PAPER, Settings
from .generators import (
    assignment,
    cover,
    defence,
    indep,
    knapsack,
    max_flow,
    multiknapsack,
    regulator,
    shortest_path,
    steer,
    tang_knapsack,
)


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
    "indep": Family(indep, GENERAL, (20, 30, 40)),
    "steer": Family(steer, GENERAL, (15, 20, 30)),
    "cover": Family(cover, GENERAL, (20, 30, 40)),
    "max_flow": Family(max_flow, GENERAL, (3, 4, 5), power=2),
    "shortest_path": Family(shortest_path, GENERAL, (3, 4, 5), power=2),
    "defence": Family(defence, GENERAL, (15, 25)),
    "regulator": Family(regulator, GENERAL, (3, 5, 8)),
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
