"""Whether a lesson bears on a query, and how much. Fingerprint, terms and meaning are fused here.

Scores are fused, not ranks: a rank cannot say that even the best candidate is no good.
"""

import math

from wallbreak.protocol.lessons import Lesson, one_line
from wallbreak.protocol.records import RecallQuery
from wallbreak.store.fulltext import Rarity
from wallbreak.store.terms import subject, terms

# Tuned with `python -m benchmarks.recall`, on the half of its queries that is not held out, for the default model.
TERMS_WEIGHT = 0.4
ENOUGH_FUSED = 0.46
ENOUGH_TERMS = 0.5
OTHER_CLASS = 0.1
ERRORS_ARE_ALIKE = 0.2
"""Any two error lines are closer in meaning than any two sentences, so an error must come this much closer."""

SAME_FINGERPRINT = 2.0
"""Above anything that terms and meaning can reach."""
SAME_CONTEXT = 0.04
STANDING_WEIGHT = 0.6
_BARE = frozenset(terms("assert assertion false true none null expected got equal received"))
"""An error with only these terms, such as `assert False`, could come from any bug."""


class Asked:
    """A query, cut up once."""

    def __init__(self, query: RecallQuery) -> None:
        self.query = query
        # A goal says most at its start, and a traceback at its end.
        self.text = query.text if len(query.text) <= 2000 else f"{query.text[:1000]}\n{query.text[-1000:]}"
        self.terms = set(terms(self.text))
        self.lines = [set(terms(line)) for line in self.text.splitlines()]
        self.opening = set(terms(one_line(self.text)))
        self.subject = subject(self.text)


class Candidate:
    """A lesson, cut up once."""

    def __init__(self, lesson: Lesson, indexed: str, asked: Asked) -> None:
        self.lesson = lesson
        said = set(terms(lesson.problem))
        self.bare = bool(said) and said <= _BARE
        self.problem = set() if self.bare else said
        # The other parts matter only for terms that the query has and the problem lacks.
        rest = not (asked.terms - self.problem).isdisjoint(indexed.split())
        remedy = " ".join((lesson.assumption, lesson.fix, *lesson.calls))
        self.told = self.problem.union(terms(remedy)) if rest else self.problem
        self.goal = set(terms(lesson.goal)) if rest else set()


def score(asked: Asked, candidate: Candidate, rarity: Rarity, meaning: float | None) -> float | None:
    """Higher is better. None if the lesson is not relevant. `meaning` is a cosine, where there is one."""
    query, lesson = asked.query, candidate.lesson
    if candidate.bare and asked.terms <= _BARE:
        return None
    if query.fingerprint and query.fingerprint == lesson.fingerprint:
        fused = SAME_FINGERPRINT
    else:
        about = subject(lesson.problem)
        if asked.subject and about and asked.subject != about:
            return None
        doubt = OTHER_CLASS if query.error_class and lesson.error_class not in ("", query.error_class) else 0
        shared = _shared(asked, candidate, rarity)
        fused = (shared if meaning is None else meaning) + TERMS_WEIGHT * shared - doubt
        enough = ENOUGH_FUSED + (ERRORS_ARE_ALIKE if query.fingerprint or query.error_class else 0)
        if shared - doubt < ENOUGH_TERMS and (meaning is None or fused < enough):
            return None
    context = sum(getattr(query, name) == getattr(lesson, name) for name in ("project", "lane", "surface"))
    return fused + SAME_CONTEXT * context + STANDING_WEIGHT * lesson.standing


def _shared(asked: Asked, candidate: Candidate, rarity: Rarity) -> float:
    """From 0 to 1: how much of the query the lesson holds, or how alike the query is to its wall or its goal."""

    def held(part: set[str], by: set[str]) -> float:
        return rarity.weight(part & by) / rarity.weight(part) if part else 0

    def alike(one: set[str], other: set[str]) -> float:
        return math.sqrt(held(one, other) * held(other, one))

    return max(
        held(asked.terms, candidate.told),
        alike(asked.opening, candidate.goal),
        *(alike(line, candidate.problem) for line in asked.lines),
    )
