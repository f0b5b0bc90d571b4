"""Independent followers that each choose among a few options, such as customers: one MILP.

Each block gets a binary z_e for each of its possible replies y_e, with Σ z_e = 1 and y = Σ y_e·z_e.
It takes nothing worse than y_e unless x rules y_e out:

    Σ z_d over the d with q·y_d < q·y_e   ≤   the number of x_k whose value makes y_e break a row.

These are the preference rows of Hanjoul and Peeters (1987), for any small follower.
"""

from collections.abc import Iterator

import numpy as np

from ..bilevel.leader import high_point
from ..bilevel.solve import Solve
from ..bilevel.step import Step
from ..bilevel.structure import Structure
from ..core.arrays import Array, row_index
from ..core.problem import Bilevel
from ..cuts.value_function import is_single_row
from .listing import ranked_replies
from .reformulation import Reformulation, solve_reformulation

MAX_OPTIONS = 128  # of one block; its preference rows hold half the square of this
MAX_ENTRIES = 1_000_000  # of all preference rows


class RankedReplies(Step):
    name, proves = "bounding", True

    def applies(self, structure: Structure) -> bool:
        if structure.projectable or structure.problem.oracle or not is_single_row(structure):
            return False
        return (
            structure.linear
            and bool(structure.problem.y.integer.all())
            and structure.components.count > 1
        )

    def leads(self, structure: Structure) -> bool:
        return True

    def work(self, solve: Solve) -> Iterator[None]:
        problem, entries = solve.problem, 0
        model, x, y = high_point(problem)
        for block in solve.structure.components:
            if (listed := ranked_replies(block.problem, MAX_OPTIONS)) is None:
                return
            if (entries := entries + len(listed.ys) ** 2 // 2) > MAX_ENTRIES:
                return
            z = model.add_binaries(len(listed.ys))
            model.add_rows([(np.ones((1, len(z))), z)], 1.0, 1.0)
            model.add_rows([(listed.ys.T, z), (-1.0, y[block.y])], 0.0, 0.0)
            at_zero, at_one = _ruled_out(block.problem, listed.ys, listed.limit)
            worse = 1.0 * (listed.values < listed.values[:, None])
            model.add_rows([(worse, z), (at_zero - at_one, x[block.x])], high=at_zero.sum(axis=1))
            yield
        yield from solve_reformulation(solve, Reformulation(model, x))


def _ruled_out(block: Bilevel, ys: Array, limit: Array) -> tuple[Array, Array]:
    """For x_k = 0, then for x_k = 1: 1 at (e, k) if reply e then breaks a row."""
    L, room = block.follower.on_x, limit - ys @ block.follower.on_y.T
    room, of_entry = room[:, row_index(L)], np.eye(len(block.x))[L.indices]
    return 1.0 * ((room < 0) @ of_entry > 0), 1.0 * ((room < L.data) @ of_entry > 0)
