"""The interface of each heuristic and each prover. portfolio/steps.py lists them."""

import time
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator

from .solve import Solve
from .structure import Structure

type Pausing[T] = Generator[None, None, T]  # a part of a step's work, with a result


class Step(ABC):
    """One object serves one solve. It offers solutions to it and, if it `proves`, bounds."""

    name: str  # as `found_by` and `timings` report it
    proves = False
    gives_up = False  # whether a prover stops by itself once it is unlikely to finish
    favoured = False  # whether a heuristic saves exact replies, and is making headway
    least_turn = 0.0  # seconds, if it cannot pause sooner
    repeats = False  # whether `work` begins again after it has ended, once there is a new reply
    _paused: Iterator[None] | None = None

    def applies(self, structure: Structure) -> bool:
        return True

    def leads(self, structure: Structure) -> bool:
        """Whether it usually ends such a solve at once, and so comes before the network."""
        return False

    @abstractmethod
    def work(self, solve: Solve) -> Iterator[None]:
        """All that the step does, with a `yield` wherever it can pause."""

    def run(self, solve: Solve, seconds: float) -> bool:
        """Work until the first pause after so many seconds. False if nothing is left to do."""
        self._paused = self._paused or self.work(solve)
        until = time.perf_counter() + seconds
        if any(solve.done or time.perf_counter() >= until for _ in self._paused):
            return True
        if self.repeats:
            self._paused = None
        return False

    def close(self) -> None:
        """Release what the paused work holds, such as a solver's process."""
        if isinstance(self._paused, Generator):
            self._paused.close()


class InOrder(Step):
    """Provers of which each begins only if those before it have given up."""

    proves = True

    def __init__(self, name: str, *steps: Step) -> None:
        self.name, self.steps, self.finished = name, steps, 0

    def leads(self, structure: Structure) -> bool:
        waiting = (step for step in self.steps[self.finished :] if step.applies(structure))
        return next((step.leads(structure) for step in waiting), False)

    def work(self, solve: Solve) -> Iterator[None]:
        for step in self.steps:
            if not solve.done and step.applies(solve.structure):
                yield from step.work(solve)
                self.finished = self.steps.index(step) + 1
                yield
