"""Solve instances, and print and write each result. A failure costs its own instance only."""

import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
lazy from concurrent.futures import CancelledError, Future

from ..bilevel.result import INTERRUPTED, Result
from ..core import interrupts
from ..core.console import is_terminal, reserve_standard_output, say
from ..core.errors import InputError, describe
from ..core.parallel import progress_bar, workers
from ..files.report import decision_lines, json_row, table_header, table_row
from ..files.solution import solution_paths, write_solution
from ..files.store import check_writable
from ..gnn.model import UnfitModel
lazy from ..core.workers import Pool

type Attempt = Callable[[], Result]


def destinations(folder: Path, names: Sequence[str]) -> dict[str, Path]:
    """Each instance's solution file. A bad place is refused now, but a full disk is not."""
    files = solution_paths(folder, names)
    for path in files.values():
        with suppress(OSError):
            check_writable(path)
    return files


def explain(name: str, error: BaseException) -> str:
    message = describe(error).removeprefix(f"{name}: ")
    if isinstance(error, UnfitModel):
        message += "; leave out --model, for the shipped one"
    return f"{name}: {message}"


class Batch:
    def __init__(self, names: Sequence[str], folder: Path | None, as_json: bool) -> None:
        self.names, self.as_json = names, as_json
        self.files = destinations(folder, names) if folder else {}
        self.width = max(map(len, ["instance", *names]))
        self.output = reserve_standard_output()
        self.output_error: OSError | None = None
        self.results: list[Result] = []
        self.status = 0  # to exit with: 2 after bad input alone, and 1 after any other failure

    def run(self, attempts: Sequence[Attempt], jobs: int) -> None:
        """One attempt for each name. An interrupt is raised once all that was found is saved."""
        try:
            if not self.as_json:
                self.show(table_header(self.width))
            # Even one job gets a worker if other instances would be lost with this process.
            with workers(min(jobs, len(attempts)), isolate=len(attempts) > 1) as pool:
                if pool is None:
                    self.run_here(attempts)
                else:
                    self.run_on(pool, attempts)
        finally:
            with suppress(OSError):  # `show` has met the same error
                self.output.close()
        if self.output_error:
            raise self.output_error

    def run_here(self, attempts: Sequence[Attempt]) -> None:
        for name, attempt in zip(self.names, attempts, strict=True):
            try:
                result = attempt()
            except Exception as error:
                self.report_failure(name, error)
                continue
            with interrupts.deferred():
                self.report(name, result)
            if result.message == INTERRUPTED:
                raise KeyboardInterrupt

    def run_on(self, pool: Pool, attempts: Sequence[Attempt]) -> None:
        with interrupts.responding(pool.interrupt):  # each running solve then returns its best
            futures: Iterable[Future[Result]] = [pool.submit(attempt) for attempt in attempts]
            if is_terminal(sys.stderr) and not is_terminal(self.output):  # else the rows show it
                futures = progress_bar(futures, "solving", len(attempts))
            for name, future in zip(self.names, futures, strict=True):
                error = future.exception()
                if pool.interrupted and isinstance(error, (CancelledError, KeyboardInterrupt)):
                    continue  # its solve had not begun
                if error is None:
                    self.report(name, future.result())
                else:
                    self.report_failure(name, error)
        if pool.interrupted:
            raise KeyboardInterrupt

    def report(self, name: str, result: Result) -> None:
        """The file comes first, as printing can block. Each is tried if the other fails."""
        self.results.append(result)
        if result.x is not None and self.files:
            try:
                write_solution(result, self.files[name])
            except Exception as error:
                say(f"error: {describe(error)}")
                self.status = 1
        self.show_row(name, result)
        if result.x is not None and len(self.names) == 1 and not self.as_json:
            self.show(decision_lines(result))
        elif not self.as_json:
            for remark in result.remarks():
                say(f"{name}: {remark}")
        if result.message not in (None, INTERRUPTED):
            say(f"{'warning: ' * (result.status != 'infeasible')}{name}: {result.message}")

    def report_failure(self, name: str, error: BaseException) -> None:
        self.status = 2 if isinstance(error, InputError) and self.status != 1 else 1
        message = explain(name, error)
        say(f"error: {message}")
        self.show_row(name, message)

    def show_row(self, name: str, result: Result | str) -> None:
        self.show(json_row(name, result) if self.as_json else table_row(name, result, self.width))

    def show(self, text: str) -> None:
        """If standard output fails, as it does after a hang-up, go on for the files' sake."""
        try:
            print(text, file=self.output, flush=True)
        except OSError as error:
            if not self.files:
                raise
            self.output_error = error
