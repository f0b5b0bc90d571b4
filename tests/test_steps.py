"""Every step, alone and with no incumbent, against enumeration.

`Solve.prove` never lets a bound rise above the incumbent, which would hide a false one. So these
tests look at each bound as the step states it.
"""

from dataclasses import replace
from functools import cache

import games
import numpy as np
import pytest
from helpers import decisions, enumerated_optimum, follower_of, small_knapsack, tiny_bilevel

from lib import SolverError, from_interdiction
from lib.bilevel.solve import Solve
from lib.bilevel.step import InOrder, Step
from lib.exact import table
from lib.learning import generators
from lib.local import cheap_search
from lib.local.cheap_search import CheapSearch
from lib.local.dual_start import DualStart
from lib.local.moves import dual_scorer
from lib.local.search import Refinement
from lib.portfolio.schedule import take_turns
from lib.portfolio.steps import all_steps


class Witness(Solve):
    """Keeps the highest bound that was stated while a better solution was still to be found."""

    def __init__(self, problem, optimum):
        super().__init__(problem, 10)
        self.optimum, self.highest = optimum, -np.inf

    def prove(self, bound, precision=0.0):
        if self.cost > self.optimum + 1e-6:
            self.highest = max(self.highest, bound - precision)
        super().prove(bound, precision)


@cache
def problems():
    """Each with its least cost."""
    found = []
    for seed in range(14):
        problem = tiny_bilevel(np.random.default_rng([20, seed]))
        optimum = enumerated_optimum(problem)
        found += [
            (problem, np.inf if optimum is None else problem.sense * (optimum - problem.offset))
        ]
    sizes = {"cover": 6, "indep": 7, "multiknapsack": 7, "steer": 6, "max_flow": 2, "assignment": 3}
    for seed in range(2):
        rng = np.random.default_rng([21, seed])
        drawn = [getattr(generators, family)(n, rng) for family, n in sizes.items()]
        for problem in [*drawn, small_knapsack(rng), small_knapsack(rng)]:
            follower = follower_of(problem)
            found += [(problem, min(follower.reply(x).cost for x in decisions(problem)))]
    found += [(problem, enumerated_optimum(problem)) for problem in map(games.choosers, range(4))]
    kinds = games.max_flow, games.delayed_paths, games.nearest_site, games.shortage, games.switching
    for make in kinds:
        for problem, _, _, costs in (
            games.valued(make, seed) for seed in range(2 + 2 * (make is games.switching))
        ):
            found += [(problem, costs.min())]
    return found


def single_steps(score=None):
    for step in all_steps(score):
        yield from step.steps if isinstance(step, InOrder) else [step]


def run_alone(position):
    """The solves in which the step at this position of the list did something."""
    for problem, optimum in problems():
        solve = Witness(problem.frozen(), optimum)
        step = list(single_steps(dual_scorer(solve.follower)))[position]
        if not step.applies(solve.structure):
            continue
        if isinstance(step, Refinement | CheapSearch):  # it needs a reply to move from
            DualStart().run(solve, np.inf)
        step.run(solve, 10)
        if solve.replies or solve.bound > -np.inf:
            yield step, solve


@pytest.mark.parametrize(
    "position",
    range(len(list(single_steps()))),
    ids=[type(step).__name__ for step in single_steps()],
)
def test_a_step_states_no_false_bound_and_a_prover_finishes(
    position, tree_at_any_size, monkeypatch
):
    monkeypatch.setattr(cheap_search, "DEAR_SECONDS", 0)
    runs = list(run_alone(position))
    assert len(runs) >= 4
    for step, solve in runs:
        assert solve.highest <= solve.optimum + 1e-6 <= solve.cost + 2e-6
        assert solve.closed or not step.proves


def test_a_false_bound_is_noticed(monkeypatch):
    position = [type(step) for step in single_steps()].index(table.KnapsackTable)
    real = table.bound_table
    monkeypatch.setattr(table, "bound_table", lambda *given: 1.5 * real(*given))
    monkeypatch.setattr(table, "PAUSE_EVERY", 0)
    assert any(solve.highest > solve.optimum + 1e-6 for _, solve in run_alone(position))


def test_a_solve_takes_no_solution_that_fails_its_check():
    problem = small_knapsack(np.random.default_rng(0))
    solve, reply = Solve(problem), follower_of(problem).reply(np.zeros(7))
    for change in ({"y": np.ones(7)}, {"cost": 0.0}, {"value": reply.value + 1}):
        with pytest.raises(SolverError):
            solve.offer(replace(reply, **change))
    assert solve.best is None


class Scripted(Step):
    """Logs its turns, and in each repairs the next of its decisions."""

    def __init__(self, name, log, decisions):
        self.name, self.log, self.decisions = name, log, decisions

    def work(self, solve):
        for x in self.decisions:
            self.log.append(self.name)
            solve.repair(x)
            yield


def test_a_step_keeps_its_turn_while_it_improves_and_the_schedule_ends_when_all_rest(monkeypatch):
    monkeypatch.setattr("lib.portfolio.schedule.TURN_SECONDS", 0)
    problem, log = from_interdiction([5, 4, 3, 2], [1] * 4, 4, 1, 3), []
    better, same = np.tri(4, k=-1), np.zeros((2, 4))
    steps = [Scripted("gains", log, better), Scripted("stalls", log, same)]
    take_turns(solve := Solve(problem), steps, patient=True)
    assert log == ["gains"] * 4 + ["stalls"] * 2 and solve.cost == 2
