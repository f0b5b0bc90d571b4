"""One seed, one problem, one verdict."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from lib import InputError, evaluate, solve

from . import problems, reference, twins

KINDS = 3 * problems.KINDS + twins.KINDS[:2] + 3 * problems.KINDS + twins.KINDS[2:]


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
    return Verdict(kind.__name__, result.status, fault or result.message)


def against_enumeration(kind, seed, options):
    model = kind(rng := np.random.default_rng([11, seed]))
    result = solve(model.problem(rescaled=rng.random() < 0.25), **options)
    return result, reference.false_claim(model, reference.true_costs(model), result)


def against_twin(kind, seed, options):
    decimal, whole = (kind(np.random.default_rng([11, seed]), unit) for unit in (100, 1))
    result, at_decision = solve(decimal, **options), None
    if result.x is not None:
        with suppress(InputError):
            at_decision = evaluate(whole, result.x).objective
    return result, twins.false_claim(result, solve(whole, method="exact"), at_decision)
