"""Turns a typed function into the activity that a `Job` names."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any

from temporalio import activity

from wallbreak.workflows import wire

Activity = Callable[[Any], Awaitable[Any]]


def serve(job: wire.Job[wire.In, wire.Out], function: Callable[[wire.In], Awaitable[wire.Out]]) -> Activity:
    @activity.defn(name=job.name)
    async def run(given: Any) -> Any:
        return wire.pack(await function(job.takes.model_validate(given)))

    return run


@asynccontextmanager
async def heartbeating() -> AsyncIterator[None]:
    """Shows life, and lets a cancellation arrive, while the block runs."""

    async def beat() -> None:
        while True:
            activity.heartbeat()
            await asyncio.sleep(0.5)

    task = asyncio.create_task(beat())
    try:
        yield
    finally:
        task.cancel()
