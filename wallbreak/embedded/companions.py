"""The companions that one worker has in hand."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from temporalio import activity

from wallbreak.edge.channel import reaching
from wallbreak.edge.connection import Connection
from wallbreak.edge.pool import Pool
from wallbreak.embedded.companion import Companion
from wallbreak.errors import UnknownId, UsageError
from wallbreak.protocol.assignment import remember
from wallbreak.protocol.detection import Tuning
from wallbreak.protocol.findings import Trigger
from wallbreak.protocol.policy import Policy
from wallbreak.workflows import wire
from wallbreak.workflows.companion import Host

IDLE = 60.0
"""Seconds after which an unused companion is let go. The assignment keeps all that it knew."""

_RUNS = 10_000
_SCHEDULES = (Trigger.CYCLE, Trigger.NO_NEW_INFORMATION)


def for_workflows(policy: Policy) -> Policy:
    """Workflow code repeats a call that works on purpose, as in an hourly sync. So that is a loop only if asked for."""
    if policy.profile == "strict":
        return policy
    return policy.but(triggers=dict.fromkeys(_SCHEDULES, Tuning(level="off")) | policy.triggers)


class Companions:
    """Finds the companion of the workflow behind an activity. Close it to deliver or spool every step."""

    def __init__(self, connection: Connection, policy: Policy, priors: Sequence[Path | str]) -> None:
        self.connection = connection
        self.policy = policy
        self.pool = Pool[Companion](idle=IDLE)
        self._priors = priors
        self._runs: dict[str, asyncio.Task[tuple[Host, float | None]]] = {}

    @asynccontextmanager
    async def of(self, info: activity.Info) -> AsyncIterator[Companion]:
        """The companion of the workflow that runs an activity."""
        run = info.workflow_run_id
        if run is None:
            raise UsageError(f"No workflow started {info.activity_type}, so it has no assignment.")
        finding = self._runs.get(run)
        if finding is None or (finding.done() and finding.exception()):
            finding = asyncio.create_task(self._find(info))
        remember(self._runs, run, finding, _RUNS)
        host, absent_at = finding.result() if finding.done() else await asyncio.shield(finding)

        def make() -> Companion:
            goal = f"Run the workflow {info.workflow_type} ({host.workflow_id})"
            return Companion(self.connection, host, goal, for_workflows(self.policy), self._priors, absent_at=absent_at)

        async with self.pool.using(host.assignment, make) as companion:
            yield companion

    async def _find(self, info: activity.Info) -> tuple[Host, float | None]:
        """The workflow and, if its assignment does not exist yet, when that was found out."""
        client, patience = await self.connection.client(), self.connection.settings.timeout
        workflow_id, run = info.workflow_id or "", info.workflow_run_id or ""
        async with reaching(f"workflow {workflow_id}", patience):
            described = await client.get_workflow_handle(workflow_id, run_id=run).describe()
        host = Host(workflow_id=workflow_id, first_run_id=described.raw_info.first_run_id or run)
        asked_at = time.monotonic()
        try:
            async with reaching(f"assignment {host.assignment}", patience):
                await client.get_workflow_handle(wire.workflow_id(host.assignment)).describe()
        except UnknownId:
            return host, asked_at
        return host, None
