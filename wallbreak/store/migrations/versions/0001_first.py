"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "assignments",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("project", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("updated_at", sa.Double, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
        sa.Index("assignments_by_project", "project", "updated_at", "id"),
        sa.Index("assignments_by_state", "state", "updated_at", "id"),
        sa.Index("assignments_by_time", "updated_at", "id"),
    )
    op.create_table(
        "saved",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
    )
    op.create_table(
        "walls",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("assignment", sa.Text, nullable=False),
        sa.Column("project", sa.Text, nullable=False),
        sa.Column("trigger", sa.Text, nullable=False),
        sa.Column("fingerprint", sa.Text, nullable=False),
        sa.Column("outcome", sa.Text),
        sa.Column("stepped_in", sa.Boolean, nullable=False),
        sa.Column("opened_at", sa.Double, nullable=False),
        sa.Column("closed_at", sa.Double),
        sa.Column("body", sa.Text, nullable=False),
        sa.Index("walls_by_assignment", "assignment", "opened_at"),
        sa.Index("walls_by_fingerprint", "fingerprint", "project"),
        sa.Index("walls_by_project", "project", "opened_at"),
        sa.Index("walls_by_time", "opened_at", "trigger", "outcome", "stepped_in", "closed_at"),
    )
    op.create_table(
        "conclusions",
        sa.Column("wall", sa.Text, primary_key=True),
        sa.Column("assignment", sa.Text, nullable=False),
        sa.Index("conclusions_by_assignment", "assignment"),
    )
    op.create_table(
        "questions",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("assignment", sa.Text, nullable=False),
        sa.Column("notice", sa.Boolean, nullable=False),
        sa.Column("closed", sa.Boolean, nullable=False),
        sa.Column("asked_at", sa.Double, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
        sa.Index("questions_by_assignment", "assignment", "asked_at"),
        sa.Index("questions_in_inbox", "closed", "notice", "asked_at", "id"),
    )
    op.create_table(
        "entries",
        sa.Column("assignment", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("at", sa.Double, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
        sa.Index("entries_by_time", "assignment", "at"),
    )
    op.create_table(
        "breaks",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("announced_at", sa.Double, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
        sa.Index("breaks_by_time", "announced_at"),
    )
    op.create_table(
        "members",
        sa.Column("member", sa.Text, primary_key=True),
        sa.Column("break_id", sa.Text, primary_key=True),
        sa.Index("members_by_break", "break_id"),
    )
    op.create_table(
        "postmortems",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("project", sa.Text, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("updated_at", sa.Double, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
        sa.Index("postmortems_by_time", "updated_at"),
    )
    op.create_table(
        "occurrences",
        sa.Column("postmortem", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("assignment", sa.Text, nullable=False),
        sa.Index("occurrences_by_assignment", "assignment"),
    )
    op.create_table(
        "lessons",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("id", sa.Text, nullable=False),
        sa.Column("project", sa.Text, nullable=False),
        sa.Column("lane", sa.Text, nullable=False),
        sa.Column("surface", sa.Text, nullable=False),
        sa.Column("error_class", sa.Text, nullable=False),
        sa.Column("fingerprint", sa.Text, nullable=False),
        sa.Column("standing", sa.Double, nullable=False),
        sa.Column("learned_at", sa.Double, nullable=False),
        sa.Column("embedded_by", sa.Text, nullable=False),
        sa.Column("terms", sa.Text, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
        sa.Index("lessons_by_fingerprint", "fingerprint", "standing"),
        sa.Index("lessons_by_id", "id", unique=True),
        sa.Index("lessons_by_model", "embedded_by"),
        sa.Index("lessons_by_project", "project", "learned_at"),
        sa.Index("lessons_by_time", "learned_at"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "votes",
        sa.Column("lesson", sa.Text, primary_key=True),
        sa.Column("wall", sa.Text, primary_key=True),
        sa.Column("helped", sa.Boolean, nullable=False),
    )
    op.create_table(
        "forgotten",
        sa.Column("id", sa.Text, primary_key=True),
    )
    op.create_table(
        "terms",
        sa.Column("term", sa.Text, primary_key=True),
        sa.Column("lessons", sa.Integer, nullable=False),
    )
    op.create_table(
        "vectors",
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("lesson", sa.Integer, nullable=False),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("vector", sa.LargeBinary().with_variant(sa.ARRAY(sa.REAL), "postgresql"), nullable=False),
        sa.Index("vectors_by_lesson", "lesson"),
        sqlite_autoincrement=True,
    )
    for statement in _FULL_TEXT[op.get_bind().dialect.name]:
        op.execute(statement)


# Terms are cut in Python and joined with spaces, so that both databases index the same ones.
_FULL_TEXT = {
    "sqlite": (
        """CREATE VIRTUAL TABLE lesson_terms USING fts5(
            terms, content=lessons, content_rowid=number, tokenize="ascii tokenchars '_'")""",
        """CREATE TRIGGER lesson_added AFTER INSERT ON lessons BEGIN
            INSERT INTO lesson_terms(rowid, terms) VALUES (new.number, new.terms); END""",
        """CREATE TRIGGER lesson_removed AFTER DELETE ON lessons BEGIN
            INSERT INTO lesson_terms(lesson_terms, rowid, terms) VALUES ('delete', old.number, old.terms); END""",
    ),
    "postgresql": (
        """ALTER TABLE lessons ADD COLUMN lexemes tsvector
            GENERATED ALWAYS AS (array_to_tsvector(string_to_array(terms, ' '))) STORED""",
        "CREATE INDEX lesson_terms ON lessons USING gin (lexemes)",
    ),
}
