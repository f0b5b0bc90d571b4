"""What a kind of cut has to provide. docs/cuts.md shows how to add one."""

from collections.abc import Iterable

from ..core.arrays import Array
from ..core.problem import Reply
from .disjunction import Disjunction
from .master import Master


class Separator:
    """Each cut must hold at every bilevel-feasible point in the master's box."""

    with_products = False  # whether its cuts also hold in a problem with products
    every_node = False  # whether `at_any_point` also gets fractional points

    def __init__(self, master: Master) -> None:
        self.master, self.problem = master, master.problem

    @staticmethod
    def applies(master: Master) -> bool:
        raise NotImplementedError

    def at_root(self) -> Iterable[Disjunction]:
        """The cuts that need no point. Only here may columns and pairs be added to the master."""
        return ()

    def at_any_point(self, point: Array) -> list[Disjunction]:
        """Quick cuts, which only the tree asks for. It tries them before a repair.

        No cut may be returned for ever: it must be new, or clearly violated.
        """
        return []

    def at_integral(self, point: Array, reply: Reply, cut_off: bool) -> Iterable[Disjunction]:
        """Cuts for a point that is not bilevel feasible, given the exact reply to its x.

        `cut_off` says that an earlier separator has found one. No cut may be returned for ever.
        """
        return ()
