"""The tables as queries see them. The migrations make them, and a test holds the two together.

A record is stored whole, as JSON in `body`. The other columns repeat what is filtered, sorted or counted.
"""

import json
from typing import TypeVar

from pydantic import BaseModel
from sqlalchemy import (
    ARRAY,
    JSON,
    REAL,
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
)
from sqlalchemy.dialects.postgresql import JSONB

Model = TypeVar("Model", bound=BaseModel)


def encode(record: BaseModel) -> str:
    # ASCII, so that a NUL or half a surrogate pair is kept by either database.
    return json.dumps(record.model_dump(mode="json"), separators=(",", ":"))


def decode(model: type[Model], body: str) -> Model:
    return model.model_validate(json.loads(body))


class Key(TypeDecorator[str]):
    """Text to look up by. Characters that a database refuses are spelled out."""

    impl = Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and value.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


metadata = MetaData()

assignments = Table(
    "assignments",
    metadata,
    Column("id", Key, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    Column("project", Key, nullable=False),
    Column("state", Key, nullable=False),
    Column("updated_at", Double, nullable=False),
    Column("body", Text, nullable=False),
    # Null in a row that 0.1.0 wrote, which knew nothing of spending.
    Column("started_at", Double),
    Column("figures", JSON().with_variant(JSONB(), "postgresql")),
    Index("assignments_by_start", "started_at"),
    Index("assignments_by_time", "updated_at", "id"),
    Index("assignments_by_state", "state", "updated_at", "id"),
    Index("assignments_by_project", "project", "updated_at", "id"),
)
saved = Table(
    "saved",
    metadata,
    Column("id", Key, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    Column("body", Text, nullable=False),
)
hosts = Table(
    "hosts",
    metadata,
    Column("id", Key, primary_key=True),
    Column("workflow_id", Key, nullable=False),
    Column("first_run_id", Key, nullable=False),
    Column("connection", Key, nullable=False),
    Column("since", Double, nullable=False),
    Column("due", Double, nullable=False),
    Index("hosts_by_due", "due"),
)
"""Users' workflows whose companions have not heard of their end."""
policy_changes = Table(
    "policy_changes",
    metadata,
    Column("id", Key, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    Column("assignment", Key, nullable=False),
    Column("project", Key, nullable=False),
    Column("body", Text, nullable=False),
    Index("policy_changes_by_scope", "assignment", "project", "revision"),
)
walls = Table(
    "walls",
    metadata,
    Column("id", Key, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    Column("assignment", Key, nullable=False),
    Column("project", Key, nullable=False),
    Column("trigger", Key, nullable=False),
    Column("fingerprint", Key, nullable=False),
    Column("outcome", Key),
    Column("stepped_in", Boolean, nullable=False),
    Column("opened_at", Double, nullable=False),
    Column("closed_at", Double),
    Column("body", Text, nullable=False),
    Index("walls_by_assignment", "assignment", "opened_at"),
    Index("walls_by_fingerprint", "fingerprint", "project"),
    Index("walls_by_project", "project", "opened_at"),
    Index("walls_by_time", "opened_at", "trigger", "outcome", "stepped_in", "closed_at"),
)
conclusions = Table(
    "conclusions",
    metadata,
    Column("wall", Key, primary_key=True),
    Column("assignment", Key, nullable=False),
    Index("conclusions_by_assignment", "assignment"),
)
"""Walls whose lesson and postmortem have been drawn."""
questions = Table(
    "questions",
    metadata,
    Column("id", Key, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    Column("assignment", Key, nullable=False),
    Column("notice", Boolean, nullable=False),
    Column("closed", Boolean, nullable=False),
    Column("asked_at", Double, nullable=False),
    Column("body", Text, nullable=False),
    Column("closed_at", Double),
    Index("questions_by_closing", "notice", "closed_at"),
    Index("questions_by_assignment", "assignment", "asked_at"),
    Index("questions_in_inbox", "closed", "notice", "asked_at", "id"),
)
entries = Table(
    "entries",
    metadata,
    Column("assignment", Key, primary_key=True),
    Column("id", Key, primary_key=True),
    Column("at", Double, nullable=False),
    Column("body", Text, nullable=False),
    Index("entries_by_time", "assignment", "at"),
)
breaks = Table(
    "breaks",
    metadata,
    Column("id", Key, primary_key=True),
    Column("revision", BigInteger, nullable=False),
    Column("state", Key, nullable=False),
    Column("announced_at", Double, nullable=False),
    Column("body", Text, nullable=False),
    Index("breaks_by_time", "announced_at"),
)
members = Table(
    "members",
    metadata,
    Column("member", Key, primary_key=True),
    Column("break_id", Key, primary_key=True),
    Index("members_by_break", "break_id"),
)
postmortems = Table(
    "postmortems",
    metadata,
    Column("id", Key, primary_key=True),
    Column("project", Key, nullable=False),
    Column("state", Key, nullable=False),
    Column("updated_at", Double, nullable=False),
    Column("body", Text, nullable=False),
    Index("postmortems_by_time", "updated_at"),
)
occurrences = Table(
    "occurrences",
    metadata,
    Column("postmortem", Key, primary_key=True),
    Column("id", Key, primary_key=True),
    Column("assignment", Key, nullable=False),
    Index("occurrences_by_assignment", "assignment"),
)
lessons = Table(
    "lessons",
    metadata,
    # The key in the indexes of words and vectors. It only grows, and an edit takes a new one.
    Column("number", Integer, primary_key=True),
    Column("id", Key, nullable=False),
    Column("project", Key, nullable=False),
    Column("lane", Key, nullable=False),
    Column("surface", Key, nullable=False),
    Column("error_class", Key, nullable=False),
    Column("fingerprint", Key, nullable=False),
    Column("standing", Double, nullable=False),
    Column("learned_at", Double, nullable=False),
    Column("embedded_by", Key, nullable=False),
    Column("terms", Text, nullable=False),
    Column("body", Text, nullable=False),
    Index("lessons_by_id", "id", unique=True),
    Index("lessons_by_fingerprint", "fingerprint", "standing"),
    Index("lessons_by_project", "project", "learned_at"),
    Index("lessons_by_time", "learned_at"),
    Index("lessons_by_model", "embedded_by"),
    sqlite_autoincrement=True,
)
votes = Table(
    "votes",
    metadata,
    Column("lesson", Key, primary_key=True),
    Column("wall", Key, primary_key=True),
    Column("helped", Boolean, nullable=False),
)
forgotten = Table("forgotten", metadata, Column("id", Key, primary_key=True))
"""Lessons that must not be learned again."""
terms = Table(
    "terms",
    metadata,
    Column("term", Key, primary_key=True),
    Column("lessons", Integer, nullable=False),
)
"""How many lessons hold each term. The empty term counts them all."""
vectors = Table(
    "vectors",
    metadata,
    Column("number", Integer, primary_key=True),
    Column("lesson", Integer, nullable=False),
    Column("model", Key, nullable=False),
    Column("vector", LargeBinary().with_variant(ARRAY(REAL), "postgresql"), nullable=False),
    Index("vectors_by_lesson", "lesson"),
    sqlite_autoincrement=True,
)
"""Up to two for each lesson. An array on Postgres, so that the store also works without pgvector."""
