import importlib
from contextlib import closing
from inspect import signature
from pathlib import Path

import pytest
from anyio.from_thread import start_blocking_portal

from tests.adapters.conftest import no_uploads  # noqa: F401 (It is autouse.)
from tests.conformance.driver import Agent
from tests.conformance.stage import Stage
from tests.support.moves import GOAL

WAYS = sorted(path.stem for path in Path(__file__).with_name("ways").glob("[a-z]*.py"))
DRIVERS = [it for name in WAYS for it in importlib.import_module(f"tests.conformance.ways.{name}").DRIVERS]


@pytest.fixture(scope="package")
def stage(address, tmp_path_factory):
    home = tmp_path_factory.mktemp("stage") / "home"
    with start_blocking_portal() as portal, Stage(portal, address, home).running() as made:
        yield made


def pytest_generate_tests(metafunc):
    """A test that patches code can reach only the edges in its own process."""
    if "driver" in metafunc.fixturenames:
        patches = "monkeypatch" in signature(metafunc.function).parameters
        drivers = [it for it in DRIVERS if not (patches and it.own_process)]
        metafunc.parametrize("driver", drivers, indirect=True, ids=lambda driver: driver.__name__)


@pytest.fixture
def driver(request, stage, tmp_path, uid):
    return request.param(stage, tmp_path, uid())


@pytest.fixture
def agent(driver):
    with closing(Agent(driver, GOAL)) as made:
        yield made
