"""Stage 1: take instances, sample leader decisions, and label each with an exact follower solve.

    python gen_data.py                                   knapsack interdiction
    python gen_data.py --preset paper                    the published protocol
    python gen_data.py --family multiknapsack --sizes 20 30
    python gen_data.py --instances my_problems/          your own .ki or MPS + AUX files
    python gen_data.py --shard $SLURM_ARRAY_TASK_ID/16   one part of a job array

Labels that an earlier or interrupted run has made are used again.
"""

from lib import cli

if __name__ == "__main__":
    cli.begin()  # before the slow imports

from collections.abc import Iterable, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from functools import partial
from itertools import chain

import numpy as np

from lib.bilevel.follower import Follower
from lib.bilevel.leader import greedy_decisions
from lib.bilevel.solve import Solve
from lib.bilevel.structure import Structure
from lib.core.arrays import Array, ratio
from lib.core.errors import OutOfTime, SolverError
from lib.core.parallel import ordered_map, progress_bar
from lib.core.problem import Bilevel, Reply
from lib.core.tolerances import with_rounding
from lib.gnn.model import Model
from lib.gnn.settings import Settings
from lib.learning.dataset import TEST, TRAIN, VALIDATION, Dataset, Group, Job
from lib.learning.instances import generate
from lib.learning.ledger import Ledger
lazy from lib.commands.gen_data import run_command

# The published method does not use this.
lazy from lib.learning.sampling import guided_decisions

SPLIT_PATTERN = [TRAIN, VALIDATION, TEST] + [TRAIN] * 7


def plan(
    settings: Settings, seed: int, given: Sequence[Bilevel] = (), part: slice = slice(None)
) -> list[Job]:
    """Step 1, instances and split: each group gets an instance, and is split 80/10/10."""
    jobs, by_size = [], sorted(range(len(given)), key=lambda i: len(given[i].x))
    for index in range(settings.groups)[part]:
        if given:  # they take turns; under ten, none can be spared, so their groups are split
            turn, rank = divmod(index, len(given))
            instance, place = by_size[rank], rank if len(given) >= 10 else turn
            problem = given[instance]
        else:  # a fresh instance; the sizes take turns
            instance, (place, size) = index, divmod(index, len(settings.sizes))
            rng = np.random.default_rng([seed, 0, index])
            problem = generate(settings, settings.sizes[size], rng)
        jobs.append(Job(index, instance, SPLIT_PATTERN[place % 10], problem))
    return jobs


def published_scores(structure: Structure, rng: np.random.Generator) -> Array:
    """Step 2, a decision: block items drawn in proportion to (profit² / weight)^(1/τ).

    τ is uniform from 0 to 2, which gives good decisions and poor ones. The surrogate need not
    spend its budget, so half of the samples stop after 0 to K items. The paper leaves this open.
    """
    rows, q, budget = structure.problem.follower, structure.problem.q, structure.budget
    weight = abs(rows.on_y).T @ ~rows.has_x
    merit = abs(rows.on_x).T @ (abs(rows.on_y) @ ratio(q**2, weight))
    # With Gumbel noise, the top K are a draw without replacement.
    scores: Array = -(merit + 1e-9) * np.exp(rng.uniform(0, 2) * rng.gumbel(size=len(merit)))
    if rng.random() < 0.5:
        order = np.argsort(ratio(scores, budget.cost))
        affordable = np.cumsum(budget.cost[order]) <= with_rounding(budget.limit, len(order))
        scores[order[rng.integers(affordable.sum() + 1) :]] *= -1
    return scores


def label_group(settings: Settings, seed: int, round_: int, model: Model | None, job: Job) -> Group:
    """Step 3, exact labels: φ(x) = max { q·y : F·y + L·x ≤ rhs } for each decision, and g·y."""
    rng = np.random.default_rng([seed, 1 + round_, job.index])
    solve = Solve(job.problem, settings.label_seconds)
    replies: list[Reply | None] = []
    anchors: dict[int, Reply] = {}

    # Each decision comes with others to try in its place, should the follower have no reply.
    decisions: Iterable[Iterable[Array | None]]
    if settings.preset == "paper":
        draws = (published_scores(solve.structure, rng) for _ in range(settings.decisions))
        decisions = greedy_decisions(solve, draws)
    else:
        decisions = guided_decisions(solve, settings, model, rng, replies, anchors)
    with suppress(OutOfTime):  # a label that runs out of time ends its group, not the run
        for choices in decisions:
            reply = None
            with suppress(SolverError):
                reply = next(
                    filter(None, (solve.repair(x) for x in choices if x is not None)), None
                )
            replies.append(reply)
            solve.allow(settings.label_seconds)
    return Group.of(job, round_, settings.decisions, replies, anchors)


def label(ledger: Ledger, executor: Executor | None = None) -> Dataset:
    """Label the groups that the ledger lacks. The result is the same on any executor."""
    work = partial(label_group, ledger.settings, ledger.seed, ledger.round, ledger.model)
    quick = Follower(Structure(ledger.jobs[0].problem)).quick
    chunk = 25 if quick else min(len(ledger.jobs) // len(ledger.problems), 8)
    waves = (
        zip(jobs, ordered_map(work, jobs, executor, chunk), strict=True) for jobs in ledger.waves()
    )
    total, done = len(ledger.jobs), sum(map(ledger.has, ledger.jobs))
    try:
        for job, group in progress_bar(chain.from_iterable(waves), "labelling", total, done):
            ledger[job] = group
    except BaseException:
        ledger.save()
        raise
    return Dataset(
        ledger.settings, ledger.seed, ledger.problems, [ledger[job] for job in ledger.jobs]
    )


def make_dataset(
    settings: Settings, seed: int, given: Sequence[Bilevel] = (), executor: Executor | None = None
) -> Dataset:
    """The whole stage, without its files."""
    return label(Ledger(plan(settings, seed, given), settings, seed), executor)


def main() -> int:
    return run_command(__doc__)


if __name__ == "__main__":
    cli.run(main)
