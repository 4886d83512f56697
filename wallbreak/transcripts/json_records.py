"""The JSON values in a file: one on each line, or whole documents. Either may be compressed, with gzip or zstd."""

import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import zstandard

from wallbreak.protocol.limits import MAX_RECORD, MAX_RECORD_KEPT, MAX_RECORD_VALUES, MAX_TEXT, MAX_UNREAD_LINES
from wallbreak.protocol.model import Value
from wallbreak.transcripts.oversize import CHUNK, Oversize, shrunk
from wallbreak.transcripts.sources import STDIN

_SAFE = 2 * MAX_TEXT
"""Characters of a line that are parsed without a look at their size."""

# Data frames write a missing value as NaN.
_DECODER = json.JSONDecoder(strict=False, parse_constant=lambda _: None)
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_NOT_BLANK = re.compile(r"[^\s\ufeff]")


class ReadProblem(Value):
    path: Path
    line: int | None = None
    message: str
    warning: bool = False
    """All that the file holds was still read."""
    gap: bool = False
    """The file is sound, but it lacks calls or results, so there was less to judge. This is common in a folder."""

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.message}" if self.line else f"{self.path}: {self.message}"


class Record(NamedTuple):
    path: Path
    line: int
    size: int
    value: Any


class _PastALimit(Exception):
    """A file is too large to read on. The arguments are the line's number and the message."""


def records(path: Path) -> Iterator[Record | ReadProblem]:
    try:
        with ExitStack() as stack:
            raw: Any = sys.stdin.buffer if path == STDIN else stack.enter_context(path.open("rb"))
            if raw.peek(2).startswith(b"\x1f\x8b"):
                raw = gzip.GzipFile(fileobj=raw)
            elif raw.peek(4).startswith(zstandard.FRAME_HEADER):
                raw = zstandard.ZstdDecompressor().stream_reader(raw, read_across_frames=True)
            yield from _values(path, _lines(io.TextIOWrapper(raw, encoding="utf-8-sig", errors="replace")))
    except EOFError:
        yield ReadProblem(path=path, message="the gzip data is cut off; what came before was read", warning=True)
    except _PastALimit as error:
        yield ReadProblem(path=path, line=error.args[0], message=error.args[1])
    except (OSError, zlib.error, zstandard.ZstdError) as error:
        yield ReadProblem(path=path, message=f"cannot be read: {getattr(error, 'strerror', None) or error}")


def parse(text: str) -> Any:
    """One JSON value. Raises ValueError."""
    try:
        return _encodable(_DECODER.decode(text), text)
    except RecursionError:
        raise ValueError("nested too deeply") from None


def _encodable(value: Any, text: str) -> Any:
    # JavaScript programs cut strings in the middle of an emoji, and the half that is left cannot be encoded.
    if _SURROGATE.search(text):
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    return value


def _lines(text: io.TextIOWrapper) -> Iterator[tuple[int, str]]:
    last = 0
    for number, line in enumerate(iter(lambda: text.readline(_SAFE), ""), 1):
        if len(line) == _SAFE and not line.endswith("\n"):
            line = _within_limits(number, chain(_chunks([line]), _rest_of_line(text)))
        if not line.isspace() and _NOT_BLANK.search(line):
            last = number
            # Files joined with `cat` have a byte order mark at each seam.
            yield number, line.removeprefix("\ufeff")
        else:
            _check_unread(number, last)


