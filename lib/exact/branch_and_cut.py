"""The prover that searches the tree. It ends where one run of a solver is no proof."""

import time
from collections.abc import Iterator
from contextlib import closing

import numpy as np

from ..bilevel.solve import Solve
from ..bilevel.step import Pausing, Step
from ..bilevel.structure import Structure
from ..bilevel.turns import surviving
from ..core import tolerances
from ..core.arrays import largest
from ..core.problem import Variables
from ..cuts.directions import few_decisions
from ..cuts.kkt import Complementarity
from ..cuts.master import Master
from ..solvers.certify import TINY, solve_milp
from ..solvers.milp import Milp
from ..solvers.rational import within_reach
from .cutoff import cutoff_for
from .cutting import needs_two_runs
from .separation import Separation
from .tree import Tree
from .unbounded import useful_box

WAIT_SECONDS = 0.1  # for one report of SCIP's, before other steps may have a turn


class BranchAndCut(Step):
    name, proves = "bounding", True

    def leads(self, structure: Structure) -> bool:
        """On paths and on location problems, it finds the optimum sooner than any heuristic."""
        return structure.needs_few_cuts

    def work(self, solve: Solve) -> Iterator[None]:
        with surviving(solve, self.name):  # the cutting planes take over from a crash too
            box = useful_box(solve)
            while (yield from self._search(solve, box)):
                pass

    def _search(self, solve: Solve, box: Variables) -> Pausing[bool]:
        """Returns whether to start again, as the incumbent has left the master badly scaled."""
        master = Master(solve, box, sos1=True)
        if master.delicate or not (box.finite or _suits_sos1_alone(master)):
            return False
        separation = Separation(master)
        if not suits_one_run(master, separation.relaxation()):
            return False
        with closing(Tree(separation)) as tree:
            while not (tree.exhausted or master.badly_scaled):
                yield
                tree.advance(min(time.perf_counter() + WAIT_SECONDS, solve.last_moment))
                if tree.delicate or tree.stopped or solve.contradicts(tree.bound):
                    return False
                _record_bound(solve, tree)
        return master.badly_scaled and not solve.done


def _suits_sos1_alone(master: Master) -> bool:
    """Without bounds there is no big-M. KKT needs none, but the tree's LPs must have optima."""
    if master.problem.products:  # its cuts at the root may give them
        return True
    if not Complementarity.applies(master):
        return False
    relaxed = master.model.copy()
    relaxed.integer[:] = False
    return solve_milp(relaxed, master.solve.last_moment).status == "optimal"


def suits_one_run(master: Master, model: Milp) -> bool:
    """Not a tiny master: exact arithmetic solves that before SCIP's process has started.

    A projected one starts with no rows to speak of, so it is judged by its decisions.
    """
    if master.problem.products and not master.structure.linear:  # only SCIP enforces them
        return model.spread <= tolerances.MAX_SPREAD
    tiny = within_reach(model, TINY) and (not master.projected or few_decisions(master.structure))
    return not (tiny or needs_two_runs(master, model))


def _record_bound(solve: Solve, tree: Tree) -> None:
    """A tree closes the gap only once it has come upon a solution as good as the incumbent.

    A solver that loses solutions is likely to lose that one too, and so gives itself away. For the
    same reason, a tree that has found no solution does not prove that there is none.
    """
    bound = tree.bound
    if solve.best is None and bound == np.inf:
        return
    if solve.contradicts(tree.separation.reached):
        step = solve.structure.objective_step
        least_gap = max(step[0] if step else 0.0, cutoff_for(solve) - solve.cost)
        bound = min(bound, solve.cost - least_gap)
    if bound > solve.bound:
        solve.prove(bound, tolerances.BOUND_PRECISION * largest(tree.master.model.cost))
