"""Who is told of a question, and when. A place goes by its route: its URL holds secrets, and stays on the worker."""

from collections.abc import Collection

from pydantic import Field

from wallbreak.protocol.assignment import remember
from wallbreak.protocol.model import Ruled, Value
from wallbreak.protocol.questions import Question, Topic

DEFAULT = "default"
BURST = 3
"""Messages that a place gets in one window. What comes after them waits for the next, and so makes a digest."""
MAX_WAITING = 1000
WORDED = 20
"""Waiting questions that keep their text, so that an outbox fits in a payload. A digest lists as many."""
MAX_TEXT = 3000
PATIENCE = 3 * 24 * 3600
"""Seconds for which a question's delivery is tried."""
_REMEMBERED = 2000
_UNDELIVERED = ":undelivered-"


class Place(Value):
    """One URL of the worker's settings."""

    route: str
    position: int
    project: str = ""
    """Set if the route is this project's own."""


class Delivery(Value):
    """Questions for one place."""

    place: Place
    questions: tuple[Question, ...]


class Delivered(Value):
    problem: str = ""
    """Why it failed, in words that hold nothing of the URL."""
    moot: bool = False
    """All had been answered, so nothing was sent."""


class Outbox(Ruled):
    """What waits to go to one place."""

    place: Place
    window: float
    waiting: dict[str, Question] = Field(default_factory=dict)
    since: dict[str, float] = Field(default_factory=dict)
    """When each began to wait."""
    seen: dict[str, float] = Field(default_factory=dict)
    """For each question, the latest asking that was taken in."""
    sent_at: list[float] = Field(default_factory=list)
    failures: int = 0
    failed_at: float = 0
    notice: Question | None = None
    """In the inbox while deliveries fail."""

    def take(self, question: Question, now: float) -> None:
        """Takes each asking once, however often its record is written. A reminder replaces the asking before it."""
        if _asking(question) <= self.seen.get(question.id, -1):
            return
        remember(self.seen, question.id, _asking(question), _REMEMBERED)
        if question.id in self.waiting or len(self.waiting) < MAX_WAITING:
            worded = sum(bool(other.text) for other in self.waiting.values() if other.id != question.id) < WORDED
            self.waiting[question.id] = question if worded else question.but(text="")
            self.since.setdefault(question.id, now)

    def due(self) -> float:
        """When what waits should go. Even the first waits a moment, for those that were raised with it."""
        if self.failures:
            return self.failed_at + self.window * min(2 ** min(self.failures, 10) / 60, 5)
        gathered = min(self.since.values()) + self.window / 30
        return max(gathered, self.sent_at[0] + self.window) if len(self.sent_at) == BURST else gathered

    def delivery(self) -> Delivery:
        return Delivery(place=self.place, questions=tuple(self.waiting.values()))

    def settle(self, delivery: Delivery, result: Delivered, now: float) -> None:
        if result.problem:
            self.failures, self.failed_at = self.failures + 1, now
            done = [id for id, since in self.since.items() if now - since > PATIENCE]
        else:
            self.failures, self.sent_at = 0, self.sent_at if result.moot else [*self.sent_at, now][-BURST:]
            done = [one.id for one in delivery.questions if _asking(one) == _asking(self.waiting[one.id])]
        for id in done:
            del self.waiting[id], self.since[id]


def _asking(question: Question) -> float:
    """Rises with each reminder, and when a BREAK asks anew."""
    return question.asked_at + question.reminders


def worth_sending(question: Question) -> bool:
    """A notice of a failed delivery is not: it would fail too, and make another."""
    return question.closed_at is None and _UNDELIVERED not in question.id


def trimmed(question: Question) -> Question:
    """The end stays, because it has the options."""
    text, half = question.text, MAX_TEXT // 2
    return question.but(text=f"{text[:half]}…{text[-half:]}" if len(text) > MAX_TEXT else text, options=())


def routes(question: Question, known: Collection[str]) -> list[str]:
    """Its lane's and its addressee's. The default takes what neither does, and a reminder that has no other way up."""
    lane, person = question.lane.lower(), question.to.lower()
    chosen = [name for name in (lane, person) if name in known]
    if not chosen or (question.reminders and person not in known):
        chosen.append(DEFAULT)
    return [name for name in dict.fromkeys(chosen) if name in known]


def undelivered(first: Question, text: str, tag: str, now: float) -> Question:
    return Question(
        id=f"{first.assignment}{_UNDELIVERED}{tag}",
        assignment=first.assignment,
        topic=Topic.NOTICE,
        lane=first.lane,
        to=first.to,
        text=text,
        asked_at=now,
    )
