"""Recognise rows that conserve a flow: they are the nodes of a graph, and the columns its arcs."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from ..core.arrays import Array, row_index
from .blocking import Blocking


@dataclass(frozen=True)
class FlowNetwork:
    """The nodes are the rows, and then one for the outside of each connected part.

    A column that is in no row is a loop at the last node, which is a part of its own.
    """

    tails: Array
    heads: Array
    supply: Array  # of each node: what leaves it, less what enters
    part: Array  # of each node
    parts: int
    sense: Array  # of each node's row: 1 for at most its supply, −1 for at least, 0 for exactly
    alone: bool  # there are no other rows. Any others are packing rows

    @property
    def balanced(self) -> bool:
        return not self.sense.any()

    def per_part(self, values: Array) -> Array:
        """Sum a value of the nodes."""
        return np.bincount(self.part, values, self.parts)

    @property
    def demand(self) -> Array:
        """For each arc, all that has to travel in its part."""
        return np.asarray(self.per_part(np.maximum(self.supply, 0))[self.part[self.tails]])


def flow_network_in(blocking: Blocking) -> FlowNetwork | None:
    every_row = np.ones(len(blocking.equal), bool)
    return _network(blocking, every_row) or _network(blocking, ~blocking.packing_rows)


def _network(blocking: Blocking, rows: Array) -> FlowNetwork | None:
    """None unless the rows' signs can be chosen so that a column has at most one 1 and one −1."""
    arcs, m = sparse.csc_array(blocking.use[rows]), int(rows.sum())
    if not m or (np.abs(arcs.data) != 1).any() or (np.diff(arcs.indptr) > 2).any():
        return None
    # Vertex r is row r as it stands, and m + r its negative. Join those that must go together.
    first = arcs.indptr[:-1][np.diff(arcs.indptr) == 2]
    a = arcs.indices[first]
    b = arcs.indices[first + 1] + m * (arcs.data[first] == arcs.data[first + 1])
    ends = np.append(a, a + m), np.append(b, (b + m) % (2 * m))
    links = sparse.csr_array((np.ones(2 * len(a)), ends), (2 * m, 2 * m))
    plain, flipped = np.split(csgraph.connected_components(links, directed=False)[1], 2)
    if (plain == flipped).any():
        return None
    part = np.unique(np.minimum(plain, flipped), return_inverse=True)[1]
    parts = int(part.max()) + 2
    sign = np.where(plain < flipped, 1.0, -1.0)
    supply = sign * blocking.capacity[rows]
    supply = np.append(supply, -np.bincount(part, supply, parts))
    part = np.append(part, np.arange(parts))

    # Either direction fits the rows. Take the one with fewer origins than destinations.
    turn = np.where(np.bincount(part, np.sign(supply)) > 0, -1.0, 1.0)[part]
    column, leaves = row_index(arcs.T), arcs.data * (sign * turn[:m])[arcs.indices] > 0
    tails = np.full(arcs.shape[1], len(part) - 1)
    tails[column] = m + part[arcs.indices]
    heads = tails.copy()
    tails[column[leaves]], heads[column[~leaves]] = arcs.indices[leaves], arcs.indices[~leaves]
    sense = np.append(sign * turn[:m] * ~blocking.equal[rows], np.zeros(parts))
    return FlowNetwork(tails, heads, turn * supply, part, parts, sense, bool(rows.all()))
