"""A postmortem: when one is due, and how it is drafted from the record."""

from enum import StrEnum

from wallbreak.protocol.lessons import one_line, short_id
from wallbreak.protocol.model import Value
from wallbreak.protocol.records import Closing, Incident
from wallbreak.protocol.wall import Outcome, Row, Stage, Wall

MAX_OCCURRENCES = 50
"""A postmortem counts every occurrence, and describes the newest."""


class Reason(StrEnum):
    STRUCTURAL = "structural"
    RECURRENT = "recurrent"
    STEPPED_IN = "stepped_in"
    TRACKED = "tracked"
    REVERSAL = "reversal"
    FILED = "filed"


ACTIONS = {
    Reason.STRUCTURAL: "Remove the cause, which will keep stopping other agents",
    Reason.RECURRENT: "Remove the cause, or write the way past it into the priors",
    Reason.STEPPED_IN: "Write the answer into the priors, so that the next agent need not ask",
    Reason.TRACKED: "Review this wall, whose class is tracked",
}
"""The action item of a wall's postmortem, by the first reason that holds."""


class Progress(StrEnum):
    OPEN = "open"
    CLOSED = "closed"


class Action(Value):
    text: str
    owner: str
    state: Progress = Progress.OPEN
    note: str = ""

    def closed(self, note: str) -> "Action":
        return self.but(state=Progress.CLOSED, note=self.note if note in self.note else f"{self.note} {note}".strip())


class Happening(Value):
    at: float
    text: str


class Occurrence(Value):
    """One wall or incident."""

    id: str
    assignment: str
    at: float
    what: str
    timeline: tuple[Happening, ...] = ()
    impact: str = ""
    cause: str = ""
    tried: tuple[Row, ...] = ()


class Postmortem(Value):
    id: str
    project: str = ""
    lane: str = ""
    title: str
    reasons: tuple[Reason, ...]
    occurrences: tuple[Occurrence, ...]
    """Oldest first."""
    count: int = 1
    actions: tuple[Action, ...]
    state: Progress = Progress.OPEN
    opened_at: float
    updated_at: float

    def close(self, at: float, note: str = "", item: int | None = None) -> "Postmortem":
        """Close one action item, counted from 1, or all. The postmortem closes with its last.

        If what is named is closed already, the note is added to the one that it has.
        """
        named = [index for index in range(len(self.actions)) if item in (None, index + 1)]
        still_open = [index for index in named if self.actions[index].state is Progress.OPEN]
        actions = tuple(
            action.closed(note) if index in (still_open or named) else action
            for index, action in enumerate(self.actions)
        )
        if actions == self.actions:
            return self
        state = Progress.OPEN if any(action.state is Progress.OPEN for action in actions) else Progress.CLOSED
        return self.but(actions=actions, state=state, updated_at=max(at, self.updated_at))


def identity(wall: Wall) -> str:
    """The id of the postmortem that a wall would belong to. Walls with one fingerprint in one project share it."""
    fingerprint = wall.failure.fingerprint if wall.failure else ""
    return short_id("P", wall.project, fingerprint) if fingerprint else short_id("P", wall.id)


def reasons(closing: Closing, occurrences: int) -> tuple[Reason, ...]:
    """Why a postmortem is due for a wall that has been met so many times. Empty for a routine wall."""
    wall = closing.wall
    holds = {
        Reason.STRUCTURAL: wall.structural,
        Reason.RECURRENT: occurrences >= closing.recurrence,
        Reason.STEPPED_IN: wall.stepped_in,
        Reason.TRACKED: closing.tracked,
    }
    return () if wall.outcome is Outcome.FALSE_ALARM else tuple(reason for reason in holds if holds[reason])


