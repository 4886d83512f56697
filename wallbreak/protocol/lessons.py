"""A lesson: how a wall was broken, in a few lines."""

import hashlib
import json
from collections.abc import Iterable

from wallbreak.protocol.findings import Trigger
from wallbreak.protocol.model import Value
from wallbreak.protocol.wall import Outcome, Recalled, Retry, Tier, Wall

MAX_PART = 300
"""Characters in each line of a lesson."""
MAX_FAILED = 3
MAX_CALLS = 4
MAX_CALL = 200
_FEWEST_WORDS = 3
"""Shorter guidance, such as "go on", is no fix. Nor is a question."""


class Lesson(Value):
    id: str
    problem: str
    """The wall, in the run's own words."""
    call: str = ""
    """The call that met it."""
    failed: tuple[str, ...] = ()
    assumption: str = ""
    fix: str = ""
    calls: tuple[str, ...] = ()
    """The calls that got past it."""
    risky: bool = False
    """The way past it needed a person's ruling."""

    goal: str = ""
    trigger: Trigger | None = None
    fingerprint: str = ""
    error_class: str = ""
    project: str = ""
    lane: str = ""
    surface: str = ""
    origin: str = ""
    """The assignment or the transcript that it comes from."""
    learned_at: float = 0
    edited_at: float = 0

    helped: int = 0
    """Later walls at which it was followed and worked."""
    misled: int = 0
    """Later walls at which it was followed and failed."""

    @property
    def text(self) -> str:
        calls = "; ".join(one_line(call, MAX_CALL) for call in self.calls[-MAX_CALLS:])
        lines = {
            "Wall": one_line(f"{one_line(self.call, 100)} -> {self.problem}" if self.call else self.problem),
            "Did not work": "; ".join(one_line(attempt, 120) for attempt in self.failed[-MAX_FAILED:]),
            "Wrong assumption": one_line(self.assumption),
            "What worked": one_line(self.fix) or calls,
            "Calls": calls if self.fix else "",
            "Caution": "this needed a person's approval, and would need it again" if self.risky else "",
        }
        return "\n".join(f"{label}: {line}" for label, line in lines.items() if line)

    @property
    def standing(self) -> float:
        """The chance that following it works, going by its record. A new lesson has 2/3: it worked once."""
        return (self.helped + 2) / (self.helped + self.misled + 3)

    def recalled(self, project: str) -> Recalled:
        """As an agent of that project gets it."""
        notes = [one_line(self.origin, 160)]
        if self.project != project:
            notes.append(f"project {one_line(self.project, 120)}" if self.project else "")
        if self.helped or self.misled:
            notes.append(f"worked {self.helped} of {self.helped + self.misled} times since")
        if self.edited_at:
            notes.append("edited by a person")
        return Recalled(id=self.id, text=self.text, origin=", ".join(filter(None, notes)))


def draft(wall: Wall) -> Lesson | None:
    """The lesson that a closed wall leaves, if evidence resolved it and the record says what got past it."""
    last = wall.retries[-1] if wall.retries else None
    worked = last if last and last.worked is not False else Retry(next_attempt="", calls=wall.unplanned)
    risky, words = wall.tier is not Tier.R1, worked.next_attempt.split()
    # Nothing shows that a plan is what was then done, so a risky one is never passed on. Only the calls that ran are.
    if risky or (worked.guided_by and (len(words) < _FEWEST_WORDS or words[-1].endswith("?"))):
        worked = worked.but(next_attempt="", assumption="")
    failure = wall.failure
    call = failure.summary if failure else ""
    calls = _distinct(worked.calls, but=(call,))[-MAX_CALLS:]
    if wall.outcome is not Outcome.RESOLVED or wall.unproven or not (worked.next_attempt or calls):
        return None
    tried = [row.tried for row in wall.table if not row.stock]
    tried += [retry.next_attempt for retry in wall.retries if retry.worked is False and not retry.guided_by]
    if wall.trigger is Trigger.SILENCING and wall.refused:
        tried.append(f"{wall.refused.summary} (refused: it silences the check)")
    lesson = Lesson(
        id="",
        problem=one_line(failure.outcome if failure and failure.outcome else wall.evidence),
        call=one_line(call, MAX_CALL),
        failed=_distinct(tried, but=(call, worked.next_attempt, *calls))[-MAX_FAILED:],
        assumption=one_line(worked.assumption),
        fix=one_line(worked.next_attempt),
        calls=calls,
        risky=risky,
        goal=one_line(wall.goal),
        trigger=wall.trigger,
        fingerprint=failure.fingerprint if failure else "",
        error_class=failure.error_class if failure else "",
        project=wall.project,
        lane=wall.lane,
        surface=wall.surface,
        origin=f"assignment {wall.assignment}",
        learned_at=wall.closed_at or wall.opened_at,
    )
    return identified(lesson)


def identified(lesson: Lesson) -> Lesson:
    """The lesson with its id. The same way past the same wall in one project is one lesson, whoever found it."""
    return lesson.but(id=short_id("L", lesson.project, lesson.fingerprint or lesson.problem, lesson.fix, *lesson.calls))


def short_id(prefix: str, *parts: str) -> str:
    return f"{prefix}-{hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:12]}"


def one_line(text: str, limit: int = MAX_PART) -> str:
    """The text without line breaks, so that it cannot pose as another line of the form that it stands in."""
    text = " ".join(text.split())
    return text if len(text) <= limit else text[: limit - 1] + "…"


def _distinct(texts: Iterable[str], but: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(one_line(text, MAX_CALL) for text in texts if text.strip() and text not in but))
