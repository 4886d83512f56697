"""The activities of a change of policy."""

import asyncio
from contextlib import suppress

from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from wallbreak.activities.definitions import Activity, heartbeating, serve
from wallbreak.edge.channel import Channel, reaching
from wallbreak.edge.connection import Connection
from wallbreak.errors import UnknownId
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.live_policy import Overrides, PolicyChange
from wallbreak.protocol.messages import Batch, Override
from wallbreak.store import Store
from wallbreak.workflows import wire
from wallbreak.workflows.policy_change import DELIVER, RECORD, Progress

PAGE = 250
_AT_ONCE = 50


class PolicyActivities:
    def __init__(self, connection: Connection, store: Store) -> None:
        self._connection = connection
        self._changes = store.policy_changes

    def all(self) -> list[Activity]:
        return [serve(RECORD, self.record), serve(DELIVER, self.deliver)]

    async def record(self, change: PolicyChange) -> PolicyChange:
        try:
            return await asyncio.to_thread(self._changes.record, change)
        except UnknownId as error:
            benign = ApplicationErrorCategory.BENIGN
            raise ApplicationError(str(error), type=UnknownId.__name__, non_retryable=True, category=benign) from None

    async def deliver(self, progress: Progress) -> Progress:
        """Tells the next page of assignments. To tell one twice does no harm."""
        change = progress.change
        async with heartbeating():
            page = await asyncio.to_thread(self._changes.audience, change, progress.after, PAGE)
            known = await asyncio.to_thread(self._changes.all)
            covered = [it for it in page if change.covers(it.brief.lineage, it.brief.project)]
            for start in range(0, len(covered), _AT_ONCE):
                await asyncio.gather(*(self._tell(it.brief, change, known) for it in covered[start : start + _AT_ONCE]))
        reached = progress.reached + sum(not it.state.ended for it in covered)
        return progress.but(reached=reached, after=page[-1].id if len(page) == PAGE else "")

    async def _tell(self, brief: Brief, change: PolicyChange, known: list[PolicyChange]) -> None:
        """A signal reaches only a workflow that is open. A change that names the assignment brings that back."""
        overrides = Overrides.of(it for it in known if it.covers(brief.lineage, brief.project))
        if overrides.revision <= brief.policy_revision:
            return
        batch = Batch.of("policy", overrides.revision, Override(overrides=overrides))
        if brief.id == change.assignment:
            await Channel(self._connection, brief.id, lambda: brief).send(batch)
            return
        handle = (await self._connection.client()).get_workflow_handle(wire.workflow_id(brief.id))
        with suppress(UnknownId):
            async with reaching(f"assignment {brief.id}"):
                await handle.signal(wire.NEWS, wire.pack(batch))
