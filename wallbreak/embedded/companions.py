"""The companions that one worker has in hand."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

from temporalio import activity

from wallbreak.edge.channel import reaching
from wallbreak.edge.connection import Connection
from wallbreak.embedded.companion import Companion
from wallbreak.errors import UnknownId, UsageError
from wallbreak.protocol.detection import Tuning
from wallbreak.protocol.findings import Trigger
from wallbreak.protocol.policy import Policy
from wallbreak.workflows import wire
from wallbreak.workflows.companion import Host

IDLE = 60.0
"""Seconds after which an unused companion is let go. The assignment keeps all that it knew."""

_SCHEDULES = (Trigger.CYCLE, Trigger.NO_NEW_INFORMATION)


def for_workflows(policy: Policy) -> Policy:
    """Workflow code repeats a call that works on purpose, as in an hourly sync. So that is a loop only if asked for."""
    if policy.profile == "strict":
        return policy
    return policy.but(triggers=dict.fromkeys(_SCHEDULES, Tuning(level="off")) | policy.triggers)


class Companions:
    def __init__(self, connection: Connection, policy: Policy, priors: Sequence[Path | str]) -> None:
        self.connection = connection
        self.policy = policy
        self._priors = priors
        self._runs: dict[str, asyncio.Task[Companion]] = {}
        self._open: dict[str, Companion] = {}
        self._used: dict[str, float] = {}
        self._users: Counter[str] = Counter()

    @property
    def any(self) -> bool:
        return bool(self._open)

    @asynccontextmanager
    async def of(self, info: activity.Info) -> AsyncIterator[Companion]:
        """The companion of the workflow that runs an activity."""
        run = info.workflow_run_id
        if run is None:
            raise UsageError(f"No workflow started {info.activity_type}, so it has no assignment.")
        finding = self._runs.get(run)
        if finding is None or (finding.done() and finding.exception()):
            finding = self._runs[run] = asyncio.create_task(self._find(info))
        self._users[run] += 1
        try:
            yield finding.result() if finding.done() else await asyncio.shield(finding)
        finally:
            self._users[run] -= 1
            self._used[run] = time.monotonic()

    @asynccontextmanager
    async def kept(self) -> AsyncIterator[None]:
        """Afterwards every step is in Temporal or in the spool."""
        sweeping = asyncio.create_task(self._sweep())
        try:
            yield
        finally:
            sweeping.cancel()
            await asyncio.gather(sweeping, *self._runs.values(), return_exceptions=True)
            await asyncio.gather(*(companion.close() for companion in self._open.values()), return_exceptions=True)

    async def _find(self, info: activity.Info) -> Companion:
        client, patience = await self.connection.client(), self.connection.settings.timeout
        workflow_id, run = info.workflow_id or "", info.workflow_run_id or ""
        async with reaching(f"workflow {workflow_id}", patience):
            described = await client.get_workflow_handle(workflow_id, run_id=run).describe()
        host = Host(workflow_id=workflow_id, first_run_id=described.raw_info.first_run_id or run)
        if known := self._open.get(host.assignment):
            return known
        asked_at, absent = time.monotonic(), False
        try:
            async with reaching(f"assignment {host.assignment}", patience):
                await client.get_workflow_handle(wire.workflow_id(host.assignment)).describe()
        except UnknownId:
            absent = True
        if host.assignment not in self._open:
            self._open[host.assignment] = Companion(
                self.connection,
                host,
                f"Run the workflow {info.workflow_type} ({workflow_id})",
                for_workflows(self.policy),
                self._priors,
                absent_at=asked_at if absent else None,
            )
        return self._open[host.assignment]

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(IDLE / 4)
            for run, used in list(self._used.items()):
                if not self._users[run] and self._runs[run].done() and time.monotonic() - used > IDLE:
                    del self._runs[run], self._used[run], self._users[run]
            needed = {task.result().id for task in self._runs.values() if task.done() and not task.exception()}
            idle = [self._open.pop(id) for id in self._open.keys() - needed]
            closing = asyncio.gather(*(companion.close() for companion in idle), return_exceptions=True)
            await asyncio.shield(closing)
