"""Adds each assignment's figures, when each question was closed, users' open workflows, and changes of policy."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("assignments", sa.Column("started_at", sa.Double))
    op.add_column("assignments", sa.Column("figures", sa.JSON().with_variant(JSONB(), "postgresql")))
    op.create_index("assignments_by_start", "assignments", ["started_at"])
    op.add_column("questions", sa.Column("closed_at", sa.Double))
    op.execute("UPDATE questions SET closed_at = asked_at WHERE closed")  # Near enough to sort old ones by.
    op.create_index("questions_by_closing", "questions", ["notice", "closed_at"])
    op.create_table(
        "hosts",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("workflow_id", sa.Text, nullable=False),
        sa.Column("first_run_id", sa.Text, nullable=False),
        sa.Column("connection", sa.Text, nullable=False),
        sa.Column("since", sa.Double, nullable=False),
        sa.Column("due", sa.Double, nullable=False),
        sa.Index("hosts_by_due", "due"),
    )
    op.create_table(
        "policy_changes",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("assignment", sa.Text, nullable=False),
        sa.Column("project", sa.Text, nullable=False),
        sa.Column("body", sa.Text, nullable=False),
        sa.Index("policy_changes_by_scope", "assignment", "project", "revision"),
    )
