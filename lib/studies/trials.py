"""The models and trials of the studies, each named by a fingerprint so that it is made once."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from ..core.arrays import Array
from ..core.problem import Bilevel
from ..embed.big_m import embed_plain
from ..files import store
from ..gnn.model import Model, graph_of
from ..gnn.settings import Settings
from ..learning.dataset_file import fingerprint
from ..learning.families import FAMILIES
from ..learning.instances import tang_knapsack
from ..solvers.milp import Milp


@cache
def source_digest() -> str:
    """Work that another version of the algorithms did is not this version's result."""
    package = Path(__file__).parent.parent
    scripts = [package.parent / f"{name}.py" for name in ("gen_data", "train", "embed_solve")]
    files = [*package.rglob("*.py"), *filter(Path.exists, scripts)]  # installed, they are inside
    texts = [f.read_bytes() for f in sorted(files) if f.parent.name != "studies"]
    return fingerprint([], *texts)


@dataclass(frozen=True)
class Recipe:
    settings: Settings
    seed: int = 0

    @property
    def file(self) -> str:
        return f"models/{fingerprint([], self, source_digest())[:16]}.npz"


@dataclass(frozen=True)
class Trial:
    """One method on `count` instances of size n; a knapsack's budget is ⌈share·n⌉."""

    method: str  # as the tables name it
    n: int
    count: int
    recipe: Recipe | None = None
    options: frozendict[str, Any] = frozendict()  # for `solve`
    share: float = 0.75
    penalty: float | None = None
    family: str = "knapsack"

    @property
    def file(self) -> str:
        return f"trials/{fingerprint([], replace(self, method=''), source_digest())[:16]}.npz"


def test_predictions(model_file: Path) -> Array:
    with store.opened(store.beside(model_file, "test"), "test record") as (_, arrays):
        return arrays["predictions"]


def study_instance(n: int, share: float, index: int, family: str = "knapsack") -> Bilevel:
    """Its seed has four words, so that it is never a training instance, whose seed has three."""
    rng = np.random.default_rng([n, round(100 * share), index, 2])
    if family == "knapsack":
        return tang_knapsack(n, rng, share)
    return FAMILIES[family].generate(n, rng)


def unreduced_counts(model: Model, problem: Bilevel) -> dict[str, int]:
    """Count the plain MILP, apart from x, the prediction and the sums that the broadcast shares."""
    circuit = model.circuit(graph_of(problem, model.settings), problem.x, reduce=False)
    milp = Milp()
    x, prediction = milp.add_variables(problem.x), milp.add_columns(-np.inf, np.inf)
    embed_plain(milp, x, prediction, circuit, problem.x)
    sums = 1 + sum(len(layer.offset) for layer in circuit.layers if not layer.relu)
    return {
        "binaries": int(milp.integer.sum()) - len(x),
        "continuous": int((~milp.integer).sum()) - sums,
        "rows": len(milp.low) - sums,
    }
