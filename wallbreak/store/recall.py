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
    proposed = select(lessons.c.number, lessons.c.terms, lessons.c.body)
    candidates = {
        number: relevance.Candidate(tables.decode(Lesson, body), indexed, asked)
        for number, indexed, body in connection.execute(proposed.where(lessons.c.number.in_(numbers | cosines.keys())))
    }
    rarity = fulltext.Rarity(connection, asked.terms.union(*(each.problem | each.goal for each in candidates.values())))
    scored = [
        (score, candidate.lesson)
        for number, candidate in candidates.items()
        if (score := relevance.score(asked, candidate, rarity, cosines.get(number))) is not None
    ]
    scored.sort(key=lambda each: (-each[0], -each[1].learned_at, each[1].id))
    by_advice: dict[tuple[str, ...], Lesson] = {}
    for _, lesson in scored:
        by_advice.setdefault((lesson.problem, lesson.fix, *lesson.calls), lesson)
    return list(by_advice.values())[: max(0, min(query.limit, MOST))]
