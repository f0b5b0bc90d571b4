"""What a solution earns if the follower breaks its ties against the leader."""

from contextlib import suppress

import numpy as np

from ..bilevel.result import Result
from ..bilevel.worst import extreme_reply, row_at_risk
from ..core.errors import OutOfTime, SolverError, Unbounded, seconds_left
from ..core.problem import Bilevel, Reply


def with_worst_objective(problem: Bilevel, result: Result, deadline: float) -> Result:
    assert result.x is not None and result.y is not None
    reply = Reply(result.x, result.y, float(problem.q @ result.y), np.nan)
    with suppress(OutOfTime, SolverError):
        seconds_left(deadline)
        try:
            y = extreme_reply(problem, reply, problem.g, deadline)
            worst = problem.reported(problem.f @ reply.x + problem.g @ y)
            result = result.amended(worst_objective=result.objective if y is reply.y else worst)
        except Unbounded:
            result = result.amended(worst_objective=problem.sense * np.inf)
        result.memory.rows_at_risk = row_at_risk(problem, reply, deadline)
    return result
