"""Waits for a workflow to change. Temporal bills each query as an action, but not a long poll of a history."""

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress
from typing import Self

from temporalio.service import RPCError

from wallbreak.edge.connection import Connection
from wallbreak.errors import Unavailable

_PAUSE = 1.0
"""Seconds between looks at a workflow that is closed or out of reach."""
_HEAL_EVERY = 2.0


class Changes:
    """Follows workflows. Read the state, call `next`, and read it again: no change in between is missed."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._changed = asyncio.Event()
        self._following: dict[str, asyncio.Task[None]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc: object) -> None:
        for task in self._following.values():
            task.cancel()
        await asyncio.gather(*self._following.values(), return_exceptions=True)

    async def next(self, workflow_ids: Collection[str], seconds: float) -> None:
        """Returns when one of the workflows may have changed, when Temporal is lost, or after that long."""
        for id in self._following.keys() - workflow_ids:
            self._following.pop(id).cancel()
        for id in workflow_ids - self._following.keys():
            self._following[id] = asyncio.create_task(self._follow(id))
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._changed.wait(), min(left, _HEAL_EVERY))
                break
            await self._connection.heal()  # A dead worker leaves the history still.
        self._changed.clear()

    async def _follow(self, id: str) -> None:
        finished = ""
        while True:
            try:
                client = await self._connection.client()
                run = await client.get_workflow_handle(id).describe()
                if run.run_id != finished:
                    handle = client.get_workflow_handle(id, run_id=run.run_id)
                    async for _ in handle.fetch_history_events(wait_new_event=True):
                        self._changed.set()
                    finished = run.run_id
                    continue
            except (RPCError, Unavailable):
                self._changed.set()
            await asyncio.sleep(_PAUSE)
