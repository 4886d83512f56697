"""All that is known of one assignment, as `show` gives it."""

from collections.abc import Iterable
from typing import TypeVar

from pydantic import computed_field

from wallbreak.protocol.assignment import AssignmentState, Part
from wallbreak.protocol.breaks import Break
from wallbreak.protocol.gate import Hold
from wallbreak.protocol.postmortems import Postmortem
from wallbreak.protocol.questions import Question, Topic
from wallbreak.protocol.records import Entry, Summary
from wallbreak.protocol.undo import Rollback, UndoEntry
from wallbreak.protocol.wall import Wall
from wallbreak.protocol.wording import to_person

Revised = TypeVar("Revised", Wall, Question, Break)

JOURNAL = 200
"""The newest entries of the journal that are given."""


class Details(Summary):
    walls: tuple[Wall, ...] = ()
    breaks: tuple[Break, ...] = ()
    questions: tuple[Question, ...] = ()
    journal: tuple[Entry, ...] = ()
    postmortems: tuple[Postmortem, ...] = ()

    live: bool = False
    """False if only the store could be asked. The fields below are then empty."""
    holds: tuple[Hold, ...] = ()
    undo: tuple[UndoEntry, ...] = ()
    rollback: Rollback | None = None
    """The one under way, or else the last."""
    parts: dict[str, Part] = {}  # noqa: RUF012 (pydantic copies it.)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def journal_is_cut(self) -> bool:
        """Whether the journal has reached the most that is given, so that older entries may be missing."""
        return len(self.journal) >= JOURNAL

    @property
    def why(self) -> str:
        """What keeps it in its state."""
        walls = (f"{wall.trigger}: {wall.evidence}" for wall in self.walls if wall.outcome is None)
        asked = [
            question for question in self.questions if question.closed_at is None and question.topic is not Topic.NOTICE
        ]
        causes = [self.reason] if self.reason else [*(hold.reason for hold in self.holds), *walls]
        if asked:
            causes.append(to_person.decision_due(asked[0]))
        elif self.unlaunched:
            causes.append(to_person.no_launcher(self.id))
        return " ".join(causes)

    @classmethod
    def of(cls, state: AssignmentState, stored: "Details | None", breaks: Iterable[Break]) -> "Details":
        stored = stored or cls(**dict(state.summary()))
        all_breaks = _newest(*stored.breaks, *breaks)
        writing = state.unsaved.backlog.followed_by(state.unsaved.writing)
        asked = (*writing.questions, *state.questions.values(), *state.unsaved.questions.values())
        entries = {entry.id: entry for entry in (*stored.journal, *writing.entries, *state.unsaved.entries)}
        return stored.but(
            **dict(state.summary()),
            walls=_newest(*stored.walls, *writing.walls, *state.unsaved.walls.values(), *state.walls),
            breaks=all_breaks,
            questions=_newest(*stored.questions, *asked, *(it.question for it in all_breaks if it.question)),
            journal=tuple(entries.values()),
            live=True,
            holds=tuple(state.holds.values()),
            undo=tuple(state.undo),
            rollback=state.rollback or state.last_rollback,
            parts=state.parts,
        )


def _newest(*records: Revised) -> tuple[Revised, ...]:
    kept: dict[str, Revised] = {}
    for record in records:
        if record.id not in kept or record.revision >= kept[record.id].revision:
            kept[record.id] = record
    return tuple(kept.values())
