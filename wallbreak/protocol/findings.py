"""What a detector reports."""

from enum import StrEnum

from wallbreak.protocol.model import Value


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
