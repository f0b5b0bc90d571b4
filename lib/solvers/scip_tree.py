"""A branch-and-bound tree of SCIP's that shows us its points, and takes rows in return.

The tree lives in a process of its own (scip_worker.py), and rests while it waits for an answer.
So none of our code runs inside a SCIP callback: an exception or Ctrl-C unwinds as it does anywhere,
a deadline holds even during a long LP, and a crash of SCIP is only a `SolverError`.
"""

import os
import pickle
import queue
import threading
import time
import weakref
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ..core.arrays import Array, largest
from ..core.errors import SolverError
from .helper_pool import HelperPool
from .milp import Inequality, Milp, moderate
from .programs import kill
from .scip import FINEST_TOLERANCE

LONGEST_WAIT = 1e6  # seconds; a lock takes no infinite timeout
PARTING_SECONDS = 0.05  # that a worker gets to leave its tree; a new one costs several times that

workers = HelperPool(str(Path(__file__).with_name("scip_worker.py")))


@dataclass(frozen=True)
class Search:
    shown: int  # a point holds so many of the first columns
    every_node: bool  # whether fractional points are reported
    mostly_lazy: bool  # whether nearly all rows are still to come
    few_rows: bool  # whether the LP can keep nearly all of them


@dataclass(frozen=True)
class Report:
    """`integral` points also meet the rows and the SOS1 pairs. `progress` has only a bound.

    `stopped` says that SCIP has given up on numerical trouble.
    """

    kind: Literal["integral", "fractional", "progress", "exhausted", "stopped"]
    bound: float  # on the nodes that are still open
    point: Array


class ScipTree:
    """Call `advance` and `answer` in turns, until a report says that the tree has ended."""

    def __init__(
        self,
        model: Milp,
        pairs: Sequence[tuple[int, int]],
        products: Sequence[tuple[int, int, int]],
        cutoff: float,
        search: Search,
    ) -> None:
        """Of each pair of columns, one must be 0. Of each triple, the first is the others' product.

        Nodes whose bound reaches `cutoff` are pruned.
        """
        self.scale = model.cost_scale
        matrix, low, high = model.scaled_rows()
        task = {
            "columns": (model.lower, model.upper, model.integer, model.cost * self.scale),
            "matrix": (matrix.indptr, matrix.indices, matrix.data),
            "sides": (low, high),
            "pairs": list(pairs),
            "products": list(products),
            "cutoff": cutoff * self.scale,
            "feasibility": FINEST_TOLERANCE,
            **vars(search),
        }
        self.worker = Worker(task)
        self.close = weakref.finalize(self, self.worker.release)
        self.worker.reader.start()  # only now, so that a Ctrl-C cannot leave it running

    def advance(self, deadline: float) -> Report | None:
        """The next report; None if the deadline comes first, and then a later call gets it."""
        if (message := self.worker.receive(deadline)) is None:
            return None
        kind, bound, point = message
        if kind == "crashed":
            self.close()
            raise SolverError("SCIP's tree crashed")
        return Report(kind, bound / self.scale, point)

    def answer(
        self,
        cutoff: float,
        lasting: Sequence[Inequality] = (),
        passing: Sequence[Inequality] = (),
        prune: bool = False,
    ) -> None:
        """Rows must hold in the whole tree, but SCIP may forget the `passing` ones.

        An integral point needs a `lasting` row, or else `prune`.
        """
        rows = [_scaled(row) for row in lasting], [_scaled(row) for row in passing]
        self.worker.send((cutoff * self.scale, *rows, prune))


def _scaled(row: Inequality) -> tuple[list[int], list[float], float]:
    """As `Milp.scaled_rows` does it, and in plain lists, which are quicker to send than arrays."""
    scale = float(moderate(largest(row.coefficients)))
    return row.columns.tolist(), (scale * row.coefficients).tolist(), scale * row.low


class Worker:
    """A process, for the life of one tree. A thread reads from it, so that a wait can time out."""

    def __init__(self, task: dict[str, Any]) -> None:
        self.process, self.owner = workers.take(), os.getpid()
        self.messages = queue.SimpleQueue[Any]()
        self.resting = False  # whether it waits for our answer
        self.free = False  # whether it has left its tree, and can take another
        self.reader = threading.Thread(target=self._converse, args=(task,), daemon=True)

    def _converse(self, task: dict[str, Any]) -> None:
        """The task is sent from here, because a new process takes a while to read it."""
        assert self.process.stdout
        self.send(task)
        try:
            while not self.free:
                message = pickle.load(self.process.stdout)
                self.free = message[0] in ("exhausted", "stopped")
                self.messages.put(message)
        except EOFError, OSError, ValueError, pickle.UnpicklingError:
            self.messages.put(("crashed", -np.inf, None))

    def send(self, message: object) -> None:
        assert self.process.stdin
        self.resting = False
        with suppress(OSError, ValueError):  # the reader reports a process that has died
            self.process.stdin.write(pickle.dumps(message))
            self.process.stdin.flush()

    def receive(self, deadline: float) -> Any:
        seconds = min(max(deadline - time.perf_counter(), 0.0), LONGEST_WAIT)
        with suppress(queue.Empty):
            message = self.messages.get(timeout=seconds)
            self.resting = True
            return message
        return None

    def release(self) -> None:
        """Keep the process for the next tree if it leaves this one at once, and else kill it."""
        if os.getpid() != self.owner:  # a fork must leave its parent's tree alone
            return
        try:
            if not (self.resting or self.free):
                self.receive(time.perf_counter() + PARTING_SECONDS)
            if self.resting and not self.free:
                self.send(None)
                self.reader.join(PARTING_SECONDS)
        finally:
            if self.free:
                workers.idle.append(self.process)
            else:
                kill(self.process)
