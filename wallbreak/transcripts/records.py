"""The JSON values in a file: one on each line, or whole documents. Either may be gzipped."""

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

from wallbreak.protocol.model import Value
from wallbreak.transcripts.sources import STDIN

LIMIT = 256 * 1024 * 1024
"""Characters in one line or one document, each of which has to fit in memory."""

# Data frames write a missing value as NaN.
_DECODER = json.JSONDecoder(strict=False, parse_constant=lambda _: None)
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_NOT_BLANK = re.compile(r"[^\s\ufeff]")


class Problem(Value):
    path: Path
    line: int | None = None
    message: str
    warning: bool = False
    """All that the file holds was still read."""

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.message}" if self.line else f"{self.path}: {self.message}"


class Record(NamedTuple):
    path: Path
    line: int
    size: int
    value: Any


class _TooLarge(Exception):
    """Its argument is the line at which the value starts."""


def records(path: Path) -> Iterator[Record | Problem]:
    try:
        with ExitStack() as stack:
            raw: Any = sys.stdin.buffer if path == STDIN else stack.enter_context(path.open("rb"))
            if raw.peek(2).startswith(b"\x1f\x8b"):
                raw = gzip.GzipFile(fileobj=raw)
            yield from _values(path, _lines(io.TextIOWrapper(raw, encoding="utf-8-sig", errors="replace")))
    except EOFError:
        yield Problem(path=path, message="the gzip data is cut off; what came before was read", warning=True)
    except _TooLarge as error:
        message = (
            f"one JSON value is over {LIMIT >> 20} MB, so reading stopped here; save it as JSON Lines, or split it"
        )
        yield Problem(path=path, line=error.args[0], message=message)
    except (OSError, zlib.error) as error:
        yield Problem(path=path, message=f"cannot be read: {getattr(error, 'strerror', None) or error}")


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
    for number, line in enumerate(iter(lambda: text.readline(LIMIT + 1), ""), 1):
        if len(line) > LIMIT:
            raise _TooLarge(number)
        if _NOT_BLANK.search(line):
            # Files joined with `cat` have a byte order mark at each seam.
            yield number, line.removeprefix("\ufeff")


def _values(path: Path, lines: Iterator[tuple[int, str]]) -> Iterator[Record | Problem]:
    head = list(islice(lines, 1))
    if not head:
        return
    number, first = head[0]
    if "\0" in first[:100]:
        yield Problem(path=path, line=number, message="not UTF-8 text; if it is a transcript, save it as UTF-8")
        return
    if _is_unfinished(first):
        head += islice(lines, 1)
        # Or it is JSON Lines whose first line was cut off, and then the second stands alone.
        if first.lstrip().startswith("[") or not _is_object(head[-1][1]):
            yield from _documents(path, chain(head, lines))
            return
    yield from _json_lines(path, chain(head, lines))


def _json_lines(path: Path, lines: Iterable[tuple[int, str]]) -> Iterator[Record | Problem]:
    broken: Problem | None = None
    for number, line in lines:
        if broken:
            yield broken
            broken = None
        try:
            value = parse(line)
        except ValueError as error:
            broken = Problem(path=path, line=number, message=f"broken JSON: {_reason(error)}; the line was skipped")
        else:
            yield Record(path, number, len(line), value)
    if broken and (_is_unfinished(line) or (line.startswith(("{", "\0")) and not line.endswith("\n"))):
        yield broken.but(message="the last line is cut off; the lines before it were read", warning=True)
    elif broken:
        yield broken


def _documents(path: Path, lines: Iterable[tuple[int, str]]) -> Iterator[Record | Problem]:
    buffer, last = io.StringIO(), 0
    for number, line in lines:
        buffer.write("\n" * (number - last - 1) + line)
        last = number
        if buffer.tell() > LIMIT:
            raise _TooLarge(1)
    text = buffer.getvalue()
    buffer.close()
    number, start, end = 1, 0, 0
    while following := _NOT_BLANK.search(text, end):
        number += text.count("\n", start, following.start())
        start = following.start()
        try:
            value, end = _DECODER.raw_decode(text, start)
            value = _encodable(value, text[start:end])
        except (ValueError, RecursionError) as error:
            reason = "the document is cut off" if _ran_out(error) else _reason(error)
            yield Problem(path=path, line=min(getattr(error, "lineno", number), last), message=f"broken JSON: {reason}")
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
