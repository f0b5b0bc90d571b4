"""Put the network into your own PuLP model: the fewest blocks that hold the follower to 300."""

from pathlib import Path

import cbcbox
import graph4bilo
import pulp

problem = graph4bilo.read(Path(__file__).parent / "instances" / "knapsack.ki")
own = pulp.LpProblem("fewest_blocks", pulp.LpMinimize)
block = [own.add_variable(f"block{i}", cat="Binary") for i in range(len(problem.x))]
predicted_profit = graph4bilo.add_network(own, block, problem)

own += pulp.lpSum(block)
own += predicted_profit <= 300
own.solve(pulp.COIN_CMD(path=cbcbox.cbc_bin_path(), msg=False))
print("block items", [i for i, variable in enumerate(block) if variable.value() > 0.5])
print(f"predicted profit {predicted_profit.value():.0f}")
