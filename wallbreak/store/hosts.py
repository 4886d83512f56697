"""What the store keeps of users' open workflows: when to look at each again, and the state of a dormant companion."""

import time

from sqlalchemy import bindparam, delete, select, update

from wallbreak.protocol.model import Value
from wallbreak.protocol.records import Records
from wallbreak.store import tables
from wallbreak.store.database import Database, insert, keep_highest
from wallbreak.store.upserts import save

_GAP = (2, 30)
"""Seconds between two looks at a workflow: fewer while it is new."""
_ORPHANED = 300
"""Seconds overdue after which any worker looks, since the server may have another address by now."""


class OpenHost(Value):
    """A user's workflow whose companion has not heard of its end."""

    id: str
    """The companion's."""
    workflow_id: str
    first_run_id: str
    connection: str
    """The key of the connection on which it was found."""
    since: float


class Hosts:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, host: OpenHost) -> None:
        with self._database.write() as connection:
            keep_highest(connection, tables.hosts, [dict(host) | {"due": host.since + _GAP[0]}], "since")

    def take_due(self, key: str, most: int) -> list[OpenHost]:
        """Those that this connection should look at now. Their next look is put off, so that workers share the work."""
        row, now = tables.hosts.c, time.time()
        ours = (row.connection == key) | (row.due <= now - _ORPHANED)
        due = select(tables.hosts).where(row.due <= now, ours).order_by(row.due).limit(most)
        with self._database.read() as connection:
            hosts = [OpenHost.model_validate(dict(found)) for found in connection.execute(due).mappings()]
        if hosts:
            later = [{"host": it.id, "due": now + min(max(_GAP[0], (now - it.since) / 2), _GAP[1])} for it in hosts]
            with self._database.write() as connection:
                put_off = update(tables.hosts).where(row.id == bindparam("host"))
                connection.execute(put_off, sorted(later, key=lambda it: str(it["host"])))
        return hosts

    def remove(self, host: OpenHost) -> None:
        """It stays if it has been added again since, as after a reset."""
        with self._database.write() as connection:
            connection.execute(delete(tables.hosts).filter_by(id=host.id, since=host.since))

    def advance(self, records: Records) -> bool:
        """Writes a dormant companion's next revision. False, and nothing is written, if another writer was first."""
        (saved,) = records.saved
        values = {"revision": saved.revision, "body": tables.encode(saved)}
        with self._database.write() as connection:
            save(connection, records.but(saved=()))  # First, so that rows are locked in every writer's order.
            write = insert(connection, tables.saved).values(id=saved.id, **values)
            newer = tables.saved.c.revision < saved.revision
            write = write.on_conflict_do_update(index_elements=["id"], set_=values, where=newer)
            if not (first := bool(connection.scalar(write.returning(tables.saved.c.id)))):
                connection.rollback()
        return first
