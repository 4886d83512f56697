"""The header says when Temporal is up and no worker polls, and only then."""

import asyncio

import pytest
from playwright.async_api import expect
from temporalio import activity
from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode
from temporalio.worker import Worker

from tests.console.serving import serving
from tests.support.waiting import eventually
from wallbreak import WallbreakPlugin
from wallbreak.activities import health
from wallbreak.console import backend
from wallbreak.edge.connection import Connection
from wallbreak.local.dev_server import LocalServer
from wallbreak.settings import Settings

pytestmark = pytest.mark.slow


@activity.defn
async def charge() -> None:
    pass


@pytest.fixture
async def connection(address, uid, monkeypatch):
    """To a task queue that nobody polls."""
    monkeypatch.setattr(backend, "PATIENCE", 1)
    return Connection(Settings(task_queue=uid(), embedding_model="none"), await Client.connect(address))


async def test_the_warning_goes_while_the_plugin_serves_and_comes_back_after_it(connection, visit, uid, monkeypatch):
    async with serving(connection) as console:
        pulse = (await visit(console)).locator("#pulse")
        await expect(pulse).to_have_text("No worker")
        plugin = WallbreakPlugin(charge, settings=connection.settings)
        async with Worker(await connection.client(), task_queue=uid(), activities=[charge], plugins=[plugin]):
            await expect(pulse).to_have_text("Live")
        monkeypatch.setattr(health, "_STALE", 1)
        await expect(pulse).to_have_text("No worker")


@pytest.mark.parametrize("fault", ["forbidden", "hanging"])
async def test_a_poller_query_that_fails_is_no_warning_and_no_outage(connection, visit, monkeypatch, fault):
    async def describe(request):
        if fault == "hanging":
            await asyncio.Event().wait()
        raise RPCError("Request unauthorized.", RPCStatusCode.PERMISSION_DENIED, b"")

    async with serving(connection) as console:
        pulse = (await visit(console)).locator("#pulse")
        await expect(pulse).to_have_text("No worker")
        monkeypatch.setattr((await connection.client()).workflow_service, "describe_task_queue", describe)
        await expect(pulse).to_have_text("Live")


async def test_the_local_server_needs_no_worker_until_it_is_used(connection, monkeypatch):
    probes = []
    monkeypatch.setattr(Connection, "local", True)
    monkeypatch.setattr(LocalServer, "running", lambda server: probes.append(server) or True)
    async with serving(connection) as console:
        await eventually(lambda: len(probes) > 1)
        assert (console.app.state.backend.reachable, console.app.state.backend.no_worker) == (True, False)
