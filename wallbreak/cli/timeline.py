"""An audit for people: each run's walls with their evidence and their cost, then a summary."""

from collections import Counter
from dataclasses import dataclass

from rich.table import Table
from rich.text import Text

from wallbreak.cli.output import console, line
from wallbreak.detect.redact import redact
from wallbreak.detect.replay import JudgedStep, Replayed
from wallbreak.protocol.digest import Digest
from wallbreak.protocol.findings import Finding, Level, Trigger
from wallbreak.protocol.spend import NOTHING, Spend
from wallbreak.protocol.window import Window
from wallbreak.protocol.wording import spending
from wallbreak.transcripts import TranscriptFile

ENTRIES_SHOWN = 50
STEPS_CITED = 4
SAME_WALL = 10
"""A trigger that fires again within this many steps, with no word from a person, continues its entry."""
STRIP_WIDTH = 60

# From least to most serious. A cell of the strip that stands for several steps shows the most serious.
_MARKS = ((".", "dim"), ("x", ""), ("?", "yellow"), ("!", "bold red"))
_STYLES = {Level.NOTICE: "yellow", Level.WALL: "bold red"}


@dataclass(slots=True)
class _Entry:
    finding: Finding
    step: int
    at: float | None
    cited: list[Digest]
    last: int
    times: int = 1


class _Timeline:
    """One run. It keeps a byte for each step, and a bounded number of entries."""

    def __init__(self) -> None:
        self.marks = bytearray()
        self.entries: list[_Entry] = []
        self.counts: Counter[tuple[Trigger, Level]] = Counter()
        self.first_wall: int | None = None
        self.ended_at: float | None = None
        self._open: dict[tuple[Trigger, Level], _Entry] = {}
        self._shown: Counter[Level] = Counter()
        self._window = Window()

    @property
    def steps(self) -> int:
        return len(self.marks) - 1

    def steps_after(self, step: int) -> int:
        return max(0, self.steps - step - 1)

    def add(self, moment: JudgedStep) -> None:
        if moment.message:
            self._open.clear()
        if digest := moment.digest:
            self._window.add(digest)
            self.ended_at = digest.at if digest.at is not None else self.ended_at
        levels = {finding.level for finding in moment.findings}
        self.marks.append(3 if Level.WALL in levels else 2 if levels else bool(digest and digest.failed))
        if Level.WALL in levels and self.first_wall is None:
            self.first_wall = moment.step
        for finding in moment.findings:
            self._note(finding, moment)

    def _note(self, finding: Finding, moment: JudgedStep) -> None:
        key = finding.trigger, finding.level
        entry = self._open.get(key)
        if entry and moment.step - entry.last <= SAME_WALL:
            entry.last, entry.times = moment.step, entry.times + 1
            return
        ids = {*finding.steps, str(moment.step)}
        cited = [digest for digest in self._window.digests() if digest.id in ids][-STEPS_CITED:]
        at = moment.digest.at if moment.digest else None
        entry = self._open[key] = _Entry(finding, moment.step, at, cited, last=moment.step)
        self.counts[key] += 1
        self._shown[finding.level] += 1
        if self._shown[finding.level] <= ENTRIES_SHOWN:
            self.entries.append(entry)


