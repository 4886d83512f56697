"""The two stores: how each is taken away, and read without Wallbreak."""

import asyncio
import os
import sqlite3
from contextlib import asynccontextmanager, closing, contextmanager
from pathlib import Path

import psycopg

from tests.chaos import programs
from tests.store.postgres import Postgres

PROGRAMS = "WALLBREAK_TEST_POSTGRES"


class LockedSqlite:
    def __init__(self, cluster):
        self._cluster, self._file = cluster, cluster.home / "wallbreak.db"
        self.url = ""

    def connect(self):
        return closing(sqlite3.connect(self._file))

    @asynccontextmanager
    async def away(self):
        taken = self._cluster.folder / "store-taken"
        holder = self._cluster.fork("holder", programs.lock_store, self._file, taken)
        try:
            while not taken.exists():
                assert holder.is_alive(), "the store could not be locked"
                await asyncio.sleep(0.05)
            yield
        finally:
            holder.kill()
            taken.unlink(missing_ok=True)


class CrashingPostgres:
    def __init__(self, cluster, server):
        self._server = server
        self.url = server.url("postgres").replace(f":{server.port}/", f":{cluster.network.relay(server.port)}/")

    def connect(self):
        return closing(psycopg.connect(self._server.url("postgres"), autocommit=True))

    @asynccontextmanager
    async def away(self):
        await asyncio.to_thread(self._server.stop)
        try:
            yield
        finally:
            await asyncio.to_thread(self._server.start)


@contextmanager
def started(kind, cluster):
    if kind == "sqlite":
        yield LockedSqlite(cluster)
    else:
        with Postgres(Path(os.environ[PROGRAMS])) as server:
            yield CrashingPostgres(cluster, server)
