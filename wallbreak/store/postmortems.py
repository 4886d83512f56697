"""Keeping postmortems, and gathering the occurrences of a wall into one."""

from sqlalchemy import Connection, and_, func, select, update

from wallbreak.protocol import postmortems as drafting
from wallbreak.protocol.postmortems import MAX_OCCURRENCES, Postmortem
from wallbreak.protocol.records import Closing
from wallbreak.protocol.wall import Outcome, Wall
from wallbreak.store import tables
from wallbreak.store.database import add_missing, keep_highest
from wallbreak.store.tables import occurrences, postmortems, walls


def find(connection: Connection, id: str) -> Postmortem | None:
    body = connection.scalar(select(postmortems.c.body).where(postmortems.c.id == id))
    return tables.decode(Postmortem, body) if body else None


def put(connection: Connection, postmortem: Postmortem) -> None:
    """Store it, unless the stored one is as new."""
    row = {name: getattr(postmortem, name) for name in ("id", "project", "state", "updated_at")}
    keep_highest(connection, postmortems, [row | {"body": tables.encode(postmortem)}], "updated_at")
    links = [
        {"postmortem": postmortem.id, "id": each.id, "assignment": each.assignment} for each in postmortem.occurrences
    ]
    add_missing(connection, occurrences, links)


def replace(connection: Connection, postmortem: Postmortem) -> None:
    put(connection, postmortem)
    change = update(postmortems).where(postmortems.c.id == postmortem.id)
    connection.execute(change.values(state=postmortem.state, body=tables.encode(postmortem)))


def conclude(connection: Connection, closing: Closing) -> None:
    """Open or extend the wall's postmortem, if one is due. The wall itself is already stored."""
    wall = closing.wall
    id = drafting.identity(wall)
    same = walls.c.id == wall.id
    if wall.failure and wall.failure.fingerprint:
        # A wall that is still open has no outcome, and may yet prove a false alarm.
        same = and_(
            walls.c.fingerprint == wall.failure.fingerprint,
            walls.c.project == wall.project,
            same | (walls.c.outcome != Outcome.FALSE_ALARM),
        )
    # Occurrences outlive their walls, which can be pruned.
    met = select(walls.c.id, walls.c.assignment).where(same)
    met_ever = met.union(select(occurrences.c.id, occurrences.c.assignment).where(occurrences.c.postmortem == id))
    count = connection.execute(select(func.count()).select_from(met_ever.subquery())).scalar_one()
    due = drafting.reasons(closing, count)
    if not due:
        return
    newest = select(walls.c.body).where(same).order_by(walls.c.opened_at.desc()).limit(MAX_OCCURRENCES)
    gathered = [tables.decode(Wall, body) for body in connection.scalars(newest)]
    replace(connection, drafting.gather(find(connection, id), closing, due, gathered, count))
    add_missing(connection, occurrences, [{"postmortem": id, **row} for row in connection.execute(met).mappings()])
