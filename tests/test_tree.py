"""SCIP's tree lives in another process. Time limits, Ctrl-C and crashes must not be the worse."""

import os
import signal
import threading
import time
from contextlib import closing

import numpy as np
import pytest

from lib import solve
from lib.bilevel.solve import Solve
from lib.bilevel.status import result_of
from lib.exact.branch_and_cut import BranchAndCut
from lib.learning.generators import multiknapsack, shared_rows
from lib.portfolio.steps import all_steps
from lib.solvers import scip_tree
from lib.solvers.helper_pool import HelperPool


@pytest.fixture
def started(monkeypatch):
    """The processes that trees have taken."""
    pool, taken = HelperPool(*scip_tree.workers.arguments), []

    def take():
        taken.append(HelperPool.take(pool))
        return taken[-1]

    monkeypatch.setattr(pool, "take", take)
    monkeypatch.setattr(scip_tree, "workers", pool)
    return taken


def none_is_at_work(started):
    return all(each.poll() is not None or each in scip_tree.workers.idle for each in started)


def test_a_crash_of_the_tree_leaves_the_proof_to_the_cutting_planes(started, tree_at_any_size):
    problem = multiknapsack(12, np.random.default_rng(0))
    state, bounding = Solve(problem, 60), all_steps(None)[0]
    while not started:
        bounding.run(state, 0)
    started[0].kill()
    bounding.run(state, np.inf)
    result = result_of(state)
    assert "SCIP's tree crashed" in result.message and result.status == "optimal"
    assert result.objective == solve(problem, method="exact").objective


def test_a_tree_that_never_reports_is_killed_at_the_time_limit(started):
    scip_tree.workers.arguments = "-c", "import time; time.sleep(600)"
    result = solve(multiknapsack(40, np.random.default_rng(0)), method="exact", time_limit=1.5)
    assert result.status == "feasible"
    assert started and all(process.poll() is not None for process in started)


def test_ctrl_c_keeps_the_solution_and_ends_the_search(started):
    def interrupt_once_searching():
        while not started:
            time.sleep(0.01)
        time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=interrupt_once_searching, daemon=True).start()
    result = solve(multiknapsack(60, np.random.default_rng(0)), method="exact", time_limit=60)
    signal.signal(signal.SIGINT, previous)
    assert (result.status, result.message) == ("feasible", "interrupted")
    assert none_is_at_work(started)


def test_a_tree_that_runs_out_of_indicator_columns_starts_again(
    started, tree_at_any_size, monkeypatch
):
    monkeypatch.setattr("lib.exact.tree.SPARE_COLUMNS", 1)
    problems = [shared_rows(8, np.random.default_rng(seed)) for seed in (1, 3)]
    states = [Solve(problem, 60) for problem in problems]
    for state in states:
        with closing(BranchAndCut()) as step:
            step.run(state, np.inf)
    assert len(started) > len(problems) and none_is_at_work(started)
    for state in states:
        expected = solve(state.problem, method="exact").objective
        assert state.closed and result_of(state).objective == pytest.approx(expected)


def test_numerical_trouble_proves_nothing_and_is_no_error(tree_at_any_size, monkeypatch):
    stopped = scip_tree.Report("stopped", -np.inf, np.zeros(0))
    monkeypatch.setattr(scip_tree.ScipTree, "advance", lambda *_: stopped)
    state = Solve(multiknapsack(12, np.random.default_rng(0)), 60)
    assert not BranchAndCut().run(state, np.inf) and state.bound == -np.inf
    all_steps(None)[0].run(state, np.inf)
    assert (result_of(state).status, result_of(state).message) == ("optimal", None)
