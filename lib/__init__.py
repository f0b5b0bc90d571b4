"""Graph4BiLO: learned bilevel optimisation. Installed, this package is `graph4bilo`."""

# All are lazy: `solve` and `train` run the stage scripts' code, and those import this package.
lazy from .api import add_network, train
lazy from .bilevel.result import Progress, Result
lazy from .core.errors import InputError, SolverError
lazy from .core.problem import Bilevel
lazy from .files.build import from_arrays, from_interdiction
lazy from .files.instances import read
lazy from .files.pulp_model import Follower, from_pulp, product
lazy from .files.solution import read_solution, write_solution
lazy from .files.writing import write
lazy from .gnn.model import Model, load_model
lazy from .methods import evaluate, solve

__version__ = "0.5.1"
__all__ = [
    "Bilevel",
    "Follower",
    "InputError",
    "Model",
    "Progress",
    "Result",
    "SolverError",
    "add_network",
    "evaluate",
    "from_arrays",
    "from_interdiction",
    "from_pulp",
    "load_model",
    "product",
    "read",
    "read_solution",
    "solve",
    "train",
    "write",
    "write_solution",
]


def __dir__() -> list[str]:
    return __all__
