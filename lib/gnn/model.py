"""A trained network with what it learned from, and its `.npz` file."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from ..bilevel.follower import Follower
from ..bilevel.structure import Structure
from ..core import tolerances
from ..core.arrays import Array
from ..core.errors import InputError
from ..core.problem import Bilevel, Variables
from ..files import store
from .batch import Batch
from .circuit import Circuit
from .graph import Graph, published_graph
from .network import GraphNetwork, Network
from .settings import Settings, settings_from
from .trace import Tracer, trace_graph_network
lazy from .anchor import Anchors
lazy from .anchored import AnchoredNetwork
lazy from .setnet import SetNetwork, build_item_set, trace_set_network
lazy from .size_free import size_free_graph
lazy from .verdict import verdict

SHIPPED = Path(__file__).with_name("shipped_model.npz")


class UnfitModel(InputError):
    """The model was trained on problems of another structure."""


def traits(structure: Structure) -> set[str]:
    """What a model must have met in training to be trusted; blind to size, scale and format."""
    problem, interdiction = structure.problem, structure.interdiction
    found = {"opposed objectives" if structure.zero_sum else "different objectives"}
    for level, variables in (("leader", problem.x), ("follower", problem.y)):
        kinds = {
            "binary": variables.binary,
            "integer": variables.integer & ~variables.binary,
            "continuous": ~variables.integer,
        }
        found |= {f"{kind} {level} variables" for kind, mask in kinds.items() if mask.any()}
    if interdiction is None:
        found.add("general linking rows")
    elif not interdiction.is_packing:
        found.add("interdiction of rows with mixed signs")
    else:
        found.add(
            f"interdiction of {'several rows' if len(interdiction.capacity) > 1 else 'one row'}"
        )
    if problem.products:
        found.add("products of variables")
    if structure.coupled:
        found.add("follower variables in leader rows")
    return found


def graph_for(follower: Follower, settings: Settings, deadline: float = np.inf) -> Graph:
    if settings.network == "set":
        return build_item_set(follower.structure)
    if settings.features == "published":
        return published_graph(follower, settings, deadline)
    if settings.anchored:
        return Anchors(follower, settings, deadline).at(None)
    return size_free_graph(follower, settings, deadline)


def graph_of(problem: Bilevel, settings: Settings) -> Graph:
    return graph_for(Follower(Structure(problem)), settings)


def new_network(
    settings: Settings, inputs: dict[str, int], dtype: DTypeLike = np.float64
) -> Network:
    if settings.network == "set":
        return SetNetwork(settings, inputs, dtype)
    return (AnchoredNetwork if settings.anchored else GraphNetwork)(settings, inputs, dtype)


@dataclass
class Model:
    settings: Settings
    inputs: dict[str, int]  # features per node type
    weights: Array
    traits: list[str]  # the structure of the instances that it was trained on
    seed: int
    history: Array = field(default_factory=lambda: np.zeros((0, 2)))  # training, validation loss
    source: str = "unsaved"  # its path, or "shipped"
    best_epoch: int = 0  # whose weights these are, from 1; 0 if that is not known
    # See learning/comparison.py.
    comparison: Array = field(default_factory=lambda: np.zeros((0, 3, 2)))

    def __post_init__(self) -> None:
        self.weights = np.where(np.abs(self.weights) < tolerances.TINY_WEIGHT, 0, self.weights)

    @cached_property
    def network(self) -> Network:
        """In double precision, which the embedding and its check need."""
        network = new_network(self.settings, self.inputs)
        network.weights[:] = self.weights
        return network

    @property
    def verdict(self) -> str:
        """Whether training has helped, as `train` reports it."""
        return verdict(self)

    def unmet(self, structure: Structure) -> list[str]:
        """A model of the whole mix of families takes anything."""
        return [] if self.settings.family == "mix" else sorted(traits(structure) - set(self.traits))

    def check_fit(self, structure: Structure) -> None:
        if unmet := self.unmet(structure):
            raise UnfitModel(f"the model was not trained on problems with {', '.join(unmet)}")

    def predict(self, graph: Graph, decisions: Array) -> Array:
        """The forward pass on a stack of decisions, in units of `graph.unit`."""
        return np.asarray(self.network.forward(Batch([graph], [decisions]))[0][0])

    def tangent(self, graph: Graph, x: Array) -> tuple[float, Array]:
        """The prediction and its gradient in x, for a network too large to trace."""
        assert isinstance(self.network, GraphNetwork)
        prediction, slopes = self.network.tangent(Batch([graph], [x[None]]))
        return prediction, slopes / graph.span

    def circuit(
        self,
        graph: Graph,
        box: Variables,
        deadline: float = np.inf,
        reduce: bool = True,
        max_units: float = np.inf,
    ) -> Circuit:
        """The network as a function of the variables that the box leaves free."""
        network, tracer = self.network, Tracer(box, reduce, deadline, max_units)
        if self.settings.anchored:
            assert isinstance(network, AnchoredNetwork)
            return network.response(graph).circuit(box, max_units)
        if self.settings.network == "set":
            assert isinstance(network, SetNetwork)
            return trace_set_network(network, graph, tracer)
        assert isinstance(network, GraphNetwork)
        return trace_graph_network(network, graph, tracer)

    def save(self, path: str | Path) -> None:
        meta = {"settings": asdict(self.settings), "seed": self.seed}
        meta |= {"inputs": self.inputs, "traits": self.traits, "best_epoch": self.best_epoch}
        store.check_destination(Path(path), "model")
        arrays = {"history": self.history, "comparison": self.comparison, **self.network.W}
        store.save(Path(path), "model", meta, arrays)
        self.source = str(path)


def load_model(path: str | Path = SHIPPED) -> Model:
    """Read a model; with no path, or "shipped", the shipped one, which takes any problem."""
    path = SHIPPED if path == "shipped" else path
    with store.opened(Path(path), "model") as (meta, arrays):
        settings = settings_from(meta["settings"])
        network = new_network(settings, meta["inputs"])
        for name, weights in network.W.items():
            weights[...] = arrays[name].reshape(weights.shape)
        if not np.isfinite(network.weights).all():
            raise InputError("its weights hold NaN or infinity")
        fields = meta["inputs"], network.weights, meta["traits"], meta["seed"], arrays["history"]
        model = Model(settings, *fields, "shipped" if path == SHIPPED else str(path))
        # The rest came with format version 4.
        model.best_epoch = meta.get("best_epoch", 0)
        model.comparison = arrays.get("comparison", model.comparison)
        return model
