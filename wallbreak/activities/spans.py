"""The activity that emits spans."""

import asyncio
from concurrent.futures import Executor

from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from wallbreak.activities.definitions import Activity, heartbeating, serve
from wallbreak.protocol.spans import Emitted, Spans
from wallbreak.telemetry import tracing
from wallbreak.workflows import wire


def tracing_on(threads: Executor) -> Activity:
    async def trace(spans: Spans) -> Emitted:
        async with heartbeating():
            emitted = await asyncio.get_running_loop().run_in_executor(threads, tracing.emit, spans)
        if emitted.unsent and spans.again:
            raise ApplicationError("The collector did not take the spans.", category=ApplicationErrorCategory.BENIGN)
        return emitted

    return serve(wire.TRACE, trace)
