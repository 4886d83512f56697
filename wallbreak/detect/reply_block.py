"""Reads the fenced `wallbreak` block with which an agent that can only print answers a wall or hands off."""

import json
import re
from typing import Any

from pydantic import ValidationError

from wallbreak.errors import UsageError, explain
from wallbreak.protocol.messages import Handoff
from wallbreak.protocol.wall import Stuck

_MAX_BLOCK = 50_000
_OPENING = re.compile(r"(`{3,8}|~{3,8})[ \t]{0,3}wallbreak[ \t\r]{0,20}\n", re.I)
_PLAIN = re.compile(r"^[ \t-]{0,8}(\w{1,30}):[ \t]*(.*)$", re.M)


def read(reply: str) -> Stuck | Handoff | None:
    """The last block of the reply. Raises `UsageError`, in words for the agent, if it cannot be used."""
    opening = next(reversed(list(_OPENING.finditer(reply))), None)
    if opening is None:
        return None
    body = reply[opening.end() : opening.end() + _MAX_BLOCK].strip()
    fields = _json(body) if body.startswith(("{", "[")) else _lines(body.partition(opening[1])[0])
    if not isinstance(fields, dict) or not fields:
        raise UsageError("The wallbreak block must hold one JSON object.")
    try:
        return Handoff.model_validate(fields["handoff"]) if "handoff" in fields else Stuck.model_validate(fields)
    except ValidationError as error:
        raise UsageError(f"The wallbreak block has a bad field: {explain(error)}.") from None


def _json(body: str) -> Any:
    """Reads up to the end of the value, so that a fence inside a string does not end the block."""
    try:
        return json.JSONDecoder(strict=False).raw_decode(body)[0]
    except (ValueError, RecursionError) as error:
        raise UsageError(f"The wallbreak block is not valid JSON: {error}.") from None


def _lines(body: str) -> dict[str, str]:
    """Models also write `name: value` lines."""
    return {name: value.strip().strip("\"'") for name, value in _PLAIN.findall(body)}
