"""What a question asks of the method that the user has chosen."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ..bilevel.result import Findings, Progress, Result
from ..core.problem import Bilevel

if TYPE_CHECKING:  # a dataclass would load even a lazy import
    from ..bilevel.decision import Decision


@dataclass(frozen=True)
class Request:
    end: float  # the deadline
    start: Decision | None = None  # it must be feasible, unless it is `rough`
    rough: bool = False
    earlier: Sequence[Findings] = ()
    gap: float = 0.0
    callback: Callable[[Progress], object] | None = None

    def with_share(self, share: float) -> Request:
        """Of the time that is left."""
        now = time.perf_counter()
        return replace(self, end=now + share * (self.end - now))


type Method = Callable[[Bilevel, Request], Result]
