import os
import signal
import socket
import subprocess
import sys

import psutil
import pytest
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, WorkflowExecutionStatus

from wallbreak.errors import Unavailable
from wallbreak.local.daemon import Daemon
from wallbreak.local.dev_server import LocalServer

START = """
import pathlib, sys
from wallbreak.local.dev_server import LocalServer
print(*LocalServer(pathlib.Path(sys.argv[1])).start(), *{"temporalio", "pydantic", "filelock"} & set(sys.modules))
"""


@pytest.fixture
def server(tmp_path):
    server = LocalServer(tmp_path / "a home")
    yield server
    server.stop()


def starter(server):
    return subprocess.Popen([sys.executable, "-c", START, server.home], stdout=subprocess.PIPE, text=True)


def test_looking_for_a_server_that_never_ran_creates_nothing(server):
    assert (server.running(), server.address(), server.stop()) == (None, None, False)
    assert not server.home.exists()


def test_racing_starters_get_one_detached_server_on_loopback(server):
    answers = {tuple(racer.communicate()[0].split()[:3]) for racer in [starter(server) for _ in range(8)]}

    running = server.running()
    assert answers == {(running.address, running.ui_url, str(running.pid))}
    db = str(server.home / "temporal/state.db")
    assert [p.pid for p in psutil.process_iter(["cmdline"]) if db in (p.info["cmdline"] or [])] == [running.pid]
    assert os.getsid(running.pid) == running.pid
    assert {connection.laddr.ip for connection in psutil.Process(running.pid).net_connections()} == {"127.0.0.1"}
    assert server.home.stat().st_mode & 0o777 == 0o700
    slow_imports = starter(server).communicate()[0].split()[3:]
    assert slow_imports == []


async def test_state_port_and_retention_survive_a_kill_and_a_stop(server, until, monkeypatch):
    monkeypatch.setenv("TEMPORAL_TLS", "true")  # Meant for some other server.
    first = server.start()
    client = await Client.connect(first.address)
    handle = await client.start_workflow("anything", id="kept", task_queue="nobody")

    os.kill(first.pid, signal.SIGKILL)
    until(lambda: server.running() is None)
    assert server.address() == first.address
    assert server.start().address == first.address
    assert server.stop()
    assert server.running() is None
    assert server.start()[:2] == first[:2]

    assert (await handle.describe()).status == WorkflowExecutionStatus.RUNNING
    namespace = await client.workflow_service.describe_namespace(DescribeNamespaceRequest(namespace="default"))
    assert namespace.config.workflow_execution_retention_ttl.ToTimedelta().days == 3650


def test_it_moves_when_another_program_has_its_port(server):
    first = server.start()
    server.stop()
    with socket.create_server(("127.0.0.1", int(first.address.rpartition(":")[2]))):
        second = server.start()
    assert first.address != second.address == server.address()


def test_a_start_whose_starter_was_killed_is_finished_by_the_next(server, until):
    with starter(server) as killed:
        pid = until(Daemon("temporal", server.home).pid)
        killed.kill()
    assert server.start().pid == pid


def test_a_server_killed_while_creating_its_database_starts_afresh(server, until):
    with starter(server) as killed:
        pid = until(Daemon("temporal", server.home).pid)
        killed.kill()
    until((server.home / "temporal/state.db").exists)
    os.kill(pid, signal.SIGKILL)
    assert server.start().pid != pid


def test_a_damaged_database_is_reported_and_left_as_it_is(server):
    db = server.home / "temporal/state.db"
    db.parent.mkdir(parents=True)
    db.write_bytes(b"not a database" * 100)
    with pytest.raises(Unavailable, match="not a database"):
        server.start()
    assert db.read_bytes() == b"not a database" * 100
