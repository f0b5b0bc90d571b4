"""Stage 3: embed the network in a MILP, solve it with CBC, and repair the reply exactly.

    python embed_solve.py examples/instances/knapsack.ki
    python embed_solve.py my_problems/ --json
    python embed_solve.py --search full --refine 0       the network's own proved optimum
    python embed_solve.py problem.mps --method exact     no network: prove the bilevel optimum

With no PATH, it solves fresh instances of the kind that the model was trained on.
"""

import argparse
import os
import sys
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import default_rng

from lib import cli
from lib.baselines.heuristics import solve_greedy, solve_relaxation
from lib.baselines.mibs import solve_mibs
from lib.bilevel.bounds import bounded
from lib.bilevel.interdiction import follower_of
from lib.bilevel.leader import Domain
from lib.bilevel.state import Result, State, SurrogateReport
from lib.core.errors import FAILURES, InputError, OutOfTime, SolverError, describe, expect, timed
from lib.core.parallel import one_blas_thread, ordered_map, progress_bar, workers
from lib.core.problem import Array, Bilevel, Oracle, Reply
from lib.embed.embedding import embed_plain, embed_reduced
from lib.embed.surrogate import Candidate, Guide, Surrogate
from lib.embed.tighten import CORES, Tightening, core
from lib.exact.cutting import solve_exact
from lib.files.instances import find_instances, read
from lib.files.report import json_row, table_header, table_row
from lib.gnn.graph import reported_unit
from lib.gnn.model import SHIPPED, Model, UnfitModel, load_model
from lib.learning.dataset import TEST, load_dataset, newest_dataset
from lib.learning.families import generate
from lib.local.search import LocalSearch
from lib.solvers.cbc import LpSolver, cbc_options, solve_pulp
from lib.solvers.milp import Milp

BASELINES = {
    "exact": solve_exact,
    "relaxation": solve_relaxation,
    "greedy": solve_greedy,
    "mibs": solve_mibs,
}
METHODS, SEARCHES, FORMULATIONS = ("gnn", *BASELINES), ("core", "full"), ("reduced", "plain")
LEAST_SOLVES, SEARCH_SECONDS = 31, 2.0  # of the local search, where the user sets no limit
TIME_LIMIT = 60.0
REPAIR_SHARE = 0.25  # of the time limit, kept from CBC for the repair where that is slow
MAX_EXCLUSIONS = 100
MAX_ERROR = 1e-5  # of the embedded network against its forward pass
TEST_INSTANCES = 10  # of each size


