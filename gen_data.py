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

import argparse
import re
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, cycle, islice
from pathlib import Path

import numpy as np

from lib.bilevel.bounds import bounded
from lib.bilevel.interdiction import follower_of
from lib.bilevel.leader import Domain
from lib.bilevel.prices import relaxation_prices
from lib.bilevel.state import State
from lib.core.errors import InputError, OutOfTime, SolverError
from lib.core.parallel import ordered_map, progress_bar, workers
from lib.core.problem import Array, Bilevel, Reply, with_rounding
from lib.embed.surrogate import Guide
from lib.files import store
from lib.files.instances import blaming, find_instances, read
from lib.gnn.features import ratio
from lib.gnn.graph import check_coupling
from lib.gnn.model import Model
from lib.gnn.settings import PRESETS, Settings
from lib.learning.dataset import (
    TEST,
    TRAIN,
    VALIDATION,
    Dataset,
    Group,
    Job,
    fingerprint,
    load_dataset,
)
from lib.learning.families import FAMILIES, generate, preset_for
from lib.learning.ledger import Ledger
from lib.local.moves import Scorer, price_scorer, ranked_moves, strides_for

MAX_GROUPS = 1_000_000
MAX_GENERATED_VARIABLES = 20_000_000  # leader variables, summed over one run's instances
SPLIT_PATTERN = [TRAIN, VALIDATION, TEST] + [TRAIN] * 7
FIRST_NOISE = (0.05, 3.0)  # log-uniform, relative to a typical score
DRAWS, MOVES = 8, 6  # a group's decisions: the draws, then so many moves from each anchor
MOVE_LENGTHS = (2, 2, 3, 4)
WIDE_NOISE, NARROW_NOISE = (0.03, 0.7), (0.02, 0.3)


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


def published_scores(problem: Bilevel, rng: np.random.Generator) -> Array:
    """Step 2 of the paper preset: block items drawn in proportion to (profit² / weight)^(1/τ).

    τ is uniform from 0 to 2, which gives good decisions and poor ones. The surrogate need not
    spend its budget, so half of the samples stop after 0 to K items.
    """
    rows, budget = problem.follower, problem.budget
    weight = abs(rows.on_y).T @ ~rows.has_x
    merit = abs(rows.on_x).T @ (abs(rows.on_y) @ ratio(problem.q**2, weight))
    # With Gumbel noise, the top K are a draw without replacement.
    scores: Array = -(merit + 1e-9) * np.exp(rng.uniform(0, 2) * rng.gumbel(size=len(merit)))
    if rng.random() < 0.5:
        order = np.argsort(ratio(scores, budget.cost))
        affordable = (
            np.cumsum(budget.cost[order]) <= with_rounding(budget.limit, len(order))
        ).sum()
        scores[order[rng.integers(affordable + 1) :]] *= -1
    return scores


def sample_scores(
    problem: Bilevel,
    settings: Settings,
    guide: Guide | None,
    rng: np.random.Generator,
    deadline: float,
) -> Array:
    """Step 2, decisions: noisy scores (S, n), around the prices' or else the network's choice."""
    shape = min(settings.decisions, DRAWS), len(problem.x)
    span = np.maximum(problem.x.upper - problem.x.lower, problem.x.integer)
    if settings.preset == "paper":
        return np.array([published_scores(problem, rng) for _ in range(shape[0])])
    scores, noise = None, NARROW_NOISE if settings.narrow else WIDE_NOISE
    if guide is not None:
        surrogate, domain = guide.surrogate, guide.surrogate.first_domain()
        if (start := domain.nearest_zero(deadline)) is not None:
            scores = surrogate.descend(domain, start, deadline).scores
    if scores is None:
        scores, noise = -relaxation_prices(problem, deadline).harm, FIRST_NOISE
    size = np.abs(scores * span)
    typical = np.median(size[size > 0]) if size.any() else 1.0
    level = np.exp(rng.uniform(np.log(noise[0]), np.log(noise[1]), (shape[0], 1)))
    if guide is not None:
        level[0] = 0  # the network's own choice
    spread = ratio(np.minimum(size, typical) + 0.3 * typical, span)
    return np.asarray(scores + level * spread * rng.standard_normal(shape))


