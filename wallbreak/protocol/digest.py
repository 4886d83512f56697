"""The digest: all that is kept of a step. It is redacted and small, and it lives in Temporal histories."""

from enum import StrEnum
from typing import Any, Self

from wallbreak.protocol.conduct import ConductFacts
from wallbreak.protocol.findings import Trigger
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


# The detectors compare kinds dozens of times a step, and Python 3.11 is slow to look a member up on its enum.
READ, EDIT, CHECK, WAIT = Kind.READ, Kind.EDIT, Kind.CHECK, Kind.WAIT
EFFECT, OTHER, MESSAGE = Kind.EFFECT, Kind.OTHER, Kind.MESSAGE


class Fault(StrEnum):
    """What sort of setback a result is."""

    MISSING = "missing"
    """A package, command or API is not there."""
    STATIC = "static"
    """A compiler, type checker or linter objects."""
    TEST = "test"
    EMPTY = "empty"
    """A search found nothing. That is an answer, so the step has not failed."""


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
    fault: Fault | None = None
    edits: bool = False
    """The call writes files. True of every edit, and of a command line that edits and then runs something."""
    traces: bool = False
    """The edit adds a print or a log line, so it is a question and not a fix."""
    gesture: bool = False
    """A click, a key press or a scroll, with no word from the agent on what it saw. Its answer shows nothing."""
    site: str = ""
    """A hash of the function that raised the error, where a traceback names one."""
    sleep: float = 0
    """Seconds for which the call sleeps."""
    waited: float | None = None
    """Seconds since this poll or transient failure first gave this answer. None if the step is not waiting."""
    stale: bool = False
    """The window already held this error, this answer or this change."""
    raised: tuple[Trigger, ...] = ()
    """The loop walls at this step. Their counts start again after it, in whichever process reads the window."""
    raised_strictly: tuple[Trigger, ...] = ()
    """The same for the strict profile, so that one digest serves a watch of either."""
    conduct: ConductFacts | None = None
    diff: str = ""
    """A few lines of what it changed, for people. Only an edit that a wall may come to cite has them."""

    def but(self, **changes: Any) -> Self:
        """Quicker than `model_copy`, since each step makes a few. Every field of the copy counts as set."""
        copy, put = object.__new__(type(self)), object.__setattr__
        put(copy, "__dict__", self.__dict__ | changes)
        put(copy, "__pydantic_fields_set__", _FIELDS)
        put(copy, "__pydantic_extra__", None)
        put(copy, "__pydantic_private__", None)
        return copy


_FIELDS = set(Digest.model_fields)
