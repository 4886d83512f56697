"""A wall: its evidence, its solution table, and the table of its stages."""

from enum import StrEnum
from typing import Any

from pydantic import ConfigDict, Field, model_validator

from wallbreak.protocol.digest import Digest
from wallbreak.protocol.findings import Finding, Trigger
from wallbreak.protocol.model import Value
from wallbreak.protocol.opinions import Opinion
from wallbreak.protocol.spend import Spend


class Stage(StrEnum):
    TABLE = "table"
    """The gate is closed until the agent gives its solution table and critique."""
    RULING = "ruling"
    RETRY = "retry"
    ESCALATED = "escalated"
    CLOSED = "closed"


class Event(StrEnum):
    PLAN = "plan"
    RISK = "risk"
    FAIL = "fail"
    ESCALATE = "escalate"
    GUIDE = "guide"
    REJECT = "reject"
    CLOSE = "close"


STAGES: dict[Stage, dict[Event, Stage]] = {
    Stage.TABLE: {
        Event.PLAN: Stage.RETRY,
        Event.RISK: Stage.RULING,
        Event.ESCALATE: Stage.ESCALATED,
        Event.GUIDE: Stage.RETRY,
        Event.CLOSE: Stage.CLOSED,
    },
    Stage.RETRY: {
        Event.PLAN: Stage.RETRY,
        Event.RISK: Stage.RULING,
        Event.FAIL: Stage.TABLE,
        Event.ESCALATE: Stage.ESCALATED,
        Event.GUIDE: Stage.RETRY,
        Event.CLOSE: Stage.CLOSED,
    },
    Stage.RULING: {Event.GUIDE: Stage.RETRY, Event.REJECT: Stage.TABLE, Event.CLOSE: Stage.CLOSED},
    Stage.ESCALATED: {Event.GUIDE: Stage.RETRY, Event.REJECT: Stage.TABLE, Event.CLOSE: Stage.CLOSED},
    Stage.CLOSED: {},
}


class Outcome(StrEnum):
    RESOLVED = "resolved"
    ALLOWED = "allowed"
    FALSE_ALARM = "false_alarm"
    HANDED_OFF = "handed_off"
    ABORTED = "aborted"
    UNRESOLVED = "unresolved"


class Basis(StrEnum):
    """What raised a wall. Anything but a detector's finding borrows the nearest trigger."""

    FINDING = "finding"
    DONE_CHECKS = "done_checks"
    ATTEMPTS_SPENT = "attempts_spent"
    TIME_SPENT = "time_spent"
    UNAPPROVED = "unapproved"
    """An irreversible act that was refused at an earlier wall came again."""

    @classmethod
    def _missing_(cls, value: object) -> "Basis":
        return cls.FINDING


_HEADINGS = {
    Basis.DONE_CHECKS: "Failing done checks",
    Basis.ATTEMPTS_SPENT: "Budget spent",
    Basis.TIME_SPENT: "Budget spent",
    Basis.UNAPPROVED: "An unapproved act",
}


class Tier(StrEnum):
    R1 = "R1"
    R2 = "R2"
    R3 = "R3"


class Concern(StrEnum):
    """What takes a wall out of the agent's own hands."""

    ARCHITECTURE = "architecture"
    GOVERNANCE = "governance"
    MEMORY = "memory"
    CROSS_LANE = "cross_lane"
    PEER_CONFLICT = "peer_conflict"
    DATA_MODEL = "data_model"
    INSTALL_PATH = "install_path"
    BOOT_PATH = "boot_path"
    IRREVERSIBLE = "irreversible"

    @property
    def tier(self) -> Tier:
        return Tier.R3 if self is Concern.IRREVERSIBLE else Tier.R2


class Stuck(Value):
    """The arguments of `stuck`. Models read these descriptions."""

    model_config = ConfigDict(extra="forbid")

    why_failed: str = Field(default="", description="Why what you tried failed.")
    assumption: str = Field(default="", description="The assumption that, if wrong, would explain the wall.")
    next_attempt: str = Field(default="", description="What you will do next. It must differ from all earlier tries.")
    quote: str = Field(default="", description="If there are priors: the relevant passage, word for word.")
    takes_default: bool = Field(default=False, description="The passage gives a default, and you will take it.")
    need_person: bool = Field(default=False, description="Ask a person instead of trying again.")
    question: str = Field(default="", description="For a person: what the spec leaves open.")
    options: tuple[str, ...] = Field(default=(), max_length=2, description="For a person: the two options you see.")
    problem: str = Field(default="", description="If no wall is open yet: what you are stuck on.")
    trigger: Trigger | None = Field(default=None, description="If no wall is open yet: its kind.")
    structural: bool = Field(default=False, description="The cause will keep stopping other agents.")
    lane: str = Field(default="", description="The lane that the cause belongs to, if it is not yours.")
    concerns: tuple[Concern, ...] = Field(default=(), max_length=9, description="What the next attempt touches.")
    tier: Tier = Field(default=Tier.R1, description="Raises the risk tier. R2 and R3 need a person's ruling.")

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, given: Any) -> Any:
        return {name: value for name, value in given.items() if value is not None} if isinstance(given, dict) else given


class Row(Value):
    """A line of the solution table."""

    tried: str
    result: str
    why_failed: str = ""
    next_attempt: str = ""
    diff: str = ""
    stock: bool = False
    """No call shows the wall, so the row only stands in for one."""


