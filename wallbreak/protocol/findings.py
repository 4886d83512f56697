"""What a detector reports."""

from enum import StrEnum

from wallbreak.protocol.model import Value
from wallbreak.protocol.opinions import Opinion


class Trigger(StrEnum):
    REPEATED_ERROR = "repeated_error"
    NO_NEW_INFORMATION = "no_new_information"
    CYCLE = "cycle"
    STUBBORN_CHECK = "stubborn_check"
    MISSING_DEPENDENCY = "missing_dependency"
    SILENCING = "silencing"
    REPEATED_UNCERTAINTY = "repeated_uncertainty"
    CONFLICTING_AUTHORITY = "conflicting_authority"
    TASK_TOO_LARGE = "task_too_large"
    PARTIAL_STOP = "partial_stop"


class Level(StrEnum):
    NOTICE = "notice"
    WALL = "wall"


class Finding(Value):
    trigger: Trigger
    level: Level
    evidence: str
    """One redacted line, in the run's own words."""
    steps: tuple[str, ...] = ()
    """Ids of the digests that show it, oldest first. They become the rows of the solution table."""
    opinion: Opinion | None = None
    """What the reviewer said of it, if one was asked."""


class RemarkKind(StrEnum):
    """What a line of a receipt is about."""

    RED_CHECK = "red_check"
    """A check was left failing."""
    UNVERIFIED = "unverified"
    """The agent claimed something that no run shows."""
    SUPPRESSION = "suppression"
    """A suppression or a bypass was let through."""
    TEST_CHANGE = "test_change"
    """A test was skipped, removed or given another expectation."""
    UNFINISHED = "unfinished"
    """Part of the work may be left."""
    OTHER = "other"

    @classmethod
    def _missing_(cls, value: object) -> "RemarkKind":
        """A kind from a newer release still opens."""
        return cls.OTHER


class Remark(Value):
    """One line of a receipt: something doubtful that the agent was not stopped for, and that a person should know."""

    kind: RemarkKind
    place: str = ""
    """The file or the command that it is about. Empty if it is about the agent's last message."""
    text: str
    """One redacted line, which can be read without the kind."""

    def __str__(self) -> str:
        return f"{self.place}: {self.text}" if self.place else self.text
