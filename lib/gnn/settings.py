"""Every choice that shapes a dataset or a model. They travel in the `.npz` files."""

from dataclasses import dataclass, field, replace
from typing import Any


@dataclass(frozen=True)
class Settings:
    preset: str = "default"

    # Data. A group is one instance with `decisions` sampled leader decisions.
    family: str = "knapsack"
    sizes: tuple[int, ...] = (10, 20, 40, 70, 100)
    groups: int = 1000  # in all, spread evenly over the sizes or the user's instances
    decisions: int = 32
    # Not in the repr, so that a new limit keeps the labels and checkpoints made so far.
    label_seconds: float = field(default=10.0, repr=False, compare=False)

    # Network.
    network: str = "graph"  # or "set", Neur2BiLO's
    features: str = "anchored"  # or, with no anchor, "priced", "unpriced" or "published"
    target: str = "auto"  # "follower" is φ; "leader" is g·y; "auto" is φ if the objectives oppose
    depth: int = 4
    width: int = 32
    broadcast: bool = True
    # Sums before format version 4. Not in the repr, as labels do not depend on it.
    row_means: bool = field(default=True, repr=False, compare=False)

    # Training.
    epochs: int = 16
    rounds: int = 1  # times that decisions near the network's own choice are labelled
    narrow: bool = False  # sample close to that choice, and train on the newest round alone
    batch: int = 16  # graphs
    learning_rate: float = 2e-3
    anneal: bool = True
    weight_decay: float = 0.01
    huber: float = 0.5
    level_weight: float | None = 0.02  # of a group's mean error against its spread; None: no split
    over_weight: float = 1.0  # of over-prediction against under-prediction

    # λ of the slack model. None minimises the prediction itself where the objectives allow it.
    slack_penalty: float | None = None

    def shaped_as(self, other: Settings) -> Settings:
        """With the other's architecture."""
        names = "network", "depth", "width", "broadcast", "row_means"
        return replace(self, **{name: getattr(other, name) for name in names})

    @property
    def anchored(self) -> bool:
        return self.features == "anchored" and self.network == "graph"


PAPER = Settings(
    preset="paper",
    sizes=(20, 40, 60, 80, 100),
    groups=10_000,
    decisions=1,
    features="published",
    target="follower",
    depth=2,
    epochs=500,
    rounds=0,
    batch=32,
    learning_rate=1e-3,
    anneal=False,
    weight_decay=0.3,  # with less, some seeds do not carry over to larger sizes
    huber=2.0,
    level_weight=None,
    slack_penalty=0.1,
)
# What suits a network with no anchor, such as Neur2BiLO's: in fitting, and in its labels.
UNANCHORED_FIT = frozendict(epochs=24, batch=8, learning_rate=8e-3, weight_decay=0.1, huber=0.1)
UNANCHORED_LABELS = frozendict(groups=5000, decisions=8, rounds=3, narrow=True)
TARGETS = ("auto", "follower", "leader")
PRESETS = frozendict(default=Settings(), paper=PAPER)


def settings_from(stored: dict[str, Any]) -> Settings:
    return replace(Settings(**{"row_means": False, **stored}), sizes=tuple(stored["sizes"]))
