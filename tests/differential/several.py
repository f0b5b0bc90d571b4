"""Random problems with products, with several followers, and with many ties.

Those with products or several followers reach the product through PuLP, as a user's would.
"""

import numpy as np
import pulp

from lib import Follower, from_pulp, product

from .problems import Model, with_leader


def through_pulp(model, followers):
    """`followers` has the columns of each, without its products."""
    target = pulp.LpProblem("drawn", pulp.LpMinimize)
    columns, factors = {}, {w: (k, j) for w, k, j in model.products}
    for j, (lower, upper) in enumerate(zip(model.lower, model.upper, strict=True)):
        if j in factors:
            columns[j] = product(target, *(columns[factor] for factor in factors[j]))
        else:
            kind = "Integer" if model.integer[j] else "Continuous"
            columns[j] = target.add_variable(f"v{j:03}", lower, upper, kind)

    def total(terms):
        return pulp.lpSum(float(a) * columns[j] for j, a in terms)

    def constraints(rows):
        for row in rows:
            if row.low > -np.inf:
                yield total(row.terms.items()) >= float(row.low)
            if row.high < np.inf:
                yield total(row.terms.items()) <= float(row.high)

    target += total(enumerate(model.cost))
    for row in constraints(row for row in model.rows if not row.follower):
        target += row
    stated = []
    for own in followers:
        held = {*own, *(w for w, _, j in model.products if j in own)}
        rows = constraints(row for row in model.rows if row.follower and held & set(row.terms))
        sense = int(model.rng.choice([1, -1]))
        objective = total((j, sense * model.profit[j]) for j in sorted(held))
        stated.append(Follower([columns[j] for j in own], list(rows), objective, sense == 1))
    return from_pulp(target, followers=stated)


def with_followers(model: Model, count, digits):
    """Each has a few items that share rows, which x loosens or tightens. Returns their columns.

    With no `digits`, all numbers are small and whole, so that replies often tie.
    """
    rng, followers = model.rng, []

    def number(low, high):
        return model.number(low, high) if digits else int(rng.integers(low, high + 1))

    whole_share = rng.choice([0, 0.5, 1, 1])
    for _ in range(count):
        own = []
        for _ in range(rng.integers(2, 7)):
            upper, integer = int(rng.integers(1, 4)), rng.random() < whole_share
            own.append(model.column(0, upper, integer, number(-4, 4), number(-1, 3 + 6 * digits)))
        for _ in range(rng.integers(1, 4)):
            terms = {j: number(-1, 4) or 1 for j in own if rng.random() < 0.8} or {own[0]: 1}
            if rng.random() < 0.7:
                terms[int(rng.integers(model.linking))] = number(-3, 4) or 1
            model.row(terms, high=number(2, 9))
        followers.append(own)
    if rng.random() < 0.25:
        chosen = rng.choice(range(model.leader, len(model.lower)), 2, replace=False)
        model.row({int(j): number(1, 3) for j in chosen}, high=number(2, 9), follower=False)
    return followers


def several_followers(rng):
    model = with_leader(rng, binary=rng.random() < 0.5)
    followers = with_followers(model, rng.integers(2, 7), digits=rng.random() < 0.5)
    if rng.random() < 0.3:
        model.cost[model.leader :] = model.profit[model.leader :]
    return model, through_pulp(model, followers)


def products(rng):
    """Whole prices that one or several followers pay or, in their rows too, subsidies."""
    model = with_leader(rng, binary=rng.random() < 0.3)
    followers = with_followers(model, rng.integers(1, 4), digits=rng.random() < 0.5)
    in_rows, is_transfer = rng.random() < 0.5, rng.random() < 0.5
    own_rows = [row for row in model.rows if row.follower]
    for row in own_rows if rng.random() < 0.6 else ():
        row.terms = {j: a for j, a in row.terms.items() if j >= model.leader}
    for j in [j for own in followers for j in own if j == own[0] or rng.random() < 0.5]:
        paid = model.number(-3, 1)
        w = model.column(-np.inf, np.inf, False, paid if is_transfer else model.number(-3, 3), paid)
        model.products.append((w, int(rng.integers(model.linking)), j))
        for row in own_rows:
            if in_rows and j in row.terms:
                row.terms[w] = -row.terms[j] / 4
    return model, through_pulp(model, followers)


def ties(rng):
    model = with_leader(rng, binary=rng.random() < 0.5)
    with_followers(model, rng.integers(1, 3), digits=False)
    return model, model.problem(rescaled=False)


KINDS = several_followers, products, ties
