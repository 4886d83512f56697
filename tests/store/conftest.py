"""Every test that takes `url`, `store` or `open_store` runs on SQLite and on a real Postgres."""

import os
import shutil
from pathlib import Path

import pytest

from wallbreak.settings import Settings
from wallbreak.store import Store

MODEL = Settings.model_fields["embedding_model"].default


@pytest.fixture(scope="session")
def postgres():
    pytest.importorskip("psycopg")
    from tests.store.postgres import Postgres

    folder = os.environ.get("WALLBREAK_TEST_POSTGRES")
    if not folder and not shutil.which("initdb"):
        pytest.skip("needs Postgres with pgvector: set WALLBREAK_TEST_POSTGRES to the folder that holds initdb")
    programs = Path(folder) if folder else Path(shutil.which("initdb")).resolve().parent
    with Postgres(programs) as server:
        if not server.has_pgvector():
            pytest.skip(f"the Postgres in {programs} lacks pgvector 0.8: name another in WALLBREAK_TEST_POSTGRES")
        yield server


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'store.db'}"
    return request.getfixturevalue("postgres").emptied()


@pytest.fixture
def open_any():
    opened = []

    def open_any(url, **settings):
        opened.append(Store(Settings(store=url, **settings)))
        return opened[-1]

    yield open_any
    for store in opened:
        store.close()


@pytest.fixture
def open_store(open_any, url):
    return lambda **settings: open_any(url, **settings)


@pytest.fixture
def store(open_store):
    return open_store()


@pytest.fixture(scope="session")
def model():
    """The real model, downloaded once."""
    from wallbreak.store.embedder import Embedder

    Embedder(MODEL, download=True)
    return MODEL
