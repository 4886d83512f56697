"""Which lessons a query may see."""

from sqlalchemy import ColumnElement, and_, func, or_

from wallbreak.protocol.records import RecallQuery
from wallbreak.settings import Settings
from wallbreak.store.tables import lessons

SUNK = 0.3
"""A lesson whose standing is below this is no longer recalled. A new one gets there by failing four times."""


def scope(query: RecallQuery, settings: Settings) -> ColumnElement[bool]:
    projects = [lessons.c.project == query.project]
    if any(_names(pattern, query.project) for pattern in settings.shared_projects):
        projects += map(_named_by, settings.shared_projects)
    shared = (lessons.c[name] == value for name in settings.recall_filters if (value := getattr(query, name)))
    return and_(or_(*projects), lessons.c.standing >= SUNK, *shared)


def _names(pattern: str, project: str) -> bool:
    return project.startswith(pattern[:-1]) if pattern.endswith("*") else project == pattern


def _named_by(pattern: str) -> ColumnElement[bool]:
    if pattern.endswith("*"):
        # Not LIKE, which ignores case on SQLite.
        return func.substr(lessons.c.project, 1, len(pattern) - 1) == pattern[:-1]
    return lessons.c.project == pattern
