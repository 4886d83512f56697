"""Reading the store a page at a time, for a person who watches many assignments."""

import json
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from itertools import islice
from typing import Generic, TypeVar

from sqlalchemy import Connection, Select, Table, func, select

from wallbreak.protocol.breaks import Break, Phase
from wallbreak.protocol.lessons import Lesson
from wallbreak.protocol.model import Value
from wallbreak.protocol.postmortems import Postmortem, Progress
from wallbreak.protocol.questions import Question, Topic
from wallbreak.protocol.records import Status, Summary
from wallbreak.protocol.wall import Wall
from wallbreak.settings import Settings
from wallbreak.stemming import stem
from wallbreak.store import tables
from wallbreak.store.database import Database
from wallbreak.store.tables import Model
from wallbreak.store.trends import Trends, trends

PAGE = 50

_UNENDED = tables.assignments.c.state.in_([state for state in Status if not state.ended])
_ASKING = select(tables.questions.c.assignment).filter_by(closed=False, notice=False)
_UNDECIDED = select(tables.breaks.c.id).where(tables.breaks.c.state.in_((Phase.FAILED, Phase.DISPUTED)))
_HELD_FOR_A_DECISION = (tables.assignments.c.state == Status.PAUSED) & (
    tables.assignments.c.id.in_(_ASKING)
    | tables.assignments.c.id.in_(select(tables.members.c.member).where(tables.members.c.break_id.in_(_UNDECIDED)))
)

Item = TypeVar("Item")


class Page(Value, Generic[Item]):
    items: tuple[Item, ...]
    number: int
    """Counted from 1."""
    more: bool


class Case(Value):
    """A question with what it takes to answer it."""

    question: Question
    assignment: Summary | None
    wall: Wall | None
    coordination: Break | None


class Counts(Value):
    questions: int
    """Open ones, for which work waits."""
    notices: int
    states: dict[Status, int]
    """Assignments that have not ended. Counting the others would take longer with each one stored."""


class Overview:
    """Like `Store`, it is synchronous, safe to share between threads, and raises `Unavailable`.

    Only a search and the trends read more rows than they return or than are open.
    """

    def __init__(self, settings: Settings) -> None:
        self._database = Database(settings)

    def close(self) -> None:
        self._database.close()

    def counts(self) -> Counts:
        asked, row = tables.questions.c, tables.assignments.c
        waiting = select(asked.notice, func.count()).filter_by(closed=False).group_by(asked.notice)
        working = select(row.state, func.count()).where(_UNENDED).group_by(row.state)
        with self._database.read() as connection:
            by_notice = dict(connection.execute(waiting).all())
            by_state = Counter(dict(connection.execute(working).all()))
            held = connection.scalar(select(func.count()).where(_HELD_FOR_A_DECISION)) or 0
        by_state.update({Status.WAITING: held, Status.PAUSED: -held})
        return Counts(
            questions=by_notice.get(False, 0),
            notices=by_notice.get(True, 0),
            states={state: by_state[state] for state in Status if not state.ended},
        )

    def inbox(self, page: int = 1, search: str = "", topic: Topic | None = None) -> Page[Case]:
        """In the order of `Store.inbox`. `search` has words of the question, its assignment's id, or its addressee."""
        row = tables.questions.c
        waiting = select(row.body).filter_by(closed=False).order_by(row.notice, row.asked_at, row.id)
        # Within a string, the encoding would have escaped these quotation marks.
        waiting = waiting.where(row.body.contains(f'"topic":"{topic}"')) if topic else waiting
        with self._database.read() as connection:
            found = _search(connection, Question, waiting, page, search, _question_words)
            return Page(items=_cases(connection, found.items), number=page, more=found.more)

    def case(self, id: str) -> Case | None:
        with self._database.read() as connection:
            found = _by_id(connection, Question, tables.questions, [id])
            return next(iter(_cases(connection, list(found.values()))), None)

    def settled(self, limit: int = 5) -> list[Question]:
        """The questions that were settled last."""
        row = tables.questions.c
        closed = select(row.body).filter_by(notice=False).where(row.closed_at.is_not(None))
        with self._database.read() as connection:
            bodies = connection.scalars(closed.order_by(row.closed_at.desc()).limit(limit))
            return [tables.decode(Question, body) for body in bodies]

    def states(self, search: str) -> dict[Status, int]:
        """`Counts.states` for the assignments that a search finds."""
        row = tables.assignments.c
        with self._database.read() as connection:
            held = set(connection.scalars(select(row.id).where(_HELD_FOR_A_DECISION)))
            found = _matching(connection, Summary, select(row.body).where(_UNENDED), search, _assignment_words)
            return Counter(Status.WAITING if it.id in held else it.state for it in found)

    def assignments(self, state: Status | None = None, search: str = "", page: int = 1) -> Page[Summary]:
        """Newest update first. `search` has words of the id, goal, lane or project.

        One that is halted until a person decides a BREAK or a rollback is given as waiting, and not as paused.
        """
        row = tables.assignments.c
        found = select(row.body).order_by(row.updated_at.desc(), row.id.desc())
        if state is Status.WAITING:
            found = found.where((row.state == state) | _HELD_FOR_A_DECISION)
        elif state:
            found = found.where(row.state == state, ~_HELD_FOR_A_DECISION)
        with self._database.read() as connection:
            listed = _search(connection, Summary, found, page, search, _assignment_words)
            held = set(connection.scalars(select(row.id).where(_HELD_FOR_A_DECISION)))
        return listed.but(items=tuple(it.but(state=Status.WAITING) if it.id in held else it for it in listed.items))

    def projects(self) -> list[str]:
        """Those that have any assignment, in order."""
        project = tables.assignments.c.project
        with self._database.read() as connection:
            return list(connection.scalars(select(project).where(project != "").distinct().order_by(project)))

    def lessons(self, search: str = "", page: int = 1) -> Page[Lesson]:
        """Newest first."""
        row = tables.lessons.c
        found = select(row.body).order_by(row.learned_at.desc(), row.id)
        with self._database.read() as connection:
            return _search(connection, Lesson, found, page, search, _lesson_words)

    def postmortems(self, state: Progress | None = None, page: int = 1) -> Page[Postmortem]:
        """Newest update first."""
        row = tables.postmortems.c
        found = select(row.body).order_by(row.updated_at.desc(), row.id)
        with self._database.read() as connection:
            return _page(connection, Postmortem, found.filter_by(state=state) if state else found, page)

    def trends(self, since: float, until: float, intervals: int) -> Trends:
        with self._database.read() as connection:
            return trends(connection, since, until, intervals)


