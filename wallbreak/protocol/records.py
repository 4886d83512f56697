"""What goes to the store. A write may come twice or out of order: the highest revision of each id wins."""

from enum import StrEnum
from typing import Any, Self

from wallbreak.protocol.breaks import Break
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.findings import Remark
from wallbreak.protocol.live_policy import Draw
from wallbreak.protocol.model import Value
from wallbreak.protocol.opinions import Reviews
from wallbreak.protocol.policy import Policy
from wallbreak.protocol.questions import Question
from wallbreak.protocol.spend import NOTHING, Spend
from wallbreak.protocol.wall import Wall
from wallbreak.protocol.wording import spending


class Status(StrEnum):
    RUNNING = "running"
    AT_WALL = "at_wall"
    WAITING = "waiting"
    PAUSED = "paused"
    DONE = "done"
    HANDED_OFF = "handed_off"
    FAILED = "failed"
    EJECTED = "ejected"

    @property
    def ended(self) -> bool:
        return self in (Status.DONE, Status.HANDED_OFF, Status.FAILED, Status.EJECTED)


class FaultTally(Value):
    """How often Wallbreak itself has failed at one stage of its work, with the latest cause."""

    stage: str
    cause: str
    count: int
    at: float


class Summary(Value):
    """An assignment as lists show it."""

    id: str
    revision: int
    brief: Brief
    state: Status
    reason: str = ""
    partial_stop: bool = False
    """It ended after stopping early, which the next assignment of the project is reminded of."""
    steps: int = 0
    attempts: int = 0
    started_at: float
    updated_at: float
    unlaunched: bool = False
    """It is open and driven, but no `wallbreak run` is serving it."""
    faults: tuple[FaultTally, ...] = ()
    receipt: tuple[Remark, ...] = ()
    """What its latest turn or attempt let through or left unverified."""
    spent: Spend = NOTHING
    after_wall: Spend | None = None
    """The part that was spent after its first wall. None if it has met none."""
    over_budget: bool = False
    """A budget has stopped the work, which waits for more or has ended there."""
    reviews: Reviews = Reviews()
    """Every question to the reviewer, also those that led to no wall."""
    asked: int = 0
    """Questions that have waited for a person."""
    draw: Draw | None = None
    """Its group, if it started during a roll-out. That never changes. A delegated part counts with its delegator."""
    switched: bool = False
    """Its mode has changed since it started."""

    @property
    def mode_in_words(self) -> str:
        policy = self.brief.policy
        drawn = f" (drawn into the {self.draw.group} group of a roll-out)" if self.draw else ""
        return f"{policy.mode}{', strict' if policy.profile == 'strict' else ''}{drawn}"

    @property
    def account(self) -> dict[str, str]:
        """What it has spent, as labelled lines for a person. A line is empty if nothing is known."""
        reviews = self.reviews
        asked = f"asked {reviews.calls:,}, objected {reviews.objections:,}, failed {reviews.void:,}"
        return {
            "Spent": spending.spent(self.spent.but(steps=0)),
            "After a wall": spending.spent(self.after_wall or NOTHING),
            "Reviewer": "; ".join(filter(None, (asked, spending.spent(reviews.spent)))) if reviews.calls else "",
        }


class Saved(Value):
    """An ended assignment's whole state, from which it can come back after Temporal has forgotten it."""

    id: str
    revision: int
    state: dict[str, Any]


class Verb(StrEnum):
    """The kinds of journal entry that an agent writes."""

    NOTE = "note"
    DELTA = "delta"
    SUMMARY = "summary"
    CHECKPOINT = "checkpoint"
    POSTMORTEM = "postmortem"
    SIGNAL = "signal"


class Entry(Value):
    """A line of the journal. It never changes."""

    id: str
    assignment: str
    kind: str
    """A `Verb`, or what Wallbreak itself noted, such as notice, operator, attempt, resumption or rollback."""
    by: str = ""
    text: str
    diff: str = ""
    """A few lines of what an attempt changed."""
    at: float


class Incident(Value):
    """Grounds for a postmortem other than a wall: work that was reversed, or one that the agent filed."""

    id: str
    assignment: str
    project: str = ""
    lane: str = ""
    reversal: bool
    what: str
    impact: str = ""
    action: str
    owner: str
    at: float


class Records(Value):
    """One write."""

    summaries: tuple[Summary, ...] = ()
    saved: tuple[Saved, ...] = ()
    walls: tuple[Wall, ...] = ()
    questions: tuple[Question, ...] = ()
    entries: tuple[Entry, ...] = ()
    incidents: tuple[Incident, ...] = ()
    breaks: tuple[Break, ...] = ()

    def followed_by(self, later: "Records") -> "Records":
        """The walls, questions, entries and incidents of two writes as one, with the later revision of each."""
        return Records(
            walls=tuple({wall.id: wall for wall in (*self.walls, *later.walls)}.values()),
            questions=tuple({question.id: question for question in (*self.questions, *later.questions)}.values()),
            entries=(*self.entries, *later.entries),
            incidents=(*self.incidents, *later.incidents),
        )

    @property
    def unconcluded(self) -> list[Wall]:
        """Closed walls that have no workflow to leave their lesson, postmortem and trace."""
        return [wall for wall in self.walls if wall.observed and wall.outcome]


class Closing(Value):
    """A closed wall, with what its policy says about postmortems."""

    wall: Wall
    tracked: bool
    recurrence: int
    owner: str

    @classmethod
    def of(cls, wall: Wall, policy: Policy, owner: str) -> Self:
        classes = {wall.trigger, wall.failure.error_class if wall.failure else ""}
        tracked = not classes.isdisjoint(filter(None, policy.tracked))
        return cls(wall=wall, tracked=tracked, recurrence=policy.recurrence, owner=owner)


class RecallQuery(Value):
    text: str
    fingerprint: str = ""
    error_class: str = ""
    project: str = ""
    lane: str = ""
    surface: str = ""
    limit: int = 3
