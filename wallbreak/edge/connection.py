"""Finds Temporal: the one that its own configuration names, or else the local server."""

import asyncio
import hashlib
import socket
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import timedelta
from typing import Any

from temporalio.api.workflowservice.v1 import GetSystemInfoRequest
from temporalio.client import Client
from temporalio.converter import DataConverter
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError

from wallbreak.errors import Unavailable, UsageError
from wallbreak.local import oldest, queues
from wallbreak.local.dev_server import LocalServer
from wallbreak.local.importing import imported
from wallbreak.local.resident import Resident
from wallbreak.settings import Settings

_CONNECT_SECONDS = 10
_SLOW_SECONDS = 0.5
_HUNG_SECONDS = 2


def local_queue(settings: Settings) -> str:
    """The task queue for inverses that need this machine's files and this home's backups."""
    return f"{settings.task_queue}-{_short(f'{socket.gethostname()} {settings.home}')}"


class Connection:
    """One client, made on first use and shared by all that are given this object.

    Take the task queue from its `settings`: on the local server, a second store has a queue of its own.
    """

    def __init__(self, settings: Settings, client: Client | None = None) -> None:
        self._client = client
        self._config: dict[str, Any] = {} if client else _configured()
        address = client.service_client.config.target_host if client else self._config.get("target_host")
        is_local = not address or address == LocalServer(settings.home).address()
        # The word is part of the names of spool folders.
        self._server = "embedded" if is_local else address
        self.settings = settings
        if is_local and (queue := queues.claim(settings.home, self.queue)) != self.queue:
            self.settings = settings.but(task_queue=queue.task_queue)
        self._resident = None if address else Resident(settings.home, self.queue)
        self._lock = asyncio.Lock()
        self._version_checked = False

    @property
    def local(self) -> bool:
        """Whether Temporal is the local server, which this connection starts and restarts."""
        return self._resident is not None

    @property
    def queue(self) -> queues.Queue:
        return queues.Queue(self.settings.task_queue, self.settings.store, self.settings.data_converter)

    @property
    def key(self) -> str:
        """Equal for connections to the same assignments."""
        client = self._client
        namespace = client.namespace if client else self._config.get("namespace") or "default"
        return _short(f"{self._server} {namespace} {self.settings.task_queue}")

    async def start(self) -> None:
        """Starts the local server and its worker, if they are to be used. The first time takes some seconds."""
        if self._resident:
            running = await asyncio.to_thread(self._resident.start)
            self._aim_at(running.address)

    async def heal(self, *, others: bool = False) -> None:
        """After a failure: restarts the local server or worker if it has crashed."""
        if self._resident:
            with suppress(Unavailable, OSError):
                await asyncio.to_thread(self._resident.restart, others=others)
                self._aim_at(self._resident.server.address())

    @asynccontextmanager
    async def healing(self) -> AsyncIterator[None]:
        """Around a call. One to a dead worker does not fail but hangs, so a slow call is reason enough to look."""

        async def watch() -> None:
            began = time.monotonic()
            while self.local:
                await asyncio.sleep(_SLOW_SECONDS)
                # A call that still hangs may be about an assignment of another store, whose worker is down.
                await self.heal(others=time.monotonic() - began > _HUNG_SECONDS)

        watching = asyncio.create_task(watch())
        try:
            yield
        finally:
            watching.cancel()

    async def client(self) -> Client:
        async with self._lock:
            if self._client is None:
                if "target_host" not in self._config:
                    await self.start()
                options = self._config | _converting(self.settings.data_converter)
                try:
                    self._client = await asyncio.wait_for(Client.connect(**options), _CONNECT_SECONDS)
                except (RuntimeError, TimeoutError, ValueError) as error:
                    fix = "Run `wallbreak server start`" if self.local else "Check TEMPORAL_ADDRESS and the server"
                    raise Unavailable(f"Cannot reach Temporal at {self._config['target_host']}. {fix}.") from error
            client = self._client
            if not self._version_checked:
                oldest.check_temporal(await _version(client), local=self.local)
                self._version_checked = True
            return client

    def _aim_at(self, address: str | None) -> None:
        if address and address != self._config.get("target_host"):
            self._config, self._client = {"target_host": address}, None


async def _version(client: Client) -> str:
    """Empty if the server does not say at once. An outage is for the call that follows to report."""
    with suppress(RPCError, RuntimeError):
        patience = timedelta(seconds=_SLOW_SECONDS)
        return (await client.workflow_service.get_system_info(GetSystemInfoRequest(), timeout=patience)).server_version
    return ""


def _converting(name: str) -> dict[str, Any]:
    if not name:
        return {}
    converter = imported("data_converter", name)
    if not isinstance(converter, DataConverter):
        raise UsageError(f"Bad setting: data_converter = {name!r} is not a temporalio.converter.DataConverter.")
    return {"data_converter": converter}


def _configured() -> dict[str, Any]:
    try:
        config = dict(ClientConfig.load_client_connect_config())
    except (RuntimeError, ValueError, OSError) as error:
        raise UsageError(f"Cannot read Temporal's client configuration: {error}") from None
    return config if config.get("target_host") else {}


def _short(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
