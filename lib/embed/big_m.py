"""The published embedding: every ReLU becomes a binary and four big-M rows."""

import numpy as np

from ..core import tolerances
from ..core.arrays import Array
from ..core.problem import Variables
from ..gnn.circuit import Circuit
from ..solvers.milp import Milp


def padded(low: Array, high: Array) -> tuple[Array, Array]:
    """A wider range is still valid."""
    return low - tolerances.RANGE_PADDING, high + tolerances.RANGE_PADDING


def embed_plain(model: Milp, x: Array, prediction: Array, circuit: Circuit, box: Variables) -> int:
    """Tie the column `prediction` to the network's value at x. Returns the number of binaries.

    For h = max(0, z) with z = W·v + b, and lo ≤ z ≤ hi by interval arithmetic:

        h ≥ z,   h ≥ 0,   h ≤ z − lo·(1 − δ),   h ≤ hi·δ,   δ binary.
    """
    columns, lower, upper, binaries = x, box.lower, box.upper, 0
    for layer in circuit.layers:
        least, most = Variables(lower, upper, model.integer[columns]).activity_bounds(layer.matrix)
        low, high = padded(least + layer.offset, most + layer.offset)
        h = z = model.add_columns(low, high)
        model.add_rows([(1.0, z), (-layer.matrix, columns)], layer.offset, layer.offset)
        if layer.relu:
            h, delta = model.add_columns(np.zeros(len(z)), np.inf), model.add_binaries(len(z))
            model.add_rows([(1.0, h), (-1.0, z)], low=0.0)
            model.add_rows([(1.0, h)], low=0.0)
            model.add_rows([(1.0, h), (-1.0, z), (-low, delta)], high=-low)
            model.add_rows([(1.0, h), (-high, delta)], high=0.0)
            low, high, binaries = np.maximum(low, 0), np.maximum(high, 0), binaries + len(z)
        columns, lower, upper = np.append(columns, h), np.append(lower, low), np.append(upper, high)
    terms = [(1.0, prediction), (-circuit.output[None], columns)]
    model.add_rows(terms, circuit.constant, circuit.constant)
    return binaries
