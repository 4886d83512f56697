"""Finding the lessons that bear on an error or a goal: three searches propose, and one score decides."""

from sqlalchemy import Connection, select

from wallbreak.protocol.lessons import Lesson
from wallbreak.protocol.records import RecallQuery
from wallbreak.settings import Settings
from wallbreak.store import fulltext, relevance, tables
from wallbreak.store.meaning import Meaning
from wallbreak.store.scope import scope
from wallbreak.store.tables import lessons

MOST = 10


def recall(connection: Connection, query: RecallQuery, settings: Settings, meaning: Meaning) -> list[Lesson]:
    asked = relevance.Asked(query)
    visible = scope(query, settings)
    numbers = set(fulltext.search(connection, asked.terms, visible))
    if query.fingerprint:
        same = select(lessons.c.number).where(lessons.c.fingerprint == query.fingerprint, visible)
        best = same.order_by(lessons.c.standing.desc(), lessons.c.number.desc())
        numbers.update(connection.scalars(best.limit(fulltext.CANDIDATES)))
    cosines = meaning.compare(connection, asked.text, visible, numbers) if asked.terms else {}
    candidates = select(lessons.c.number, lessons.c.terms, lessons.c.body)
    rows = connection.execute(candidates.where(lessons.c.number.in_(numbers | cosines.keys()))).all()
    rarity = fulltext.Rarity(connection, asked.terms.union(*(row.terms.split() for row in rows)))
    scored = []
    for row in rows:
        lesson = tables.decode(Lesson, row.body)
        if (score := relevance.score(asked, lesson, rarity, cosines.get(row.number))) is not None:
            scored.append((score, lesson))
    scored.sort(key=lambda each: (-each[0], -each[1].learned_at, each[1].id))
    by_advice: dict[tuple[str, ...], Lesson] = {}
    for _, lesson in scored:
        by_advice.setdefault((lesson.problem, lesson.fix, *lesson.calls), lesson)
    return list(by_advice.values())[: max(0, min(query.limit, MOST))]
