"""Everything that can be said to an assignment. Text arrives redacted and cut, and judgements arrive as facts."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import Field, JsonValue

from wallbreak.protocol.breaks import BreakSignal
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.digest import Digest
from wallbreak.protocol.findings import Finding, Remark
from wallbreak.protocol.gate import Gate, Verdict
from wallbreak.protocol.live_policy import Overrides
from wallbreak.protocol.model import Value, lenient
from wallbreak.protocol.opinions import Opinion
from wallbreak.protocol.policy import Spread
from wallbreak.protocol.questions import Answer, Consent
from wallbreak.protocol.records import Verb
from wallbreak.protocol.rounds import Output
from wallbreak.protocol.spend import Spend
from wallbreak.protocol.undo import Fate, Footprint, Undo
from wallbreak.protocol.wall import Concern, Recalled, Stuck

# From an agent's edge.


class Open(Value):
    type: Literal["open"] = "open"


class Ask(Value):
    """May this call run?"""

    type: Literal["ask"] = "ask"
    call: Digest
    findings: tuple[Finding, ...] = ()
    reads_prior: bool = False
    by_code: bool = False
    """Workflow code chose the call, and no model did. A wall refuses only the calls that met it."""
    uncited: bool = False
    concerns: tuple[Concern, ...] = ()
    hazards: tuple[str, ...] = ()
    """What it does that cannot be undone, such as "a force push"."""
    undo: Undo | None = None


class Evidence(StrEnum):
    """What a step shows about an open wall."""

    NONE = "none"
    PASSED = "passed"
    NEW_FAILURE = "new_failure"
    OTHER_ROUTE = "other_route"
    GAIN = "gain"
    """Something new worked. Several of these are progress."""
    SAME_FAILURE = "same_failure"


class Report(Value):
    type: Literal["report"] = "report"
    digest: Digest
    findings: tuple[Finding, ...] = ()
    wall: str = ""
    evidence: Evidence = Evidence.NONE


class Found(Value):
    """Findings that show only beside the steps of another edge, or in the working tree."""

    type: Literal["found"] = "found"
    findings: tuple[Finding, ...]


class Spent(Value):
    """What the agent's model has used."""

    type: Literal["spent"] = "spent"
    spend: Spend
    source: str = ""
    """Names a call or a transcript, so that to tell of it twice adds nothing."""
    total: Spend | None = None
    """The source's running total, where `spend` is only what its sender takes to be new."""
    opening: bool = False
    """If the source is new, its total so far is from before the assignment."""


class Proceed(Value):
    """Does the budget let the agent go on? An edge asks only when it has used up the gate's headroom."""

    type: Literal["proceed"] = "proceed"
    depth: int = 0
    """How many handoffs or delegations below the assignment's main agent."""
    step: bool = True
    """False before a call to the model, which may give its answer though no step is left."""


class Collect(Value):
    """Asks for the agent's mail, which otherwise comes with its next call."""

    type: Literal["collect"] = "collect"


class Heard(Value):
    """A person spoke to the agent."""

    type: Literal["heard"] = "heard"
    digest: Digest
    declines: bool = False
    consent: Consent | None = None
    """None from an edge of 0.1.0, which sends only `declines`."""


class Approved(Value):
    """A person allowed a refused call at their client's own prompt, and it has run."""

    type: Literal["approved"] = "approved"
    call: Digest
    by: str = ""


class Plan(Value):
    type: Literal["plan"] = "plan"
    stuck: Annotated[Stuck, lenient(Stuck)]
    prior: str = ""
    """The file in which the quote was found."""
    hazards: tuple[str, ...] = ()
    objection: str = ""


class Handoff(Value):
    """What makes a stop acceptable while the work is open."""

    next_action: str = ""
    recipient: str = ""
    partial_state: str = ""
    postmortem: str = ""


class Finish(Value):
    type: Literal["finish"] = "finish"
    text: str = ""
    findings: tuple[Finding, ...] = ()
    passed: bool | None = None
    """None if there are no done checks."""
    asks: bool = False
    handoff: Handoff | None = None
    objection: str = ""
    waiting: bool = False
    """A sub-agent, a job or a timer will wake the agent, so this stop ends nothing."""
    remarks: tuple[Remark, ...] = ()


class Write(Value):
    type: Literal["write"] = "write"
    verb: Verb
    text: str
    next_action: str = ""
    to: str = ""


class Settle(Value):
    """Says how an undoable call ended."""

    type: Literal["settle"] = "settle"
    call: str
    fate: Fate
    args: dict[str, JsonValue] = Field(default_factory=dict)
    """Arguments of the inverse that only the call's result could give."""
    footprint: Footprint | None = None
    brought_back_by: str = ""
    """A person has reversed the undoing of its files, so the next rollback owes it again."""


class Keep(Value):
    """Makes the effects so far permanent, which empties the undo log."""

    type: Literal["keep"] = "keep"


class Delegate(Value):
    type: Literal["delegate"] = "delegate"
    brief: Brief


class Take(Value):
    """Accepts or refuses delegated work."""

    type: Literal["take"] = "take"
    accept: bool
    reason: str = ""


class OwnFault(Value):
    """Wallbreak itself failed, and the work went on unjudged. Any edge, activity or workflow may send this."""

    type: Literal["fault"] = "fault"
    stage: str
    """What it was doing, to follow "while": "judging a call". The operator is told once for each stage."""
    cause: str
    """The exception's type and message, redacted."""
    missed_step: bool = False
    """A step went unjudged, so the sender's open wall may never get its evidence."""


