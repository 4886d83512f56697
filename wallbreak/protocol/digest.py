"""The digest: all that is kept of a step. It is redacted and small, and it lives in Temporal histories."""

from enum import StrEnum

from wallbreak.protocol.model import Value


class Kind(StrEnum):
    READ = "read"
    EDIT = "edit"
    CHECK = "check"
    WAIT = "wait"
    EFFECT = "effect"
    OTHER = "other"
    MESSAGE = "message"
    """Not a call: a person spoke, and `summary` has the words."""


class Digest(Value):
    id: str
    kind: Kind
    summary: str
    """The call in one line for people, such as "pytest -q" or "edit billing.py"."""
    tool: str = ""
    turn: int | str | None = None
    at: float | None = None
    call: str = ""
    """A hash that is equal for equal calls."""
    target: str = ""
    """The file, check or resource that the call is about."""
    failed: bool = False
    fingerprint: str = ""
    """A hash of the error's identity, equal across runs and projects for the same error. Empty unless it failed."""
    error_class: str = ""
    """Such as "KeyError", "TS2322" or "403", where the error has one."""
    outcome: str = ""
    """One line for people: the error, or the gist of the result."""
    result: str = ""
    """A hash of the result without its noise."""
    transient: bool = False
    """The failure is of a kind that passes by itself."""
    pin: str = ""
    """The newest digest with each pin stays in the window after its neighbours have left."""
