"""Gives a caller's ids and results the forms that the detectors take."""

import json
import uuid
from contextlib import suppress
from typing import Any


def call_id(given: str | None = None) -> str:
    """Short and printable. Equal ids stay equal, and a call without one gets its own."""
    if given and len(given) <= 100 and given.isprintable():
        return given
    return (uuid.uuid5(uuid.NAMESPACE_OID, ascii(given)) if given else uuid.uuid4()).hex[:16]


def result_text(result: Any) -> str:
    if isinstance(result, BaseException):
        return f"{type(result).__name__}: {result}"
    if isinstance(result, bytes):
        return result.decode(errors="replace")
    if isinstance(result, dict | list):
        with suppress(TypeError, ValueError, RecursionError):
            return json.dumps(result, default=str, ensure_ascii=False)
    return "" if result is None else str(result)
