"""The oldest Temporal server and SQLite that Wallbreak works with."""

import re
from contextlib import closing

from wallbreak.errors import Unavailable, WallbreakError

TEMPORAL = (1, 26)
"""The first with Update-with-Start on by default."""
SQLITE = (3, 35)
"""The first with RETURNING."""


def check_temporal(version: str, *, local: bool) -> None:
    """A server that gives no version, such as the SDK's test server, passes."""
    if (given := re.match(r"v?(\d+)\.(\d+)", version)) and (int(given[1]), int(given[2])) < TEMPORAL:
        fix = "Upgrade the `temporal` program, and run `wallbreak server stop`" if local else "Upgrade the server"
        raise Unavailable(f"Temporal is version {version}, and Wallbreak needs {_dotted(TEMPORAL)} or later. {fix}.")


def check_sqlite() -> None:
    import sqlite3

    with closing(sqlite3.connect(":memory:")) as probe:
        searches = probe.execute("SELECT sqlite_compileoption_used('ENABLE_FTS5')").fetchone()[0]
    if sqlite3.sqlite_version_info < SQLITE or not searches:
        raise WallbreakError(
            f"This Python has SQLite {sqlite3.sqlite_version}{'' if searches else ' without FTS5'}, and the store "
            f"needs {_dotted(SQLITE)} or later with FTS5. Use a newer Python, or set store to a Postgres database."
        )


def _dotted(version: tuple[int, int]) -> str:
    return ".".join(map(str, version))
