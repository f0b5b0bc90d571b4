"""Tabu search for a heavy independent set, from several starts at once. It proves nothing.

A move adds one vertex and drops its neighbours, which may not return for some steps.
"""

import numpy as np

from ..core.arrays import Array, Sparse

TENURE = 3, 25  # steps for which a dropped vertex stays out: long enough to leave a local optimum


def heavy_independent_set(
    adjacency: Sparse, weight: Array, starts: Array, steps: int, rng: np.random.Generator
) -> Array:
    """`starts` has an independent set in each row; as many more are drawn at random.

    No vertex of weight ≤ 0 is taken.
    """
    drawn = rng.random(starts.shape) < 1 / (1 + np.diff(adjacency.indptr))
    starts = np.vstack([starts, drawn & (drawn @ adjacency == 0)])
    weight = weight.astype(np.float32)[:, None]
    taken = np.ascontiguousarray(starts.T * (weight > 0), np.float32)
    free_at = np.where(weight > 0, 0, steps) + np.zeros(taken.shape, np.int32)
    searches, best, most = np.arange(len(starts)), taken[:, 0], -np.inf
    for step, tenure in enumerate(rng.integers(*TENURE, (steps, len(starts)), np.int32)):
        held = taken * weight
        if (values := held.sum(axis=0)).max() > most:
            best, most = taken[:, values.argmax()].copy(), values.max()
        gain = np.where((free_at > step) | (taken > 0), -np.inf, weight - adjacency @ held)
        chosen, added = gain.argmax(axis=0), np.zeros_like(taken)
        added[chosen, searches] = gain[chosen, searches] > -np.inf
        dropped = taken * (adjacency @ added)
        taken += added - dropped
        free_at = np.where(dropped, step + tenure, free_at)
    return best.astype(float)
