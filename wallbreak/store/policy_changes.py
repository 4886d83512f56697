"""The record of live changes to policy, which every assignment that starts or writes is brought up to date from."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Connection, func, select

from wallbreak.errors import UnknownId
from wallbreak.protocol.brief import STEM, Brief
from wallbreak.protocol.live_policy import Overrides, PolicyChange
from wallbreak.protocol.records import Status, Summary
from wallbreak.protocol.rollout import Comparison, Sample, compare
from wallbreak.store import tables
from wallbreak.store.database import Database, keep_highest

_LINGERS = 60
"""Seconds. An assignment that has just ended may still be open, and would put off its next write."""

_row = tables.policy_changes.c


class PolicyChanges:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[PolicyChange]:
        """Oldest first, with those that were taken back."""
        with self._database.read() as connection:
            return sorted(_changes(connection), key=lambda change: change.at)

    def record(self, change: PolicyChange) -> PolicyChange:
        """Adds a change, or takes back the one with its id. Doing either again alters nothing."""
        with self._database.write(alone=True) as connection:
            known = next(iter(_changes(connection, _row.id == change.id)), None)
            if known and (change.stands or not known.stands):
                return known
            if known:
                change = known.but(taken_back_by=change.taken_back_by, taken_back_at=change.taken_back_at)
            elif not change.stands:
                raise UnknownId(f"There is no change {change.id}. `wallbreak policy list` shows them.")
            # By the clock too, so that a store which was restored from a backup still outranks what it has lost.
            last = connection.scalar(select(func.max(_row.revision))) or 0
            change = change.but(revision=max(last + 1, int((change.taken_back_at or change.at) * 1000)))
            put(connection, [change])
            return change

    def overrides(self, brief: Brief) -> Overrides | None:
        """None if the assignment is up to date."""
        covers = _row.assignment.in_(("", *brief.lineage)) & _row.project.in_(("", brief.project))
        with self._database.read() as connection:
            if (connection.scalar(select(func.max(_row.revision)).where(covers)) or 0) <= brief.policy_revision:
                return None
            return Overrides.of(_changes(connection, covers))

    def audience(self, change: PolicyChange, after: str, limit: int) -> list[Summary]:
        """A page, by id, of the assignments that may be open and that the change may cover."""
        row = tables.assignments.c
        lately = row.updated_at > (change.taken_back_at or change.at) - _LINGERS
        which = row.state.in_([state for state in Status if not state.ended]) | lately
        if change.assignment:
            parts = row.id.startswith(change.assignment[:STEM], autoescape=True)
            which = (row.id == change.assignment) | (which & parts)
        elif change.project:
            which &= row.project == change.project
        page = select(row.body).where(which, row.id > after).order_by(row.id).limit(limit)
        with self._database.read() as connection:
            return [tables.decode(Summary, body) for body in connection.scalars(page)]

    def rollout(self, since: float = 0, project: str | None = None) -> Comparison:
        """Compares the groups of the assignments that have started since then."""
        with self._database.read() as connection:
            return rollout(connection, since, project)


def rollout(connection: Connection, since: float, project: str | None = None) -> Comparison:
    row = tables.assignments.c
    samples = select(row.figures["sample"]).where(row.started_at >= since)
    samples = samples if project is None else samples.where(row.project == project)
    return compare(Sample.model_validate(sample) for sample in connection.scalars(samples) if sample)


def put(connection: Connection, changes: Sequence[PolicyChange]) -> None:
    columns = {"id", "revision", "project", "assignment"}
    rows = [change.model_dump(include=columns) | {"body": tables.encode(change)} for change in changes]
    keep_highest(connection, tables.policy_changes, rows)


def _changes(connection: Connection, *which: ColumnElement[bool]) -> list[PolicyChange]:
    return [tables.decode(PolicyChange, body) for body in connection.scalars(select(_row.body).where(*which))]
