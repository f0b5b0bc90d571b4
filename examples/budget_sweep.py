"""How the answer moves with the budget. Each solve starts from the one before."""

import sys

import graph4bilo
import numpy as np
from matplotlib.figure import Figure

profit, weight, cost = np.random.default_rng(0).integers(1, 101, (3, 40))
problem = graph4bilo.from_interdiction(profit, weight, 600, cost, budget=0)

budgets, results, result = range(1000, -1, -100), [], None
for budget in budgets:  # downwards, as a bound then holds for the next budget too
    result = graph4bilo.solve(problem.with_limit("budget", budget), start=result)
    results.append(result)
    print(budget, result.status, result.objective)

figure = Figure(layout="constrained")
axis = figure.subplots()
axis.plot(budgets, [each.objective for each in results], "o-", label="best decision")
axis.plot(budgets, [each.bound for each in results], "k:", label="proved bound")
axis.set(xlabel="the leader's budget", ylabel="the follower's profit")
axis.legend()
figure.savefig(path := sys.argv[1] if sys.argv[1:] else "budget_sweep.png")
print("Wrote", path)