class Opined(Value):
    """The reviewer was asked. It comes before the message that carries what follows from the answer."""

    type: Literal["opined"] = "opined"
    opinion: Opinion


# From a person.


class Respond(Value):
    type: Literal["respond"] = "respond"
    question: str
    answer: Answer
    digest: Digest
    """The answer as the agent's window gets it."""


class AskBack(Value):
    """Passes a person's question to the agent, and leaves its ruling open."""

    type: Literal["ask_back"] = "ask_back"
    question: str
    text: str
    by: str


class Command(Value):
    type: Literal["command"] = "command"
    action: Literal["pause", "resume", "eject", "abort"]
    by: str
    reason: str = ""


class Dismiss(Value):
    """Closes an open wall as a false alarm, whether or not it has been escalated."""

    type: Literal["dismiss"] = "dismiss"
    wall: str
    answer: Answer
    digest: Digest


class RollBack(Value):
    type: Literal["roll_back"] = "roll_back"
    by: str
    reason: str = ""
    signal: BreakSignal | None = None
    traceparent: str = ""
    """Of the BREAK behind it."""
    pause: bool = True
    """False when the work itself has asked for it, and so knows what is being taken away."""


class Announce(Value):
    type: Literal["announce"] = "announce"
    signal: BreakSignal
    spread: Spread | None = None


# From other workflows.


class Halt(Value):
    type: Literal["halt"] = "halt"
    signal: BreakSignal


class Release(Value):
    type: Literal["release"] = "release"
    signal: BreakSignal
    rolled_back: bool


class Override(Value):
    """The live changes of policy that cover the assignment. It is no sign of the agent's life."""

    type: Literal["override"] = "override"
    overrides: Overrides


class Depended(Value):
    type: Literal["depended"] = "depended"
    by: str


class Custody(StrEnum):
    OFFERED = "offered"
    ACCEPTED = "accepted"
    DONE = "done"
    RETURNED = "returned"


class Delegated(Value):
    """News of a delegated part."""

    type: Literal["delegated"] = "delegated"
    part: str
    custody: Custody
    partial_state: str = ""


class HostClosed(Value):
    """The user's workflow that this assignment accompanies has closed."""

    type: Literal["host_closed"] = "host_closed"
    completed: bool
    reason: str


class Await(Value):
    """A user's workflow asks for a signal when the agent may go on."""

    type: Literal["await"] = "await"
    workflow_id: str
    rollback: bool = False
    """It waits for the end of the rollback instead."""


class Lessons(Value):
    type: Literal["lessons"] = "lessons"
    wall: str
    lessons: tuple[Recalled, ...]


class Overdue(Value):
    type: Literal["overdue"] = "overdue"
    question: str


class Inverted(Value):
    """How an inverse ended."""

    type: Literal["inverted"] = "inverted"
    entry: str
    fate: Fate
    error: str = ""
    footprint: Footprint | None = None


# From a launcher and its rounds.


class Launch(Value):
    type: Literal["launch"] = "launch"
    queue: str
    brief: Brief
    leaving: bool = False


class Begin(Value):
    """May this attempt start?"""

    type: Literal["begin"] = "begin"
    round: int
    tree: str = ""
    undo: Undo | None = None


class Frozen(Value):
    type: Literal["frozen"] = "frozen"
    holds: tuple[str, ...]


class Reviewed(Value):
    type: Literal["reviewed"] = "reviewed"
    round: int
    said: Output | None = None
    diff: str = ""
    checks: tuple[Output, ...] = ()
    reports: tuple[Report, ...] = ()
    silencing: tuple[Finding, ...] = ()
    uncited: bool = False
    unanswered: bool = False
    """The prompt asked for a solution table, and none came."""
    finish: Finish | None = None
    remarks: tuple[Remark, ...] = ()


class RoundLost(Value):
    """A round ended without a review."""

    type: Literal["round_lost"] = "round_lost"
    round: int
    why: str
    launcher_gone: bool = False


Message = Annotated[
    Open | Ask | Report | Found | Collect | Heard | Approved | Plan | Finish | Write | Settle | Keep | Delegate
    | Halt | Release | Override | Depended | Delegated | HostClosed | Await | Lessons | Overdue | Inverted
    | Take | OwnFault | Opined | Respond | AskBack | Command | Dismiss | RollBack | Announce
    | Spent | Proceed | Launch | Begin | Frozen | Reviewed | RoundLost,
    Field(discriminator="type"),
]  # fmt: skip


class Envelope(Value):
    number: int
    """Rises with each message of a sender. With the sender, it is the message's id."""
    message: Message
    expires: float | None = None
    """After this time the sender has stopped waiting, so the message is late and closes no gate."""
    traceparent: str = Field(default="", max_length=55)
    """The sender's span, if it has one."""
    key: str = ""
    """Names a message that another sender may send again, as a local activity that runs twice does."""


class Batch(Value):
    sender: str
    agent: str = ""
    envelopes: tuple[Envelope, ...]

    @staticmethod
    def of(sender: str, number: int, message: Message) -> "Batch":
        return Batch(sender=sender, envelopes=(Envelope(number=number, message=message),))


class BatchReply(Value):
    """The assignment's answer to a batch."""

    gate: Gate
    now: float
    verdicts: dict[int, Verdict] = Field(default_factory=dict)
    """By message number. A plain "allowed" is left out."""
