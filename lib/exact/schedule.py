"""Let the steps take turns on one state, until a proof or the deadline."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..bilevel.leader import Domain
from ..bilevel.prices import relaxation_prices
from ..bilevel.state import State
from ..local.moves import Scorer
from ..local.search import SEARCH_SECONDS, LocalSearch
from .cutting import bound_by_cuts, bound_by_dual
from .dual import dual_of
from .endless import bound_by_branching, useful_box
from .enumeration import bound_by_enumeration, listed_decisions
from .items import knapsack_items
from .neighbourhoods import search_neighbourhoods
from .table import solve_by_table
from .tree import bound_by_tree

TURN = 0.1  # seconds of local search at a time
STRIDE = 0.05  # of the gap: a bound that rises by more is worth as much as a better solution
BOUND_SECONDS = 1.0  # that the bound gets at least, once the moves have run out


@dataclass
class Step:
    name: str
    turns: Iterator[bool]  # False after a turn that ran out of its time
    proves: bool
    discount: float = 1.0  # for a step that soon gives up unless it is winning
    debt: float = 0.0  # its seconds so far, each at the price that it had then


def confine(state: State) -> bool:
    """Branch until a solution's cost bounds the leader's variables; False if it never does."""
    problem, cost = state.problem, -np.inf
    if not problem.x.finite:
        with state.step("bounding"):
            for _ in bound_by_branching(state):
                if state.done:
                    break
                if cost != state.cost and (box := useful_box(state)).finite:
                    state.problem = replace(problem, x=box[: len(problem.x)])
                    break
                cost = state.cost
    return state.problem.x.finite


def start_from_prices(state: State) -> None:
    problem, deadline = state.problem, state.last_moment
    harm = (problem.opposition or 0.0) * relaxation_prices(problem, deadline).harm
    for with_follower in (False, True)[problem.coupled :]:  # its rows make the choice slower
        x = Domain(problem, with_follower).best(problem.f - harm, deadline)
        if x is None or state.repair(x) is not None:
            return


def steps_for(state: State, score: Scorer) -> list[Step]:
    problem, search = state.problem, LocalSearch(state, score)

    def refine() -> Iterator[bool]:
        while True:
            yield search.run(until=time.perf_counter() + TURN)

    def price() -> Iterator[bool]:
        start_from_prices(state)
        yield True

    def bound() -> Iterator[bool]:
        if items:
            yield from solve_by_table(state, items)
        if dual and not dual.loss and not state.done:
            yield from bound_by_dual(state, dual)
        if not state.done:
            yield from bound_by_cuts(state, box) if box.finite else bound_by_branching(state)

    box, items = useful_box(state), knapsack_items(problem, state.last_moment)
    plain = items is not None and len(items.room) <= 1  # the table and the moves need no help
    dual = None if plain else dual_of(problem)
    steps = [Step("bounding", bound(), True), Step("refinement", refine(), False)]
    if state.model or not state.best:  # else they gave the first decision
        steps.insert(1, Step("prices", price(), False))
    if dual and dual.loss:
        steps.append(Step("dual", bound_by_dual(state, dual), False))
    if box.finite and problem.integer_linking and not problem.opposition:
        steps.append(Step("branching", bound_by_tree(state, box), True, 0.2))
    if not plain and (decisions := listed_decisions(problem)) is not None:
        steps.append(Step("enumeration", bound_by_enumeration(state, decisions), True, 0.3))
    if box.finite and not plain:
        steps.append(Step("neighbourhood", search_neighbourhoods(state, box), False))
    return steps


def take_turns(state: State, score: Scorer, patient: bool) -> None:
    """The step with the least debt goes next. Time is dear for a step that gets nowhere.

    Unless `patient`, the end comes a second after the moves run out, or as long again.
    """
    steps: list[Step] = []
    with state.step("presolve"):
        state.prove(state.problem.least_cost)
        steps = [] if state.done else steps_for(state, score)
    while steps and not state.done and (start := time.perf_counter()) < state.last_moment:
        if not patient and state.best is not None:
            state.end = min(state.end, state.start + 2 * max(start - state.start, SEARCH_SECONDS))
        step, going = min(steps, key=lambda step: step.debt), None
        cost, bound = state.cost, state.bound
        with state.step(step.name):
            going = next(step.turns, None)
        if going is None:
            steps.remove(step)
        if not any(step.name != "refinement" for step in steps) and not going:
            return
        now = time.perf_counter()
        strode = bound > -np.inf and state.bound - bound > STRIDE * (cost - bound)
        price = 0.3 if state.cost < cost or strode else _price(state, step, bool(going), now)
        step.debt += (now - start + 0.01) * price * step.discount
        run_out = (step.name == "refinement" and not going) or now > state.start + SEARCH_SECONDS
        if not patient and run_out and state.best is not None:
            state.end, patient = min(state.end, now + max(BOUND_SECONDS, now - state.start)), True


def _price(state: State, step: Step, going: bool, now: float) -> float:
    """Of a second without a better solution. A bound is worth more the nearer it is to a proof."""
    if step.proves:
        gap = state.progress.gap or 0.0
        return (1.0 if gap < 0.5 else 4.0) if going else (1.0 if gap < 0.05 else 6.0)
    stale = now - state.gained > max(state.gained - state.start, 1.0)
    return (6.0 if stale else 1.5) * (1.0 if going else 3.0)
