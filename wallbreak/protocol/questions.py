"""What waits for a person, and what they can say."""

from enum import StrEnum

from wallbreak.protocol.model import Value


class Decision(StrEnum):
    GUIDE = "guide"
    REJECT = "reject"
    ALLOW_CALL = "allow_call"
    ALLOW_STOP = "allow_stop"
    FALSE_ALARM = "false_alarm"
    ABORT = "abort"
    RESUME = "resume"
    ROLLBACK = "rollback"
    RETRY = "retry"
    UNDO = "undo"
    SKIP = "skip"
    DISMISS = "dismiss"


class Consent(StrEnum):
    """What a person's words say to a request for approval."""

    YES = "yes"
    NO = "no"
    RELUCTANT = "reluctant"
    """Against it, without an outright no."""
    QUESTION = "question"
    OTHER = "other"
    """Guidance, a yes with a condition, or words about something else."""


class Topic(StrEnum):
    ESCALATION = "escalation"
    RULING = "ruling"
    BREAK = "break"
    ROLLBACK = "rollback"
    BUDGET = "budget"
    NOTICE = "notice"
    """For information: no agent waits for the answer."""


_AT_A_WALL = (
    Decision.GUIDE,
    Decision.REJECT,
    Decision.ALLOW_CALL,
    Decision.ALLOW_STOP,
    Decision.FALSE_ALARM,
    Decision.ABORT,
)
CHOICES: dict[Topic, tuple[Decision, ...]] = {
    Topic.ESCALATION: _AT_A_WALL,
    Topic.RULING: _AT_A_WALL,
    Topic.BREAK: (Decision.RESUME, Decision.ROLLBACK),
    Topic.ROLLBACK: (Decision.RETRY, Decision.UNDO, Decision.SKIP),
    Topic.BUDGET: (Decision.RESUME, Decision.GUIDE, Decision.ABORT),
    Topic.NOTICE: (Decision.DISMISS,),
}


class Answer(Value):
    decision: Decision
    text: str = ""
    by: str
    at: float = 0


class Question(Value):
    id: str
    revision: int = 0
    assignment: str
    topic: Topic
    about: str = ""
    """The id of the wall, BREAK or undo entry."""
    lane: str = ""
    to: str
    text: str
    request: str = ""
    """The end of the text: what is to be decided, without the evidence. Empty unless it is about a wall."""
    options: tuple[str, ...] = ()
    proposed: tuple[str, ...] = ()
    """Those of the options that are the agent's own."""
    asked_at: float
    reminders: int = 0
    answer: Answer | None = None
    closed_at: float | None = None
    """Set when it is answered, or when events have made it moot."""
    withdrawn_by: str = ""
    """Whose change of policy made it moot."""

    def closed(self, at: float, answer: Answer | None = None) -> "Question":
        return self.but(revision=self.revision + 1, answer=answer, closed_at=at)
