"""Stage 3: embed the network in a MILP, solve it with CBC, repair the reply, and prove a gap.

    python embed_solve.py examples/instances/knapsack.ki
    python embed_solve.py my_problems/ --time-limit 60 --out solutions
    python embed_solve.py problem.mps --ties pessimistic --alternatives 3
    python embed_solve.py problem.mps --check problem.sol
    python embed_solve.py problem.mps --method gnn       the network and its moves alone
    python embed_solve.py --search full --refine 0       the network's own proved optimum
    python embed_solve.py --formulation plain --refine 0 as published

With no PATH, it solves fresh instances of the kind that the model was trained on.
"""

from lib import cli

if __name__ == "__main__":
    cli.begin()  # before the slow imports

import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from lib.bilevel.result import SurrogateReport
from lib.bilevel.solve import Solve
from lib.core import tolerances
from lib.core.arrays import Array
from lib.core.errors import OutOfTime, timed
from lib.core.problem import Reply
from lib.embed.big_m import embed_plain
from lib.embed.surrogate import Candidate, surrogate_of
from lib.gnn.graph import reported_unit
from lib.gnn.model import Model
from lib.solvers.cbc import cbc_options, solve_pulp
from lib.solvers.milp import Milp
lazy from lib.commands.embed_solve import run_command

# The published method uses none of these.
lazy from lib.embed.no_solution import conclude_empty, narrowed
lazy from lib.embed.reduced import embed_reduced
lazy from lib.embed.tighten import CORES, Tightening, core
lazy from lib.local.walk import walk

REPAIR_SHARE, REPAIR_SECONDS = 0.25, 10.0  # of the time, kept from CBC where the repair is slow


