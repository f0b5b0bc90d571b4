"""One seed, one problem, one verdict."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from lib import InputError, evaluate, solve

from . import problems, reference, several, twins

COMMON = 2 * problems.KINDS + 2 * several.KINDS
KINDS = 2 * COMMON + twins.KINDS


@dataclass(frozen=True)
class Verdict:
    kind: str
    status: str
    fault: str | None  # a false claim, or an error in the solve or in one of its steps


def trial(seed, **options):
    kind = KINDS[seed % len(KINDS)]
    compare = against_twin if kind in twins.KINDS else against_enumeration
    try:
        result, fault = compare(kind, seed, options)
    except Exception as error:
        return Verdict(kind.__name__, "error", repr(error))
    failure = None if result.status == "infeasible" else result.message  # else it gives the cause
    return Verdict(kind.__name__, result.status, fault or failure)


def against_enumeration(kind, seed, options):
    rng, pessimistic = np.random.default_rng([11, seed]), kind is several.ties
    if kind in several.KINDS:
        model, problem = kind(rng)
    else:
        model = kind(rng)
        problem = model.problem(rescaled=rng.random() < 0.25)
    result = solve(problem, ties="pessimistic" if pessimistic else "optimistic", **options)
    return result, reference.false_claim(model, reference.true_costs(model, pessimistic), result)


def against_twin(kind, seed, options):
    decimal, whole = (kind(np.random.default_rng([11, seed]), unit) for unit in (100, 1))
    result, at_decision = solve(decimal, **options), None
    if result.x is not None:
        with suppress(InputError):
            at_decision = evaluate(whole, result.x).objective
    return result, twins.false_claim(result, solve(whole, method="exact"), at_decision)