class NetworkSolve:
    """The method on one instance, in nine numbered steps; `solve` takes the last."""

    def __init__(self, state: State, model: Model, full: bool, plain: bool, solver: Any) -> None:
        self.state, self.problem, self.model = state, state.problem, model
        self.full, self.plain, self.solver, self.box = full, plain, solver, state.problem.x
        slow = not follower_of(self.problem).quick
        self.reserve = slow * min(REPAIR_SHARE * (state.deadline - state.start), 10.0)
        self.deadline = state.deadline - self.reserve
        model.check_fit(self.problem)
        with timed(state.timings, "graph"):  # 1 and 2. the network as a function of x alone
            self.guide = Guide(self.problem, model, state.last_moment)
        self.domain = self.surrogate.first_domain()

    @property
    def surrogate(self) -> Surrogate:
        return self.guide.surrogate

    def run(self) -> None:
        """Up to the network's own decision, which becomes the incumbent."""
        state = self.state
        while state.best is None:
            with timed(state.timings, "descent"):  # 3. an incumbent of the surrogate
                if (start := self.domain.nearest_zero(state.last_moment)) is None:
                    self.conclude_empty()
                    return
                last_moment = state.last_moment - self.reserve
                incumbent = self.surrogate.descend(self.domain, start, last_moment)
            x = self.decide(self.anchored(incumbent))  # 4 to 6. reduction, PuLP model and CBC
            with timed(state.timings, "repair"):  # 7. the follower's exact reply
                reply = state.repair(x)
            if reply is not None and reply.cost < np.inf and not state.closed:
                state.best = reply  # even where the anchor is better
            elif state.best is None and not self.rule_out(reply):
                return
        state.network_cost = state.cost

    def refine(self, solves: int | None, until: float) -> None:
        """8. Local search on the network's scores: so many solves, or else until that time."""
        search = LocalSearch(self.state, self.guide.score)
        with timed(self.state.timings, "refinement"):
            if search.run(LEAST_SOLVES if solves is None else solves) and solves is None:
                search.run(until=until)

    def anchored(self, incumbent: Candidate) -> Candidate:
        """Show an anchored network the exact reply to its incumbent."""
        state = self.state
        with timed(state.timings, "anchor"):
            if not self.guide.anchors or (reply := state.repair(incumbent.x)) is None:
                return incumbent
            state.network_cost = None if state.best is None else state.cost
            self.guide.move_to(reply, state.last_moment)
            return self.surrogate.evaluate(self.domain, reply.x, state.last_moment)

    def decide(self, incumbent: Candidate) -> Array:
        """The network's own decision: the MILP's optimum, or failing that the incumbent."""
        tightening = Tightening(self.surrogate, self.domain, incumbent, self.deadline)
        size = 0, 0, 0
        try:
            with timed(self.state.timings, "embedding"):
                milp, x, prediction, binaries = self.embed(tightening)
            size = binaries, len(milp.low), int((milp.lower < milp.upper).sum())
            best, status, error = self.optimise(milp, x, prediction, tightening.incumbent)
        except OutOfTime:
            best, status, error = tightening.incumbent, "time_limit", None
        if status == "optimal" and not self.box.covers(self.problem.x):
            status = "core_optimal"
        predicted = best.prediction * reported_unit(
            self.problem, self.model.settings, self.guide.graph
        )
        self.state.surrogate = SurrogateReport(status, predicted, error, *size)
        return best.x

    def embed(self, tightening: Tightening) -> tuple[Milp, Array, Array, int]:
        """4 and 5. The MILP, its columns for x and the prediction, and its ReLU binaries.

        A core fixes the variables whose scores are decisive.
        """
        if self.plain:  # as published: a binary for every ReLU
            if not self.full:
                self.box = core(self.problem, tightening.incumbent, *CORES[0])
            milp, x, prediction = self.surrogate.published_model(self.domain)
            milp.lower[x], milp.upper[x] = self.box.lower, self.box.upper
            circuit = self.model.circuit(self.guide.graph, self.box, self.deadline, reduce=False)
            return milp, x, prediction, embed_plain(milp, x, prediction, circuit, self.box)
        # Among the good decisions, most ReLUs never switch.
        self.box, ranges = (
            (self.box, tightening.run(self.box)) if self.full else tightening.in_core()
        )
        milp, x, prediction = self.surrogate.outer_model(self.domain)
        binaries = embed_reduced(milp, x, prediction, ranges, self.surrogate.minimised)
        return milp, x, prediction, binaries

    def optimise(
        self, milp: Milp, x: Array, prediction: Array, incumbent: Candidate
    ) -> tuple[Candidate, str, float | None]:
        """6. CBC's decision on the PuLP model, its status, and its error against a forward pass.

        CBC can call a wrong answer optimal, so one that fails a check is tried with other options.
        """
        surrogate, timings = self.surrogate, self.state.timings
        for options in cbc_options(milp):
            outcome = solve_pulp(milp, self.deadline, timings, options, self.solver)
            values = outcome.values
            found = None if values is None else self.read_back(milp, values, x)
            if outcome.status == "stopped":
                return min(incumbent, found or incumbent, key=lambda c: c.value), "time_limit", None
            if values is None or found is None:
                continue
            with timed(timings, "check"):
                forward = float(self.model.predict(self.guide.graph, found.x[None])[0])
            error = abs(values[prediction].item() - forward) / max(1.0, abs(forward))
            tolerance = MAX_ERROR * max(surrogate.weight, abs(incumbent.value))
            if error < MAX_ERROR and found.value <= incumbent.value + tolerance:
                return found, "optimal", error
        return incumbent, "unverified", None

    def read_back(self, milp: Milp, values: Array, x: Array) -> Candidate | None:
        """CBC prints eight digits, so find the decision meant; None if it breaks the rows."""
        if (decision := self.domain.from_printed(values[x], self.state.last_moment)) is None:
            return None
        found = self.surrogate.linearised(decision)
        value = found.value if self.surrogate.minimised else float(milp.cost @ values)
        return replace(found, value=value)

    def rule_out(self, reply: Reply | None) -> bool:
        """After a repair that gave no solution, narrow the domain; False if that cannot help."""
        if reply is None and not self.domain.with_follower:
            self.domain = Domain(self.problem, with_follower=True)
        elif reply and self.domain.with_follower and self.domain.exclusions < MAX_EXCLUSIONS:
            self.domain.exclude(reply, self.state.last_moment)
        else:
            return False
        return True

    def conclude_empty(self) -> None:
        """With a continuous linking variable, an exclusion also removes nearby decisions."""
        if not self.domain.exclusions or self.problem.x.integer[self.problem.linking].all():
            self.state.prove(np.inf)