class NetworkSolve:
    """The network's decision on one instance. The methods below are its steps, in order.

    `plain` is the published embedding, and otherwise it is reduced. `full` searches all decisions,
    and otherwise a core of them. `solver` is a PuLP solver to use in place of CBC.
    """

    def __init__(self, solve: Solve, model: Model, plain: bool, full: bool, solver: Any) -> None:
        """1. The graph, and the network on it: φ_G(x), with all but x held constant."""
        self.solve, self.model, self.timings = solve, model, solve.notes.timings
        self.plain, self.full, self.solver = plain, full, solver
        seconds = solve.deadline - time.perf_counter()
        self.reserve = 0 if solve.follower.quick else min(REPAIR_SHARE * seconds, REPAIR_SECONDS)
        self.deadline = solve.deadline - self.reserve
        model.check_fit(solve.structure)
        with timed(self.timings, "graph"):
            self.surrogate = surrogate_of(model, solve.follower, solve.last_moment)
        self.network, self.domain = self.surrogate.network, self.surrogate.first_domain()
        self.box = solve.problem.x  # the decisions that are searched
        self.own: Reply | None = None  # to the network's latest decision that has a solution
        self.descent_seconds, self.walked = np.inf, False
        solve.notes.model = model.source

    def run(self, walk_steps: int = 0) -> None:
        while self.descend(walk_steps):
            x = self.decide()
            with timed(self.timings, "repair"):
                reply = self.repair(x, "network")
            if self.own or (domain := narrowed(self.domain, self.solve, reply)) is None:
                return
            self.domain, walk_steps = domain, 0
        conclude_empty(self.domain, self.solve)

    def descend(self, walk_steps: int = 0) -> bool:
        """2. A good decision by descent on φ_G, against which CBC is checked. False if none exists.

        This is our addition. An anchored network may walk on from there, on cheap replies. It is
        then shown the exact reply to its decision.
        """
        solve, surrogate, domain = self.solve, self.surrogate, self.domain
        with timed(self.timings, "descent"):
            if (start := domain.nearest_zero(solve.last_moment)) is None:
                return False
            until = min(
                time.perf_counter() + self.descent_seconds, solve.last_moment - self.reserve
            )
            self.incumbent = surrogate.descend(domain, start, until)
        if self.model.settings.anchored:
            self.anchor(self.incumbent.x, walk_steps)
        return True

    def anchor(self, start: Array, walk_steps: int) -> None:
        solve, x = self.solve, start
        if walk_steps and not solve.problem.products:
            with timed(self.timings, "walk"), suppress(OutOfTime):
                x, self.walked = walk(solve, self.surrogate.score, start, walk_steps), True
        with timed(self.timings, "anchor"):
            reply = self.repair(x, "anchor")
            if self.own is None:  # the cheap reply has misled
                reply = self.repair(start, "anchor")
            if reply is not None:
                self.network.move_to(reply, solve.last_moment)
            x = start if reply is None else reply.x
            self.incumbent = self.surrogate.evaluate(self.domain, x, solve.last_moment)

    def decide(self) -> Array:
        """3 and 4. The MILP's optimum or, if time runs out, the best decision so far."""
        size = 0, 0, 0
        try:
            with timed(self.timings, "embedding"):
                milp, x, prediction, binaries = self.embed() if self.plain else self.reduce()
            size = binaries, len(milp.low), int((milp.lower < milp.upper).sum())
            best, status, error = self.optimise(milp, x, prediction)
        except OutOfTime:
            best, status, error = self.incumbent, "time_limit", None
        if status == "optimal" and not self.box.covers(self.solve.problem.x):
            status = "core_optimal"
        unit = reported_unit(self.solve.structure, self.model.settings, self.network.graph)
        self.solve.notes.surrogate = SurrogateReport(status, best.prediction * unit, error, *size)
        return best.x

    def embed(self) -> tuple[Milp, Array, Array, int]:
        """3. The MILP, its columns for x and φ_G, and the number of its ReLU binaries.

        min f·x + g·y + λ·s   subject to the rows of both levels,  q·y ≥ φ_G(x) − s,  s ≥ 0,
        and for each ReLU  h ≥ z,  h ≥ 0,  h ≤ z − lo·(1 − δ),  h ≤ hi·δ,  δ binary.
        That objective is λ·max(φ_G, 0) at its best y and s. We add φ_G, to break the ties below 0.
        """
        if not self.full:
            self.box = core(self.solve.structure, self.incumbent, *CORES[0])
        milp, x, prediction = self.surrogate.published_model(self.domain)
        milp.lower[x], milp.upper[x] = self.box.lower, self.box.upper
        circuit = self.network.model.circuit(
            self.network.graph, self.box, self.deadline, reduce=False
        )
        return milp, x, prediction, embed_plain(milp, x, prediction, circuit, self.box)

    def reduce(self) -> tuple[Milp, Array, Array, int]:
        """3, our way. Among decisions as good as the incumbent, most ReLUs never switch."""
        tightening = Tightening(self.surrogate, self.domain, self.incumbent, self.deadline)
        try:
            if self.full:
                ranges = tightening.run(self.box)
            else:
                self.box, ranges = tightening.in_core()
        finally:
            self.incumbent = tightening.incumbent  # it may have met a better one
        milp, x, prediction = self.surrogate.outer_model(self.domain)
        binaries = embed_reduced(milp, x, prediction, ranges, self.surrogate.minimised)
        return milp, x, prediction, binaries

    def optimise(
        self, milp: Milp, x: Array, prediction: Array
    ) -> tuple[Candidate, str, float | None]:
        """4. CBC's decision on the PuLP model, its status, and its error against a forward pass.

        CBC can call a wrong answer optimal, so one that fails a check is tried with other options.
        """
        incumbent = self.incumbent
        for options in cbc_options(milp):
            outcome = solve_pulp(milp, self.deadline, self.timings, options, self.solver)
            values = outcome.values
            found = None if values is None else self.read_back(milp, values, x)
            if outcome.status == "stopped":
                return min(incumbent, found or incumbent, key=lambda c: c.value), "time_limit", None
            if values is None or found is None:
                continue
            with timed(self.timings, "check"):
                forward = float(self.network.model.predict(self.network.graph, found.x[None])[0])
            error = abs(values[prediction].item() - forward) / max(1.0, abs(forward))
            noise = tolerances.EMBEDDING_ERROR * max(self.surrogate.weight, abs(incumbent.value))
            if error < tolerances.EMBEDDING_ERROR and found.value <= incumbent.value + noise:
                return found, "optimal", error
        return incumbent, "unverified", None

    def read_back(self, milp: Milp, values: Array, x: Array) -> Candidate | None:
        """CBC prints eight digits, so find the decision meant; None if it breaks the rows."""
        if (decision := self.domain.from_printed(values[x], self.solve.last_moment)) is None:
            return None
        found = self.surrogate.linearised(decision)
        value = found.value if self.surrogate.minimised else float(milp.cost @ values)
        return replace(found, value=value)

    def repair(self, x: Array, step: str) -> Reply | None:
        """5. Keep x, and solve the follower exactly. `Solve` checks the rows and φ(x) = q·y."""
        solve = self.solve
        if (reply := solve.repair(x)) is not None and reply.cost < np.inf:
            kept = self.own if self.walked else None  # a walk keeps its best decision
            if kept is None or reply.cost <= kept.cost:
                self.own, solve.notes.network_cost = reply, reply.cost
            if reply is solve.best and solve.notes.found_by != "start":
                solve.notes.found_by = step
        return reply


def main() -> int:
    return run_command(__doc__)


if __name__ == "__main__":
    cli.run(main)
