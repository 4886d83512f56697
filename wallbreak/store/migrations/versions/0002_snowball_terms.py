"""Indexes the lessons again, by Snowball's stems. Under the old stems, today's queries would miss them."""

from collections import Counter

import sqlalchemy as sa
from alembic import op

from wallbreak.protocol.lessons import Lesson
from wallbreak.store import tables
from wallbreak.store.terms import indexed

revision = "0002"
down_revision = "0001"

_BATCH = 1000


def upgrade() -> None:
    connection = op.get_bind()
    read = sa.text("SELECT number, body FROM lessons WHERE number > :last ORDER BY number LIMIT :most")
    counts: Counter[str] = Counter()
    last = -1
    while rows := connection.execute(read, {"last": last, "most": _BATCH}).all():
        new = [{"number": number, "terms": indexed(tables.decode(Lesson, body))} for number, body in rows]
        connection.execute(sa.text("UPDATE lessons SET terms = :terms WHERE number = :number"), new)
        counts.update(term for row in new for term in ("", *row["terms"].split()))
        last = rows[-1].number
    op.execute("DELETE FROM terms")
    if counts:
        totals = [{"term": term, "lessons": count} for term, count in counts.items()]
        connection.execute(sa.text("INSERT INTO terms (term, lessons) VALUES (:term, :lessons)"), totals)
    if connection.dialect.name == "sqlite":
        op.execute("INSERT INTO lesson_terms(lesson_terms) VALUES ('rebuild')")
