"""Ranges of a circuit's units over a region of decisions, and a line below its prediction."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..core.arrays import Array, Sparse
from ..core.errors import seconds_left
from ..core.problem import Variables
from ..core.tolerances import with_rounding
from ..gnn.circuit import Circuit, Head

CHUNK = 500_000  # entries of a dense block of bounds; keeps memory flat and the deadline in reach
BISECTIONS = 8
MULTIPLIER_RANGE = (-6.0, 10.0)  # log₂ of the cut's multiplier, relative to the objective's size


@dataclass(frozen=True)
class Region:
    """x in the box with cost·x ≤ limit, cost ≥ 0, and slope·x ≤ ceiling for every cut."""

    box: Variables
    cost: Array
    limit: float
    cuts: tuple[tuple[Array, float], ...] = ()

    def least(self, C: Array) -> Array:
        """A lower bound on each row of C·x, from the box, the budget and the newest cut.

        Any multiplier μ ≥ 0 on the cut gives a valid bound, so bisection need not converge.
        """
        lower, span = self.box.lower, self.box.upper - self.box.lower
        free = np.flatnonzero(span)
        at_lower, C = C @ lower, C[:, free] * span[free]
        if len(free) == 0:
            return np.asarray(at_lower)
        best, _, _ = self._over_budget(C, free)
        if self.cuts:
            slope, ceiling = self.cuts[-1]
            room, slope = ceiling - slope @ lower, slope[free] * span[free]
            scale = np.abs(C).sum(axis=1) / (np.abs(slope).sum() or 1.0)
            exponent = np.full(len(C), np.mean(MULTIPLIER_RANGE))
            step = np.ptp(MULTIPLIER_RANGE) / 4
            for _ in range(BISECTIONS):
                multiplier = scale * 2**exponent
                value, point, _ = self._over_budget(C + np.outer(multiplier, slope), free)
                best = np.maximum(best, value - multiplier * room)
                exponent += np.where(point @ slope > room, step, -step)
                step /= 2
        return np.asarray(at_lower + best)

    def _over_budget(self, C: Array, free: Array) -> tuple[Array, Array, Array]:
        """Fractional knapsacks in t = (x − lower) / span: minima, minimisers and reduced costs."""
        cost = (self.cost * (self.box.upper - self.box.lower))[free]
        room = max(with_rounding(self.limit, len(self.cost)) - self.cost @ self.box.lower, 0.0)
        ratio = C / np.where(cost > 0, cost, np.inf)
        order, rows = np.argsort(ratio, axis=1), np.arange(len(C))
        fitting = (np.cumsum(cost[order], axis=1) <= room).sum(axis=1)
        split = order[rows, np.minimum(fitting, len(free) - 1)]
        dual = np.maximum(-ratio[rows, split], 0) * (fitting < len(free))
        reduced = C + np.outer(dual, cost)
        point = (reduced < 0).astype(float)
        binding = dual > 0
        point[rows[binding], split[binding]] = 0
        share = (room - point[binding] @ cost) / cost[split[binding]]
        point[rows[binding], split[binding]] = np.clip(share, 0, 1)
        return np.minimum(reduced, 0).sum(axis=1) - dual * room, point, reduced

    def cut(self, slope: Array, ceiling: float) -> Region | None:
        """Add slope·x ≤ ceiling, and shrink the box by reduced costs; None if nothing is left."""
        lower, upper = self.box.lower.copy(), self.box.upper.copy()
        free = np.flatnonzero(lower < upper)
        gap = ceiling - replace(self, cuts=()).least(slope[None])[0]
        if gap < 0:
            return None
        if len(free):
            span = (upper - lower)[free]
            _, _, reduced = self._over_budget((slope[free] * span)[None], free)
            rate = reduced[0] / span
            play = np.divide(gap, np.abs(rate), out=span.copy(), where=np.abs(reduced[0]) > gap)
            play = np.where(self.box.integer[free], np.floor(play + 1e-9), play)
            lower[free], upper[free] = (
                np.where(rate < 0, upper[free] - play, lower[free]),
                np.where(rate > 0, lower[free] + play, upper[free]),
            )
        box = Variables(lower, upper, self.box.integer)
        return replace(self, box=box, cuts=(*self.cuts, (slope, ceiling)))


def chord(low: Array, high: Array) -> tuple[Array, Array]:
    """Slope and intercept of the tightest line above ReLU on [low, high]; exact if decided."""
    below, above = np.minimum(low, 0), np.maximum(high, 0)
    slope = above / np.where(above > below, above - below, 1.0)
    return slope, -slope * below


@dataclass(frozen=True)
class Folded:
    """constant + linear·v + Σ_i x[owners_i]·t_i, where t = products·v lies in [low, high]."""

    constant: float
    linear: Array
    owners: Array
    products: Sparse
    low: Array
    high: Array


class Ranges:
    """low ≤ z ≤ high for the input z of every unit, for all x in the region."""

    def __init__(
        self, circuit: Circuit, region: Region, deadline: float, wider: Ranges | None = None
    ) -> None:
        self.circuit, self.region, self.deadline = circuit, region, deadline
        size = len(circuit.output)
        self.low: Array = np.full(size, -np.inf) if wider is None else wider.low.copy()
        self.high: Array = np.full(size, np.inf) if wider is None else wider.high.copy()
        self.is_relu = np.zeros(size, bool)
        for layer in circuit.layers:
            self.is_relu[layer.span] = layer.relu
            low, high = self.low[layer.span], self.high[layer.span]  # views
            rows = np.flatnonzero((low < 0) & (high > 0) | (not layer.relu))
            least, most = self.extremes(layer.matrix, rows)
            low[rows] = np.maximum(low[rows], least + layer.offset[rows])
            high[rows] = np.maximum(np.minimum(high[rows], most + layer.offset[rows]), low[rows])
        self.head: Head = circuit.head.within(region.box)
        self.head_low = self.head.base + self.low[self.head.shared]  # (2, units)
        self.head_high = self.head.base + self.high[self.head.shared]
        self.head_open = (self.head_low < 0) & (self.head_high > 0)
        self.open = self.is_relu & (self.low < 0) & (self.high > 0)

    @property
    def undecided(self) -> int:
        return int(self.open.sum() + self.head_open.any(axis=0).sum())

    def extremes(self, matrix: Sparse, rows: Array) -> tuple[Array, Array]:
        """Bounds on the chosen rows of matrix·v."""
        bounds, step = np.zeros((2, len(rows))), max(CHUNK // matrix.shape[1], 1)
        for first in range(0, len(rows), step):
            seconds_left(self.deadline)
            C = matrix[rows[first : first + step]].toarray()
            on_x, constant = self.substitute(np.concatenate([C, -C]))
            bounds[:, first : first + step] = (self.region.least(on_x) + constant).reshape(2, -1)
        return bounds[0], -bounds[1]

    def substitute(self, C: Array) -> tuple[Array, Array]:
        """Rows (on_x, constant) with on_x·x + constant ≤ C·v: replace each layer by lines."""
        constant = np.zeros(len(C))
        for layer in reversed(self.circuit.layers):
            if layer.start >= C.shape[1]:
                continue
            C, part = C[:, : layer.start], C[:, layer.span]
            if not part.any():
                continue
            if layer.relu:
                slope, intercept = chord(self.low[layer.span], self.high[layer.span])
                constant += np.minimum(part, 0) @ intercept
                part = part * np.where(part < 0, slope, slope > 0.5)
            constant += part @ layer.offset
            C = C + part @ layer.matrix
        return C, constant

    def fold(self, slope: Array, intercept: Array) -> Folded:
        """The prediction with each head unit replaced by slope·z + intercept, case by case."""
        circuit, head = self.circuit, self.head
        size = len(circuit.output)
        on_u, alone = head.weight * slope, head.weight * (slope * head.base + intercept)
        linear = circuit.output + np.bincount(head.shared, on_u[0], size)
        linear[: circuit.n] += head.per_owner(alone[1] - alone[0], circuit.n)
        switched = on_u[1] != on_u[0]
        owners, row = np.unique(head.owner[switched], return_inverse=True)
        entries = (on_u[1] - on_u[0])[switched], (row, head.shared[switched])
        products = sparse.csr_array(entries, (len(owners), size))
        low, high = self.extremes(products, np.arange(len(owners)))
        return Folded(circuit.constant + alone[0].sum(), linear, owners, products, low, high)

    def underestimate(self, point: Array) -> tuple[Array, float]:
        """(slope, constant) of a linear ℓ(x) ≤ φ_G(x) on the region.

        Units of positive weight give their tangent at mid-range, the others their chord. A product
        obeys x·t ≥ low·x and x·t ≥ t − high·(1 − x); take the one that is exact at `point`.
        """
        head = self.head
        slope, intercept = chord(self.head_low, self.head_high)
        convex = self.head_open & (head.weight > 0)
        folded = self.fold(np.where(convex, slope > 0.5, slope), np.where(convex, 0.0, intercept))
        raised = point[folded.owners] > 0.5
        linear = folded.linear + folded.products.T @ raised.astype(float)
        linear[folded.owners] += np.where(raised, folded.high, folded.low)
        on_x, constant = self.substitute(linear[None])
        return on_x[0], float(folded.constant - folded.high @ raised + constant[0])
