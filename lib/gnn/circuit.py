"""A network on one instance, as an explicit piecewise-linear function of the decision.

The variables v are x, then each layer's outputs. The prediction is

    constant + output·v + Σ_j weight_j·ReLU(base[x_owner(j), j] + v[shared_j]),

where the sum, the head, holds the broadcast units that see at most one binary directly.
"""

from dataclasses import dataclass, field

import numpy as np

from ..core.arrays import Array, Sparse
from ..core.problem import Variables


@dataclass(frozen=True)
class Layer:
    """z = matrix·v[:start] + offset; then v[span] is ReLU(z), or z itself."""

    matrix: Sparse
    offset: Array
    relu: bool

    @property
    def start(self) -> int:
        return int(self.matrix.shape[1])

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + len(self.offset))


@dataclass(frozen=True)
class Head:
    owner: Array = field(default_factory=lambda: np.zeros(0, int))  # -1: both bases are equal
    base: Array = field(default_factory=lambda: np.zeros((2, 0)))
    shared: Array = field(default_factory=lambda: np.zeros(0, int))
    weight: Array = field(default_factory=lambda: np.zeros(0))

    def within(self, box: Variables) -> Head:
        """The same units, with each owner that the box fixes folded into the base."""
        fixed = (box.lower == box.upper)[self.owner]
        base = np.where(fixed, np.where(box.lower[self.owner] > 0, *self.base[::-1]), self.base)
        return Head(np.where(fixed, -1, self.owner), base, self.shared, self.weight)

    def per_owner(self, values: Array, n: int) -> Array:
        return np.bincount(self.owner + 1, values, n + 1)[1:]


@dataclass(frozen=True)
class Circuit:
    n: int
    layers: list[Layer]
    head: Head
    output: Array
    constant: float

    def values(self, x: Array) -> Array:
        v = np.zeros(len(self.output))
        v[: self.n] = x
        for layer in self.layers:
            z = layer.matrix @ v[: layer.start] + layer.offset
            v[layer.span] = np.maximum(z, 0) if layer.relu else z
        return v

    def linearise(self, x: Array) -> tuple[float, Array]:
        """The prediction at x, and each variable's score: the effect of raising it from 0 to 1.

        That effect is exact through the units that see only this variable, and first-order
        through the rest.
        """
        v, head = self.values(x), self.head
        cases = head.weight * np.maximum(head.base + v[head.shared], 0)  # (2, units)
        terms = np.where(x[head.owner] > 0.5, cases[1], cases[0])
        gradient = self.output + np.bincount(head.shared, head.weight * (terms != 0), len(v))
        for layer in reversed(self.layers):
            passed = gradient[layer.span] * (v[layer.span] > 0 if layer.relu else 1)
            gradient[: layer.start] += passed @ layer.matrix
        prediction = self.constant + self.output @ v + terms.sum()
        return float(prediction), gradient[: self.n] + head.per_owner(cases[1] - cases[0], self.n)
