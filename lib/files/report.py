"""Results as lines of a table or of JSON."""

import json
from dataclasses import asdict, fields

import numpy as np

from ..bilevel.state import Result

ROW = "{:<{width}}  {:<10} {:>14} {:>14} {:>14} {:>8} {:>6}  {}"


def table_header(width: int) -> str:
    titles = "status", "objective", "network alone", "bound", "seconds", "solves", "surrogate"
    return ROW.format("instance", *titles, width=width)


def table_row(name: str, result: Result | str, width: int) -> str:
    """A string in place of the result is an error's message."""
    if isinstance(result, str):
        return f"{name:<{width}}  error"
    values = (result.objective, result.network_objective, result.bound)
    numbers = ["-" if value is None else f"{value:.10g}" for value in values]
    surrogate = "-" if result.surrogate is None else result.surrogate.status
    cells = result.status, *numbers, f"{result.seconds:.3f}", result.follower_solves, surrogate
    return ROW.format(name, *cells, width=width)


def json_row(name: str, result: Result | str) -> str:
    if isinstance(result, str):
        record = dict.fromkeys(field.name for field in fields(Result))
        record |= {"status": "error", "message": result}
    else:
        record = asdict(result)
    return json.dumps({"instance": name} | record, default=np.ndarray.tolist)
