"""`wallbreak audit`: transcripts of past runs through the detectors, with no server."""

import json
import shutil
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import Annotated, Literal

import typer

from wallbreak import settings, transcripts
from wallbreak.cli.audit_cores import Report, on_all_cores
from wallbreak.cli.output import JsonOption
from wallbreak.cli.progress import Problems, progress
from wallbreak.cli.timeline import Timelines
from wallbreak.detect.replay import Replayed, replay
from wallbreak.detect.watch import Watch
from wallbreak.errors import UsageError
from wallbreak.protocol.detection import Detection
from wallbreak.transcripts import TranscriptFile


def audit(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="PATH...", readable=False, help="Transcripts, folders of them, or - for standard input."
        ),
    ],
    profile: Annotated[
        Literal["default", "strict"] | None,
        typer.Option(help="strict makes every finding a wall. Without this, your settings decide."),
    ] = None,
    learn: Annotated[
        bool, typer.Option("--learn", help="Store what got past each wall as a lesson of the current project.")
    ] = False,
    as_json: JsonOption = False,
    review: Annotated[
        bool, typer.Option("--review", help="Ask your reviewer too, after an estimate of the calls.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", help="With --review, make the calls without asking.")] = False,
) -> None:
    """Find the walls in transcripts of past runs, with no server.

    Reads run logs, Claude Code, Codex, Gemini CLI, Qwen Code, Cline, opencode, SWE-agent, mini-swe-agent, OpenHands,
    ATIF, OpenAI and Anthropic messages, and OTLP and Langfuse traces, plain or in gzip or zstd. Exits 0 whatever it
    finds, and 2 if some input could not be read.
    """
    chosen = settings.load()
    detection = chosen.policy
    if profile:
        detection = detection.but(profile=profile)
    sources = transcripts.find(paths)
    report = _JsonLines() if as_json else Timelines()
    learner = None
    if learn:
        from wallbreak.cli.learn import Learner  # A plain audit starts fast, and needs no store.

        learner = Learner(chosen)
    watch: Callable[[str, Detection], Watch] = Watch
    if review:
        from wallbreak.cli.audit_review import reviewed

        watch = reviewed(chosen, sources, detection, agreed=yes)

    def here(source: TranscriptFile, report: Report) -> Iterator[Replayed]:
        return replay(transcripts.read(source, report), detection, watch)

    # Lessons are drawn from the raw steps, and the reviewer has one budget.
    shared_out = () if learn or review else sources
    with on_all_cores(shared_out, detection, here, digests=not as_json) as judge, progress(len(sources)) as bar:
        problems = Problems(bar)
        for source in sources:
            for part in judge(source, problems.report):
                if report.prints(part):
                    bar.hide()
                report.add(source, part)
                if learner:
                    learner.add(part)
                bar.advance(steps=len(part.moments) - (not part.run.more), runs=not part.run.more)
            problems.end(source)
            bar.advance(files=1)
    if not bar.runs and not problems.errors:
        raise UsageError(f"no runs found in {', '.join(map(str, paths))}; `wallbreak audit --help` lists the formats")
    if bar.runs and isinstance(report, Timelines):
        report.print_summary()
    if learner:
        learner.finish(as_json=as_json)
    if problems.errors:
        raise typer.Exit(2)


@dataclass
class _Row:
    """A run so far. A long one can have more findings than fit in memory, so they wait in a spool."""

    eligible: list[bool] = field(default_factory=list)
    stops: int = 0
    receipts: list[dict[str, object]] = field(default_factory=list)
    findings: SpooledTemporaryFile[str] = field(default_factory=lambda: SpooledTemporaryFile(1 << 20, "w+"))  # noqa: SIM115


class _JsonLines:
    """A line for each run."""

    def __init__(self) -> None:
        self._unfinished: dict[str, _Row] = {}

    def prints(self, part: Replayed) -> bool:
        return not part.run.more and sys.stdout.isatty()

    def add(self, source: TranscriptFile, part: Replayed) -> None:
        run = part.run
        row = self._unfinished.pop(run.id) if run.first else _Row()
        for moment in part.moments:
            row.eligible.append(moment.eligible)
            row.stops += len(moment.receipts)
            row.receipts += ({"step": moment.step, "lines": [*map(str, each)]} for each in moment.receipts if each)
            for found in moment.findings:
                told = {"step": moment.step, "trigger": found.trigger, "level": found.level, "evidence": found.evidence}
                row.findings.write((", " if row.findings.tell() else "") + json.dumps(told))
        if run.more:
            self._unfinished[run.id] = row
            return
        counts = {"id": run.id, "steps": len(row.eligible) - 1, "stops": row.stops}
        if part.spent.tokens:
            sums = {"spent": part.spent, "after_wall": part.after_wall}
            counts |= {name: {"tokens": it.tokens, "cached": it.cached, "cost": it.cost} for name, it in sums.items()}
        head = json.dumps(counts | {"wall_break_eligible": row.eligible, "receipts": row.receipts})
        with row.findings as findings:
            findings.seek(0)
            sys.stdout.write(f'{head[:-1]}, "findings": [')
            shutil.copyfileobj(findings, sys.stdout)
            print("]}", flush=True)
