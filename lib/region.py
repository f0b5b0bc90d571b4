"""A polytope that holds every decision worth considering, and quick linear bounds over it."""

from dataclasses import dataclass, replace

import numpy as np

from .problem import Array, Variables, with_rounding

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
        room = max(with_rounding(self.limit) - self.cost @ self.box.lower, 0.0)
        ratio = C / np.where(cost > 0, cost, np.inf)
        order, rows = np.argsort(ratio, axis=1), np.arange(len(C))
        fitting = (np.cumsum(cost[order], axis=1) <= room).sum(axis=1)
        split = order[rows, np.minimum(fitting, len(free) - 1)]
        price = np.maximum(-ratio[rows, split], 0) * (fitting < len(free))
        reduced = C + np.outer(price, cost)
        point = (reduced < 0).astype(float)
        binding = price > 0
        point[rows[binding], split[binding]] = 0
        share = (room - point[binding] @ cost) / cost[split[binding]]
        point[rows[binding], split[binding]] = np.clip(share, 0, 1)
        return np.minimum(reduced, 0).sum(axis=1) - price * room, point, reduced

    def cut(self, slope: Array, ceiling: float) -> "Region | None":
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
