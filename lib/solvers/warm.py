"""A solver's model, kept between runs on one matrix so that each starts from the last basis."""

from functools import lru_cache
from typing import Any
from uuid import UUID, uuid4


class WarmStart:
    def __init__(self) -> None:
        self.key = uuid4()
        self.model: Any = None
        self.integer = b""  # the columns that are integer in that model

    def __reduce__(self) -> tuple[Any, ...]:
        """A solver's model cannot be pickled, so another process keeps one of its own."""
        return _in_this_process, (self.key,)


@lru_cache(maxsize=4)  # a solve has two; more would only hold memory
def _in_this_process(key: UUID) -> WarmStart:
    return WarmStart()
