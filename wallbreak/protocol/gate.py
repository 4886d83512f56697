"""What an edge knows of its assignment, and what it is told about each message."""

from enum import StrEnum

from wallbreak.protocol.breaks import Links
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.digest import Digest
from wallbreak.protocol.model import Value
from wallbreak.protocol.records import Status
from wallbreak.protocol.spend import Headroom
from wallbreak.protocol.wall import Wall


class Cause(StrEnum):
    PAUSE = "pause"
    EJECTION = "ejection"
    BREAK = "break"
    ROLLBACK = "rollback"
    BUDGET = "budget"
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
    withheld: tuple[str, ...] = ()
    """Irreversible acts that were refused and not approved. An edge asks about a call that has one."""
    reviews: int = 0
    """Calls to the reviewer so far, by all of the assignment's edges."""
    host_closed: bool = False
    """It was ended by its workflow's closing, and not by a person."""
    policy_version: str = ""
    over_budget: bool = False
    """A budget has stopped the work, which waits for more or has ended there."""
    headroom: Headroom | None = None

    @property
    def halted(self) -> bool:
        return bool(self.holds) or self.state in (Status.FAILED, Status.EJECTED)

    @property
    def suspends(self) -> bool:
        """Whether the agent has to wait: for a person's answer, or for a hold that will end."""
        final = self.state in (Status.FAILED, Status.EJECTED)
        return not final and bool(self.holds or (self.wall and self.wall.waits))

    @property
    def quiet(self) -> bool:
        """Whether a healthy call needs no word with the assignment."""
        return not (self.halted or self.wall or self.mail)


class Peek(Value):
    agent: str = ""
    count: int = -1
    policy_version: str | None = None


class Look(Value):
    """The answer to a `Peek`. It has the brief and the window only if the edge's count or policy was out of date."""

    gate: Gate
    brief: Brief | None = None
    window: tuple[Digest, ...] = ()


class Reason(StrEnum):
    """Why a verdict is what it is. Code decides on this, and never on the words of the message."""

    NONE = ""
    """Nothing special. A verdict from 0.1.0, or with a code from a later release, reads as this too."""
    WALL = "wall"
    """The agent is at a wall that it can get past by itself."""
    WAITING = "waiting"
    """Only a person's answer or ruling opens the gate."""
    HALTED = "halted"
    """A hold closes the gate, or the assignment has failed or was ejected."""
    ENDED = "ended"
    WORK_OPEN = "work_open"
    """The stop leaves work open."""
    REJECTED = "rejected"
    """The agent's answer to `stuck`, or its handoff, is not good enough."""
    LATE = "late"
    """The question reached the assignment after its sender had stopped waiting. Ask again."""
    OUT_OF_REACH = "out_of_reach"
    """The assignment could not be reached. A refusal for this reason is worth trying again."""
    UNJUDGED = "unjudged"
    """Wallbreak itself failed, so the work goes on unjudged."""
    OPERATOR_ONLY = "operator_only"
    LIMIT = "limit"
    """The undo log, the open walls or the delegated parts are at their limit."""
    NOT_OPEN = "not_open"
    """What the message answers or ends is not open, or does not take that answer."""

    @classmethod
    def _missing_(cls, value: object) -> "Reason":
        return cls.NONE


class Verdict(Value):
    """Wallbreak's answer. It is true if the agent may go ahead."""

    allowed: bool = True
    message: str = ""
    """For the agent: why, and what to do next. An allowed call can carry advice."""
    wall: str = ""
    """The id of the agent's open wall."""
    links: Links | None = None
    reason: Reason = Reason.NONE
    approvable: bool = False
    """This very call was refused for what it does, and a person's yes would let it run."""
    receipt: str = ""
    """For the person, after a stop: what was let through or left unverified. Usually empty."""

    def __bool__(self) -> bool:
        return self.allowed


ALLOWED = Verdict()


def refuse(message: str, reason: Reason = Reason.NONE) -> Verdict:
    return Verdict(allowed=False, message=message, reason=reason)
