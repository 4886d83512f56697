"""Keeping lessons. Whoever writes here holds a transaction that runs alone."""

from collections import Counter
from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, delete, select, update

from wallbreak.protocol.lessons import Lesson
from wallbreak.protocol.wall import Outcome, Retry, Wall
from wallbreak.store import tables
from wallbreak.store.database import Row, add_missing, insert
from wallbreak.store.tables import forgotten, lessons, votes
from wallbreak.store.terms import indexed, terms

FOLLOWED = 0.5
"""The share of a remedy's own terms that a retry must repeat to count as following it."""


def find(connection: Connection, id: str) -> Lesson | None:
    body = connection.scalar(select(lessons.c.body).where(lessons.c.id == id))
    return tables.decode(Lesson, body) if body else None


def add(connection: Connection, new: Sequence[Lesson]) -> int:
    """Store those that are neither known nor forgotten, and say how many."""
    by_id = {lesson.id: lesson for lesson in reversed(new)}
    for table in (lessons, forgotten):
        for id in connection.scalars(select(table.c.id).where(table.c.id.in_(list(by_id)))).all():
            del by_id[id]
    rows = [_row(lesson) for lesson in reversed(by_id.values())]
    if rows:
        connection.execute(lessons.insert(), rows)
        _count_terms(connection, [row["terms"] for row in rows], 1)
    return len(rows)


def merge(connection: Connection, others: Sequence[Lesson]) -> None:
    """Add lessons from another store. Of two versions, the later edit wins, and then the longer record."""
    by_id = {lesson.id: lesson for lesson in others}
    for body in connection.scalars(select(lessons.c.body).where(lessons.c.id.in_(list(by_id)))).all():
        ours = tables.decode(Lesson, body)
        theirs = by_id[ours.id]
        if (theirs.edited_at, theirs.helped + theirs.misled) > (ours.edited_at, ours.helped + ours.misled):
            remove(connection, ours.id)
    add(connection, others)


def replace(connection: Connection, lesson: Lesson) -> None:
    remove(connection, lesson.id)
    add(connection, [lesson])


def remove(connection: Connection, id: str) -> None:
    row = connection.execute(select(lessons.c.number, lessons.c.terms).where(lessons.c.id == id)).first()
    if row:
        connection.execute(delete(lessons).where(lessons.c.number == row.number))
        connection.execute(delete(tables.vectors).where(tables.vectors.c.lesson == row.number))
        _count_terms(connection, [row.terms], -1)


def forget(connection: Connection, id: str) -> None:
    remove(connection, id)
    connection.execute(delete(votes).where(votes.c.lesson == id))
    add_missing(connection, forgotten, [{"id": id}])


def judge(connection: Connection, wall: Wall, own: Lesson | None) -> None:
    """Credit or debit the lessons that a wall's retries followed. `own` is the lesson that the wall leaves."""
    if wall.outcome is Outcome.FALSE_ALARM:
        return
    if own and (again := find(connection, own.id)):
        _vote(connection, again, wall, helped=True)
    for shown in wall.lessons or ():
        lesson = find(connection, shown.id)
        if not lesson:
            continue
        ends = {retry.worked for retry in wall.retries if follows(retry, lesson)}
        if True in ends and wall.outcome is Outcome.RESOLVED:
            _vote(connection, lesson, wall, helped=True)
        elif False in ends:
            _vote(connection, lesson, wall, helped=False)


def follows(retry: Retry, lesson: Lesson) -> bool:
    """Whether the retry names the lesson, or says or does what it did. Terms of the wall itself show nothing."""
    said = " ".join((retry.next_attempt, *retry.calls))
    done, given = set(terms(said)), set(terms(f"{lesson.call} {lesson.problem}"))
    remedies = (set(terms(remedy)) - given for remedy in (lesson.fix, " ".join(lesson.calls)))
    return lesson.id in said or any(remedy and len(remedy & done) >= FOLLOWED * len(remedy) for remedy in remedies)


def _vote(connection: Connection, lesson: Lesson, wall: Wall, *, helped: bool) -> None:
    vote = insert(connection, votes).values(lesson=lesson.id, wall=wall.id, helped=helped)
    if connection.scalar(vote.on_conflict_do_nothing().returning(votes.c.wall)):
        lesson = lesson.but(helped=lesson.helped + helped, misled=lesson.misled + (not helped))
        change = update(lessons).where(lessons.c.id == lesson.id)
        connection.execute(change.values(standing=lesson.standing, body=tables.encode(lesson)))


def _row(lesson: Lesson) -> Row:
    columns = ("id", "project", "lane", "surface", "error_class", "fingerprint", "standing", "learned_at")
    return {name: getattr(lesson, name) for name in columns} | {
        "embedded_by": "",
        "terms": indexed(lesson),
        "body": tables.encode(lesson),
    }


def _count_terms(connection: Connection, texts: list[str], step: int) -> None:
    counts = Counter(term for text in texts for term in ("", *text.split()))
    new = insert(connection, tables.terms)
    total = tables.terms.c.lessons + new.excluded.lessons
    upsert = new.on_conflict_do_update(index_elements=["term"], set_={"lessons": total})
    connection.execute(upsert, [{"term": term, "lessons": step * count} for term, count in counts.items()])
    if step < 0:
        unused = delete(tables.terms).where(tables.terms.c.term == bindparam("gone"), tables.terms.c.lessons <= 0)
        connection.execute(unused, [{"gone": term} for term in counts])
