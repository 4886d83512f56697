"""A BREAK and the state of its coordination."""

from enum import StrEnum

from pydantic import AwareDatetime, Field, SerializerFunctionWrapHandler, model_serializer

from wallbreak.protocol.model import Ruled, State, Value
from wallbreak.protocol.policy import CarriedPolicy, Spread
from wallbreak.protocol.questions import Question


class Severity(StrEnum):
    TRANSIENT = "transient"
    PERMANENT = "permanent"
    CATASTROPHIC = "catastrophic"


class BreakSignal(Value):
    """The announcement, in the shape that other systems share."""

    break_id: str = Field(min_length=1, max_length=200)
    severity: Severity
    reason: str
    recoverable: bool = Field(strict=True)
    timestamp: AwareDatetime | None = None

    @model_serializer(mode="wrap")
    def _without_null(self, dump: SerializerFunctionWrapHandler) -> object:
        # The shared schema allows no null for the timestamp.
        return {name: value for name, value in dump(self).items() if value is not None}

    @property
    def resumable(self) -> bool:
        return self.severity is Severity.TRANSIENT and self.recoverable


class Phase(StrEnum):
    ANNOUNCED = "ANNOUNCED"
    ACKED = "ACKED"
    FAILED = "FAILED"
    DISPUTED = "DISPUTED"
    EJECTED = "EJECTED"
    ROLLING_BACK = "ROLLING_BACK"
    RESUMED = "RESUMED"
    ROLLED_BACK = "ROLLED_BACK"


class Proposal(StrEnum):
    RESUME = "resume"
    ABORT = "abort"


class Links(Value):
    """Whom an assignment works with."""

    partners: tuple[str, ...] = ()
    depends_on: tuple[str, ...] = ()
    dependents: tuple[str, ...] = ()
    last_effect: float = 0
    """When its newest undo entry was made."""


class Member(State):
    """An assignment or an outside process that a BREAK affects."""

    hops: int
    deadline: float
    links: Links | None = None
    """Known once an assignment has the BREAK. An outside process has none."""
    ended: bool = False
    proposal: Proposal | None = None
    acked_at: float | None = None
    rolled_back: bool = False

    @property
    def silent(self) -> bool:
        return self.proposal is None and not self.ended


class Break(Ruled):
    signal: BreakSignal
    revision: int = 0
    announcer: str
    lane: str = ""
    caller: str = ""
    """The traceparent of the call behind it, which its own trace links to."""
    spread: Spread
    policy: CarriedPolicy
    awaits_answer: bool = False
    """An escalation is behind it, and has not been answered."""
    escalated: bool = False
    state: Phase = Phase.ANNOUNCED
    members: dict[str, Member] = Field(default_factory=dict)
    full: bool = False
    """It affects more than it can hold, so some were never halted."""
    announced_at: float
    resume_at: float | None = None
    question: Question | None = None
    decided_by: str = ""
    objected: bool = False
    """Someone has spoken against resuming, apart from the members' own proposals."""

    @property
    def id(self) -> str:
        return self.signal.break_id

    @property
    def over(self) -> bool:
        return self.state in (Phase.RESUMED, Phase.ROLLED_BACK)

    @property
    def undecided(self) -> bool:
        """Whether it has asked the operator, who has not answered."""
        return self.question is not None and self.question.closed_at is None

    @property
    def silent(self) -> list[str]:
        return [name for name, member in self.members.items() if member.silent]
