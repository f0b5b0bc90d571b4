"""Choose the leader decisions that get labelled."""

import numpy as np

from ..bilevel.prices import relaxation_prices
from ..core.problem import Array, Bilevel
from ..embed.surrogate import surrogate_of
from ..gnn.features import ratio
from ..gnn.model import Model, graph_of
from ..gnn.settings import Settings

FIRST_NOISE = (0.05, 3.0)  # log-uniform, relative to a typical score
WIDE_NOISE, NARROW_NOISE = (0.03, 0.7), (0.02, 0.3)


def sample_scores(
    problem: Bilevel,
    settings: Settings,
    model: Model | None,
    rng: np.random.Generator,
    deadline: float,
) -> Array:
    """One score vector a decision, (S, n); the leader's best choice on each is the sample."""
    shape = settings.decisions, len(problem.x)
    span = np.maximum(problem.x.upper - problem.x.lower, problem.x.integer)
    if settings.preset == "paper":
        # With Gumbel noise, the top K are a draw without replacement in proportion to the ratio.
        rows = problem.follower
        weight = abs(rows.on_y).T @ ~rows.has_x
        merit = abs(rows.on_x).T @ (abs(rows.on_y) @ ratio(abs(problem.q), weight))
        return np.asarray(-(merit + 1e-9) * np.exp(rng.gumbel(size=shape)))
    scores, noise = None, NARROW_NOISE if settings.narrow else WIDE_NOISE
    if model is not None:
        surrogate = surrogate_of(problem, model, graph_of(problem, settings, deadline), deadline)
        domain = surrogate.first_domain()
        if (start := domain.nearest_zero(deadline)) is not None:
            scores = surrogate.descend(domain, start, deadline).scores
    if scores is None:
        scores, noise = -relaxation_prices(problem, deadline).harm, FIRST_NOISE
    size = np.abs(scores * span)
    typical = np.median(size[size > 0]) if size.any() else 1.0
    level = np.exp(rng.uniform(np.log(noise[0]), np.log(noise[1]), (shape[0], 1)))
    if model is not None:
        level[0] = 0  # the network's own choice
    spread = ratio(np.minimum(size, typical) + 0.3 * typical, span)
    return np.asarray(scores + level * spread * rng.standard_normal(shape))
