"""Recognises a transcript's format and feeds its records to that format's reader."""

from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any

from pydantic import ValidationError

from wallbreak.protocol.runs import Run
from wallbreak.transcripts.atif import Atif
from wallbreak.transcripts.chat_messages import ChatMessages
from wallbreak.transcripts.claude_code import ClaudeCodeSession
from wallbreak.transcripts.cline import Cline
from wallbreak.transcripts.codex import CodexExec, CodexRollout
from wallbreak.transcripts.content import Malformed
from wallbreak.transcripts.gemini import GeminiSession, GeminiStream
from wallbreak.transcripts.json_records import ReadProblem, Record, records
from wallbreak.transcripts.langfuse import Langfuse
from wallbreak.transcripts.mini_swe_agent import MiniSweAgent
from wallbreak.transcripts.opencode import Opencode
from wallbreak.transcripts.openhands import OpenHands
from wallbreak.transcripts.otlp import Otlp
from wallbreak.transcripts.qwen_code import QwenCode
from wallbreak.transcripts.reader import Reader
from wallbreak.transcripts.recorder import FINISHING
from wallbreak.transcripts.run_log import RunLog
from wallbreak.transcripts.sources import TranscriptFile
from wallbreak.transcripts.swe_agent import SweAgent

# The first that recognises a file reads it, so a format comes before any looser one that it resembles.
READERS: tuple[type[Reader], ...] = (
    Atif,
    RunLog,
    Otlp,
    Langfuse,
    Opencode,
    QwenCode,
    SweAgent,
    GeminiSession,
    GeminiStream,
    ClaudeCodeSession,
    CodexRollout,
    CodexExec,
    OpenHands,
    Cline,
    MiniSweAgent,
    ChatMessages,
)

# The format is recognised from the start of a file, up to either size.
SAMPLE_LINES = 200
SAMPLE_CHARACTERS = 4_000_000

# What a reader trips over in a record of the wrong shape.
_MALFORMED = (LookupError, TypeError, AttributeError, ValueError, OverflowError, RecursionError)


def read(source: TranscriptFile, report: Callable[[ReadProblem], None]) -> Iterator[Run]:
    """The runs in a transcript. Bad input is reported, never raised, and all that is sound is still read."""
    items = chain.from_iterable(map(records, source.files))
    head = _head(items)
    sample = [
        member
        for item in head
        if isinstance(item, Record)
        for member in _members(item.value)
        if isinstance(member, dict)
    ]
    reader = next((kind() for kind in READERS if any(map(kind.recognises, sample))), None)
    del sample
    if reader is None:
        if source.expected:
            report(_why_unread(source, head))
        return
    silent, tally = True, _Tally()
    for item in _runs(reader, chain(_consume(head), items), source):
        silent = False
        if isinstance(item, ReadProblem):
            report(item)
        else:
            tally.add(item)
            yield item
    for gap in tally.gaps():
        report(ReadProblem(path=source.path, message=f"{gap} (read as {reader.format})", warning=True, gap=True))
    if silent:
        report(ReadProblem(path=source.path, message=f"no agent's run in this {reader.format} file", warning=True))


class _Tally:
    """Counts the calls and results that a file's runs lack, which is also how a mistaken format shows."""

    def __init__(self) -> None:
        self._runs = self._without_calls = self._calls = self._without_results = 0
        self._any_result = False

    def add(self, part: Run) -> None:
        self._runs += not part.more
        self._without_calls += not (part.more or part.first or part.steps)
        self._calls += len(part.steps)
        self._any_result |= any(step.result or step.is_error or step.exit_code is not None for step in part.steps)
        self._without_results += sum(part.steps[at - part.first].tool not in FINISHING for at in part.unanswered)

    def gaps(self) -> Iterator[str]:
        if self._without_calls:
            which = f"{self._without_calls:,} of {self._runs:,} conversations" if self._runs > 1 else "the conversation"
            yield f"no tool calls in {which}, so only words were judged"
        if self._without_results:
            yield f"no result for {self._without_results:,} of {self._calls:,} calls, so no loop can show in those"
        elif self._calls > 1 and not self._any_result:
            yield f"all {self._calls:,} calls have empty results, so no failure can show"


def _head(items: Iterator[Record | ReadProblem]) -> list[Record | ReadProblem]:
    head, size = [], 0
    for item in items:
        head.append(item)
        size += item.size if isinstance(item, Record) else 0
        if len(head) >= SAMPLE_LINES or size >= SAMPLE_CHARACTERS:
            break
    return head


def _consume(head: list[Record | ReadProblem]) -> Iterator[Record | ReadProblem]:
    while head:
        yield head.pop(0)


def _members(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _runs(reader: Reader, items: Iterator[Record | ReadProblem], source: TranscriptFile) -> Iterator[Run | ReadProblem]:
    for count, item in enumerate(items):
        if isinstance(item, ReadProblem):
            yield item
            continue
        place = f"{source.path}:{item.line}" if count and item.path == source.path else str(source.path)
        is_array = isinstance(item.value, list)
        for index, member in enumerate(_members(item.value)):
            reader.place = f"{place}[{index}]" if is_array and _stands_alone(member) else place
            if fault := _feed(reader, member):
                what = f"item {index} of the array" if is_array else "this record"
                message = f"{what} was skipped: {fault} (read as {reader.format})"
                yield ReadProblem(path=item.path, line=item.line, message=message)
            yield from reader.drain()
        if is_array:
            yield from reader.close()
    yield from reader.close()


def _stands_alone(member: Any) -> bool:
    """Whether an array's member is a run by itself, rather than one event of a run."""
    return isinstance(member, dict) and not {"role", "type", "source"} & member.keys()


def _feed(reader: Reader, record: Any) -> str | None:
    """What is wrong with the record, if anything. It never quotes a value, which could be a secret."""
    if not isinstance(record, dict):
        return "it is not an object"
    try:
        reader.feed(record)
    except ValidationError as error:
        first = error.errors()[0]
        return f"{'.'.join(map(str, first['loc']))}: {first['msg'].lower()}"
    except Malformed as error:
        return str(error)
    except KeyError as error:
        return f"{error} is missing"
    except _MALFORMED:
        return "a field has the wrong type"
    return None


def _why_unread(source: TranscriptFile, head: list[Record | ReadProblem]) -> ReadProblem:
    if not head:
        return ReadProblem(path=source.path, message="the file is empty", warning=True)
    first = head[0]
    if isinstance(first, ReadProblem) and (len(head) == 1 or first.line is None):
        return first.but(warning=False)
    names = ", ".join(dict.fromkeys(kind.format for kind in READERS))
    return ReadProblem(path=first.path, line=first.line, message=f"unknown format; these can be read: {names}")
