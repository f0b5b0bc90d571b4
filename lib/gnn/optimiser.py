"""The loss and AdamW."""

from dataclasses import dataclass

import numpy as np

from ..core.arrays import Array
from .settings import Settings

BETAS, EPSILON = (0.9, 0.999), 1e-8
LEAST_SPREAD = 0.05  # of a group's labels, so that equal ones get a finite weight


def huber(error: Array, delta: float, over_weight: float = 1.0) -> tuple[Array, Array]:
    """½e² up to |e| = δ, then δ·(|e| − ½δ), times `over_weight` where e > 0; and its slope."""
    slope = np.clip(error, -delta, delta)
    side = np.where(error > 0, over_weight, 1.0)
    return side * slope * (error - slope / 2), side * slope


def loss(prediction: Array, labels: Array, settings: Settings) -> tuple[float, Array]:
    """The mean loss over the (G, S) labels that are not NaN, and its gradient.

    Only differences between an instance's decisions move its optimum. So with `level_weight`,
    the loss is Huber(e − ē) + level_weight·Huber(ē), where ē is the group's mean error. An anchored
    network's errors count against the spread of their labels, so that no family drowns another.
    """
    known = ~np.isnan(labels)
    labels = np.where(known, labels, 0.0)

    def group_mean(values: Array) -> Array:
        count = np.maximum(known.sum(axis=1, keepdims=True), 1)
        return np.asarray(known * values.sum(axis=1, keepdims=True) / count)

    scale: Array | float = 1.0
    if settings.anchored:
        scale = group_mean(np.abs(labels - group_mean(labels))) + LEAST_SPREAD
    error = np.where(known, prediction - labels, 0.0) / scale
    if settings.level_weight is None:
        value, slope = huber(error, settings.huber, settings.over_weight)
    else:
        level = group_mean(error)
        value, slope = huber(error - level, settings.huber, settings.over_weight)
        level_value, level_slope = huber(level, settings.huber, settings.over_weight)
        value = value + settings.level_weight * level_value
        slope = slope - group_mean(slope) + settings.level_weight * level_slope
    count = max(int(known.sum()), 1)
    return float(value.sum() / count), (slope / scale / count).astype(prediction.dtype)


@dataclass
class AdamW:
    mean: Array
    variance: Array
    steps: int = 0

    def step(self, weights: Array, gradient: Array, rate: float, decay: float) -> None:
        """w ← (1 − rate·decay)·w − rate·m̂ / (√v̂ + ε), with bias-corrected moments m̂ and v̂."""
        self.steps += 1
        self.mean += (1 - BETAS[0]) * (gradient - self.mean)
        self.variance += (1 - BETAS[1]) * (gradient * gradient - self.variance)
        spread = np.sqrt(self.variance / (1 - BETAS[1] ** self.steps)) + EPSILON
        weights *= 1 - rate * decay
        weights -= rate / (1 - BETAS[0] ** self.steps) * self.mean / spread
        if self.steps % 100 == 0:  # dead units decay into subnormal floats, which are very slow
            for values, floor in ((weights, 1e-12), (self.mean, 1e-25), (self.variance, 1e-30)):
                values[np.abs(values) < floor] = 0
