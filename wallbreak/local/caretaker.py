"""Lets the local server's worker end itself and the server: after a quiet time, or when their home is deleted."""

import asyncio
import os
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import psutil
from temporalio.client import Client
from temporalio.service import RPCError

from wallbreak.local.resident import Resident
from wallbreak.logs import log

_LOOK_SECONDS = 2
_ASK_SECONDS = 60


class Caretaker:
    def __init__(self, resident: Resident, client: Client, rest_after: float) -> None:
        self._resident = resident
        self._client = client
        self._rest_after = rest_after
        self._server: list[psutil.Process] = []

    async def serve(self, stopping: asyncio.Event) -> None:
        """Tells clients that the worker is ready, and returns when `stopping` is set."""
        self._look()
        self._resident.mark_ready(self._client.service_client.config.target_host)
        due = time.monotonic() + self._rest_after
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), _LOOK_SECONDS)
                return
            with suppress(OSError, RPCError, psutil.Error):
                self._look()
                if self._rest_after and time.monotonic() > due:
                    due = time.monotonic() + min(self._rest_after, _ASK_SECONDS)
                    if await self._is_quiet():
                        await asyncio.to_thread(self._rest)

    def _look(self) -> None:
        running = self._resident.server.running()
        is_known = running is not None and running.pid in (process.pid for process in self._server)
        if self._resident.worker.pid() != os.getpid():
            # The pid records are gone, so nobody else can find these processes. Flushing would make the home again.
            for process in () if is_known else self._server:
                with suppress(psutil.Error):
                    process.kill()  # psutil refuses a pid that another process has taken since.
            os._exit(0)
        if running and not is_known:
            with suppress(psutil.Error):
                server = psutil.Process(running.pid)
                self._server = [server, *server.children(recursive=True)]  # The program may be a wrapper script.

    async def _is_quiet(self) -> bool:
        """Every timer and question belongs to a running workflow."""
        since = datetime.now(UTC) - timedelta(seconds=self._rest_after)
        query = f"ExecutionStatus = 'Running' OR StartTime > '{since.isoformat()}'"
        counted = await self._client.count_workflows(query, rpc_timeout=timedelta(seconds=5))
        return counted.count == 0 and not self._has_clients()

    def _has_clients(self) -> bool:
        """Whether another program is connected, such as the console or a user's own worker."""
        port = int(self._client.service_client.config.target_host.rpartition(":")[2])
        workers = [psutil.Process(pid) for worker in self._resident.workers() if (pid := worker.pid())]
        lines = [line for process in (*self._server, *workers) for line in process.net_connections("tcp") if line.raddr]
        ours = {line.laddr for line in lines}
        return any(line.laddr and line.laddr.port == port and line.raddr not in ours for line in lines)

    def _rest(self) -> None:
        """A client that comes meanwhile waits until this process has gone, and then starts everything again."""
        log().info("stopping until the next event", quiet_seconds=self._rest_after)
        with self._resident.server.withdrawn() as stop_server:
            for worker in self._resident.workers():
                if worker.pid() != os.getpid():
                    worker.stop(grace=5)
            stop_server()
            os._exit(0)
