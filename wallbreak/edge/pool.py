"""Keeps clients open between the events that use them, and closes those that are no longer needed."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Generic, Protocol, TypeVar

from wallbreak.edge import fault_text
from wallbreak.logs import log


class Closable(Protocol):
    async def close(self) -> None: ...


T = TypeVar("T", bound=Closable)


@dataclass
class _Pooled(Generic[T]):
    item: T
    used_at: float = 0
    users: int = 0
    released: bool = False


class Pool(Generic[T]):
    """The open clients of one event loop. Closing one loses nothing: the next reads its state from the assignment."""

    def __init__(self, *, idle: float | None = None, most: int | None = None) -> None:
        """It closes what has been unused for `idle` seconds and, beyond `most` entries, what was used longest ago."""
        self._idle, self._most = idle, most
        self._entries: dict[str, _Pooled[T]] = {}
        self._closing: set[asyncio.Task[None]] = set()
        self._timer: asyncio.TimerHandle | None = None

    def __len__(self) -> int:
        return len(self._entries)

    def values(self) -> list[T]:
        return [entry.item for entry in self._entries.values()]

    def find(self, key: str) -> T | None:
        """The open entry, if there is one. Finding it does not count as a use."""
        return entry.item if (entry := self._entries.get(key)) else None

    def get(self, key: str, make: Callable[[], T]) -> T:
        """The open entry, or else a new one."""
        entry = self._entries[key] = self._entries.pop(key) if key in self._entries else _Pooled(make())
        entry.used_at = time.monotonic()
        if self._most and len(self._entries) > self._most:
            self._retire(next((other for other, it in self._entries.items() if not it.users and other != key), None))
        if self._idle and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(self._idle / 4, self._sweep, self._idle)
        return entry.item

    @asynccontextmanager
    async def using(self, key: str, make: Callable[[], T]) -> AsyncIterator[T]:
        """The open entry, or else a new one. The pool leaves it open until the block ends."""
        item, entry = self.get(key, make), self._entries[key]
        entry.users += 1
        try:
            yield item
        finally:
            entry.users -= 1
            entry.used_at = time.monotonic()
            if entry.released and self._entries.get(key) is entry:
                await self.release(key)

    def pop(self, key: str) -> T | None:
        """Takes an entry out, for the caller to close."""
        return entry.item if (entry := self._entries.pop(key, None)) else None

    async def release(self, key: str) -> None:
        """Closes an entry now, or when its last user leaves."""
        if entry := self._entries.get(key):
            entry.released = True
            if not entry.users and (closing := self._retire(key)):
                await asyncio.wait([closing])

    async def close(self) -> None:
        """Closes every entry. The pool can be used again afterwards."""
        if self._timer:
            self._timer.cancel()
            self._timer = None
        for key in list(self._entries):
            self._retire(key)
        if self._closing:
            await asyncio.wait(self._closing)

    def _sweep(self, idle: float) -> None:
        for key, entry in list(self._entries.items()):
            if not entry.users and time.monotonic() - entry.used_at > idle:
                self._retire(key)
        self._timer = asyncio.get_running_loop().call_later(idle / 4, self._sweep, idle) if self._entries else None

    def _retire(self, key: str | None) -> asyncio.Task[None] | None:
        """Closes an entry in a task of its own, so that a caller who is cancelled leaves no steps undelivered."""
        if key is None:
            return None
        self._closing.add(closing := asyncio.create_task(_close(self._entries.pop(key).item)))
        closing.add_done_callback(self._closing.discard)
        return closing


async def _close(item: Closable) -> None:
    try:
        await item.close()
    except Exception as error:
        log().error("a client did not close", cause=fault_text.cause(error))