@one_blas_thread()
def solve(
    problem: Bilevel,
    model: Model | None = None,
    *,
    method: str = "gnn",
    search: str | None = None,
    formulation: str = "reduced",
    refine: int | None = None,
    time_limit: float | None = None,
    solver: Any = None,
    oracle: Oracle | None = None,
) -> Result:
    """Solve one problem, and verify the answer outside the solver.

    `model` defaults to the shipped one. `search` defaults to "core", and to "full" for the plain
    formulation. `solver` is a PuLP solver to use on the embedded network in place of CBC.
    `oracle(problem, x)` returns the follower's optimal y, or None if it has none.
    """
    search = search or ("full" if formulation == "plain" else "core")
    for value, choices in ((method, METHODS), (search, SEARCHES), (formulation, FORMULATIONS)):
        if value not in choices:
            raise InputError(f"{value!r} is not one of {', '.join(choices)}")
    expect("the problem", problem, Bilevel)
    if time_limit is not None:
        expect("time_limit", time_limit, Real)
    if solver is not None:
        expect("solver", solver, LpSolver)
    if (refine or 0) < 0 or not (time_limit is None or time_limit > 0):
        raise InputError("refine must not be negative, and time_limit must be positive")
    if method == "gnn" and model is None:
        model = load_model()
    if model is not None:
        expect("the model", model, Model)
    state = State(replace(problem, oracle=oracle) if oracle else problem, time_limit or TIME_LIMIT)
    try:
        state.problem = bounded(state.problem, state.last_moment)
        if method == "gnn" and model is not None:
            steps = NetworkSolve(state, model, search == "full", formulation == "plain", solver)
            steps.run()
            steps.refine(refine, state.start + (time_limit or SEARCH_SECONDS))
        else:
            BASELINES[method](state)
    except OutOfTime:
        pass
    except (SolverError, OSError, MemoryError) as error:
        if state.best is None:
            raise
        state.message = f"stopped early: {describe(error)}"
    return state.result(problem)  # 9. the check


def attempt(
    source: str | Bilevel, aux: str | None, model: Model | None, options: dict[str, Any]
) -> Result | Exception:
    """Solve a file or a problem, and return a failure as a value so that a batch goes on."""
    try:
        return solve(read(source, aux) if isinstance(source, str) else source, model, **options)
    except FAILURES as error:
        return error


