"""Stage 3: embed the network in a MILP, solve it with CBC, repair the reply, and prove a gap.

    python embed_solve.py examples/instances/knapsack.ki
    python embed_solve.py my_problems/ --time-limit 60 --out solutions
    python embed_solve.py problem.mps --method gnn       the network and its moves alone
    python embed_solve.py --search full --refine 0       the network's own proved optimum

With no PATH, it solves fresh instances of the kind that the model was trained on.
"""

from lib import cli

if __name__ == "__main__":
    cli.begin()  # before the slow imports

import argparse
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import default_rng
lazy from pulp import LpSolver

from lib.baselines.heuristics import solve_greedy, solve_relaxation
from lib.baselines.mibs import solve_mibs
from lib.batch import Batch
from lib.bilevel.bounds import bounded, with_derived_bounds
from lib.bilevel.decision import Decision, reply_to
from lib.bilevel.interdiction import follower_of
from lib.bilevel.leader import Domain
from lib.bilevel.result import INTERRUPTED, Progress, Result, SurrogateReport
from lib.bilevel.state import State
from lib.core import interrupts
from lib.core.errors import InputError, OutOfTime, Unbounded, expect, timed
from lib.core.parallel import one_blas_thread
from lib.core.problem import Array, Bilevel, Oracle, Reply
from lib.embed.embedding import embed_plain, embed_reduced
from lib.embed.surrogate import Candidate, Guide, Surrogate
from lib.embed.tighten import CORES, Tightening, core
from lib.exact.enumeration import bound_by_enumeration
from lib.exact.schedule import BOUND_SECONDS, confine, start_from_prices, take_turns
from lib.files.instances import blaming, find_instances, read
from lib.files.report import gain_log
from lib.files.solution import read_solution
from lib.gnn.graph import GraphTooLarge, reported_unit
from lib.gnn.model import SHIPPED, Model, load_model
from lib.local.moves import price_scorer
from lib.local.search import LEAST_SOLVES, SEARCH_SECONDS, LocalSearch
from lib.solvers.cbc import cbc_options, load_pulp, solve_pulp
from lib.solvers.milp import Milp
lazy from lib.learning.dataset import TEST, load_dataset, newest_dataset
lazy from lib.learning.families import generate

BASELINES = {"relaxation": solve_relaxation, "greedy": solve_greedy, "mibs": solve_mibs}
METHODS = ("auto", "gnn", "exact", *BASELINES)
SEARCHES, FORMULATIONS = ("core", "full"), ("reduced", "plain")
TIME_LIMIT = 60.0
FIRST_SHARE, FIRST_SECONDS = 0.1, 3.0  # of the limit, for the first decision; with no limit
REPAIR_SHARE = 0.25  # of the time limit, kept from CBC for the repair where that is slow
MAX_EXCLUSIONS = 100
MAX_ERROR = 1e-5  # of the embedded network against its forward pass
TEST_INSTANCES = 10  # of each size


