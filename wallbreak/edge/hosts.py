"""Ends a companion once the user's workflow, its host, has closed. The host cannot: Wallbreak adds no command to it.

Temporal bills each retry of a waiting activity, but not a description of a workflow. So the store lists the open hosts,
and the workers look at them. A companion that has a workflow also has a watch in Temporal, which outlives the store.
"""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from temporalio.client import WorkflowExecutionStatus
from temporalio.service import RPCError

from wallbreak.edge import fault_text
from wallbreak.edge.channel import Channel, reaching
from wallbreak.edge.connection import Connection
from wallbreak.edge.dormant import DormantChannel, has_workflow
from wallbreak.errors import Unavailable, UnknownId, WallbreakError
from wallbreak.logs import log
from wallbreak.protocol import messages as m
from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.records import Verb
from wallbreak.protocol.wording import to_person
from wallbreak.store import Store
from wallbreak.store.hosts import OpenHost
from wallbreak.workflows import companion, wire
from wallbreak.workflows.companion import GONE, Host, HostEnd

_OPEN = (None, WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)
_EVERY = 2.0
_ROUND = 500
_AT_ONCE = 8


class Hosts:
    def __init__(self, connection: Connection, store: Store) -> None:
        self._connection, self._store = connection, store
        self._turn = asyncio.Semaphore(_AT_ONCE)

    async def add(self, host: Host) -> bool:
        """Has the workers follow a host. False if the store does not take it."""
        row = OpenHost(id=host.assignment, **dict(host), connection=self._connection.key, since=time.time())
        with suppress(WallbreakError, TimeoutError):
            await asyncio.wait_for(asyncio.to_thread(self._store.hosts.add, row), self._connection.settings.timeout / 2)
            return True
        return False

    async def follow(self) -> None:
        """Runs until it is cancelled. A host whose end could not be told comes up again."""

        async def look_at(row: OpenHost) -> None:
            with _going_on():
                await self._look_at(row)

        while True:
            due: list[OpenHost] = []
            with _going_on():
                due = await asyncio.to_thread(self._store.hosts.take_due, self._connection.key, _ROUND)
            await asyncio.gather(*map(look_at, due))
            if len(due) < _ROUND:
                await asyncio.sleep(_EVERY)

    async def ending(self, host: Host) -> HostEnd | None:
        """None while the host is open."""
        client = await self._connection.client()
        with suppress(UnknownId):
            async with reaching(f"workflow {host.workflow_id}"):
                run = await client.get_workflow_handle(host.workflow_id).describe()
                if run.raw_info.first_run_id != host.first_run_id:
                    # The id has been used again. The first run shows the ending only if it was also the last.
                    run = await client.get_workflow_handle(host.workflow_id, run_id=host.first_run_id).describe()
                elif run.status in _OPEN or (run.status and run.status.name == "PAUSED"):
                    return None
            if run.status and run.status not in _OPEN:
                return HostEnd(host=host, how=run.status.name.lower(), run_id=run.run_id)
        return HostEnd(host=host, how=GONE)

    async def end(self, ending: HostEnd) -> None:
        """The closed run is the sender, so that nothing is said twice, whoever says it."""
        id, how, sender = ending.host.assignment, ending.how.replace("_", " "), f"end of {ending.run_id}"
        channel, completed = DormantChannel(self._connection, id, self._store), ending.how == "completed"
        with suppress(UnknownId):
            closed = m.HostClosed(completed=completed, reason=f"Its workflow closed: {how}.")
            await channel.send(m.Batch.of(sender, 1, closed))
            if channel.awake and not completed and (unwinding := _unwinding(await channel.state(), ending.host, how)):
                await channel.send(m.Batch.of(sender, 2, unwinding))

    async def _look_at(self, row: OpenHost) -> None:
        host = Host(workflow_id=row.workflow_id, first_run_id=row.first_run_id)
        async with self._turn:
            ending = await self.ending(host)
        if ending is None or (ending.how == GONE and row.connection != self._connection.key):
            return
        if not await self._tell_watch(ending):
            await asyncio.sleep(companion.LAST_STEPS)
            async with self._turn:
                if (ending := await self.ending(host)) is None:
                    return  # It has been reset in the meantime.
                if ending.how != GONE:
                    await self.end(ending)
        if ending.how == GONE and not await has_workflow(self._connection, row.id):
            with suppress(UnknownId):  # Nothing says whether it went well, so it needs a workflow, to fall idle.
                await Channel(self._connection, row.id).say(m.Open())
        await asyncio.to_thread(self._store.hosts.remove, row)

    async def _tell_watch(self, ending: HostEnd) -> bool:
        """Ends the wait of the companion's watch, which then does the rest. False if none is waiting."""
        client = await self._connection.client()
        waiting = client.get_async_activity_handle(workflow_id=ending.host.watch, run_id=None, activity_id="1")
        with suppress(RPCError):
            async with self._turn:
                await waiting.complete(wire.pack(ending))
            return True
        return False


@contextmanager
def _going_on() -> Iterator[None]:
    try:
        yield
    except Unavailable:
        pass
    except Exception as error:
        log().error("companions could not be ended", cause=fault_text.cause(error))


def _unwinding(state: AssignmentState, host: Host, how: str) -> m.Message | None:
    """What the policy does about the effects of a workflow that did not complete."""
    owed = [entry.summary for entry in state.owed]
    if not owed or state.rollback or state.policy.on_workflow_failure == "keep":
        return None
    if state.policy.on_workflow_failure == "rollback":
        return m.RollBack(by="Temporal", reason=f"The workflow closed: {how}.")
    return m.Write(verb=Verb.SIGNAL, text=to_person.effects_left(state.id, host.workflow_id, how, owed))
