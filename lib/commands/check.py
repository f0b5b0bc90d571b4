"""`embed_solve --check`: does a solution file hold?"""

import argparse
import json
import time

from ..bilevel.result import number
from ..core.errors import InputError, OutOfTime
from ..files.instances import blaming, find_instances, read
from ..files.solution import read_solution, stated_objective
from ..methods import TIME_LIMIT
from ..questions.check import check


def run_check(args: argparse.Namespace) -> int:
    if len(names := find_instances(args.paths)) != 1:
        raise InputError(f"--check needs one instance, not {len(names)}")
    for flag in ("start", "out", "alternatives"):
        if getattr(args, flag):
            raise InputError(f"--check solves nothing, so it takes no --{flag}")
    problem = read(names[0], args.aux).frozen()
    values = read_solution(args.check, problem.x_names + problem.y_names)
    stated = stated_objective(args.check)
    deadline = time.perf_counter() + (args.time_limit or TIME_LIMIT)
    try:
        with blaming(args.check):
            objective = check(problem, values, stated, args.ties == "pessimistic", deadline)
    except OutOfTime:
        raise OutOfTime("the follower was not solved in time; give a longer --time-limit") from None
    if args.json:
        print(json.dumps({"instance": names[0], "status": "feasible", "objective": objective}))
    else:
        claim = "The file states no objective" if stated is None else "That is as stated"
        worst = " and a worst one for the leader" * (args.ties == "pessimistic")
        print(f"{args.check} holds: it meets all rows, and the follower's reply is optimal{worst}.")
        print(f"Its objective is {number(objective)}. {claim}. A better solution may exist.")
    return 0