def sample_moves(
    state: State, anchor: Reply, score: Scorer, rng: np.random.Generator
) -> Iterator[Array]:
    """Step 2, further decisions: moves from an anchor, at ranks that are drawn log-uniformly."""
    problem, estimate = state.problem, score(anchor, state.deadline)
    strides = rng.permutation(strides_for(problem))[:2]
    rankings = (ranked_moves(problem, anchor.x, estimate, stride) for stride in strides)
    for moves in islice(cycle(rankings), MOVES):
        x, short = anchor.x, np.flatnonzero(moves.taken.sum(axis=1) <= rng.choice(MOVE_LENGTHS))
        choices = short if len(short) else np.arange(len(moves))
        ranks = (len(choices) + 1) ** rng.random(5 * bool(len(choices)))  # to avoid a repeat
        for x in map(problem.x.snap, moves.decisions(choices[ranks.astype(int) - 1])):
            if not state.has_tried(x):
                break
        yield x


def next_anchor(replies: list[Reply | None], anchors: dict[int, Reply]) -> tuple[int, Reply]:
    """The first draw, where a solve would begin; after that, the best reply not yet used."""
    found = [(i, reply) for i, reply in enumerate(replies) if reply]
    used = set(map(id, anchors.values()))
    return min(found, key=lambda pair: (id(pair[1]) in used, pair[1].cost)) if used else found[0]


def label_group(settings: Settings, seed: int, round_: int, model: Model | None, job: Job) -> Group:
    """Step 3, exact labels: φ(x) and g·y for each draw, and then along a short search."""
    problem, rng = job.problem, np.random.default_rng([seed, 1 + round_, job.index])
    state, replies, anchors = State(problem), list[Reply | None](), dict[int, Reply]()
    # The follower's rows make the choice slower, so they are added only where it has no reply.
    domains = [Domain(problem, False), Domain(problem, True)][problem.coupled :]

    def add_label(decisions: Iterable[Array | None]) -> None:
        """For the first of these that has a reply."""
        reply = None
        with suppress(SolverError):
            reply = next(filter(None, (state.repair(x) for x in decisions if x is not None)), None)
        replies.append(reply)
        state.allow(settings.label_seconds)

    state.allow(settings.label_seconds)
    with suppress(OutOfTime):  # a label that runs out of time ends its group, not the run
        guide = None if model is None else Guide(problem, model, state.deadline)
        for scores in sample_scores(problem, settings, guide, rng, state.deadline):
            add_label(domain.greedy(scores, state.deadline) for domain in domains)
        score = guide.score if guide else price_scorer(problem)
        while len(replies) < settings.decisions and any(replies):
            i, anchor = next_anchor(replies, anchors)
            anchors[i] = anchor
            for x in sample_moves(state, anchor, score, rng):
                add_label([x])
    return Group.of(job, round_, settings.decisions, replies, anchors)


def label(ledger: Ledger, executor: Executor | None = None) -> Dataset:
    """Label the groups that the ledger lacks. The result is the same on any executor."""
    work = partial(label_group, ledger.settings, ledger.seed, ledger.round, ledger.model)
    quick = follower_of(ledger.jobs[0].problem).quick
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


