"""Learn on the instance at hand: ridge regression of an anchored network's last layer.

The prediction's linear term is s_0 = Σ_i ψ(t_i)·(h_i·W) = Φ·W, with Φ = Σ_i h_i ⊗ ψ(t_i). With r
for the errors of the trained weights on this solve's own replies, W changes by

    Δ = (ΦᵀΦ + ρ·I)⁻¹·Φᵀr.
"""

from collections.abc import Sequence

import numpy as np

from ..core.arrays import Array
from .anchored import JOINT, Response, hinges
from .network import Network

RIDGE = 10.0  # ρ; with less, a few replies overrule the training on families that it knows
NEAR = 6  # variables that may differ from the anchor: a little more than one move changes


class Refit:
    def __init__(self, network: Network) -> None:
        self.weights = network.W["effect.weight"][:, :: 1 + JOINT]  # a view of those of s_0
        self.trained = self.weights.copy()
        self.normal = RIDGE * np.eye(self.weights.size)
        self.moment = np.zeros(self.weights.size)

    def update(self, at: Response, decisions: Sequence[Array], changes: Sequence[float]) -> None:
        """`changes` are the true ones from the anchor to each decision, in units of prediction."""
        graph, rows, errors = at.graph, [], []
        for x, change in zip(decisions, changes, strict=True):
            if 0 < len(moved := np.flatnonzero(x != graph.origin)) <= NEAR:
                psi = hinges((x - graph.origin)[moved] / graph.span[moved])
                rows.append((at.h[moved].T @ psi).ravel())
                s = at.effects(moved, x[moved]).sum(axis=0)
                s[0] = rows[-1] @ self.trained.ravel()
                errors.append(change - at.change(s))
        if rows:
            Phi = np.array(rows)
            self.normal += Phi.T @ Phi
            self.moment += Phi.T @ np.array(errors)
            delta = np.linalg.solve(self.normal, self.moment)
            self.weights[...] = self.trained + delta.reshape(self.trained.shape)
