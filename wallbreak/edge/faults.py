"""Puts a failure of Wallbreak's own into words for the operator."""

import traceback
from contextlib import suppress
from pathlib import Path

from wallbreak.detect.redact import clip


def cause(error: BaseException) -> str:
    """The exception's type, its redacted message, and where it was raised."""
    said = ""
    with suppress(Exception):  # Redaction may be what has failed.
        said = clip(str(error), 300)
    places = [f"({Path(it.filename).name}:{it.lineno})" for it in traceback.extract_tb(error.__traceback__)[-1:]]
    return " ".join([f"{type(error).__name__}: {said}" if said else type(error).__name__, *places])