class NetworkSolve:
    """The method on one instance, in nine numbered steps; `solve` takes the last two."""

    def __init__(self, state: State, model: Model, full: bool, plain: bool, solver: Any) -> None:
        self.state, self.problem, self.model = state, state.problem, model
        self.full, self.plain, self.solver, self.box = full, plain, solver, state.problem.x
        slow = not follower_of(self.problem).quick
        self.reserve = slow * min(REPAIR_SHARE * (state.deadline - time.perf_counter()), 10.0)
        self.deadline = state.deadline - self.reserve
        model.check_fit(self.problem)
        with timed(state.timings, "graph"):  # 1 and 2. the network as a function of x alone
            self.guide = Guide(self.problem, model, state.last_moment)
        self.domain, state.model = self.surrogate.first_domain(), model.source
        self.own: Reply | None = None

    @property
    def surrogate(self) -> Surrogate:
        return self.guide.surrogate

    def run(self) -> None:
        """Up to the exact reply to the network's own decision."""
        state = self.state
        while self.own is None:
            with timed(state.timings, "descent"):  # 3. an incumbent of the surrogate
                if (start := self.domain.nearest_zero(state.last_moment)) is None:
                    self.conclude_empty()
                    return
                last_moment = state.last_moment - self.reserve
                incumbent = self.surrogate.descend(self.domain, start, last_moment)
            x = self.decide(self.anchored(incumbent))  # 4 to 6. reduction, PuLP model and CBC
            with timed(state.timings, "repair"):  # 7. the follower's exact reply
                reply = self.repair(x, "network")
            if self.own is None and not self.rule_out(reply):
                return

    def repair(self, x: Array, step: str) -> Reply | None:
        """The network's latest decision that gives a solution is its own, not its best one."""
        if (reply := self.state.repair(x)) is not None and reply.cost < np.inf:
            self.own, self.state.network_cost = reply, reply.cost
            if reply is self.state.best and self.state.found_by != "start":
                self.state.found_by = step
        return reply

    def anchored(self, incumbent: Candidate) -> Candidate:
        """Show an anchored network the exact reply to its incumbent."""
        with timed(self.state.timings, "anchor"):
            if not self.guide.anchors or (reply := self.repair(incumbent.x, "anchor")) is None:
                return incumbent
            self.guide.move_to(reply, self.state.last_moment)
            return self.surrogate.evaluate(self.domain, reply.x, self.state.last_moment)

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
        unit = reported_unit(self.problem, self.model.settings, self.guide.graph)
        self.state.surrogate = SurrogateReport(status, best.prediction * unit, error, *size)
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
        if not self.domain.exclusions or self.problem.integer_linking:
            self.state.prove(np.inf)


def by_network(
    state: State,
    model: Model,
    limited: bool,
    solver: Any,
    search: str | None,
    formulation: str | None,
    refine: int | None,
) -> None:
    """`gnn`: the network's decision, and the moves that it ranks."""
    plain = formulation == "plain"
    full, steps, given = (search == "full") if search else plain, None, state.best
    with state.step("network"):
        steps = NetworkSolve(state, model, full, plain, solver)
        steps.run()
    if steps is None or state.closed:
        return
    if refine == 0 and steps.own and not given:
        state.best, state.found_by = steps.own, "network"
    with state.step("refinement"):  # 8. local search, on the network's scores
        moves = LocalSearch(state, steps.guide.score)
        if moves.run(LEAST_SOLVES if refine is None else refine) and refine is None:
            moves.run(until=np.inf if limited else state.start + SEARCH_SECONDS)


def by_all_steps(state: State, model: Model | None, limited: bool, solver: Any) -> None:
    """`auto`, or with no model `exact`: a first decision, then moves and bounds in turns."""
    if not confine(state):
        return
    problem, score = state.problem, price_scorer(state.problem)
    seconds = FIRST_SHARE * (state.end - state.start) if limited else FIRST_SECONDS
    if model is not None:
        with state.step("network", seconds), suppress(GraphTooLarge):
            model = load_model() if model.unmet(problem) else model
            steps = NetworkSolve(state, model, False, False, solver)
            score = steps.guide.score
            steps.run()
    if state.model is None:
        with state.step("prices", seconds):
            start_from_prices(state)
    take_turns(state, score, patient=limited or model is None)


def chosen_method(method: str | None, network_options: Mapping[str, object]) -> str:
    """An option of the network's own implies `gnn`."""
    given = [name for name, value in network_options.items() if value is not None]
    if given and method not in (None, "gnn"):
        raise InputError(f"{given[0]} belongs to the method gnn, not to {method}")
    return method or ("gnn" if given else "auto")


