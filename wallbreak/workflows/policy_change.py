"""Records a change of policy, and then takes it to each open assignment that it covers.

Nothing polls. An assignment reads the changes when it starts, and after each of its writes. A change is recorded before
the assignments are listed. So one that starts or comes back meanwhile is on the list, or reads the change itself.
"""

from datetime import timedelta
from typing import Any

from temporalio import workflow

from wallbreak.protocol.live_policy import Applied, PolicyChange
from wallbreak.workflows import children, wire

NAME = "wallbreak.policy_change"
_TRY = 3
"""Seconds for a try or a heartbeat, which bounds how long a worker that has died holds the change up."""
_A_PAGE = 300
_HISTORY = 500


class Progress(Applied):
    after: str = ""
    """The id of the last assignment that has been dealt with. Empty at the start, and again at the end."""


RECORD = wire.Job("wallbreak.record_policy_change", PolicyChange, PolicyChange)
DELIVER = wire.Job("wallbreak.deliver_policy_change", Progress, Progress)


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
            progress = await DELIVER(progress, timeout=_A_PAGE, heartbeat_timeout=timedelta(seconds=_TRY))
            if not progress.after:
                return wire.pack(progress)
            if children.outgrown(_HISTORY):
                workflow.continue_as_new(wire.pack(progress))
