"""Write a circuit into a MILP, with binaries only for the units that are undecided."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..core.arrays import Array, Sparse
from ..solvers.milp import Milp
from .big_m import padded
from .ranges import Ranges


@dataclass(frozen=True)
class Linear:
    """matrix·columns + offset. Each new column spans [0, 1], so coefficients show true effects."""

    matrix: Sparse
    offset: Array

    @staticmethod
    def of(columns: Array, scale: Array) -> Linear:
        matrix = sparse.csr_array((scale, columns, np.arange(len(columns) + 1)))
        return Linear(matrix, np.zeros(len(columns)))

    def times(self, matrix: Sparse, offset: Array | float = 0.0) -> Linear:
        return Linear(matrix @ self.matrix, matrix @ self.offset + offset)

    @property
    def negated(self) -> tuple[Sparse, Array]:
        """The term −matrix·columns of a row."""
        return -self.matrix, np.arange(self.matrix.shape[1])


def embed_reduced(model: Milp, x: Array, prediction: Array, ranges: Ranges, minimised: bool) -> int:
    """Restrict x to the region, where the ranges hold; return the number of new binaries.

    If the prediction is `minimised`, a last ReLU of positive weight needs only h ≥ z, h ≥ 0.
    """
    region, head = ranges.region, ranges.head
    model.lower[x], model.upper[x] = region.box.lower, region.box.upper
    for slope, ceiling in region.cuts:
        model.add_rows([(slope[None], x)], high=ceiling)
    integers = int(model.integer.sum())
    # A head unit has a case for each value of its owner, and only case 0 if it has no owner.
    case, unit = np.nonzero(ranges.head_open & [np.ones(len(head.owner), bool), head.owner >= 0])
    v = _hidden_units(model, x, ranges, head.shared[unit], minimised)
    sums = _decided_cases(model, x, ranges, v)
    if len(unit):
        sums.append(_undecided_cases(model, ranges, v, case, unit, minimised))
    constant = sum(part.offset for part in sums)
    model.add_rows([(1.0, prediction), *(part.negated for part in sums)], constant, constant)
    return int(model.integer.sum()) - integers


def _decided_cases(model: Milp, x: Array, ranges: Ranges, v: Linear) -> list[Linear]:
    """A head unit that is decided in a case is linear in it, which leaves one product an owner."""
    always_on = (ranges.head_low >= 0).astype(float)
    folded = ranges.fold(always_on, np.zeros_like(always_on))
    sums = [v.times(sparse.csr_array(folded.linear[None]), folded.constant)]
    if len(folded.owners):
        t = v.times(folded.products)
        sums.append(_products(model, x[folded.owners], t, *padded(folded.low, folded.high)))
    return sums


def _undecided_cases(
    model: Milp, ranges: Ranges, v: Linear, case: Array, unit: Array, minimised: bool
) -> Linear:
    """Σ weight·ReLU(base + u − high·away), where away is 1 if the owner takes the other case."""
    head, rows = ranges.head, np.arange(len(unit))
    low, high = padded(ranges.head_low[case, unit], ranges.head_high[case, unit])
    owner, weight = head.owner[unit], head.weight[unit]
    gate = high * (owner >= 0)

    def entries(values: Array, columns: Array) -> Sparse:
        return sparse.csr_array((values, (rows, columns)), (len(unit), len(v.offset)))

    shared = entries(np.ones(len(unit)), head.shared[unit])
    switch = entries(gate * (2 * case - 1), np.maximum(owner, 0))  # away = case − (2·case − 1)·x
    z = v.times(shared + switch, head.base[case, unit] - gate * case)
    h = _relus(model, z, low - gate, high, minimised & (weight >= 0))
    return Linear.of(h, high).times(sparse.csr_array(weight[None]))


def _hidden_units(model: Milp, x: Array, ranges: Ranges, read: Array, minimised: bool) -> Linear:
    """The circuit's variables in terms of columns. Always off is 0, and always on is z itself.

    A shared sum gets a column only if several undecided units `read` it, to keep their rows short.
    """
    circuit = ranges.circuit
    size = len(circuit.output)
    feeds = np.zeros(size, bool)
    for layer in circuit.layers:
        feeds[layer.matrix.indices] = True
    pushed_down = minimised & ~feeds & (circuit.output >= 0)
    own_column = ranges.open | (np.bincount(read, minlength=size) > 1)
    v = Linear.of(x, np.ones(len(x)))
    for layer in circuit.layers:
        z, own = v.times(layer.matrix, layer.offset), own_column[layer.span]
        passed = ~own & (ranges.high[layer.span] > 0 if layer.relu else True)
        out = z.times(sparse.diags_array(passed.astype(float), format="csr"))
        if own.any():
            z = z.times(sparse.eye_array(len(own), format="csr")[own])
            low, high = padded(ranges.low[layer.span][own], ranges.high[layer.span][own])
            if layer.relu:
                columns = _relus(model, z, low, high, pushed_down[layer.span][own])
                low = 0 * low
            else:
                columns = model.add_columns(np.zeros(len(low)), 1.0)
                model.add_rows([(high - low, columns), z.negated], z.offset - low, z.offset - low)
            shape = len(own), len(model.cost)
            placed = sparse.csr_array((high - low, (np.flatnonzero(own), columns)), shape)
            out.matrix.resize(shape)
            out.offset[own] = low
            out = Linear(out.matrix + placed, out.offset)
        v.matrix.resize((len(v.offset), out.matrix.shape[1]))
        v = Linear(sparse.vstack([v.matrix, out.matrix], "csr"), np.append(v.offset, out.offset))
    return v


def _relus(model: Milp, z: Linear, low: Array, high: Array, convex: Array) -> Array:
    """Columns h / high, with h ≥ z and, unless `convex`, h ≤ z − low·(1 − δ), h ≤ high·δ."""
    h = model.add_columns(np.zeros(len(high)), 1.0)
    model.add_rows([(high, h), z.negated], low=z.offset)
    rest = np.flatnonzero(~convex)
    on, z = model.add_binaries(len(rest)), Linear(z.matrix[rest], z.offset[rest])
    model.add_rows([(high[rest], h[rest]), z.negated, (-low[rest], on)], high=z.offset - low[rest])
    model.add_rows([(1.0, h[rest]), (-1.0, on)], high=0.0)
    return h


def _products(model: Milp, x: Array, t: Linear, low: Array, high: Array) -> Linear:
    """Σ x·t for binary x. With s = (t − low) / span, p = x·s is p ≤ x, p ≤ s, p ≥ s + x − 1."""
    p, span = model.add_columns(np.zeros(len(x)), 1.0), high - low
    model.add_rows([(1.0, p), (-1.0, x)], high=0.0)
    model.add_rows([(span, p), t.negated], high=t.offset - low)
    model.add_rows([(span, p), t.negated, (-span, x)], low=t.offset - high)
    terms = Linear.of(np.append(x, p), np.append(low, span))
    return terms.times(sparse.csr_array(np.ones((1, 2 * len(x)))))