def parse_arguments() -> argparse.Namespace:
    parser = cli.Parser("embed_solve", __doc__)
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help=".ki or MPS files, or folders of them")
    parser.add_aux()
    add("--model", type=Path, metavar="FILE", help=f"default: {cli.MODEL}, else the shipped model")
    add("--method", choices=METHODS, default="gnn", help="the network (default), or a baseline")
    add("--search", choices=SEARCHES, help="default: core, but full for the plain formulation")
    add("--formulation", choices=FORMULATIONS, default="reduced", help="plain is the published one")
    add("--refine", type=cli.whole(0), metavar="SOLVES", help="of the local search")
    parser.add_time_limit("seconds an instance, for all steps (default: at most 60)")
    add("--lambda", dest="penalty", type=cli.positive, help="the slack's penalty (paper: 0.1)")
    add("--json", action="store_true", help="print one JSON object an instance")
    parser.add_jobs()
    return parser.parse_intermixed_args()


def test_instances(model: Model) -> dict[str, str | Bilevel]:
    settings = model.settings
    if settings.family != "files":
        return {  # the third seed word keeps them apart from every training instance
            f"{settings.family}-n{n}-{i}": generate(settings, n, default_rng([n, i, 2**40]))
            for n in settings.sizes
            for i in range(TEST_INSTANCES)
        }
    if not (paths := newest_dataset(cli.DATA)):
        raise InputError("this model learned from files, so name the instances to solve")
    data = load_dataset(paths)
    held_out = sorted({group.instance for group in data.groups if group.split == TEST})
    return {f"{cli.DATA}[{i}]": data.problems[i] for i in held_out}


def explain(name: str, error: Exception, aux: str | None) -> str:
    message = str(error) if str(error).startswith(f"{name}: ") else f"{name}: {describe(error)}"
    if isinstance(error, UnfitModel):
        path = os.path.join(".", name) if name.startswith("-") else name
        label = cli.command("gen_data", "--instances", path, *(("--aux", aux) if aux else ()))
        message += f"; use --method exact, or train one: {label} && {cli.command('train')}"
    return message


def main() -> int:
    args = parse_arguments()
    model = None
    if args.method == "gnn" or not args.paths:
        path = args.model or (cli.MODEL if cli.MODEL.exists() else SHIPPED)
        model = load_model(path)
        cli.say("Using the shipped model." if path == SHIPPED else f"Using the model {path}.")
        if not len(model.history):
            cli.say("warning: this model is untrained, as --epochs 0 wrote it")
        if args.penalty is not None:
            model.settings = replace(model.settings, slack_penalty=args.penalty)
    names = find_instances(args.paths)
    sources: list[str | Bilevel] = list(names)
    if model is not None and not names:
        generated = test_instances(model)
        names, sources = list(generated), list(generated.values())

    keys = ("method", "search", "formulation", "refine", "time_limit")
    work = partial(attempt, aux=args.aux, model=model, options={k: getattr(args, k) for k in keys})
    width = max(map(len, ["instance", *names]))
    if not args.json:
        print(table_header(width))
    failures: list[Exception] = []
    with workers(min(args.jobs, len(names))) as executor:
        solved = ordered_map(work, sources, executor)
        results: Iterable[Any] = zip(names, solved, strict=True)
        if sys.stderr.isatty() and not sys.stdout.isatty():  # else the results show progress
            results = progress_bar(results, "solving", len(names))
        for name, result in results:
            if isinstance(result, Exception):
                failures.append(result)
                result = explain(name, result, args.aux)
                cli.say(f"error: {result}")
            elif result.message:
                cli.say(f"warning: {name}: {result.message}")
            print(json_row(name, result) if args.json else table_row(name, result, width))

    if failures:
        return 2 if all(isinstance(error, InputError) for error in failures) else 1
    hint = "raise --time-limit for any unproved" if args.method == "exact" else "try --method exact"
    hint = hint if args.json else "add --json to get x and y"
    cli.say(f"Wrote {len(names)} result{'s' * (len(names) != 1)} to standard output. Next: {hint}.")
    return 0


if __name__ == "__main__":
    cli.run(main)