def gather(
    earlier: Postmortem | None, closing: Closing, due: tuple[Reason, ...], walls: list[Wall], count: int
) -> Postmortem:
    """The postmortem with these walls in it. One that was closed opens again: its fix did not hold."""
    wall = closing.wall
    at = wall.closed_at or wall.opened_at
    title = one_line(wall.failure.outcome if wall.failure and wall.failure.outcome else wall.evidence, 160)
    base = earlier or Postmortem(
        id=identity(wall),
        project=wall.project,
        lane=wall.lane,
        title=title,
        reasons=(),
        occurrences=(),
        actions=(),
        opened_at=at,
        updated_at=at,
    )
    known = {each.id: each for each in (*base.occurrences, *map(occurrence, walls))}
    action = Action(text=ACTIONS[due[0]], owner=closing.owner)
    return base.but(
        reasons=tuple(reason for reason in Reason if reason in (*base.reasons, *due)),
        occurrences=tuple(sorted(known.values(), key=lambda each: (each.at, each.id))[-MAX_OCCURRENCES:]),
        count=count,
        actions=base.actions if action in base.actions else (*base.actions, action),
        state=Progress.OPEN,
        updated_at=max(at, base.updated_at),
    )


def occurrence(wall: Wall) -> Occurrence:
    """A wall in the terms of the fixed form."""
    timeline = [Happening(at=moment.at, text=f"{moment.stage}: {moment.note}") for moment in wall.timeline]
    if not timeline or timeline[0].at > wall.opened_at:
        timeline.insert(0, Happening(at=wall.opened_at, text=f"wall raised: {wall.heading.lower()}"))
    if wall.closed_at is not None and wall.outcome and all(each.stage is not Stage.CLOSED for each in wall.timeline):
        ending = f"{wall.outcome.replace('_', ' ')}: {wall.resolution}".removesuffix(": ")
        timeline.append(Happening(at=wall.closed_at, text=ending))
    retries = [
        Row(tried=retry.next_attempt, result=retry.evidence or _RETRY_ENDS[retry.worked]) for retry in wall.retries
    ]
    return Occurrence(
        id=wall.id,
        assignment=wall.assignment,
        at=wall.opened_at,
        what=wall.evidence + (f" (goal: {one_line(wall.goal, 200)})" if wall.goal else ""),
        timeline=tuple(timeline),
        impact=_impact(wall),
        cause=_cause(wall),
        tried=(*wall.table, *retries),
    )


def of_incident(incident: Incident) -> Postmortem:
    reason = Reason.REVERSAL if incident.reversal else Reason.FILED
    happening = Happening(at=incident.at, text="work reversed" if incident.reversal else "filed by the agent")
    only = Occurrence(
        id=incident.id,
        assignment=incident.assignment,
        at=incident.at,
        what=incident.what,
        timeline=(happening,),
        impact=incident.impact,
    )
    return Postmortem(
        id=short_id("P", "incident", incident.assignment, incident.id),
        project=incident.project,
        lane=incident.lane,
        title=one_line(incident.what, 160),
        reasons=(reason,),
        occurrences=(only,),
        actions=(Action(text=incident.action, owner=incident.owner),),
        opened_at=incident.at,
        updated_at=incident.at,
    )


_RETRY_ENDS = {True: "worked", False: "failed", None: "did not finish"}


def _impact(wall: Wall) -> str:
    seconds = round((wall.closed_at or wall.opened_at) - wall.opened_at)
    parts = [f"Held up for {seconds} s" if seconds < 120 else f"Held up for {round(seconds / 60)} min"]
    if failed := sum(retry.worked is False for retry in wall.retries):
        parts.append(f"{failed} of {len(wall.retries)} retries failed")
    if wall.stepped_in:
        parts.append("a person had to step in")
    if wall.outcome and wall.outcome is not Outcome.RESOLVED:
        parts.append(f"it ended as {wall.outcome.replace('_', ' ')}")
    return "; ".join(parts) + "."


def _cause(wall: Wall) -> str:
    """Only a retry that worked confirms what the agent thought."""
    for retry in reversed(wall.retries):
        if retry.assumption:
            return f"{'Wrong assumption' if retry.worked else 'Suspected assumption'}: {retry.assumption}"
    return next((f"Suspected: {row.why_failed}" for row in reversed(wall.table) if row.why_failed), "")
