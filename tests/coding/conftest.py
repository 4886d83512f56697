import os
from contextlib import closing

import pytest

from tests.coding.chat import Chat
from tests.support.machine import Machine
from wallbreak.coding.gateway.gateway import Gateway
from wallbreak.edge.operator import Operator


@pytest.fixture(scope="package")
def served(tmp_path_factory):
    """A home whose server, worker and gateway are up. Tests share it, and each has a project of its own."""
    machine = Machine(tmp_path_factory.mktemp("served"))
    theirs = ("WALLBREAK_", "TEMPORAL_", "OTEL_", "CLAUDE_", "CODEX_", "GEMINI_", "XDG_")
    machine.env = {name: value for name, value in machine.env.items() if not name.startswith(theirs)} | {
        "HOME": str(machine.folder),
        "WALLBREAK_HOME": str(machine.home),
        "WALLBREAK_EMBEDDING_MODEL": "none",
        "TEMPORAL_CONFIG_FILE": os.devnull,
    }
    assert machine.json("server", "start")["gateway_pid"]
    yield machine
    Gateway(machine.home).stop()
    machine.close()


@pytest.fixture(autouse=True)
def own_user(tmp_path_factory, monkeypatch):
    """No test reads or writes the settings of a client that is really installed."""
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(user := tmp_path_factory.mktemp("user")))
    return user


@pytest.fixture
def chat(served, tmp_path):
    made = Chat(served, tmp_path)
    made.prompt()
    return made


@pytest.fixture
def operator(served):
    made = Operator(by="tester", settings=served.settings())
    with closing(made):
        yield made
