"""HiGHS, through highspy: the first opinion on every LP and MILP."""

import numpy as np
lazy import highspy

from ..core import tolerances
from ..core.arrays import Array
from .milp import Outcome
from .task import Options, Task
from .warm import WarmStart

ALWAYS = frozendict(
    output_flag=False,
    threads=1,
    # On problems of a follower's size these cost several times the search that they save.
    mip_heuristic_effort=0.0,
    mip_heuristic_run_rins=False,
    mip_heuristic_run_rens=False,
    mip_heuristic_run_root_reduced_cost=False,
    mip_heuristic_run_feasibility_jump=False,
    mip_pool_soft_limit=10,
    mip_pscost_minreliable=0,  # strong branching doubles the time of a hard independent set
)
# On masters, keeping few cuts saves time.
ON_MASTERS = frozendict(mip_pool_soft_limit=1, mip_lp_age_limit=1, mip_pool_age_limit=1)
# Nonzeros of an LP with no basis yet. Interior points are then several times faster.
INTERIOR_POINT_FROM = 50_000
DUAL_SIMPLEX, PRIMAL_SIMPLEX = 1, 4


def solve(task: Task, seconds: float) -> Outcome | None:
    warm, is_lp = task.warm or WarmStart(), not task.integer.any()
    loaded = warm.model is not None and warm.integer == task.integer.tobytes()
    highs = warm.model if loaded else highspy.Highs()
    warm.model = None  # until this run has ended well
    if is_lp:  # an LP's clock runs on from the model's earlier runs
        seconds += highs.getRunTime()
    for name, value in _settings(task.options, is_lp, seconds).items():
        highs.setOptionValue(name, value)
    is_long = is_lp and not loaded and task.matrix.nnz > INTERIOR_POINT_FROM
    highs.setOptionValue("solver", "ipm" if is_long else "choose")
    if loaded:
        _update(highs, task, warm.vectors)
    elif not _load(highs, task):
        return None
    warm.call(highs.run)
    outcome = _outcome(highs, task.options, is_lp)
    if outcome is not None:
        warm.model, warm.integer, warm.vectors = highs, task.integer.tobytes(), _vectors(task)
    return outcome


def _load(highs: highspy.Highs, task: Task) -> bool:
    matrix, columns = task.matrix, task.columns
    status = highs.passModel(
        matrix.shape[1],
        matrix.shape[0],
        matrix.nnz,
        int(highspy.MatrixFormat.kRowwise),
        int(highspy.ObjSense.kMinimize),
        0.0,
        task.cost,
        columns.lower,
        columns.upper,
        task.low,
        task.high,
        matrix.indptr,
        matrix.indices,
        matrix.data,
        task.integer.astype(np.int32),
    )
    return bool(status != highspy.HighsStatus.kError)


def _update(highs: highspy.Highs, task: Task, loaded: list[Array]) -> None:
    """What differs, but for the matrix. HiGHS keeps its basis through these changes."""
    changes = highs.changeColsCost, highs.changeColsBounds, highs.changeRowsBounds
    for change, new, old in zip(changes, _vectors(task), loaded, strict=True):
        if len(chosen := np.flatnonzero((new != old).any(axis=0)).astype(np.int32)):
            change(len(chosen), chosen, *np.ascontiguousarray(new[:, chosen]))


def _vectors(task: Task) -> list[Array]:
    bounds, sides = [task.columns.lower, task.columns.upper], [task.low, task.high]
    return [np.array([task.cost]), np.array(bounds), np.array(sides)]


def _settings(options: Options, is_lp: bool, seconds: float) -> dict[str, object]:
    settings: dict[str, object] = {**ALWAYS, "time_limit": seconds}
    settings["presolve"] = "choose" if options.presolve else "off"
    if is_lp:
        settings["simplex_strategy"] = PRIMAL_SIMPLEX if options.primal else DUAL_SIMPLEX
        return settings | {"primal_feasibility_tolerance": options.tolerance}
    return settings | {
        "mip_feasibility_tolerance": options.tolerance,
        "mip_rel_gap": options.gap,
        "mip_abs_gap": max(options.absolute_gap, tolerances.MILP_PRECISION),
        "objective_bound": options.cutoff,
        **(ON_MASTERS if options.master else {}),
    }


def _outcome(highs: highspy.Highs, options: Options, is_lp: bool) -> Outcome | None:
    status, info, solution = highs.getModelStatus(), highs.getInfo(), highs.getSolution()
    statuses = highspy.HighsModelStatus
    has_point = info.primal_solution_status == highspy.kSolutionStatusFeasible
    match status:
        case statuses.kOptimal:
            loose = options.absolute_gap and not is_lp
            bound = info.mip_dual_bound if loose else info.objective_function_value
            duals = np.array(solution.row_dual) if is_lp else None
            return Outcome("optimal", np.array(solution.col_value), bound, duals=duals)
        case statuses.kTimeLimit if is_lp:
            return Outcome("stopped")
        case statuses.kTimeLimit:
            values = np.array(solution.col_value) if has_point else None
            return Outcome("stopped", values, info.mip_dual_bound)
        case statuses.kInfeasible:
            return Outcome("infeasible", None, np.inf)
        case statuses.kUnbounded:
            return Outcome("unbounded")
    return None
