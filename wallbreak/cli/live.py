"""The live view of `wallbreak run`: a line for each thing that happens, above a spinner if there is a terminal."""

import os
import time
from collections.abc import Iterator
from typing import Self

from rich.console import Console, RenderableType
from rich.text import Text

from wallbreak.cli.inbox import question_panel
from wallbreak.cli.output import line, plain
from wallbreak.detect.redact import redact
from wallbreak.edge.operator import Operator
from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.details import Details
from wallbreak.protocol.rules import partners
from wallbreak.protocol.wall import Outcome, Stage, Wall

_LABELS = {
    Stage.TABLE: ("wall", "bold yellow"),
    Stage.RETRY: ("retry", "cyan"),
    Stage.RULING: ("ruling", "magenta"),
    Stage.ESCALATED: ("asked", "magenta"),
}
_NOT_FOUND = 127
"""A shell's exit code."""


class _Screen(Console):
    def on_broken_pipe(self) -> None:
        """Whoever was watching has gone, which is no reason to stop the agent."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


class LiveView:
    def __init__(self, operator: Operator, id: str, *, quiet: bool, stderr: bool) -> None:
        self._operator, self._id, self._quiet = operator, id, quiet
        self._out = _Screen(stderr=stderr, markup=False, emoji=False, highlight=False)
        self._spinner = self._out.status(Text("starting"))
        self._since = time.time()
        self._seen: set[object] = set()
        self._version: object = None

    def __enter__(self) -> Self:
        self._spinner.start()
        return self

    def __exit__(self, *exc: object) -> None:
        self._spinner.stop()

    def output(self, text: str) -> None:
        if not self._quiet:
            for printed in redact(text).splitlines():
                self._out.print(Text.assemble(("        │ ", "dim"), plain(printed[:2000], "dim")), soft_wrap=True)

    async def update(self, state: AssignmentState) -> None:
        drive = state.drive
        doing = f"attempt {drive.attempts}" if drive.attempting else "done checks" if drive.active else state.status
        self._spinner.update(line(f"{self._id}: {state.status if state.holds else doing}"))
        version = (
            state.revision,
            state.counters,
            state.status,
            list(state.holds),
            drive.attempts,
            [w.revision for w in state.walls],
        )
        # A BREAK moves on in a workflow of its own, which leaves no trace in this state.
        if version != self._version or partners.held_by(state):
            self._version = version
            details = await self._operator.show(self._id)
            for _, key, shown in sorted(self._events(state, details), key=lambda event: event[0]):
                if key not in self._seen:
                    self._seen.add(key)
                    self._out.print(shown, soft_wrap=isinstance(shown, Text))

    def _events(self, state: AssignmentState, details: Details) -> Iterator[tuple[float, object, RenderableType]]:
        """Each with its time and its identity."""
        yield 0, "start", _event("resume" if details.started_at < self._since - 1 else "start", "bold", self._id)
        if state.greeting:
            yield 0, "greeting", _event("recall", "green", state.greeting)
        for entry in details.journal:
            if entry.at >= self._since and entry.kind != "receipt":  # It is printed once, at the end.
                style = "bold yellow" if entry.kind == "fault" else "blue"
                yield entry.at, entry.id, _event(entry.kind, style, entry.text)
        for wall in details.walls:
            if (wall.closed_at or self._since) >= self._since:
                yield from _wall_events(wall)
        for it in details.breaks:
            if it.announced_at >= self._since or not it.over:
                yield state.now, (it.id, it.state), _event("break", "red", f"BREAK {it.id} is {it.state}.")
        for hold in () if state.gave_back else details.holds:
            yield hold.since, hold, _event("halted", "red", hold.reason)
        for question in details.questions:
            if question.closed_at is None:
                yield question.asked_at + 1e-3, question.id, question_panel(question)
        for check in state.drive.checks:
            if check.exit_code == _NOT_FOUND:  # Only a warning, since the agent may be meant to make the program.
                said = f"`{check.name}` did not find a program. If it is mistyped, interrupt this and start afresh."
                yield state.drive.started_at, ("missing", check.name), _event("warning", "bold yellow", said)
        if state.drive.attempting:
            attempt = state.drive.attempts
            yield state.drive.started_at + 1e-3, attempt, _event("attempt", "blue", f"Attempt {attempt} starts.")


def _wall_events(wall: Wall) -> Iterator[tuple[float, object, RenderableType]]:
    ending = "broken" if wall.outcome is Outcome.RESOLVED else "closed"
    for moment in wall.timeline:
        label, style = _LABELS.get(moment.stage, (ending, "green"))
        text = f"{wall.trigger}: {moment.note}" if moment.note == wall.evidence[:300] else moment.note
        yield moment.at, (wall.id, moment), _event(label, style, text)
    for lesson in wall.lessons or ():
        yield wall.opened_at + 1e-4, (wall.id, lesson.id), _event("recall", "green", lesson.text)


def _event(label: str, style: str, text: str) -> Text:
    return Text.assemble((f"{label:>7} ", style), plain(text.replace("\n", "\n        ")))