def shard(text: str) -> tuple[int, int]:
    """I may count from 0 or from 1: shard N/N is shard 0/N."""
    match = re.fullmatch(r"(\d+)/([1-9]\d*)", text)
    if match is None or int(match[1]) > int(match[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not I/N with 0 <= I <= N")
    return int(match[1]) % int(match[2]), int(match[2])


def parse_arguments() -> argparse.Namespace:
    parser = cli.Parser("gen_data", __doc__)
    add = parser.add_argument
    add("--preset", choices=PRESETS, default="default", help="ours, or the published protocol")
    add("--family", choices=FAMILIES, help="instances to generate (default: knapsack)")
    add("--sizes", type=cli.whole(1), nargs="+", metavar="N", help="items, or the grid's side")
    add("--instances", nargs="+", metavar="PATH", help="learn from these files or folders")
    parser.add_aux()
    add("--groups", type=cli.whole(1, MAX_GROUPS), help="groups of decisions to label, in all")
    parser.add_time_limit("seconds a label (default: %(default)g)", Settings.label_seconds)
    add("--out", type=Path, metavar="FILE", help=f"default: {cli.DATA}")
    add("--shard", type=shard, default=(0, 1), metavar="I/N", help="do every N-th group only")
    parser.add_seed()
    parser.add_jobs()
    args = parser.parse_args()
    if args.instances and (args.family or args.sizes):
        parser.error("--instances cannot be combined with --family or --sizes")
    return args


def read_instances(paths: list[str], aux: str | None) -> list[Bilevel]:
    problems = []
    for path in paths:
        try:
            problem = read(path, aux)
            with blaming(path):
                problem = bounded(problem)
                check_coupling(problem)
            problems.append(problem)
        except InputError as error:
            cli.say(f"error: {error}")
    return problems


def main() -> int:
    args = parse_arguments()
    part, parts = args.shard
    out: Path = args.out or (store.beside(cli.DATA, f"shard{part}") if parts > 1 else cli.DATA)
    store.check_destination(out, "dataset")
    family = "files" if args.instances else args.family or "knapsack"
    settings = preset_for(args.preset, family, tuple(dict.fromkeys(args.sizes or ())))

    paths = find_instances(args.instances or [])
    problems = read_instances(paths, args.aux)
    if paths and not problems:
        return 2
    groups = args.groups or max(settings.groups, len(problems))
    settings = replace(settings, groups=groups, label_seconds=args.time_limit)
    if not (count := len(range(part, settings.groups, parts))):
        raise InputError(f"there are only {settings.groups} groups for {parts} shards")
    if not problems:
        variables = np.mean([float(n) ** FAMILIES[family].power for n in settings.sizes])
        if variables * count > MAX_GENERATED_VARIABLES:
            raise InputError(
                f"over {MAX_GENERATED_VARIABLES:,} leader variables in all; "
                "lower --sizes or --groups, or use --shard"
            )

    jobs = plan(settings, args.seed, problems, slice(part, None, parts))
    ledger, replaceable = Ledger(jobs, settings, args.seed, out=out), False
    with suppress(InputError):  # there is no earlier dataset, or this release cannot read it
        replaceable = ledger.adopt(load_dataset([out]))
    if known := sum(map(ledger.has, jobs)):
        cli.say(f"Using {known:,} groups that were labelled earlier.")
    with workers(args.jobs) as executor:
        data = label(ledger, executor)
    labels = sum(group.labels for group in data.groups)
    advice = f"no optimal reply was found within {settings.label_seconds:g} s (see --time-limit)"
    if not labels:
        raise InputError(f"no decision has a label: {advice}")
    if not replaceable:
        store.set_aside(out)
    data.save(out, fingerprint(problems, settings, args.seed, parts) if parts > 1 else "")
    ledger.close()

    if missing := count * settings.decisions - labels:
        cli.say(f"{missing:,} decisions have no label: {advice}.")
    print(f"Wrote {out}: {labels:,} labelled decisions in {count:,} groups.")
    if parts > 1:
        print(f"Next, once all {parts} shards are done: {cli.command('train', '--data')} SHARD ...")
    else:
        print("Next:", cli.command("train", *(() if out == cli.DATA else ("--data", out))))
    return 0 if len(problems) == len(paths) else 2


if __name__ == "__main__":
    cli.run(main)
