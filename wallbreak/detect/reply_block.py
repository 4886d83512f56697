"""Reads the fenced `wallbreak` block with which an agent that can only print answers a wall or hands off."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from wallbreak.errors import UsageError, explain
from wallbreak.protocol.messages import Handoff
from wallbreak.protocol.wall import Stuck

_MAX_BLOCK = 20_000
# Models also label the fence "json", which counts if the object opens with one of the table's fields.
_OPENING = re.compile(
    r"(`{3,8}|~{3,8})[ \t]{0,3}(?:wallbreak[ \t\r]{0,20}\n"
    r'|json[ \t\r]{0,20}\n(?=\s{0,20}\{\s{0,20}"(?:why_failed|next_attempt|need_person)"))',
    re.I,
)
_PLAIN = re.compile(r"^[ \t-]{0,8}(\w{1,30}):[ \t]*(.*)$", re.M)


class Catcher:
    """Keeps the last block of a stream of lines, however much is printed after it."""

    def __init__(self) -> None:
        self.block = ""

    def feed(self, lines: str) -> None:
        if opening := _last_opening(text := _unwrapped(lines)):
            self.block = text[opening.start() : opening.start() + _MAX_BLOCK]
        elif self.block:
            self.block += text[: _MAX_BLOCK - len(self.block)]


def read(reply: str) -> Stuck | Handoff | None:
    """The last block of the reply. Raises `UsageError`, in words for the agent, if it cannot be used."""
    opening = _last_opening(reply := _unwrapped(reply))
    if opening is None:
        return None
    body = reply[opening.end() : opening.end() + _MAX_BLOCK].strip()
    fields = _json(body) if body.startswith(("{", "[")) else _lines(body.partition(opening[1])[0])
    if not isinstance(fields, dict) or not fields:
        raise UsageError("The wallbreak block must hold one JSON object.")
    try:
        if "handoff" in fields:
            return Handoff.model_validate(fields["handoff"])
        # Fields that a model adds of its own do no harm. With no known one, naming them is the most help.
        return Stuck.model_validate({name: fields[name] for name in fields.keys() & Stuck.model_fields} or fields)
    except ValidationError as error:
        raise UsageError(f"The wallbreak block has a bad field: {explain(error)}.") from None


def _last_opening(text: str) -> re.Match[str] | None:
    return next(reversed(list(_OPENING.finditer(text))), None)


def _unwrapped(text: str) -> str:
    """An agent in a JSON output mode prints its words as a string inside a line of JSON."""
    if "wallbreak\\n" not in text:
        return text
    lines = text.split("\n")
    for index, line in enumerate(lines):
        if "wallbreak\\n" in line:
            with suppress(ValueError, RecursionError):
                lines[index] = "\n".join(string for string in _strings(json.loads(line)) if "wallbreak\n" in string)
    return "\n".join(lines)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _strings(inner)


def _json(body: str) -> Any:
    """Reads up to the end of the value, so that a fence inside a string does not end the block."""
    try:
        return json.JSONDecoder(strict=False).raw_decode(body)[0]
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The wallbreak block is not valid JSON: {error}.") from None


def _lines(body: str) -> dict[str, str]:
    """Models also write `name: value` lines."""
    return {name: value.strip().strip("\"'") for name, value in _PLAIN.findall(body)}