@one_blas_thread()
def solve(
    problem: Bilevel,
    model: Model | None = None,
    *,
    method: str | None = None,
    time_limit: float | None = None,
    gap: float = 0.0,
    start: Decision | None = None,
    callback: Callable[[Progress], object] | None = None,
    search: str | None = None,
    formulation: str | None = None,
    refine: int | None = None,
    solver: Any = None,
    oracle: Oracle | None = None,
) -> Result:
    """Solve one problem, and verify the answer outside the solver. Ctrl-C returns the best so far.

    `model` defaults to the shipped one, and `method` to "auto". `search`, `formulation` and
    `refine` imply "gnn". `start` is a known decision, and `callback` hears of each gain.
    `solver` is a PuLP solver to use on the embedded network in place of CBC.
    `oracle(problem, x)` returns the follower's optimal y, or None if it has none.
    """
    for value, choices in ((method, METHODS), (search, SEARCHES), (formulation, FORMULATIONS)):
        if value is not None and value not in choices:
            raise InputError(f"{value!r} is not one of {', '.join(choices)}")
    method = chosen_method(method, {"search": search, "formulation": formulation, "refine": refine})
    expect("the problem", problem, Bilevel)
    for name, option, kind in (
        ("the model", model, Model),
        ("time_limit", time_limit, Real),
        ("gap", gap, Real),
        ("refine", refine, Real),
        ("callback", callback, Callable),
    ):
        if option is not None:
            expect(name, option, kind)
    if solver is not None:
        expect("solver", solver, LpSolver)
    if min(refine or 0, gap or 0) < 0 or not (time_limit is None or time_limit > 0):
        raise InputError("refine and gap must not be negative, and time_limit must be positive")
    model = (model or load_model()) if method in ("auto", "gnn") else None
    if method in ("auto", "gnn", "relaxation"):
        load_pulp()
    problem = problem.copy()
    posed = replace(problem, oracle=oracle) if oracle else problem
    state, limited = State(posed, time_limit or TIME_LIMIT, gap, callback), time_limit is not None
    derive = with_derived_bounds if method in ("auto", "exact") else bounded

    def run_method() -> None:
        if not len(problem.x):  # no method has anything to decide
            with state.step("enumeration"):
                list(bound_by_enumeration(state, np.zeros((1, 0))))
            return
        state.problem = derive(posed, state.last_moment)
        if method in BASELINES:
            with state.step(method):
                BASELINES[method](state)
        elif method == "gnn" and model is not None:
            by_network(state, model, limited, solver, search, formulation, refine)
        else:
            by_all_steps(state, model, limited, solver)

    try:
        if start is not None:
            with state.step("start"), blaming("the start"):
                state.adopt(reply_to(posed, start, state.last_moment))
        with state.surviving("the solve"):
            run_method()
            while state.audit() and not state.done:  # the steps have worked from a wrong cost
                state.end = state.limit
                run_method()
    except Unbounded:
        state.unbounded = True
    except KeyboardInterrupt:
        state.message, state.failure = INTERRUPTED, None
    with interrupts.responding(interrupts.do_nothing):  # there is nothing left to stop
        result = state.result(problem)  # 9. the check
    for variable, name in zip(problem.pulp_variables, problem.names, strict=False):
        variable.varValue = result.values.get(name)
    return result


@one_blas_thread()
def evaluate(problem: Bilevel, x: Decision, *, time_limit: float = TIME_LIMIT) -> Result:
    """The follower's exact reply to your own decision, given by name or in the order of x."""
    expect("the problem", problem, Bilevel)
    problem = problem.copy()
    state = State(problem, time_limit)
    try:
        with state.step("evaluate"):
            state.adopt(reply_to(problem, x, state.last_moment))
    except Unbounded:
        state.unbounded = True
    return state.result(problem)


def attempt(
    name: str, problem: Bilevel | None, args: argparse.Namespace, model: Model | None
) -> Result:
    """Solve the problem, or else the file of that name, as the command line asks."""
    keys = ("method", "time_limit", "gap", "search", "formulation", "refine")
    options = {key: getattr(args, key) for key in keys}
    problem = problem or read(name, args.aux)
    if args.start:
        options["start"] = read_solution(args.start, problem.names)
    if model and not args.model and model.unmet(problem):
        model = model_for(args, SHIPPED)
    with gain_log(name) as log:
        return solve(problem, model, callback=log, **options)


