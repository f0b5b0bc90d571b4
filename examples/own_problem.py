"""Your own bilevel problem in PuLP: train on small instances, then solve a larger one.

An agency pays grants out of a budget. A firm then picks the projects that earn it most within its
capital, and a grant halves a project's cost to the firm. The agency wants jobs.
"""

import graph4bilo
import numpy as np
import pulp


def grant_problem(n, seed):
    rng = np.random.default_rng(seed)
    jobs, profit, cost = rng.integers(10, 101, (3, n)).tolist()
    model = pulp.LpProblem("grants", pulp.LpMaximize)
    grant = [model.add_variable(f"grant{i}", cat="Binary") for i in range(n)]
    unaided = [model.add_variable(f"unaided{i}", cat="Binary") for i in range(n)]
    aided = [model.add_variable(f"aided{i}", cat="Binary") for i in range(n)]
    built = [unaided[i] + aided[i] for i in range(n)]
    model += pulp.lpDot(jobs, built)
    model += pulp.lpDot(cost, grant) <= sum(cost) // 4, "budget"

    spent = pulp.lpDot(cost, unaided) + 0.5 * pulp.lpDot(cost, aided)
    firm_rows = {"capital": spent <= sum(cost) // 4}
    for i in range(n):
        firm_rows[f"once{i}"] = built[i] <= 1
        firm_rows[f"offered{i}"] = aided[i] <= grant[i]
    for name, row in firm_rows.items():
        model += row, name
    return graph4bilo.from_pulp(
        model, unaided + aided, firm_rows, pulp.lpDot(profit, built), follower_maximises=True
    )


if __name__ == "__main__":  # worker processes import this file
    small = [grant_problem(12, seed) for seed in range(16)]
    model = graph4bilo.train(small, groups=16, jobs=2)  # the default of 150 is better
    result = graph4bilo.solve(grant_problem(40, seed=100), model, refine=50)
    print(f"{result.status}: {result.objective:g} jobs ({result.network_objective:g} unrefined)")
    print("pay", *(name for name in result.x_names if result[name]))