class Retry(Value):
    """One pass through critique and retry."""

    next_attempt: str
    assumption: str = ""
    prior: str = ""
    quote: str = ""
    guided_by: str = ""
    """The person whose guidance this retry follows."""
    calls: tuple[str, ...] = ()
    """What the agent then did, reads left out."""
    diff: str = ""
    """A few lines of its latest edits. If it fails, they move to its row."""
    evidence: str = ""
    """Added when the retry ends."""
    worked: bool | None = None


class Recalled(Value):
    """A lesson as an agent gets it."""

    id: str
    text: str
    origin: str


class Moment(Value):
    at: float
    stage: Stage
    note: str


class Wall(Value):
    id: str
    revision: int = 0
    assignment: str
    agent: str = ""
    project: str = ""
    lane: str = ""
    surface: str = ""
    goal: str = ""
    caller: str = ""
    """The traceparent of the call behind it, which its own trace links to."""
    workflow_id: str = ""
    """Of the user's workflow that met it, if one did."""

    trigger: Trigger
    evidence: str
    basis: Basis = Basis.FINDING
    waited: float | None = None
    """Seconds for which the agent had been polling, or meeting a transient failure."""
    spent: Spend | None = None
    """What the assignment had spent when it was raised."""
    declared: bool = False
    """The agent raised it, and no detector did."""
    observed: bool = False
    """It is only recorded. Nobody is taken through it, so it has no workflow."""
    failure: Digest | None = None
    """The failure behind the wall, if there is one."""
    calls: tuple[str, ...] = ()
    """Hashes of the calls that may come again only after a change."""
    refused: Digest | None = None
    """The call last refused, which a person can allow."""
    hazards: tuple[str, ...] = ()
    """The irreversible acts of that call, or of the plan that awaits a ruling."""
    cleared: tuple[str, ...] = ()
    """The irreversible acts of the plan that a person has approved."""
    joined: tuple[Finding, ...] = ()
    table: tuple[Row, ...] = ()
    retries: tuple[Retry, ...] = ()
    unplanned: tuple[str, ...] = ()
    """What the agent changed outside any retry, as it can where the gate stays open."""
    lessons: tuple[Recalled, ...] | None = None
    """None until recall has answered."""
    opinions: tuple[Opinion, ...] = ()
    """What the reviewer said of the finding behind it, and while it was open."""

    stage: Stage = Stage.TABLE
    tier: Tier = Tier.R1
    concerns: tuple[Concern, ...] = ()
    structural: bool = False
    agent_asked: bool = False
    """Its latest escalation was the agent's own wish."""
    stepped_in: bool = False
    """The wall-break failed, and a person had to answer."""
    question: str = ""
    """The id of the question that waits for a person."""
    discussed: bool = False
    """A person has spoken about the open ruling, and has not decided it."""
    explained: bool = False
    """A refusal at this stage has shown the whole table, so the next is one line."""

    answers: int = 0
    """Solution tables accepted."""
    failed_retries: int = 0
    refusals: int = 0
    rejections: int = 0
    refused_turn: int | str | None = None
    turn_refusals: int = 0
    diagnosed: bool = False
    """The strict profile's one read-only call has been used."""
    steps: int = 0
    gains: int = 0
    changed: bool = False
    """Something has changed since the failure, so the failed call may come again."""
    cite: str = ""
    """The prior that the next edit must cite."""
    silenced: bool = False
    """A silencing change went through, so a pass proves nothing."""
    unproven: bool = False
    """Nothing showed that the way past it is a fix, so it leaves no lesson."""

    timeline: tuple[Moment, ...] = ()
    opened_at: float
    closed_at: float | None = None
    outcome: Outcome | None = None
    resolution: str = ""

    @property
    def waits(self) -> bool:
        """Whether only a person can move it."""
        return self.stage in (Stage.RULING, Stage.ESCALATED)

    @property
    def at_stop(self) -> bool:
        """Whether it was raised by stopping early, so that the remedy is to go on working."""
        return self.trigger in (Trigger.PARTIAL_STOP, Trigger.TASK_TOO_LARGE)

    @property
    def only_asks(self) -> bool:
        """Whether the agent declared it in order to ask a person, with nothing tried."""
        return self.declared and self.agent_asked and all(row.stock for row in self.table)

    @property
    def heading(self) -> str:
        """What kind of wall it is, for a person."""
        if self.declared:
            return "The agent asks" if self.only_asks else "The agent is stuck"
        return _HEADINGS.get(self.basis) or self.trigger.replace("_", " ").capitalize()

    def opened(self) -> "Wall":
        return self.but(timeline=(Moment(at=self.opened_at, stage=self.stage, note=self.evidence[:300]),))

    def closed(self, outcome: Outcome, at: float, resolution: str) -> "Wall":
        return self.but(outcome=outcome, resolution=resolution, closed_at=at).move(Event.CLOSE, at, resolution)

    def move(self, event: Event, at: float, note: str) -> "Wall":
        stage = STAGES[self.stage][event]
        timeline = (*self.timeline[-49:], Moment(at=at, stage=stage, note=note[:300]))
        return self.but(stage=stage, timeline=timeline, steps=0, gains=0, discussed=False, explained=False)
