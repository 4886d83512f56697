"""Finding the lessons that bear on an error or a goal."""

from sqlalchemy import Connection, Integer, column, select, text

from wallbreak.protocol.lessons import Lesson
from wallbreak.protocol.records import RecallQuery
from wallbreak.store import tables
from wallbreak.store.tables import lessons
from wallbreak.store.terms import terms


def recall(connection: Connection, query: RecallQuery) -> list[Lesson]:
    asked = terms(query.text[:2000])[:64]
    ours = select(lessons.c.terms, lessons.c.body).where(lessons.c.project == query.project)
    ours = ours.order_by(lessons.c.standing.desc()).limit(50)
    bodies = []
    if query.fingerprint:
        bodies += [row.body for row in connection.execute(ours.where(lessons.c.fingerprint == query.fingerprint))]
    if asked:
        match = text("SELECT rowid FROM lesson_terms WHERE lesson_terms MATCH :terms ORDER BY rank LIMIT 200")
        found = match.bindparams(terms=" OR ".join(f'"{term}"' for term in asked)).columns(column("rowid", Integer))
        rows = connection.execute(ours.where(lessons.c.number.in_(found)))
        bodies += [row.body for row in rows if 2 * len(set(asked) & set(row.terms.split())) >= len(asked)]
    return [tables.decode(Lesson, body) for body in dict.fromkeys(bodies)][: min(query.limit, 10)]
