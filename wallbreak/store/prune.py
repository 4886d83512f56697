"""Deleting old records. Whatever is still under way stays, and so do lessons and postmortems."""

from collections import Counter

from sqlalchemy import ColumnElement, Connection, Table, delete, func, select

from wallbreak.protocol.breaks import Phase
from wallbreak.protocol.records import Status
from wallbreak.store import tables
from wallbreak.store.database import Database
from wallbreak.store.tables import assignments, breaks, members, questions

_BATCH = 200
"""Assignments in one transaction, so that workers never wait long for the lock."""


def prune(database: Database, before: float, *, dry_run: bool) -> Counter[str]:
    """Delete the assignments that ended before a time, each with all its records, and BREAKs that are over."""
    awaited = select(questions.c.assignment).filter_by(closed=False, notice=False)
    old = select(assignments.c.id).where(
        assignments.c.state.in_([state for state in Status if state.ended]),
        assignments.c.updated_at < before,
        assignments.c.id.not_in(awaited),
    )
    counts: Counter[str] = Counter()

    def remove(connection: Connection, table: Table, which: ColumnElement[bool]) -> None:
        if dry_run:
            counts[table.name] += connection.execute(select(func.count()).select_from(table).where(which)).scalar_one()
        else:
            counts[table.name] += connection.execute(delete(table).where(which)).rowcount

    after = ""
    while True:
        with database.write() as connection:
            batch = old.where(assignments.c.id > after).order_by(assignments.c.id).limit(_BATCH).with_for_update()
            ids = connection.scalars(batch).all()
            if not ids:
                break
            for table in (assignments, tables.saved):
                remove(connection, table, table.c.id.in_(ids))
            for table in (tables.walls, tables.conclusions, questions, tables.entries, tables.policy_changes):
                remove(connection, table, table.c.assignment.in_(ids))
        after = ids[-1]
    kept = select(assignments.c.id).where(assignments.c.id.not_in(old))
    over = select(breaks.c.id).where(
        breaks.c.state.in_([Phase.RESUMED, Phase.ROLLED_BACK]),
        breaks.c.announced_at < before,
        breaks.c.id.not_in(select(members.c.break_id).where(members.c.member.in_(kept))),
    )
    with database.write() as connection:
        remove(connection, members, members.c.break_id.in_(over))
        remove(connection, breaks, breaks.c.id.in_(over))
    del counts[members.name], counts[tables.conclusions.name], counts[tables.policy_changes.name]
    return counts