class Timelines:
    """Prints each run that has findings as it ends. The others count only in the summary."""

    def __init__(self) -> None:
        self._console = console()
        self._unfinished: dict[str, _Timeline] = {}
        self._counts: Counter[tuple[Trigger, Level]] = Counter()
        self._runs = self._steps = self._walled = self._spent = self._metered = 0
        self._used = self._after_wall = NOTHING

    def prints(self, part: Replayed) -> bool:
        return not part.run.more and (part.run.first > 0 or any(moment.findings for moment in part.moments))

    def add(self, source: TranscriptFile, part: Replayed) -> None:
        run = part.run
        timeline = self._unfinished.pop(run.id) if run.first else _Timeline()
        for moment in part.moments:
            timeline.add(moment)
        if run.more:
            self._unfinished[run.id] = timeline
            return
        self._runs += 1
        self._steps += timeline.steps
        self._counts += timeline.counts
        self._metered += bool(part.spent.tokens)
        self._used, self._after_wall = self._used + part.spent, self._after_wall + part.after_wall
        if timeline.first_wall is not None:
            self._walled += 1
            self._spent += timeline.steps_after(timeline.first_wall)
        if not timeline.entries:
            return
        place = "" if run.id.startswith(str(source.path)) else f", {source.path}"
        about = line(f"{run.format}, {_count(timeline.steps, 'step')}{place}", "dim")
        self._console.print(Text("  ").join([line(run.id, "bold"), about]), soft_wrap=True)
        if run.task:
            self._print_clipped(Text("  ") + line(redact(run.task[:4000]), "italic"))
        self._print_clipped(Text("  ") + _strip(timeline.marks))
        # Printed as it is, a table pads every line to the terminal's width.
        for segments in self._console.render_lines(_entries(timeline), pad=False):
            row = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
            row.rstrip()
            self._console.print(row, soft_wrap=True)
        if hidden := timeline.counts.total() - len(timeline.entries):
            self._console.print(f"  and {hidden:,} more; --json lists them all", style="dim")
        if part.spent.tokens:
            self._console.print(f"  Spent {_spending(part.spent, part.after_wall)}", style="dim", soft_wrap=True)
        self._console.print()

    def print_summary(self) -> None:
        total = f"{_count(self._runs, 'run')}, {_count(self._steps, 'step')}."
        if self._walled:
            share = f" ({self._spent / self._steps:.0%})" if self._steps else ""
            spent = f"{_count(self._spent, 'step')}{share} came after a run's first wall"
            self._console.print(f"{total} {_count(self._walled, 'run')} hit a wall; {spent}.", style="bold")
        else:
            self._console.print(f"{total} No walls.", style="bold")
        if self._metered:
            who = "Spent" if self._metered == self._runs else f"The {_count(self._metered, 'run')} with usage spent"
            self._console.print(f"{who} {_spending(self._used, self._after_wall)}", soft_wrap=True)
        if not self._counts:
            return
        table = Table("trigger", "walls", "notices", box=None, header_style="dim", padding=(0, 0, 0, 2))
        table.columns[1].justify = table.columns[2].justify = "right"
        for trigger in sorted(Trigger, key=lambda trigger: -self._counts[trigger, Level.WALL]):
            walls, notices = self._counts[trigger, Level.WALL], self._counts[trigger, Level.NOTICE]
            if walls or notices:
                table.add_row(trigger.value, f"{walls:,}", f"{notices:,}")
        self._console.print(table)
        self._console.print("  . step   x failed   ? notice   ! wall", style="dim")

    def _print_clipped(self, text: Text) -> None:
        self._console.print(text, no_wrap=True, overflow="ellipsis")


def _strip(marks: bytearray) -> Text:
    marks = marks if marks[-1] else marks[:-1]
    size = max(1, -(-len(marks) // STRIP_WIDTH))
    strip = Text.assemble(*(_MARKS[max(marks[start : start + size])] for start in range(0, len(marks), size)))
    return strip.append(f"  {size:,} steps a mark", "dim") if size > 1 else strip


def _entries(timeline: _Timeline) -> Table:
    table = Table.grid(padding=(0, 0, 0, 2), pad_edge=True)
    table.add_column(justify="right", no_wrap=True)
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for entry in timeline.entries:
        finding = entry.finding
        when = "stop" if entry.step == timeline.steps else f"step {entry.step}"
        what = Text.assemble((finding.trigger.value, "bold"), ": ", line(finding.evidence))
        table.add_row(when, Text(finding.level.value, _STYLES[finding.level]), what)
        if finding.level is Level.WALL:
            for digest in entry.cited:
                cited = line(f"{digest.id}: {digest.summary}{' -> ' + digest.outcome if digest.outcome else ''}", "dim")
                cited.no_wrap, cited.overflow = True, "ellipsis"
                table.add_row("", "", cited)
        if aftermath := _aftermath(entry, timeline):
            table.add_row("", "", aftermath)
    return table


def _spending(spent: Spend, after_wall: Spend) -> str:
    after = f" After the first wall: {spending.spent(after_wall)}." if after_wall.tokens else ""
    return f"{spending.spent(spent)}.{after}"


def _aftermath(entry: _Entry, timeline: _Timeline) -> str:
    facts = []
    if entry.finding.level is Level.WALL and entry.step < timeline.steps:
        took = timeline.ended_at - entry.at if entry.at is not None and timeline.ended_at is not None else 0
        duration = f" ({_duration(took)})" if took >= 1 else ""
        facts.append(f"{_count(timeline.steps_after(entry.step), 'step')}{duration} spent after it")
    if entry.times > 1:
        facts.append(f"fired {_count(entry.times - 1, 'more time')}, up to step {entry.last}")
    return "; ".join(facts)


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
