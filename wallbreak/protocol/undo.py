"""The undo log's entries, and the state of a rollback."""

from enum import StrEnum

from pydantic import Field, JsonValue

from wallbreak.protocol.model import State, Value

MAX_ENTRIES = 500
MAX_ARGS = 1024
"""Bytes of JSON in one entry's arguments. With MAX_ENTRIES, this keeps the log inside one Temporal payload."""

FILE = "wallbreak.file"
TREE = "wallbreak.tree"
"""The inverses that Wallbreak ships."""


class Undo(Value):
    """How to take a call back: the name of an inverse that the operator registered, and its arguments."""

    inverse: str = Field(min_length=1, max_length=100)
    args: dict[str, JsonValue] = Field(default_factory=dict)
    queue: str = ""
    """Set when only one machine can run the inverse."""


class Fate(StrEnum):
    PENDING = "pending"
    HAPPENED = "happened"
    UNKNOWN = "unknown"
    VOID = "void"
    """The call had no effect."""
    UNDONE = "undone"
    SKIPPED = "skipped"


class UndoEntry(Value):
    id: str
    """Also the inverse's idempotency key."""
    summary: str
    undo: Undo
    fate: Fate = Fate.PENDING
    at: float
    attempt: bool = False
    """It stands for a driven attempt, which is settled by its launcher and can be frozen."""

    @property
    def owed(self) -> bool:
        """Whether a rollback has to deal with it."""
        return self.fate in (Fate.PENDING, Fate.HAPPENED, Fate.UNKNOWN)


class Rollback(State):
    id: str
    by: str
    reason: str
    started_at: float
    traceparent: str = ""
    """The parent of its inverses' spans."""
    breaks: list[str] = Field(default_factory=list)
    """The BREAKs that wait for it."""
    undone: list[str] = Field(default_factory=list)
    skipped: list[str] = Field(default_factory=list)
    question: str = ""
    running: str = ""
    """The entry whose inverse is running."""
