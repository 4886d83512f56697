"""What the local server's worker does beside its work: it ends itself and the server when their home is deleted."""

import asyncio
import os
from contextlib import suppress

import psutil

from wallbreak.local.resident import Resident

_LOOK_SECONDS = 2


class Caretaker:
    def __init__(self, resident: Resident) -> None:
        self._resident = resident
        self._server: list[psutil.Process] = []

    async def serve(self, address: str, stopping: asyncio.Event) -> None:
        """Tells clients that the worker is ready, and returns when `stopping` is set."""
        self._look()
        self._resident.mark_ready(address)
        while not stopping.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(stopping.wait(), _LOOK_SECONDS)
            with suppress(OSError):
                self._look()

    def _look(self) -> None:
        if self._resident.worker.pid() != os.getpid():
            self._abandon()
        running = self._resident.server.running()
        if running and [running.pid] != [process.pid for process in self._server[:1]]:
            with suppress(psutil.Error):
                server = psutil.Process(running.pid)
                self._server = [server, *server.children(recursive=True)]  # The program may be a wrapper script.

    def _abandon(self) -> None:
        """The pid records are gone, so nobody else can find these processes. Flushing would make the home again."""
        running = self._resident.server.running()
        if not (running and running.pid in (process.pid for process in self._server)):
            for process in self._server:
                with suppress(psutil.Error):
                    process.kill()  # psutil refuses a pid that another process has taken since.
        os._exit(0)
