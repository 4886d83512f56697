"""An errand: one activity, retried until it succeeds, so that whoever sent it need not wait."""

from contextlib import suppress
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ActivityError

from wallbreak.protocol.effects import Tell
from wallbreak.protocol.model import Value
from wallbreak.protocol.records import Records
from wallbreak.workflows import family, wire

_FIRST_TRY = 5
_A_WEEK = 7 * 24 * 3600


class Errand(Value):
    records: Records | None = None
    tell: Tell | None = None


@workflow.defn(name=wire.ERRAND, sandboxed=False)
class ErrandWorkflow:
    @workflow.run
    async def run(self, given: Any) -> None:
        errand = Errand.model_validate(given)
        if errand.records:
            await wire.SAVE(errand.records, timeout=30)
        if errand.tell:
            # An assignment may name one that it depends on before that one has started, or one that never does.
            with suppress(ActivityError):
                await wire.TELL(errand.tell.but(insist=True), within=_A_WEEK)


async def send(errand: Errand) -> None:
    await family.start(wire.ERRAND, errand, f"{workflow.info().workflow_id}:errand-{workflow.uuid4().hex[:12]}")


async def save(records: Records) -> None:
    """Writes to the store, or leaves that to an errand if the store does not answer."""
    try:
        await wire.SAVE(records, timeout=_FIRST_TRY, within=_FIRST_TRY, retry_policy=wire.ONCE)
    except ActivityError:
        await send(Errand(records=records))
