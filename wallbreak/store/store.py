"""The store's one door."""

from sqlalchemy import ColumnElement, Select, func, select

from wallbreak.protocol.breaks import Break
from wallbreak.protocol.lessons import Lesson, draft
from wallbreak.protocol.postmortems import Postmortem, Progress
from wallbreak.protocol.questions import Question
from wallbreak.protocol.records import Closing, Entry, RecallQuery, Records, Saved, Status, Summary
from wallbreak.protocol.wall import Recalled, Wall
from wallbreak.settings import Settings
from wallbreak.store import lessons, postmortems, recall, tables
from wallbreak.store.database import Database, insert
from wallbreak.store.records import save
from wallbreak.store.tables import Model


class Store:
    """Synchronous and safe to share between threads. It opens on first use.

    Any method raises `Unavailable` while the database is down, locked or full, and works again once that has passed.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._database = Database(settings)

    def close(self) -> None:
        self._database.close()

    def warm(self) -> None:
        """Get ready for the first recall."""
        self.lessons(limit=1)

    def save(self, records: Records) -> None:
        """Write in one transaction. The highest revision of each record wins, so order and repeats do not matter."""
        with self._database.write() as connection:
            save(connection, records)

    def conclude(self, closing: Closing) -> None:
        """Save a closed wall and, once, draw its lesson, judge the lessons it was shown and see to its postmortem."""
        wall = closing.wall
        with self._database.write(alone=True) as connection:
            save(connection, Records(walls=(wall,)))
            mark = insert(connection, tables.conclusions).values(wall=wall.id, assignment=wall.assignment)
            if connection.scalar(mark.on_conflict_do_nothing().returning(tables.conclusions.c.wall)):
                lesson = draft(wall)
                lessons.judge(connection, wall, lesson)
                lessons.add(connection, [lesson] if lesson else [])
                postmortems.conclude(connection, closing)

    def assignment(self, id: str) -> Summary | None:
        return self._one(Summary, select(tables.assignments.c.body).filter_by(id=id))

    def assignments(
        self, *, state: Status | None = None, project: str | None = None, limit: int = 50, offset: int = 0
    ) -> list[Summary]:
        """Newest update first."""
        return self._all(Summary, _assignments(state=state, project=project).limit(limit).offset(offset))

    def last_ended(self, project: str, other_than: str) -> Summary | None:
        row = tables.assignments.c
        ended = row.state.in_([state for state in Status if state.ended])
        return self._one(Summary, _assignments(project=project).where(ended, row.id != other_than))

    def saved(self, id: str) -> Saved | None:
        return self._one(Saved, select(tables.saved.c.body).filter_by(id=id))

    def walls(self, assignment: str) -> list[Wall]:
        """Oldest first."""
        row = tables.walls.c
        order = (row.opened_at, *_counting_order(row.id))
        return self._all(Wall, select(row.body).filter_by(assignment=assignment).order_by(*order))

    def journal(self, assignment: str, limit: int = 200) -> list[Entry]:
        """The newest entries, oldest first."""
        row = tables.entries.c
        order = (key.desc() for key in (row.at, *_counting_order(row.id)))
        return self._all(Entry, select(row.body).filter_by(assignment=assignment).order_by(*order).limit(limit))[::-1]

    def inbox(self, limit: int = 200) -> list[Question]:
        """Open questions: those that block an agent before notices, and the oldest first."""
        row = tables.questions.c
        waiting = select(row.body).filter_by(closed=False).order_by(row.notice, row.asked_at, row.id)
        return self._all(Question, waiting.limit(limit))

    def question(self, id: str) -> Question | None:
        return self._one(Question, select(tables.questions.c.body).filter_by(id=id))

    def questions(self, assignment: str) -> list[Question]:
        """Oldest first."""
        row = tables.questions.c
        order = (row.asked_at, *_counting_order(row.id))
        return self._all(Question, select(row.body).filter_by(assignment=assignment).order_by(*order))

    def breaks(self, member: str) -> list[Break]:
        """The BREAKs that affect an assignment or an outside process, oldest first."""
        row = tables.breaks.c
        ids = select(tables.members.c.break_id).filter_by(member=member)
        return self._all(Break, select(row.body).where(row.id.in_(ids)).order_by(row.announced_at, row.id))

    def find_break(self, break_id: str) -> Break | None:
        return self._one(Break, select(tables.breaks.c.body).filter_by(id=break_id))

    def recall(self, query: RecallQuery) -> list[Recalled]:
        """The lessons that bear on an error or a goal, best first. Empty when none does."""
        with self._database.read() as connection:
            return [lesson.recalled(query.project) for lesson in recall.recall(connection, query)]

    def lessons(self, *, project: str | None = None, limit: int = 50, offset: int = 0) -> list[Lesson]:
        """Newest first."""
        row = tables.lessons.c
        found = select(row.body).filter_by(**_given(project=project)).order_by(row.learned_at.desc(), row.id)
        return self._all(Lesson, found.limit(limit).offset(offset))

    def postmortems(
        self,
        *,
        assignment: str | None = None,
        project: str | None = None,
        state: Progress | None = None,
        limit: int = 50,
        offset: int = 0,
    ) -> list[Postmortem]:
        """Newest update first."""
        row = tables.postmortems.c
        found = select(row.body).filter_by(**_given(project=project, state=state))
        if assignment is not None:
            found = found.where(row.id.in_(select(tables.occurrences.c.postmortem).filter_by(assignment=assignment)))
        return self._all(Postmortem, found.order_by(row.updated_at.desc(), row.id).limit(limit).offset(offset))

    def _all(self, model: type[Model], bodies: Select[str]) -> list[Model]:
        with self._database.read() as connection:
            return [tables.decode(model, body) for body in connection.scalars(bodies)]

    def _one(self, model: type[Model], bodies: Select[str]) -> Model | None:
        return next(iter(self._all(model, bodies.limit(1))), None)


def _assignments(**filters: str | None) -> Select[str]:
    row = tables.assignments.c
    return select(row.body).filter_by(**_given(**filters)).order_by(row.updated_at.desc(), row.id.desc())


def _given(**filters: str | None) -> dict[str, str]:
    return {name: value for name, value in filters.items() if value is not None}


def _counting_order(id: ColumnElement[str]) -> tuple[ColumnElement[int], ColumnElement[str]]:
    """Puts "a:9" before "a:10". All that one workflow task writes has the same time."""
    return func.length(id), id
