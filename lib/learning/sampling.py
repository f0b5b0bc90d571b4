"""The default preset's decisions: noisy draws around a good one, and then a short search."""

from collections.abc import Iterable, Iterator
from itertools import cycle, islice

import numpy as np

from ..bilevel.estimates import Scorer
from ..bilevel.leader import greedy_decisions
from ..bilevel.solve import Solve
from ..core.arrays import Array, ratio
from ..core.problem import Reply
from ..embed.surrogate import Surrogate, surrogate_of
from ..gnn.model import Model
from ..gnn.settings import Settings
from ..local.moves import dual_scorer, ranked_moves, strides_for

DRAWS, MOVES = 8, 6  # so a group of 32 decisions has its draws, and moves from four anchors
MOVE_LENGTHS = (2, 2, 3, 4)  # the most steps in a move; a swap is the commonest
# Noise on the scores: log-uniform, and relative to a typical score.
FIRST_NOISE = (0.05, 3.0)  # around the LP's duals, which may be far off
WIDE_NOISE, NARROW_NOISE = (0.03, 0.7), (0.02, 0.3)  # around a trained network's choice


def guided_decisions(
    solve: Solve,
    settings: Settings,
    model: Model | None,
    rng: np.random.Generator,
    replies: list[Reply | None],
    anchors: dict[int, Reply],
) -> Iterator[Iterable[Array | None]]:
    """The caller adds each decision's reply to `replies`. This adds to `anchors`."""
    surrogate = None if model is None else surrogate_of(model, solve.follower, solve.deadline)
    yield from greedy_decisions(solve, noisy_scores(solve, settings, surrogate, rng))
    score = surrogate.score if surrogate else dual_scorer(solve.follower)
    while len(replies) < settings.decisions and any(replies):
        i, anchor = next_anchor(replies, anchors)
        anchors[i] = anchor
        yield from ([x] for x in sample_moves(solve, anchor, score, rng))


def noisy_scores(
    solve: Solve, settings: Settings, surrogate: Surrogate | None, rng: np.random.Generator
) -> Array:
    """A row of scores for each draw, around the network's choice or else the LP's duals."""
    problem, deadline = solve.problem, solve.deadline
    shape = min(settings.decisions, DRAWS), len(problem.x)
    span = np.maximum(problem.x.upper - problem.x.lower, problem.x.integer)
    scores, noise = None, NARROW_NOISE if settings.narrow else WIDE_NOISE
    if surrogate is not None:
        domain = surrogate.first_domain()
        if (start := domain.nearest_zero(deadline)) is not None:
            scores = surrogate.descend(domain, start, deadline).scores
    if scores is None:
        scores, noise = -solve.follower.relaxation.root(deadline).damage, FIRST_NOISE
    size = np.abs(scores * span)
    typical = np.median(size[size > 0]) if size.any() else 1.0
    level = np.exp(rng.uniform(np.log(noise[0]), np.log(noise[1]), (shape[0], 1)))
    if surrogate is not None:
        level[0] = 0  # the network's own choice
    spread = ratio(np.minimum(size, typical) + 0.3 * typical, span)
    return np.asarray(scores + level * spread * rng.standard_normal(shape))


def sample_moves(
    solve: Solve, anchor: Reply, score: Scorer, rng: np.random.Generator
) -> Iterator[Array]:
    """Moves from an anchor, at ranks that are drawn log-uniformly."""
    problem, estimate = solve.problem, score(anchor, (), solve.deadline)
    strides = rng.permutation(strides_for(problem))[:2]
    rankings = (ranked_moves(solve.structure, anchor.x, estimate, stride) for stride in strides)
    for moves in islice(cycle(rankings), MOVES):
        x, short = anchor.x, np.flatnonzero(moves.taken.sum(axis=1) <= rng.choice(MOVE_LENGTHS))
        choices = short if len(short) else np.arange(len(moves))
        ranks = (len(choices) + 1) ** rng.random(5 * bool(len(choices)))  # to avoid a repeat
        for x in map(problem.x.snap, moves.decisions(choices[ranks.astype(int) - 1])):
            if not solve.has_tried(x):
                break
        yield x


def next_anchor(replies: list[Reply | None], anchors: dict[int, Reply]) -> tuple[int, Reply]:
    """The first draw, where a solve would begin; after that, the best reply not yet used."""
    found = [(i, reply) for i, reply in enumerate(replies) if reply]
    used = set(map(id, anchors.values()))
    return min(found, key=lambda pair: (id(pair[1]) in used, pair[1].cost)) if used else found[0]
