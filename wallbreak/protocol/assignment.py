"""An assignment's whole state, and the bookkeeping that every rule shares."""

from enum import StrEnum
from typing import Any, TypeVar

from pydantic import Field, model_validator

from wallbreak.protocol.breaks import Links
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.effects import Effect, Tell
from wallbreak.protocol.findings import Remark
from wallbreak.protocol.gate import Cause, Gate, Hold, Verdict
from wallbreak.protocol.live_policy import Draw
from wallbreak.protocol.messages import Await, Batch, Custody, Message
from wallbreak.protocol.model import Ordered, Ruled, State, Value
from wallbreak.protocol.opinions import Reviews
from wallbreak.protocol.policy import Mode, Policy
from wallbreak.protocol.questions import Answer, Question, Topic
from wallbreak.protocol.records import Entry, FaultTally, Incident, Records, Status, Summary
from wallbreak.protocol.rounds import Drive
from wallbreak.protocol.spend import Ledger, Spend
from wallbreak.protocol.undo import Rollback, UndoEntry
from wallbreak.protocol.unsaved import Unsaved
from wallbreak.protocol.wall import Wall
from wallbreak.protocol.window import Window

T = TypeVar("T")

MAX_AGENTS = 32
MAX_CARRIED = 1_500_000
"""Bytes of state that a run hands on. Temporal refuses a payload of 2 MiB."""


class EndedBy(StrEnum):
    """What ended an assignment."""

    DECISION = "decision"
    """The agent's stop, or a person."""
    IDLENESS = "idleness"
    HOST_CLOSED = "host_closed"


class Agent(State):
    """The main agent, whose name is empty, or a sub-agent."""

    window: Window = Field(default_factory=Window)
    wall: Wall | None = None
    mail: list[str] = Field(default_factory=list)
    """What it is told with its next call or prompt."""
    passes: list[str] = Field(default_factory=list)
    """Hashes of calls that a person has allowed once."""
    refused: str = ""
    """The hash of the call last refused as silencing. It outlives its wall, since a yes comes in the next turn."""
    withheld: list[str] = Field(default_factory=list)
    """Irreversible acts that were refused. They go on needing a ruling after their wall has closed."""
    approved: list[str] = Field(default_factory=list)
    """Hashes of irreversible calls that a person has approved."""
    rejections: int = 0
    """Answers to `stuck` that were rejected, with no wall open, since its last step that worked."""
    stop_refusals: int = 0
    may_stop: bool = False
    left_open: bool = False
    """Its last stop left work open."""
    active_at: float = 0

    def withhold(self, hazards: tuple[str, ...]) -> None:
        self.withheld = list(dict.fromkeys((*self.withheld, *hazards)))[-16:]


class Part(Value):
    """Work that was delegated. Its owner is the other assignment only while it is accepted."""

    goal: str
    custody: Custody = Custody.OFFERED
    partial_state: str = ""


