"""Reads the fenced `wallbreak` block with which an agent that can only print answers a wall or hands off."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from wallbreak.errors import UsageError, explain
from wallbreak.protocol.limits import MAX_BLOCK
from wallbreak.protocol.messages import Handoff
from wallbreak.protocol.wall import Stuck

_CAUGHT = 2 * MAX_BLOCK
"""More than may be read, so that a block which is too long is known for one."""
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
            self.block = text[opening.start() : opening.start() + _CAUGHT]
        elif self.block:
            self.block += text[: _CAUGHT - len(self.block)]


def read(reply: str) -> Stuck | Handoff | None:
    """The last block of the reply. Raises `UsageError`, in words for the agent, if it cannot be used."""
    opening = _last_opening(reply := _unwrapped(reply))
    if opening is None:
        return None
    body = reply[opening.end() : opening.end() + _CAUGHT].strip()
    fenced = body.partition(opening[1])[0]
    fields = _json(body[:MAX_BLOCK], fenced) if body.startswith(("{", "[")) else _lines(fenced[:MAX_BLOCK])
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


def _json(body: str, fenced: str) -> Any:
    """Reads up to the end of the value, so that a fence inside a string does not end the block."""
    try:
        return json.JSONDecoder(strict=False).raw_decode(body)[0]
    except RecursionError:
        raise UsageError("The wallbreak block is nested too deeply. Give one flat JSON object.") from None
    except ValueError as error:
        too_long = f"longer than {MAX_BLOCK:,} characters. A few sentences for each field will do"
        why = too_long if len(fenced) > MAX_BLOCK else f"not valid JSON: {error}"
        raise UsageError(f"The wallbreak block is {why}.") from None


def _lines(body: str) -> dict[str, str]:
    """Models also write `name: value` lines."""
    return {name: value.strip().strip("\"'") for name, value in _PLAIN.findall(body)}
