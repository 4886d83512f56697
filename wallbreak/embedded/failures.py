"""What an activity's exception says, and whether trying again can help."""

import builtins
import json
from collections.abc import Iterator, Sequence
from itertools import islice

from temporalio.exceptions import ActivityError, ApplicationError, ApplicationErrorCategory

ErrorKind = str | type[BaseException]
"""An exception's class or its name, or the `type` of an `ApplicationError`."""

_CAUSES = 4
PERMANENT = (
    ArithmeticError,
    AssertionError,
    AttributeError,
    ImportError,
    LookupError,
    NameError,
    NotImplementedError,
    PermissionError,
    RecursionError,
    SyntaxError,
    TypeError,
    ValueError,
)
"""The same input raises these again. Clients have too many ways to report an outage for a list of those."""
_REJECTED = (400, 401, 403, 405, 410, 413, 415, 422)
"""HTTP statuses that blame the request. A 404 or a 409 may only mean "not yet"."""


def causes(error: BaseException | None) -> Iterator[BaseException]:
    """The error and then its causes, outermost first."""
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__


def error_text(error: BaseException) -> str:
    """Reads the same in the activity and in its workflow. It has the causes, since the telling one is often wrapped."""
    told = (cause for cause in causes(error) if not isinstance(cause, ActivityError))
    first, *others = [_line(cause) for cause in islice(told, _CAUSES)] or [_line(error)]
    return "\nCaused by: ".join([first if "Error:" in first else f"Error: {first}", *others])


def is_permanent(error: BaseException, named: Sequence[ErrorKind] = ()) -> bool:
    """Whether it is known that waiting will not help. The innermost cause decides, unless the user has said."""
    chain = list(causes(error))
    for said in (cause for cause in chain if isinstance(cause, ApplicationError)):
        if said.next_retry_delay or said.category is ApplicationErrorCategory.BENIGN:
            return False  # This is how an activity polls, or honours a Retry-After.
        if said.non_retryable:
            return True
    if any(_is_of(cause, kind) for cause in chain for kind in named):
        return True
    root = chain[-1]
    if isinstance(root, ApplicationError):
        builtin = getattr(builtins, root.type or "", None)
        return isinstance(builtin, type) and issubclass(builtin, PERMANENT)
    if status := next(filter(None, map(_http_status, chain)), None):
        return status in _REJECTED
    # A proxy's error page is no JSON, and a failed TLS handshake is both an OSError and a ValueError.
    garbled = isinstance(root, json.JSONDecodeError) or (isinstance(root, OSError) and isinstance(root, ValueError))
    return isinstance(root, PERMANENT) and not garbled


def _is_of(error: BaseException, kind: ErrorKind) -> bool:
    if isinstance(kind, type):
        return isinstance(error, kind)
    return kind == (error.type if isinstance(error, ApplicationError) else type(error).__name__)


def _line(error: BaseException) -> str:
    if isinstance(error, ApplicationError):
        return f"{error.type or type(error).__name__}: {error.message}"
    return f"{type(error).__name__}: {error}"


def _http_status(error: BaseException) -> int | None:
    """Where httpx, requests, aiohttp, urllib and the model providers' clients keep it."""
    places = ((error, "status_code"), (error, "status"), (getattr(error, "response", None), "status_code"))
    found = (getattr(holder, name, None) for holder, name in places)
    return next((status for status in found if isinstance(status, int) and 400 <= status < 600), None)
