import sqlite3

import pytest
from temporalio.client import Client

from wallbreak.edge.connection import Connection
from wallbreak.errors import Unavailable, WallbreakError
from wallbreak.local import oldest
from wallbreak.settings import Settings
from wallbreak.store import Store


@pytest.mark.parametrize("version", ["1.26.2", "1.31.0-150.0", "2.0.0", ""])
def test_a_new_or_nameless_temporal_passes(version):
    oldest.check_temporal(version, local=False)


def test_an_old_temporal_is_named_with_the_fix():
    with pytest.raises(Unavailable, match=r"1\.25\.2.*needs 1\.26.*`temporal` program"):
        oldest.check_temporal("1.25.2", local=True)


async def test_a_connection_asks_the_server_for_its_version(address, monkeypatch):
    monkeypatch.setattr(oldest, "TEMPORAL", (99, 0))
    with pytest.raises(Unavailable, match=r"is version 1\.\d+.*Upgrade the server"):
        await Connection(Settings(), await Client.connect(address)).client()


def test_an_old_sqlite_is_refused_before_a_file_is_made(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    with pytest.raises(WallbreakError, match=r"needs 3\.35"):
        Store(Settings()).assignments()
    assert not (Settings().home / "wallbreak.db").exists()
