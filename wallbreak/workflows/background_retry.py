"""A background retry: a workflow that delivers what did not arrive at once, so that its sender need not wait."""

from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from wallbreak.protocol.effects import Tell
from wallbreak.protocol.model import Value
from wallbreak.protocol.records import Records
from wallbreak.protocol.spans import Emitted, Spans
from wallbreak.workflows import children, wire

_FIRST_TRY = 5
_A_DAY = 24 * 3600
_A_WEEK = 7 * _A_DAY
_EXPORTING = 30
_SPARINGLY = RetryPolicy(maximum_interval=timedelta(minutes=2))


class Undelivered(Value):
    records: Records | None = None
    tell: Tell | None = None
    spans: Spans | None = None


@workflow.defn(name=wire.ERRAND, sandboxed=False)
class BackgroundRetryWorkflow:
    @workflow.run
    async def run(self, given: Any) -> None:
        owed = Undelivered.model_validate(given)
        if owed.records:
            await wire.SAVE(wire.Writing(**dict(owed.records)), timeout=30)
        if owed.spans:
            await trace(owed.spans)
        if owed.tell:
            # An assignment may name one that it depends on before that one has started, or one that never does.
            with suppress(ActivityError):
                await wire.TELL(owed.tell.but(insist=True), within=_A_WEEK)


async def start(*, records: Records | None = None, tell: Tell | None = None, spans: Spans | None = None) -> None:
    owed = Undelivered(records=records, tell=tell, spans=spans)
    await children.start(wire.ERRAND, owed, f"{workflow.info().workflow_id}:errand-{workflow.uuid4().hex[:12]}")


async def save(records: Records) -> None:
    """Writes to the store, or leaves that to a background retry if the store does not answer."""
    try:
        await save_once(records)
    except ActivityError:
        await start(records=records)


async def save_once(records: Records, *, labelling: bool = False) -> wire.Written:
    writing = wire.Writing(**dict(records), labelling=labelling)
    return await wire.SAVE(writing, timeout=_FIRST_TRY, within=_FIRST_TRY, retry_policy=wire.ONCE)


async def trace_briefly(spans: Spans) -> None:
    """For a caller that cannot wait for a collector."""
    queue = wire.telemetry_queue(workflow.info().task_queue)
    try:
        emitted = await wire.TRACE(
            spans, task_queue=queue, timeout=_FIRST_TRY, within=_FIRST_TRY, retry_policy=wire.ONCE
        )
    except ActivityError:
        await start(spans=spans)
    else:
        if emitted.unsent:
            await start(spans=spans.but(again=True))


async def trace(spans: Spans) -> Emitted:
    """Emits spans, and leaves their export to a background retry if the collector does not take them."""
    queue = wire.telemetry_queue(workflow.info().task_queue)
    try:
        emitted = await wire.TRACE(
            spans,
            task_queue=queue,
            timeout=_EXPORTING,
            within=_A_DAY,
            heartbeat_timeout=wire.HEARTBEAT,
            retry_policy=_SPARINGLY,
        )
    except ActivityError:
        return Emitted()
    if emitted.unsent:
        await start(spans=spans.but(again=True))
    return emitted
