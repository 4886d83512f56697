"""What `wallbreak audit` says on standard error while it reads: its progress, and the problems that it meets."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from wallbreak.cli.output import console, print_error, print_warning
from wallbreak.transcripts import ReadProblem, TranscriptFile

_PROBLEMS_SHOWN = 20
"""For one file. A file with more is broken throughout."""
_GAPS_SHOWN = 10
"""Warnings, in all, about files that lack calls or results. A folder of chats has hundreds."""


class _Bar:
    """A progress bar on standard error that steps aside for other output. A short audit never shows it."""

    def __init__(self, files: int) -> None:
        errors = console(stderr=True)
        self._progress = Progress(
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("files, {task.description}"),
            TimeElapsedColumn(),
            console=errors,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._progress.add_task("", total=files)
        self._due = time.monotonic() + 0.2 if errors.is_interactive else float("inf")
        self._files = self._steps = self.runs = 0

    def advance(self, *, files: int = 0, runs: int = 0, steps: int = 0) -> None:
        self._files += files
        self.runs += runs
        self._steps += steps
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + 0.1
            self._progress.update(self._task, completed=self._files, description=f"{self._steps:,} steps")
            self._progress.start()
            self._progress.refresh()

    def hide(self) -> None:
        if self._progress.live.is_started:
            self._progress.stop()


@contextmanager
def progress(files: int) -> Iterator[_Bar]:
    bar = _Bar(files)
    try:
        yield bar
    finally:
        bar.hide()


class Problems:
    def __init__(self, bar: _Bar) -> None:
        self.errors = 0
        self._bar = bar
        self._in_source = self._gaps = 0

    def report(self, problem: ReadProblem) -> None:
        self._gaps += problem.gap
        if problem.gap and self._gaps > _GAPS_SHOWN:
            if self._gaps == _GAPS_SHOWN + 1:
                self._bar.hide()
                print_warning("more files lack calls or results; audit one alone to see what it lacks")
            return
        self.errors += not problem.warning
        self._in_source += 1
        if self._in_source <= _PROBLEMS_SHOWN:
            self._bar.hide()
            (print_warning if problem.warning else print_error)(str(problem))

    def end(self, source: TranscriptFile) -> None:
        if self._in_source > _PROBLEMS_SHOWN:
            self._bar.hide()
            print_error(f"{source.path}: and {self._in_source - _PROBLEMS_SHOWN:,} more problems")
        self._in_source = 0
