"""Train with your own follower oracle, on any concurrent.futures executor."""

from concurrent.futures import ThreadPoolExecutor

import graph4bilo
import numpy as np
from scipy.optimize import linear_sum_assignment


def matching_problem(n, seed):
    """The leader removes n edges; the follower then takes the best matching."""
    profit = np.random.default_rng(seed).integers(1, 101, n * n)
    ends = np.vstack([np.kron(np.eye(n), np.ones(n)), np.kron(np.ones(n), np.eye(n))])
    return graph4bilo.from_interdiction(profit, ends, capacity=1, cost=1, budget=n)


def best_matching(problem, x):
    n = round(len(x) ** 0.5)
    y = np.zeros((n, n))
    y[linear_sum_assignment((problem.q * (1 - x)).reshape(n, n), maximize=True)] = 1
    return y.ravel() * (1 - x)


with ThreadPoolExecutor(2) as executor:
    problems = [matching_problem(4, seed) for seed in range(10)]
    model = graph4bilo.train(problems, oracle=best_matching, groups=10, executor=executor)

problem = matching_problem(5, seed=100)
print("learned", int(graph4bilo.solve(problem, model, refine=30, oracle=best_matching).objective))
print("optimal", int(graph4bilo.solve(problem, method="exact", oracle=best_matching).objective))