def parse_arguments() -> argparse.Namespace:
    parser = cli.Parser("embed_solve", __doc__)
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help=".ki or MPS files, or folders of them")
    parser.add_aux()
    add("--method", choices=METHODS, help="default: auto, which is the network and then a bound")
    parser.add_time_limit("work on the gap for so long an instance (default: answer quickly)")
    add("--gap", type=cli.share, default=0.0, metavar="G", help="stop at this gap, such as 0.01")
    add("--start", type=Path, metavar="FILE", help="begin from the decision in this solution file")
    add("--out", type=Path, metavar="DIR", help="write a solution file for each instance")
    add("--json", action="store_true", help="print one JSON object an instance")
    add("--model", type=Path, metavar="FILE", help=f"default: {cli.MODEL}, else the shipped model")
    parser.add_jobs()
    add = parser.add_argument_group("options that imply --method gnn").add_argument
    add("--refine", type=cli.whole(0), metavar="SOLVES", help="follower solves for local search")
    add("--search", choices=SEARCHES, help="default: core, but full for the plain formulation")
    add("--formulation", choices=FORMULATIONS, help="default: reduced; plain is the published one")
    add("--lambda", type=cli.positive, help="the slack's penalty (paper: 0.1)")
    args = parser.parse_intermixed_args()
    own = {f"--{key}": vars(args)[key] for key in ("refine", "search", "formulation", "lambda")}
    args.method = chosen_method(args.method, own)
    return args


def model_for(args: argparse.Namespace, path: Path) -> Model:
    model = load_model(path)
    if (penalty := vars(args)["lambda"]) is not None:
        model.settings = replace(model.settings, slack_penalty=penalty)
    return model


def test_instances(model: Model) -> list[tuple[str, Bilevel | None]]:
    settings = model.settings
    if settings.family != "files":
        return [  # the third seed word keeps them apart from every training instance
            (f"{settings.family}-n{n}-{i}", generate(settings, n, default_rng([n, i, 2**40])))
            for n in settings.sizes
            for i in range(TEST_INSTANCES)
        ]
    if not (paths := newest_dataset(cli.DATA)):
        raise InputError("this model learned from files, so name the instances to solve")
    data = load_dataset(paths)
    held_out = sorted({group.instance for group in data.groups if group.split == TEST})
    return [(f"{cli.DATA}[{i}]", data.problems[i]) for i in held_out]


def next_step(args: argparse.Namespace, results: list[Result]) -> str:
    """Only advice that can help."""
    unproved = [result for result in results if result.status in ("feasible", "unknown")]
    if args.method in ("auto", "exact"):
        limit = args.time_limit or (TIME_LIMIT if args.method == "exact" else BOUND_SECONDS)
        if any(r.seconds > 0.9 * limit and (r.gap or np.inf) > args.gap for r in unproved):
            return " Next: a longer --time-limit works on the gap."
    elif unproved:
        return " Next: the default method, auto, also proves a bound."
    solved = any(result.x is not None for result in results)
    return " Next: --out DIR or --json gives every value." * (
        solved and not (args.out or args.json)
    )


def main() -> int:
    args, model = parse_arguments(), None
    if args.method in ("auto", "gnn") or not args.paths:
        path = args.model or (cli.MODEL if cli.MODEL.exists() else SHIPPED)
        model = model_for(args, path)
        cli.say("Using the shipped model." if path == SHIPPED else f"Using the model {path}.")
        if not len(model.history):
            cli.say("warning: this model is untrained, as --epochs 0 wrote it")
    tasks: list[tuple[str, Bilevel | None]] = [(name, None) for name in find_instances(args.paths)]
    if model is not None and not tasks:
        tasks = test_instances(model)
    names = [name for name, _ in tasks]
    batch = Batch(names, args.out, args.json)
    batch.run([partial(attempt, *task, args, model) for task in tasks], args.jobs)
    if batch.status:
        return batch.status
    places = "standard output" + f", and the solutions to {args.out}" * bool(args.out)
    count = f"{len(names)} result{'s' * (len(names) != 1)}"
    cli.say(f"Wrote {count} to {places}.{next_step(args, batch.results)}")
    return 0


if __name__ == "__main__":
    cli.run(main)