def _question_words(it: Question) -> tuple[str, ...]:
    return it.id, it.assignment, it.to, it.lane, it.text


def _assignment_words(it: Summary) -> tuple[str, ...]:
    return it.id, it.brief.goal, it.brief.lane, it.brief.project


def _lesson_words(it: Lesson) -> tuple[str, ...]:
    return it.id, it.problem, it.call, it.assumption, it.fix, it.project, *it.failed, *it.calls


def _page(connection: Connection, model: type[Model], bodies: Select[str], number: int) -> Page[Model]:
    found = connection.scalars(bodies.limit(PAGE + 1).offset((number - 1) * PAGE)).all()
    return Page(items=tuple(tables.decode(model, body) for body in found[:PAGE]), number=number, more=len(found) > PAGE)


def _search(
    connection: Connection,
    model: type[Model],
    bodies: Select[str],
    number: int,
    text: str,
    words: Callable[[Model], Iterable[str]],
) -> Page[Model]:
    if not text.strip():
        return _page(connection, model, bodies, number)
    with closing(_matching(connection, model, bodies, text, words)) as records:
        found = list(islice(records, (number - 1) * PAGE, number * PAGE + 1))
    return Page(items=tuple(found[:PAGE]), number=number, more=len(found) > PAGE)


def _matching(
    connection: Connection, model: type[Model], bodies: Select[str], text: str, words: Callable[[Model], Iterable[str]]
) -> Generator[Model, None, None]:
    """Each word of the text must occur in the record, in any order and in any form that shares its stem."""
    wanted = [word[: len(stem(word))] if word.isalpha() else word for word in text.lower().split()]
    for part in filter(str.isascii, wanted):
        # This only narrows the search: a body also has names of fields, and spells other letters as escapes.
        bodies = bodies.where(bodies.selected_columns[0].icontains(json.dumps(part)[1:-1], autoescape=True))
    with connection.execute(bodies.execution_options(yield_per=200)) as rows:
        for body in rows.scalars():
            record = tables.decode(model, body)
            whole = " ".join(words(record)).lower()
            if all(part in whole for part in wanted):
                yield record


def _cases(connection: Connection, questions: Sequence[Question]) -> tuple[Case, ...]:
    about = [question.about for question in questions]
    summaries = _by_id(connection, Summary, tables.assignments, [question.assignment for question in questions])
    walls = _by_id(connection, Wall, tables.walls, about)
    breaks = _by_id(connection, Break, tables.breaks, about)
    return tuple(
        Case(
            question=question,
            assignment=summaries.get(question.assignment),
            wall=walls.get(question.about),
            coordination=breaks.get(question.about),
        )
        for question in questions
    )


def _by_id(connection: Connection, model: type[Model], table: Table, ids: Sequence[str]) -> dict[str, Model]:
    rows = connection.execute(select(table.c.id, table.c.body).where(table.c.id.in_(set(ids))))
    return {id: tables.decode(model, body) for id, body in rows}
