"""Graph4BiLO: learned bilevel optimisation. Installed, this package is `graph4bilo`."""

from .api import add_network, train
from .build import from_arrays, from_interdiction, from_pulp
from .errors import InputError, SolverError
from .instances import read
from .model import Model, load_model
from .problem import Bilevel
from .result import Result
from .solving import solve
from .writing import write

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
