"""Connections, transactions and the schema's version. Every fault of the database leaves here as `Unavailable`."""

import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock
from sqlalchemy import URL, Connection, Engine, Table, create_engine, event, exc, func, inspect, make_url, select, text
from sqlalchemy.dialects import postgresql, sqlite

from wallbreak.errors import Unavailable, UsageError, WallbreakError
from wallbreak.local import oldest
from wallbreak.settings import Settings
from wallbreak.store import migrations

Row = Mapping[str, Any]

_DRIVERS = {"sqlite": "sqlite", "postgres": "postgresql+psycopg", "postgresql": "postgresql+psycopg"}
_ADVISORY_LOCK = int.from_bytes(b"wallbrek")
# Mistakes in a statement or its values. Trying again would not help, so they are not an outage.
_BUGS = (exc.IntegrityError, exc.DataError)


class Database:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._engine: Engine | None = None
        self._opening = threading.Lock()

    @property
    def url(self) -> URL:
        try:
            url = make_url(self._settings.store_url)
            url = url.set(drivername=_DRIVERS[url.get_backend_name()])
        except (exc.ArgumentError, KeyError, ValueError):
            raise UsageError("Bad setting: store must be sqlite:///FILE or postgresql://USER@HOST/DATABASE.") from None
        if url.drivername == "sqlite" and url.database in (None, "", ":memory:"):
            raise UsageError("Bad setting: store must name a file, as in sqlite:////var/lib/wallbreak.db.")
        if "@" in (url.host or ""):
            raise UsageError("Bad setting: in the store's URL, write an @ in the password as %40.")
        return url

    @property
    def file(self) -> Path | None:
        """SQLite's file. A relative one starts at the home, so that every process finds the same."""
        if not self._settings.store:
            return self._settings.home / "wallbreak.db"
        url = self.url
        return self._settings.home / Path(url.database or "").expanduser() if url.drivername == "sqlite" else None

    @property
    def name(self) -> str:
        """For people. The query is left out with the password, since it can hold one."""
        return str(self.file or self.url.set(drivername="postgresql", query={}))

    def close(self) -> None:
        with self._opening:
            if self._engine:
                self._engine.dispose()
            self._engine = None

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A transaction that sees one moment, and waits for no writer."""
        with self._faults(), self._open().connect() as connection:
            begin = "BEGIN" if is_sqlite(connection) else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
            connection.exec_driver_sql(begin)
            yield connection

    @contextmanager
    def write(self, *, alone: bool = False) -> Iterator[Connection]:
        """A transaction. Those that write what they worked out from a read run `alone`: one at a time."""
        with self._faults(), self._open().begin() as connection:
            self._begin_writing(connection, alone)
            # A newer release may have migrated the store since this process opened it.
            self._refuse_newer(connection.scalar(text("SELECT version_num FROM wallbreak_version")))
            yield connection

    def _open(self) -> Engine:
        if engine := self._engine:
            return engine
        # Threads do not queue here for a server that is down: each finds that out for itself, and one engine is kept.
        engine = self._sqlite(self.file) if self.file else self._postgres()
        try:
            with engine.connect() as connection:
                current = self._is_current(connection)
            if not current:
                self._migrate(engine)
        except BaseException:
            engine.dispose()
            raise
        with self._opening:
            if self._engine:
                engine.dispose()
            self._engine = self._engine or engine
            return self._engine

    def _sqlite(self, file: Path) -> Engine:
        oldest.check_sqlite()
        self._settings.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        engine = create_engine(
            URL.create("sqlite", database=str(file)),
            # The driver's own BEGIN comes too late to take the write lock, and leaves DDL out of the transaction.
            connect_args={"timeout": self._settings.store_timeout, "isolation_level": None},
            max_overflow=-1,
            hide_parameters=True,
        )

        @event.listens_for(engine, "connect")
        def configure(connection: Any, _: object) -> None:
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA secure_delete = ON")

        return engine

    def _postgres(self) -> Engine:
        seconds = self._settings.store_timeout
        # Without these, a server that vanished holds a thread for as long as TCP takes to notice.
        patience = {"connect_timeout": max(2, round(seconds)), "tcp_user_timeout": 30_000, "keepalives_idle": 15}
        try:
            return create_engine(
                self.url,
                connect_args={name: value for name, value in patience.items() if name not in self.url.query},
                pool_pre_ping=True,
                pool_timeout=seconds,
                hide_parameters=True,
            )
        except ImportError:
            raise UsageError("The store is on Postgres, which needs: pip install 'wallbreak[postgres]'") from None

    def _is_current(self, connection: Connection) -> bool:
        if not inspect(connection).has_table("wallbreak_version"):
            return False
        version = connection.scalar(text("SELECT version_num FROM wallbreak_version"))
        self._refuse_newer(version)
        return bool(version == migrations.VERSIONS[-1])

    def _refuse_newer(self, version: str | None) -> None:
        if version is not None and version not in migrations.VERSIONS:
            raise WallbreakError(
                f"The store {self.name} was written by a newer Wallbreak (schema {version}; this one knows "
                f"{migrations.VERSIONS[-1]}), and was left untouched. Upgrade Wallbreak on this machine."
            )

    def _migrate(self, engine: Engine) -> None:
        if self.file:
            # Changing the journal mode does not wait for other connections, as other statements do.
            with FileLock(f"{self.file}.lock", self._settings.store_timeout), engine.connect() as connection:
                with suppress(PermissionError):  # Another user's file keeps the mode that they gave it.
                    self.file.chmod(0o600)
                connection.exec_driver_sql("PRAGMA journal_mode = WAL")
        with _ALEMBIC, engine.begin() as connection:
            self._begin_writing(connection, alone=True)
            if not self._is_current(connection):
                migrations.upgrade(connection)

    def _begin_writing(self, connection: Connection, alone: bool) -> None:
        if is_sqlite(connection):
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            return
        connection.exec_driver_sql(f"SET LOCAL lock_timeout = {math.ceil(self._settings.store_timeout * 1000)}")
        if alone:
            connection.execute(select(func.pg_advisory_xact_lock(_ADVISORY_LOCK)))

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except _BUGS:
            raise
        except (exc.DBAPIError, exc.TimeoutError, OSError) as error:
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            raise Unavailable(f"Cannot use the store {self.name}: {cause}") from None


_ALEMBIC = threading.Lock()
"""Alembic keeps the migration under way in a module's globals."""


def is_sqlite(connection: Connection) -> bool:
    return connection.dialect.name == "sqlite"


def insert(connection: Connection, table: Table) -> sqlite.Insert | postgresql.Insert:
    return sqlite.insert(table) if is_sqlite(connection) else postgresql.insert(table)


def add_missing(connection: Connection, table: Table, rows: Sequence[Row]) -> None:
    if rows:
        connection.execute(insert(connection, table).on_conflict_do_nothing(), _in_key_order(table, rows))


def keep_highest(connection: Connection, table: Table, rows: Sequence[Row], column: str = "revision") -> None:
    """Write each row, unless the stored one is as far on."""
    if not rows:
        return
    new = insert(connection, table)
    statement = new.on_conflict_do_update(
        index_elements=list(table.primary_key),
        set_={name: new.excluded[name] for name in rows[0] if name not in table.primary_key.columns},
        where=new.excluded[column] > table.c[column],
    )
    connection.execute(statement, _in_key_order(table, rows))


def _in_key_order(table: Table, rows: Sequence[Row]) -> list[Row]:
    """Writers that lock rows in one order cannot deadlock."""
    return sorted(rows, key=lambda row: [row[column.name] for column in table.primary_key])
