"""Knapsack interdiction from arrays: the proved optimum beside the network's own decision."""

import graph4bilo
import numpy as np

rng = np.random.default_rng(0)
profit, weight, cost = rng.integers(1, 101, (3, 60))
problem = graph4bilo.from_interdiction(profit, weight, capacity=700, cost=cost, budget=600)

result = graph4bilo.solve(problem)
print(f"{result.status} {result.objective:g}; the network alone {result.network_objective:g}")
print("block", *(name for name in result.x_names if result[name]))
