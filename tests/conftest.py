import gc
import os
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.machine import Machine
from wallbreak import testing

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow])
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The frameworks that the tests import are millions of objects, which every full collection would walk again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test is slow unless it is a smoke test, or is in one of the quick places and needs no server."""
    for item in items:
        quick = item.nodeid.removeprefix("tests/").startswith(_QUICK) and _SERVERS.isdisjoint(item.fixturenames)
        if not (quick or item.get_closest_marker("smoke")):
            item.add_marker(pytest.mark.slow)


_QUICK = (
    "protocol/",
    "detect/",
    "transcripts/",
    "coding/test_dialects.py",
    "console/test_choices.py",
    "console/test_excerpts.py",
    "console/test_prevention.py",
    "local/test_files.py",
    "store/test_lessons.py",
    "store/test_recall.py",
    "upgrades/test_histories.py",
    "upgrades/test_surface.py",
    "test_",
)
_SERVERS = frozenset({"address", "machine"})


@pytest.fixture(autouse=True)
def own_home(tmp_path_factory, monkeypatch):
    """No test reaches the home, the Temporal server or the collector of whoever runs it."""
    for name in list(os.environ):
        if name.startswith(("WALLBREAK_", "TEMPORAL_", "OTEL_")) and not name.startswith(_FOR_TESTS):
            monkeypatch.delenv(name)
    monkeypatch.setenv("WALLBREAK_HOME", str(tmp_path_factory.mktemp("home")))
    monkeypatch.setenv("TEMPORAL_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("WALLBREAK_EMBEDDING_MODEL", "none")  # Loading it takes seconds. Its own tests turn it on.


_FOR_TESTS = ("WALLBREAK_DATA", "WALLBREAK_TEST_")


@pytest.fixture(scope="session")
def address(tmp_path_factory):
    """A Temporal server that the tests of this process share. Tests that kill a server use `machine`."""
    with testing.server(tmp_path_factory.mktemp("temporal")) as address:
        yield address


@pytest.fixture
async def live(address, tmp_path):
    async with testing.harness(address, tmp_path / "home", embedding_model="none") as harness:
        yield harness


@pytest.fixture
def uid():
    """Makes an id that no other test has."""
    suffix = uuid.uuid4().hex[:6]
    return lambda name="job": f"{name}-{suffix}"


@pytest.fixture
def machine(tmp_path):
    """A home with its own embedded server and worker, and a project folder, for real `wallbreak` processes."""
    made = Machine(tmp_path)
    yield made
    made.close()


@pytest.fixture
def data():
    if not (folder := os.environ.get("WALLBREAK_DATA")):
        pytest.skip("WALLBREAK_DATA does not name the folder of reference runs")
    return Path(folder)
