"""What an edge knows of its assignment, and what it is told about each message."""

from enum import StrEnum

from wallbreak.protocol.breaks import Links
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.digest import Digest
from wallbreak.protocol.model import Value
from wallbreak.protocol.records import Status
from wallbreak.protocol.wall import Wall


class Cause(StrEnum):
    PAUSE = "pause"
    EJECTION = "ejection"
    BREAK = "break"
    ROLLBACK = "rollback"
    OFFER = "offer"
    """Delegated work that this assignment has not accepted, or has given back."""


class Hold(Value):
    """Closes the gate for every agent of the assignment, in every mode, until its owner releases it."""

    owner: str
    cause: Cause
    reason: str
    since: float


class Gate(Value):
    """The gate of one agent."""

    state: Status = Status.RUNNING
    reason: str = ""
    holds: tuple[Hold, ...] = ()
    wall: Wall | None = None
    mail: bool = False
    count: int = 0
    """Digests ever added to the agent's window."""

    @property
    def halted(self) -> bool:
        return bool(self.holds) or self.state in (Status.FAILED, Status.EJECTED)

    @property
    def quiet(self) -> bool:
        """Whether a healthy call needs no word with the assignment."""
        return not (self.halted or self.wall or self.mail)


class Peek(Value):
    agent: str = ""
    count: int = -1


class Look(Value):
    """The answer to a `Peek`. It has the brief and the window only if the edge's count was wrong."""

    gate: Gate
    brief: Brief | None = None
    window: tuple[Digest, ...] = ()


class Verdict(Value):
    """Wallbreak's answer. It is true if the agent may go ahead."""

    allowed: bool = True
    message: str = ""
    """For the agent: why, and what to do next. An allowed call can carry advice."""
    wall: str = ""
    """The id of the agent's open wall."""
    links: Links | None = None

    def __bool__(self) -> bool:
        return self.allowed


ALLOWED = Verdict()


def refuse(message: str) -> Verdict:
    return Verdict(allowed=False, message=message)
