"""Words for a failure of Wallbreak's own: its cause for the operator, and a stand-in for the text that it lost."""

import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from wallbreak.detect.redact import clip, redact

UNREAD = "(Wallbreak failed to read this.)"
OnFault = Callable[[Exception], None]


def cause(error: BaseException) -> str:
    """The exception's type, its redacted message, and where it was raised."""
    said = ""
    with suppress(Exception):  # Redaction may be what has failed.
        said = clip(str(error), 300)
    places = [f"({Path(it.filename).name}:{it.lineno})" for it in traceback.extract_tb(error.__traceback__)[-1:]]
    return " ".join([f"{type(error).__name__}: {said}" if said else type(error).__name__, *places])


def redacted(text: str, limit: int | None, on_fault: OnFault | None) -> str:
    """The text as it may be sent. Given `on_fault`, a failure of redaction goes there, and `UNREAD` stands in."""
    try:
        return redact(text) if limit is None else clip(text, limit)
    except Exception as error:
        if on_fault is None:
            raise
        on_fault(error)
        return UNREAD if text.strip() else ""
