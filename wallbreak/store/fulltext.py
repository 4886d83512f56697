"""Finding lessons by their terms: FTS5 on SQLite, a GIN index on Postgres."""

import math
from collections.abc import Collection, Iterable
from itertools import accumulate

from sqlalchemy import ColumnElement, Connection, Select, case, cast, column, literal, literal_column, select, table
from sqlalchemy.dialects.postgresql import TSQUERY

from wallbreak.store import tables
from wallbreak.store.database import is_sqlite
from wallbreak.store.tables import lessons

CANDIDATES = 15
"""How many lessons each search proposes. Scoring them is most of a recall's time."""
_POSTINGS = 3000
"""How many index entries one search ranks. Terms are taken rarest first, so that time does not grow with the store."""
_MOST_TERMS = 24
_UNSEEN = 50
"""Lessons imagined beside the real ones. In a store of one lesson, its terms would otherwise weigh nothing."""

_FTS = table("lesson_terms", column("rowid"), column("rank"), column("terms"))


class Rarity:
    """How much each term tells, by how few lessons hold it."""

    def __init__(self, connection: Connection, terms: Collection[str]) -> None:
        found = connection.execute(select(*tables.terms.c).where(tables.terms.c.term.in_(["", *terms])))
        self.counts: dict[str, int] = dict(found.all())
        total = self.counts.pop("", 0) + _UNSEEN
        self._weights = {term: math.log(total / (count + 0.5)) for term, count in self.counts.items()}
        self._unknown = math.log(total / 0.5)

    def weight(self, terms: Iterable[str]) -> float:
        return sum(self._weights.get(term, self._unknown) for term in terms)


def search(connection: Connection, terms: Collection[str], scope: ColumnElement[bool]) -> list[int]:
    """The numbers of the lessons that are worth a closer look."""
    rarity = Rarity(connection, terms)
    known = sorted(rarity.counts, key=lambda term: (rarity.counts[term], term))[:_MOST_TERMS]
    affordable = sum(total <= _POSTINGS for total in accumulate(rarity.counts[term] for term in known))
    rare, common = known[:affordable], known[affordable:][:3]
    searches = []
    if rare:
        best = _FTS.c.rank if is_sqlite(connection) else -_weight_held(rare, rarity)
        searches.append(_holding(connection, rare, every=False).order_by(best))
    if common:
        newest = _FTS.c.rowid if is_sqlite(connection) else lessons.c.number
        searches.append(_holding(connection, common, every=True).order_by(newest.desc()))
    return [number for each in searches for number in connection.scalars(each.where(scope).limit(CANDIDATES))]


def _holding(connection: Connection, terms: list[str], *, every: bool) -> Select[int]:
    numbers = select(lessons.c.number)
    if not is_sqlite(connection):
        return numbers.where(_has((" & " if every else " | ").join(f"'{term}'" for term in terms)))
    match = _FTS.c.terms.match((" AND " if every else " OR ").join(f'"{term}"' for term in terms))
    # "+ 0" keeps SQLite from walking the project's lessons and searching the index once for each.
    return numbers.join_from(_FTS, lessons, lessons.c.number == _FTS.c.rowid + literal_column("0")).where(match)


def _has(tsquery: str) -> ColumnElement[bool]:
    return column("lexemes").bool_op("@@")(cast(tsquery, TSQUERY))


def _weight_held(terms: list[str], rarity: Rarity) -> ColumnElement[float]:
    """Postgres's own ranking takes no account of rarity."""
    return sum((case((_has(f"'{term}'"), rarity.weight([term])), else_=0.0) for term in terms), literal(0.0))
