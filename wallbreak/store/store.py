"""`Store`, through which all reads and writes of records, lessons and postmortems go."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from sqlalchemy import ColumnElement, Select, func, select

from wallbreak.errors import Unavailable, UnknownId, UsageError
from wallbreak.logs import log
from wallbreak.protocol.breaks import Break
from wallbreak.protocol.details import JOURNAL
from wallbreak.protocol.lessons import Lesson, draft
from wallbreak.protocol.postmortems import Postmortem, Progress
from wallbreak.protocol.questions import Question
from wallbreak.protocol.records import Closing, Entry, RecallQuery, Records, Saved, Status, Summary
from wallbreak.protocol.wall import Recalled, Wall
from wallbreak.settings import Settings, salvage
from wallbreak.store import lessons, markdown, postmortems, recall, tables, transfer
from wallbreak.store.database import Database, insert
from wallbreak.store.health import Health, examine
from wallbreak.store.hosts import Hosts
from wallbreak.store.meaning import Meaning
from wallbreak.store.policy_changes import PolicyChanges
from wallbreak.store.prune import prune
from wallbreak.store.tables import Model
from wallbreak.store.upserts import save

_BATCH = 500
_PER_PROJECT = {"shared_projects", "recall_filters", "wall_log"}


class Store:
    """Keeps records, lessons and postmortems. It is synchronous, safe between threads, and opens on first use.

    Any method raises `Unavailable` while the database is down, locked or full, and works again once that has passed.
    """

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._database = Database(settings)
        self._meaning = Meaning(self._database, settings.embedding_model)
        self.hosts = Hosts(self._database)
        self.policy_changes = PolicyChanges(self._database)

    def close(self) -> None:
        """Let go of connections and of the model. Using the store again opens it again."""
        self._meaning.close()
        self._meaning = Meaning(self._database, self._settings.embedding_model)
        self._database.close()

    def warm(self, *, reembed: bool = False) -> str:
        """Load the embedding model, downloading it the first time, and embed the lessons that wait for it.

        Until then recall goes by fingerprint and full text, so a worker calls this in a background thread.
        Returns why there is no recall by meaning, or nothing. `reembed` takes over from another model.
        """
        if reembed and not self._meaning.load(download=True):
            self._meaning.adopt()
        return self._meaning.warm()

    def warm_briefly(self, *, download: bool = False) -> str:
        """`warm` for a process that will recall once: a second or two, however many lessons wait."""
        missing = self._meaning.load(download=download)
        # A store that cannot be written can still be searched.
        with suppress(Unavailable):
            self._meaning.catch_up(most=32)
        return missing

    def health(self) -> Health:
        """What works and what is missing. It raises nothing and downloads nothing."""
        return examine(self._database, self._meaning, self._settings.embedding_model)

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
        self._log(wall)
        self._meaning.catch_up(most=4)

    def assignment(self, id: str) -> Summary | None:
        return self._one(Summary, select(tables.assignments.c.body).filter_by(id=id))

    def assignments(
        self, *, state: Status | None = None, project: str | None = None, limit: int = 50, offset: int = 0
    ) -> list[Summary]:
        """Newest update first."""
        return self._all(Summary, _assignments(state=state, project=project).limit(limit).offset(offset))

    def companions(self, workflow_id: str) -> list[Summary]:
        """The latest assignments that the plugin has kept for a user's workflow."""
        ours = tables.assignments.c.id.startswith(f"{workflow_id}@", autoescape=True)
        return self._all(Summary, _assignments().where(ours).limit(3))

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

    def journal(self, assignment: str, limit: int = JOURNAL) -> list[Entry]:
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

    def recall(self, query: RecallQuery, *, filters: Sequence[str] = ()) -> list[Recalled]:
        """The lessons that bear on an error or a goal, best first. Empty when none does.

        `filters` adds to the setting `recall_filters`.
        """
        settings = self._settings_of(query.project)
        settings = settings.but(recall_filters=(*settings.recall_filters, *filters))
        with self._database.read() as connection:
            found = recall.recall(connection, query, settings, self._meaning)
        return [lesson.recalled(query.project) for lesson in found]

    def like(self, text: str) -> list[Lesson]:
        """The lessons of every project that recall would find for the text, for a person who searches."""
        query, settings = RecallQuery(text=text, limit=recall.MOST), self._settings.but(shared_projects=("*",))
        with self._database.read() as connection:
            return recall.recall(connection, query, settings, self._meaning)

    def open_walls(self, quoting: Sequence[str]) -> list[Wall]:
        """The open walls at which any of these lessons was recalled."""
        row = tables.walls.c
        unended = select(tables.assignments.c.id).where(
            tables.assignments.c.state.in_([it for it in Status if not it.ended])
        )
        found = self._all(Wall, select(row.body).where(row.assignment.in_(unended), row.outcome.is_(None)))
        return [wall for wall in found if any(lesson.id in quoting for lesson in wall.lessons or ())]

    def learn(self, new: Sequence[Lesson]) -> int:
        """Add lessons, and say how many were neither known nor forgotten. `warm` then embeds them."""
        added = 0
        for start in range(0, len(new), _BATCH):
            with self._database.write(alone=True) as connection:
                added += lessons.add(connection, new[start : start + _BATCH])
        return added

    def lesson(self, id: str) -> Lesson | None:
        return self._one(Lesson, select(tables.lessons.c.body).filter_by(id=id))

    def edit_lesson(
        self, id: str, *, at: float, problem: str | None = None, assumption: str | None = None, fix: str | None = None
    ) -> Lesson:
        """Reword a lesson. A new fix replaces the recorded calls too, and starts with no failures against it."""
        with self._database.write(alone=True) as connection:
            lesson = known(lessons.find(connection, id), "lesson", id)
            lesson = lesson.but(edited_at=at, **_given(problem=problem, assumption=assumption))
            if fix is not None and fix != lesson.fix:
                lesson = lesson.but(fix=fix, calls=(), misled=0)
            lessons.replace(connection, lesson)
        return lesson

    def forget_lessons(self, ids: Sequence[str]) -> None:
        """Delete all of them or none. They are never learned again."""
        with self._database.write(alone=True) as connection:
            for id in dict.fromkeys(ids):
                lessons.forget(connection, known(lessons.find(connection, id), "lesson", id).id)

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

    def postmortem(self, id: str) -> Postmortem | None:
        return self._one(Postmortem, select(tables.postmortems.c.body).filter_by(id=id))

    def close_postmortem(self, id: str, *, at: float, note: str = "", item: int | None = None) -> Postmortem:
        """Close one action item, counted from 1, or all. The postmortem closes with its last."""
        with self._database.write(alone=True) as connection:
            postmortem = known(postmortems.find(connection, id), "postmortem", id)
            if item is not None and not 1 <= item <= len(postmortem.actions):
                raise UsageError(f"{id} has no action item {item}. It has {len(postmortem.actions)}.")
            postmortem = postmortem.close(at, note, item)
            postmortems.replace(connection, postmortem)
        return postmortem

    def export(self) -> Iterator[str]:
        """The whole store as it was at one moment, as lines of JSON without their line ends."""
        with self._database.read() as connection:
            yield from transfer.dump(connection)

    def merge(self, lines: Iterable[str]) -> Counter[str]:
        """Import an export, whole or not at all, and count its records by kind."""
        with self._database.write(alone=True) as connection:
            return transfer.load(connection, lines)

    def prune(self, before: float, *, dry_run: bool = False) -> Counter[str]:
        """Delete the assignments that ended before a time, with their records. Lessons and postmortems stay."""
        return prune(self._database, before, dry_run=dry_run)

    def _settings_of(self, project: str) -> Settings:
        """One worker serves many projects. Where it can read a project's own settings of memory, those hold."""
        if _is_here(project):
            own, _ = salvage(Path(project))  # Whoever runs there is told what is wrong with the file.
            return self._settings.but(**{name: getattr(own, name) for name in own.model_fields_set & _PER_PROJECT})
        return self._settings

    def _log(self, wall: Wall) -> None:
        if (folder := self._settings_of(wall.project).wall_log) and _is_here(wall.project):
            try:
                markdown.write_wall(wall, Path(wall.project), folder)
            except (OSError, UsageError) as error:
                log().warning("wall log not written", assignment=wall.assignment, wall=wall.id, error=str(error))

    def _all(self, model: type[Model], bodies: Select[str]) -> list[Model]:
        with self._database.read() as connection:
            return [tables.decode(model, body) for body in connection.scalars(bodies)]

    def _one(self, model: type[Model], bodies: Select[str]) -> Model | None:
        return next(iter(self._all(model, bodies.limit(1))), None)


def _is_here(project: str) -> bool:
    """A project may be only a name, or a folder on another machine."""
    return Path(project).is_absolute() and os.path.isdir(project)  # noqa: PTH112 (Path.is_dir can raise)


def known(record: Model | None, kind: str, id: str) -> Model:
    """The lesson or postmortem that was looked up, or else `UnknownId`."""
    if record is None:
        raise UnknownId(f"There is no {kind} {id}. `wallbreak {kind}s list` shows them.")
    return record


def _assignments(**filters: str | None) -> Select[str]:
    row = tables.assignments.c
    return select(row.body).filter_by(**_given(**filters)).order_by(row.updated_at.desc(), row.id.desc())


def _given(**filters: str | None) -> dict[str, str]:
    return {name: value for name, value in filters.items() if value is not None}


def _counting_order(id: ColumnElement[str]) -> tuple[ColumnElement[int], ColumnElement[str]]:
    """Puts "a:9" before "a:10". All that one workflow task writes has the same time."""
    return func.length(id), id
