"""What `doctor` and `wallbreak store status` say about the store."""

from sqlalchemy import func, select

from wallbreak.errors import WallbreakError
from wallbreak.protocol.model import Value
from wallbreak.store import tables
from wallbreak.store.database import Database
from wallbreak.store.meaning import Meaning


class Health(Value):
    store: str = ""
    """The file, or the URL without its password."""
    problem: str = ""
    """Why the store cannot be used. Empty if it can."""
    meaning: bool = False
    """Recall by meaning works."""
    missing: tuple[str, ...] = ()
    """What recall lacks, each with its fix."""
    assignments: int = 0
    walls: int = 0
    lessons: int = 0
    postmortems: int = 0


def examine(database: Database, meaning: Meaning, model: str) -> Health:
    name = ""
    try:
        name = database.name
        with database.read() as connection:
            counts = {
                table.name: connection.scalar(select(func.count()).select_from(table))
                for table in (tables.assignments, tables.walls, tables.lessons, tables.postmortems)
            }
            others = select(func.count()).where(tables.lessons.c.embedded_by != model)
            unembedded = connection.scalar(others)
        lacking = meaning.load(download=False)
    except WallbreakError as error:
        return Health(store=name, problem=str(error))
    missing = []
    if lacking:
        missing.append(f"Recall by meaning is off: {lacking}")
    elif unembedded:
        missing.append(f"Lessons that {model} has not embedded yet: {unembedded}. Run `wallbreak store warm`.")
    return Health.model_validate({"store": name, "meaning": not lacking, "missing": missing, **counts})
