"""The open clients of one adapter.

Frameworks call an adapter from any thread and any event loop, and often have no hook for a run that dies. So the
clients live on a thread of their own, where batches also leave while a tool blocks.
"""

import asyncio
import atexit
import functools
import inspect
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import Future
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

from wallbreak.edge.blocking import Assignment
from wallbreak.edge.client import AsyncAssignment

R = TypeVar("R")
KEPT_OPEN = 256
"""Beyond this many, the client that has been unused longest is closed. Its run, if alive, opens another."""


@dataclass
class Seat:
    """A client, with what is known of the run that uses it."""

    job: AsyncAssignment
    opened: asyncio.Future[None] | None = None
    """None for a client that the user opened, and will close."""
    users: int = 0
    over: bool = False
    handed_off: bool = False
    shut_out: set[int | str | None] = field(default_factory=set)
    """The turns in a row in which the agent was told to end its turn, and made calls instead."""


class Clients:
    def __init__(self) -> None:
        self._seats: dict[str, Seat] = {}
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: threading.Thread | None = None

    def submit(self, work: Coroutine[Any, Any, R]) -> Future[R]:
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                self._thread = threading.Thread(target=self._serve, args=[self._loop], name="wallbreak", daemon=True)
                self._thread.start()
                atexit.register(self.close)
            return asyncio.run_coroutine_threadsafe(work, self._loop)

    @asynccontextmanager
    async def using(self, id: str, make: Callable[[], Seat]) -> AsyncIterator[Seat]:
        seat = self._seats[id] = self._seats.pop(id) if id in self._seats else make()
        seat.users += 1
        try:
            if seat.opened:
                await asyncio.shield(seat.opened)
            yield seat
        finally:
            seat.users -= 1
            broken = seat.opened and seat.opened.done() and seat.opened.exception()
            if (seat.over or broken) and not seat.users:
                await self._close(id)
            if len(self._seats) > KEPT_OPEN:
                await self._close(next((key for key, other in self._seats.items() if not other.users), ""))

    async def release(self, id: str) -> None:
        if seat := self._seats.get(id):
            seat.over = True
            if not seat.users:
                await self._close(id)

    def stop(self) -> threading.Thread | None:
        """Has the thread close every client and end. The garbage collector calls this, so it waits for nothing."""
        with self._lock:
            loop, thread, self._loop = self._loop, self._thread, None
        if loop:
            loop.call_soon_threadsafe(loop.stop)
        return thread

    def close(self) -> None:
        if thread := self.stop():
            thread.join()

    def _serve(self, loop: asyncio.AbstractEventLoop) -> None:
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            loop.run_forever()
            runner.run(self._close_all())
        atexit.unregister(self.close)

    async def _close_all(self) -> None:
        await asyncio.gather(*map(self._close, list(self._seats)))

    async def _close(self, id: str) -> None:
        if (seat := self._seats.pop(id, None)) and seat.opened:
            await seat.job.close()


class _Awaitable:
    def __init__(self, job: Assignment) -> None:
        self._job = job

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._job, name)
        return functools.partial(asyncio.to_thread, found) if inspect.ismethod(found) else found


def as_async(job: Assignment | AsyncAssignment) -> AsyncAssignment:
    """The two have the same methods."""
    return job if isinstance(job, AsyncAssignment) else cast(AsyncAssignment, _Awaitable(job))
