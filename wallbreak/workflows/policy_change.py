"""Records a change of policy, and then takes it to each open assignment that it covers.

Nothing polls. An assignment reads the changes when it starts, and after each of its writes. A change is recorded before
the assignments are listed. So one that starts or comes back meanwhile is on the list, or reads the change itself.
"""

import asyncio
from typing import Any

from temporalio import workflow

from wallbreak.protocol.effects import Tell
from wallbreak.protocol.live_policy import Applied, PolicyChange
from wallbreak.protocol.model import Value
from wallbreak.workflows import children, wire

NAME = "wallbreak.policy_change"
_TRY = 3
"""Seconds for one try, which bounds how long a worker that has died holds the change up."""
_HISTORY = 1500


class Progress(Applied):
    after: str = ""
    """The id of the last assignment that has been dealt with."""


class Page(Value):
    tells: tuple[Tell, ...]
    open: int
    """How many of its assignments are open and covered. Some have the change already, or have no workflow."""
    last: str
    """Where the next page starts. Empty if there is none."""


RECORD = wire.Job("wallbreak.record_policy_change", PolicyChange, PolicyChange)
BEHIND = wire.Job("wallbreak.list_behind", Progress, Page)


@workflow.defn(name=NAME, sandboxed=False)
class PolicyChangeWorkflow:
    @workflow.run
    async def run(self, given: Any) -> Any:
        progress = wire.unpack(Progress, given)
        if not progress.after:
            now = workflow.info().workflow_start_time.timestamp()
            stamp = {"taken_back_at" if progress.change.taken_back_by else "at": now}
            progress = progress.but(change=await RECORD(progress.change.but(**stamp), timeout=_TRY))
        while True:
            page = await BEHIND(progress, timeout=_TRY)
            await asyncio.gather(*(_deliver(tell, progress.change) for tell in page.tells))
            progress = progress.but(after=page.last, reached=progress.reached + page.open)
            if not page.last:
                return wire.pack(progress)
            if children.outgrown(_HISTORY):
                workflow.continue_as_new(wire.pack(progress))


async def _deliver(tell: Tell, change: PolicyChange) -> None:
    """A closed assignment is brought back only for a change that names it."""
    if not await children.signal(wire.workflow_id(tell.to), tell.batch) and tell.to == change.assignment:
        await wire.TELL(tell)