def _rest_of_line(text: io.TextIOWrapper) -> Iterator[str]:
    for _ in range((MAX_RECORD - _SAFE) // CHUNK):
        yield (chunk := text.readline(CHUNK))
        if len(chunk) < CHUNK or chunk.endswith("\n"):
            return
    raise Oversize(f"{MAX_RECORD:,} characters")


def _chunks(texts: Iterable[str]) -> Iterator[str]:
    buffer = io.StringIO()
    for text in texts:
        if buffer.write(text) and buffer.tell() >= CHUNK:
            whole, buffer = buffer.getvalue(), io.StringIO()
            yield from (whole[start : start + CHUNK] for start in range(0, len(whole), CHUNK))
    yield buffer.getvalue()


def _within_limits(number: int, chunks: Iterable[str]) -> str:
    try:
        return shrunk(chunks, string=_SAFE, kept=MAX_RECORD_KEPT, values=MAX_RECORD_VALUES)
    except Oversize as error:
        fix = "so reading stopped here; save it as JSON Lines, or split it"
        raise _PastALimit(number, f"one line or document has more than {error}, {fix}") from None


def _check_unread(number: int, last_read: int) -> None:
    if number - last_read > MAX_UNREAD_LINES:
        fix = "so reading stopped here; remove them"
        raise _PastALimit(number, f"more than {MAX_UNREAD_LINES:,} lines in a row are blank or broken, {fix}")


def _values(path: Path, lines: Iterator[tuple[int, str]]) -> Iterator[Record | ReadProblem]:
    head = list(islice(lines, 1))
    if not head:
        return
    number, first = head[0]
    if "\0" in first[:100]:
        yield ReadProblem(path=path, line=number, message="not UTF-8 text; if it is a transcript, save it as UTF-8")
        return
    if _is_unfinished(first):
        head += islice(lines, 1)
        # Or it is JSON Lines whose first line was cut off, and then the second stands alone.
        if first.lstrip().startswith("[") or not _is_object(head[-1][1]):
            yield from _documents(path, chain(head, lines))
            return
    yield from _json_lines(path, chain(head, lines))


def _json_lines(path: Path, lines: Iterable[tuple[int, str]]) -> Iterator[Record | ReadProblem]:
    broken: ReadProblem | None = None
    last = 0
    for number, line in lines:
        if broken:
            yield broken
            broken = None
            _check_unread(number, last)
        try:
            value = parse(line)
        except ValueError as error:
            broken = ReadProblem(path=path, line=number, message=f"broken JSON: {_reason(error)}; the line was skipped")
        else:
            last = number
            yield Record(path, number, len(line), value)
    if broken and (_is_unfinished(line) or (line.startswith(("{", "\0")) and not line.endswith("\n"))):
        yield broken.but(message="the last line is cut off; the lines before it were read", warning=True)
    elif broken:
        yield broken


def _documents(path: Path, lines: Iterable[tuple[int, str]]) -> Iterator[Record | ReadProblem]:
    last = 0

    def with_blank_lines() -> Iterator[str]:
        nonlocal last
        for number, line in lines:
            yield "\n" * (number - last - 1) + line
            last = number

    text = _within_limits(1, _chunks(with_blank_lines()))
    number, start, end = 1, 0, 0
    while following := _NOT_BLANK.search(text, end):
        number += text.count("\n", start, following.start())
        start = following.start()
        try:
            value, end = _DECODER.raw_decode(text, start)
            value = _encodable(value, text[start:end])
        except (ValueError, RecursionError) as error:
            reason = "the document is cut off" if _ran_out(error) else _reason(error)
            yield ReadProblem(
                path=path, line=min(getattr(error, "lineno", number), last), message=f"broken JSON: {reason}"
            )
            return
        yield Record(path, number, end - start, value)


def _is_object(line: str) -> bool:
    try:
        return line.startswith("{") and isinstance(parse(line), dict)
    except ValueError:
        return False


def _is_unfinished(line: str) -> bool:
    """Whether it is the start of an object or array, and sound as far as it goes."""
    try:
        parse(line)
    except ValueError as error:
        return line.lstrip().startswith(("{", "[")) and _ran_out(error)
    return False


def _ran_out(error: Exception) -> bool:
    return isinstance(error, json.JSONDecodeError) and (
        error.pos >= len(error.doc.rstrip()) or error.msg.startswith("Unterminated string")
    )


def _reason(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return (
            "it ends too soon"
            if _ran_out(error)
            else f"{error.msg.removesuffix(' at').lower()} at column {error.colno}"
        )
    return "nested too deeply" if isinstance(error, RecursionError) else str(error)
