"""The companions that one worker has in hand."""

import asyncio
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from temporalio import activity

from wallbreak.edge.channel import reaching
from wallbreak.edge.connection import Connection
from wallbreak.edge.dormant import has_workflow
from wallbreak.edge.pool import Pool
from wallbreak.embedded.companion import Companion, HostRun
from wallbreak.errors import UsageError
from wallbreak.protocol.assignment import remember
from wallbreak.protocol.brief import MAX_GOAL
from wallbreak.protocol.policy import Policy
from wallbreak.store import Store
from wallbreak.workflows.companion import Host

IDLE = 60.0
"""Seconds after which an unused companion is let go. The assignment keeps all that it knew."""
_RUNS = 10_000


class Companions:
    """Finds the companion of the workflow behind an activity."""

    def __init__(self, connection: Connection, policy: Policy, priors: Sequence[Path | str], *, serve: bool) -> None:
        self.store = Store(connection.settings) if serve else None
        """Where healthy companions stay dormant. A worker that leaves the serving to others may not have theirs."""
        self.connection = connection
        self.policy = policy
        self.pool = Pool[Companion](idle=IDLE)
        self._priors = priors
        self._runs: dict[str, asyncio.Task[HostRun]] = {}

    @asynccontextmanager
    async def of(self, info: activity.Info, agent: str = "", goal: str = "") -> AsyncIterator[Companion]:
        """The client for the workflow's code, or for one of its model loops. `goal` counts if the companion is new."""
        id = info.workflow_run_id
        if id is None:
            raise UsageError(f"No workflow started {info.activity_type}, so it has no assignment.")
        finding = self._runs.get(id)
        if finding is None or (finding.done() and finding.exception()):
            finding = asyncio.create_task(self._find(info))
        remember(self._runs, id, finding, _RUNS)
        run = finding.result() if finding.done() else await asyncio.shield(finding)
        goal = goal.strip()[:MAX_GOAL] or f"Run the workflow {info.workflow_type} ({run.host.workflow_id})"

        def make() -> Companion:
            return Companion(self.connection, run, agent, goal, self.policy, self._priors, self.store)

        async with self.pool.using(f"{run.host.assignment}:{agent}", make) as companion:
            companion.run = max(companion.run, run, key=lambda it: it.began)
            yield companion

    async def close(self) -> None:
        """Delivers or spools every step."""
        await self.pool.close()
        if self.store:
            self.store.close()

    async def _find(self, info: activity.Info) -> HostRun:
        client, patience = await self.connection.client(), self.connection.settings.timeout
        workflow_id, id = info.workflow_id or "", info.workflow_run_id or ""
        async with reaching(f"workflow {workflow_id}", patience):
            described = (await client.get_workflow_handle(workflow_id, run_id=id).describe()).raw_description
        run, more = described.workflow_execution_info, described.workflow_extended_info
        host = Host(workflow_id=workflow_id, first_run_id=run.first_run_id or id)
        began, asked_at = max(run.start_time.ToMicroseconds(), more.last_reset_time.ToMicroseconds()), time.monotonic()
        return HostRun(
            host, began, None if await has_workflow(self.connection, host.assignment, patience) else asked_at
        )
