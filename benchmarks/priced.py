"""Tolls and subsidies, written with `product` and `Follower` from their published tables."""

import json
from collections import defaultdict

import pulp

from lib import Follower, from_pulp, product


def tolls(data):
    """Set tolls on some arcs for the most revenue. Each trip takes a cheapest path."""
    model, arcs = pulp.LpProblem("tolls", pulp.LpMaximize), data["arcs"]
    toll = {k: model.add_variable(f"toll_{k}", 0) for k, arc in enumerate(arcs) if arc[3]}
    trips, revenue = [], []
    for t, (origin, goal, demand) in enumerate(data["trips"]):
        flow = [model.add_variable(f"flow_{t}_{k}", 0, 1) for k in range(len(arcs))]
        paid = pulp.lpSum(product(model, toll[k], flow[k]) for k in toll)
        leaving = defaultdict(list)
        for (tail, head, *_), used in zip(arcs, flow, strict=True):
            leaving[tail].append(used)
            leaving[head].append(-used)
        rows = [pulp.lpSum(out) == (v == origin) - (v == goal) for v, out in leaving.items()]
        trips.append(Follower(flow, rows, pulp.lpDot([arc[2] for arc in arcs], flow) + paid))
        revenue.append(demand * paid)
    model += pulp.lpSum(revenue)
    return from_pulp(model, followers=trips)


def subsidy(data):
    """A donor pays a share of each project's cost. The recipient then picks within its budget."""
    model, cost = pulp.LpProblem("subsidy", pulp.LpMaximize), data["cost"]
    share = [model.add_variable(f"share_{i}", 0, 1) for i in range(len(cost))]
    done = [model.add_variable(f"done_{i}", cat="Binary") for i in range(len(cost))]
    outside = model.add_variable("outside", 0, 1)
    model += pulp.lpDot(data["donor_worth"], done)
    model += pulp.lpDot(cost, share) <= data["donor_budget"]
    unaided = [y - product(model, x, y) for x, y in zip(share, done, strict=True)]
    spent = pulp.lpDot(cost, unaided) + data["outside_cost"] * outside
    worth = pulp.lpDot(data["worth"], done) + data["outside_worth"] * outside
    recipient = Follower([*done, outside], [spent <= data["budget"]], worth, maximises=True)
    return from_pulp(model, followers=[recipient])


def from_json(path):
    data = json.loads(path.read_text())
    return tolls(data) if "arcs" in data else subsidy(data)
