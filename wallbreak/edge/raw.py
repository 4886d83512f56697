"""Gives a caller's ids, arguments and results the forms that the detectors take, within their limits."""

import json
import time
import uuid
from contextlib import suppress
from typing import Any, NamedTuple

from wallbreak.detect.text.bounds import Text, bounded, cut, plain_turn, worded
from wallbreak.edge import briefs
from wallbreak.protocol.limits import MAX_NAME
from wallbreak.protocol.steps import Call, Step

_OF_AN_OBJECT = 10_000
"""Characters kept of each object in a result that JSON has no form for."""


class RawCall(NamedTuple):
    """A call as its caller gave it, before anything is checked or cut."""

    tool: str
    args: Any
    id: str | None = None
    turn: int | str | None = None
    text: str | None = None

    def asked(self) -> Call:
        return briefs.valid(Call, "call", self._bounded())

    def ended(self, result: Any, is_error: bool | None, exit_code: int | None, *, transient: bool = False) -> Step:
        failed = True if isinstance(result, BaseException) else is_error
        outcome = {"result": result_text(result), "is_error": failed, "exit_code": exit_code, "transient": transient}
        return briefs.valid(Step, "call", self._bounded() | outcome)

    def _bounded(self) -> dict[str, Any]:
        return {
            "tool": self.tool[:MAX_NAME] if isinstance(self.tool, str) else self.tool,
            "args": bounded(self.args),
            "id": call_id(self.id),
            "turn": plain_turn(self.turn),
            "text": cut(self.text) if isinstance(self.text, str) else self.text,
            "at": time.time(),
        }


def call_id(given: str | None = None) -> str:
    """An id that is short and printable. Equal ids stay equal, and a call without one gets its own."""
    if given and len(given) <= 100 and given.isprintable():
        return given
    return (uuid.uuid5(uuid.NAMESPACE_OID, ascii(cut(given))) if given else uuid.uuid4()).hex[:16]


def result_text(result: Any) -> str:
    if isinstance(result, Text):
        return cut(result)
    if isinstance(result, BaseException):
        said = worded(result) if (args := bounded(result.args)) is result.args else " ".join(map(result_text, args))
        return f"{type(result).__name__}: {cut(said)}"
    if isinstance(result := bounded(result), dict | list):
        with suppress(TypeError, ValueError):
            return cut(json.dumps(result, default=lambda value: cut(worded(value), _OF_AN_OBJECT), ensure_ascii=False))
    return "" if result is None else cut(worded(result))
