"""pytest fixtures. To have them, put `pytest_plugins = ["wallbreak.testing.fixtures"]` in the top conftest.py."""

import os
from collections.abc import Iterator

import pytest

from wallbreak.activities.inverses import Inverses
from wallbreak.testing.serving import server
from wallbreak.testing.threaded import Rig, rig


@pytest.fixture(scope="session")
def wallbreak_server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """The address of a Temporal server that the session's tests share."""
    with server(tmp_path_factory.mktemp("temporal")) as address:
        yield address


@pytest.fixture
def wallbreak_inverses() -> Inverses:
    """The inverses that the test's worker serves. Override it to give some."""
    return {}


@pytest.fixture
def wallbreak(
    wallbreak_server: str,
    wallbreak_inverses: Inverses,
    tmp_path_factory: pytest.TempPathFactory,
    monkeypatch: pytest.MonkeyPatch,
) -> Iterator[Rig]:
    """A worker, store and namespace for one test. The code under test finds them through the environment."""
    for name in list(os.environ):
        if name.startswith(("WALLBREAK_", "TEMPORAL_")):
            monkeypatch.delenv(name)
    home = tmp_path_factory.mktemp("wallbreak")
    with rig(wallbreak_server, home, inverses=wallbreak_inverses, setenv=monkeypatch.setenv) as made:
        yield made
