"""The kinds of cut. A new one is a subclass of `Separator` in its own file, and a line here."""

from .directions import ImprovingDirections
from .dominated import DominatedColumns
from .duality import Duality
from .greedy import GreedyInterdictionCuts
from .interdiction import InterdictionCuts
from .kkt import Complementarity
from .outside_option import OutsideOption
from .paths import PathCuts
from .projected import PooledInterdictionCuts
from .separator import Separator
from .value_function import ValueFunctionCuts

# In the order in which they are asked. No-good cuts are not listed: one is valid only after the
# search has settled its decision, so the search adds it.
SEPARATORS: list[type[Separator]] = [
    DominatedColumns,
    Complementarity,
    Duality,
    OutsideOption,
    ImprovingDirections,
    InterdictionCuts,
    PathCuts,
    GreedyInterdictionCuts,
    PooledInterdictionCuts,
    ValueFunctionCuts,
]
