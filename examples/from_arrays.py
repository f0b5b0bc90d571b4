"""Knapsack interdiction from arrays: the shipped network beside the proved optimum."""

import graph4bilo
import numpy as np

rng = np.random.default_rng(0)
profit, weight, cost = rng.integers(1, 101, (3, 60))
problem = graph4bilo.from_interdiction(profit, weight, capacity=700, cost=cost, budget=600)

learned = graph4bilo.solve(problem)
proved = graph4bilo.solve(problem, method="exact")
print(f"network alone {learned.network_objective:g}, refined {learned.objective:g}")
print(f"{proved.status} {proved.objective:g}")
print("block items", np.flatnonzero(learned.x).tolist())
