"""The public names. `solve` and `train` are the stage scripts' own functions."""

from embed_solve import solve
from train import train

from .bilevel.state import Result
from .core.errors import InputError, SolverError
from .core.problem import Bilevel
from .embed.in_pulp import add_network
from .files.build import from_arrays, from_interdiction, from_pulp
from .files.instances import read
from .files.writing import write
from .gnn.model import Model, load_model

__all__ = [
    "Bilevel",
    "InputError",
    "Model",
    "Result",
    "SolverError",
    "add_network",
    "from_arrays",
    "from_interdiction",
    "from_pulp",
    "load_model",
    "read",
    "solve",
    "train",
    "write",
]