class AssignmentState(Ruled):
    """All that the assignment workflow knows. It is handed whole to the next run."""

    brief: Brief
    started_at: float
    now: float
    active_at: float
    revision: int = 0
    counters: dict[str, int] = Field(default_factory=dict)
    tag: str = ""
    """Keeps the ids of its parts apart from those of an earlier life that could not be looked up."""
    open_until: float = 0
    """Its workflow does not close before this, even when it has ended."""

    ended_as: Status | None = None
    ended_by: EndedBy | None = None
    reason: str = ""
    partial_stop: bool = False
    steps: int = 0
    ledger: Ledger = Field(default_factory=Ledger)
    greeting: str = ""
    """Lessons for the goal, and the reminder after a partial stop."""
    caller: str = ""
    """The traceparent of the latest message that had one."""
    progress: str = ""
    """The agent's latest summary or checkpoint."""
    receipt: tuple[Remark, ...] = ()
    sub_remarks: tuple[Remark, ...] = ()
    """What sub-agents have left for the main agent's next receipt."""
    reviews: Reviews = Reviews()
    faults: Ordered[FaultTally] = Field(default_factory=dict)

    draw: Draw | None = None
    switched: bool = False
    enforced_before: bool = False
    """It was told to stop enforcing. What it had withheld by then still needs a ruling."""
    awaited: list[str] = Field(default_factory=list)
    """The walls whose questions keep it in `enforce` mode, though its policy now says otherwise."""
    asked: int = 0

    agents: dict[str, Agent] = Field(default_factory=dict)
    holds: dict[str, Hold] = Field(default_factory=dict)
    questions: dict[str, Question] = Field(default_factory=dict)
    answered: Ordered[Answer] = Field(default_factory=dict)
    drive: Drive = Field(default_factory=Drive)

    undo: list[UndoEntry] = Field(default_factory=list)
    rollback: Rollback | None = None
    last_rollback: Rollback | None = None
    breaks: Ordered[bool] = Field(default_factory=dict)
    """The BREAKs that it has heard of, and whether it still owes each an ACK."""
    dependents: list[str] = Field(default_factory=list)
    parts: Ordered[Part] = Field(default_factory=dict)
    awaits_parts: bool = False
    gave_back: bool = False

    senders: Ordered[int] = Field(default_factory=dict)
    """The last number applied from each sender."""
    verdicts: Ordered[Verdict] = Field(default_factory=dict)
    """Recent verdicts, for a sender whose reply was lost."""
    keyed: Ordered[Verdict] = Field(default_factory=dict)
    """The verdicts of the latest messages that had a key."""
    waiters: list[tuple[str, Await]] = Field(default_factory=list)
    """Suspended workflows, each with the agent that it waits for."""
    effects: list[Effect] = Field(default_factory=list)
    unsaved: Unsaved = Field(default_factory=Unsaved)

    @model_validator(mode="before")
    @classmethod
    def _from_first_release(cls, given: Any) -> Any:
        """0.1.0 kept idleness only as this sentence."""
        idle = isinstance(given, dict) and "ended_by" not in given and given.get("reason") == "It fell idle."
        return given | {"ended_by": EndedBy.IDLENESS} if idle else given

    @property
    def id(self) -> str:
        return self.brief.id

    @property
    def policy(self) -> Policy:
        return self.brief.policy

    @property
    def spent(self) -> Spend:
        return self.ledger.spent.but(steps=self.steps)

    @property
    def after_wall(self) -> Spend | None:
        return None if self.ledger.at_first_wall is None else self.spent - self.ledger.at_first_wall

    @property
    def walls(self) -> list[Wall]:
        return [agent.wall for agent in self.agents.values() if agent.wall]

    @property
    def owed(self) -> list[UndoEntry]:
        """A rollback's plan: the entries that it has to deal with, newest first."""
        return [entry for entry in reversed(self.undo) if entry.owed]

    @property
    def status(self) -> Status:
        causes = {hold.cause for hold in self.holds.values()}
        if self.ended_as in (Status.DONE, Status.FAILED):
            return self.ended_as
        if Cause.EJECTION in causes:
            return Status.EJECTED
        if self.ended_as:
            return self.ended_as
        if self.questions and Cause.PAUSE not in causes:
            return Status.WAITING
        if causes:
            return Status.PAUSED
        return Status.AT_WALL if self.walls else Status.RUNNING

    @property
    def unlaunched(self) -> bool:
        return self.brief.driven and not (self.drive.launcher or self.status.ended)

    @property
    def links(self) -> Links:
        return Links(
            partners=self.brief.partners,
            depends_on=self.brief.depends_on,
            dependents=tuple(self.dependents),
            last_effect=max((entry.at for entry in self.owed), default=0),
        )

    def gate(self, name: str = "") -> Gate:
        agent = self.agents.get(name) or Agent()
        binding = self.policy.mode is Mode.ENFORCE or self.enforced_before or self.old_rules
        return Gate(
            state=self.status,
            reason=self.reason,
            holds=tuple(self.holds.values()),
            wall=agent.wall,
            mail=bool(agent.mail),
            count=agent.window.count,
            withheld=tuple(agent.withheld) if binding else (),
            reviews=self.reviews.calls,
            host_closed=self.ended_by is EndedBy.HOST_CLOSED,
            policy_version=self.brief.policy_version,
            over_budget=self.ledger.stopped,
            headroom=self.ledger.headroom(self.policy.budget, self.steps),
        )

    def agent(self, name: str = "") -> Agent:
        """The agent of that name. A new one takes the place of the sub-agent that has been still for longest."""
        if name not in self.agents:
            spare = [other for other in self._sub_agents() if not self.agents[other].wall]
            if spare and len(self.agents) >= MAX_AGENTS:
                del self.agents[spare[0]]
            self.agents[name] = Agent()
        self.agents[name].active_at = self.now
        return self.agents[name]

    def _sub_agents(self) -> list[str]:
        """The stillest first."""
        return sorted(filter(None, self.agents), key=lambda name: self.agents[name].active_at)

    def timer(self, seconds: float) -> float:
        return seconds * self.policy.time_scale

    def next_id(self, kind: str) -> str:
        self.counters[kind] = self.counters.get(kind, 0) + 1
        return f"{self.id}:{kind}{self.counters[kind]}{self.tag}"

    def hold(self, owner: str, cause: Cause, reason: str) -> None:
        self.holds.setdefault(owner, Hold(owner=owner, cause=cause, reason=reason, since=self.now))

    def mail(self, text: str, name: str = "") -> None:
        agent = self.agent(name)
        agent.mail = [*agent.mail[-4:], text]

    def journal(self, kind: str, text: str, by: str = "", diff: str = "") -> None:
        entry = Entry(id=self.next_id("j"), assignment=self.id, kind=kind, by=by, text=text, diff=diff, at=self.now)
        self.unsaved.entries.append(entry)

    def incident(self, what: str, *, action: str, owner: str, reversal: bool, impact: str = "") -> None:
        incident = Incident(
            id=self.next_id("p"),
            assignment=self.id,
            project=self.brief.project,
            lane=self.brief.lane,
            reversal=reversal,
            what=what,
            impact=impact,
            action=action,
            owner=owner,
            at=self.now,
        )
        self.unsaved.incidents.append(incident)

    def ask(self, topic: Topic, to: str, text: str, about: str = "", **more: Any) -> str:
        """Puts a question in the inbox. Nothing waits for a notice, so only the store keeps those."""
        question = Question(
            id=self.next_id("q"),
            assignment=self.id,
            topic=topic,
            about=about,
            lane=self.brief.lane,
            to=to,
            text=text,
            asked_at=self.now,
            **more,
        )
        self.unsaved.questions[question.id] = question
        if topic is not Topic.NOTICE:
            self.questions[question.id] = question
            self.asked += 1
        return question.id

    def settle_question(self, id: str, answer: Answer | None = None) -> None:
        if question := self.questions.pop(id, None):
            self.unsaved.questions[id] = question.closed(self.now, answer)
            if answer:
                remember(self.answered, id, answer, 16)

    def tell(self, to: str, message: Message, brief: Brief | None = None) -> None:
        self.effects.append(Tell(to=to, batch=Batch.of(self.next_id("t"), 1, message), brief=brief))

    def summary(self) -> Summary:
        return Summary(
            id=self.id,
            revision=self.revision,
            brief=self.brief,
            state=self.status,
            reason=self.reason,
            partial_stop=self.partial_stop,
            steps=self.steps,
            attempts=self.drive.attempts,
            started_at=self.started_at,
            updated_at=self.now,
            unlaunched=self.unlaunched,
            faults=tuple(self.faults.values()),
            receipt=self.receipt,
            asked=self.asked,
            draw=self.draw,
            switched=self.switched,
            reviews=self.reviews,
            spent=self.spent,
            after_wall=self.after_wall,
            over_budget=self.ledger.stopped,
        )

    def take_records(self) -> Records:
        """The next write to the store."""
        # By the clock, so that a life that began without its predecessor's state still outranks it.
        self.revision = max(self.revision + 1, int(self.now * 1000))
        return self.unsaved.take(self.summary())

    def shed(self) -> None:
        """Forgets the windows of the stillest sub-agents until the state fits in a payload."""
        for name in self._sub_agents():
            if len(self.model_dump_json().encode()) <= MAX_CARRIED:
                return
            self.agents[name].window = Window(count=self.agents[name].window.count)


class Start(Value):
    """The assignment workflow's input."""

    brief: Brief
    state: AssignmentState | None = None
    """Handed over by the run before."""


def remember(recent: dict[str, T], key: str, value: T, limit: int) -> None:
    """Puts a value in a dictionary that keeps only its newest entries."""
    recent.pop(key, None)
    recent[key] = value
    if len(recent) > limit:
        del recent[next(iter(recent))]
