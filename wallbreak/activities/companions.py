"""The activities that wait on behalf of users' workflows, and end their companions."""

from datetime import timedelta

from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from wallbreak.activities.definitions import Activity, serve
from wallbreak.edge.channel import Channel
from wallbreak.edge.connection import Connection
from wallbreak.edge.hosts import Hosts
from wallbreak.errors import UnknownId
from wallbreak.protocol.records import Status
from wallbreak.store import Store
from wallbreak.workflows import companion, wire
from wallbreak.workflows.companion import Host, HostEnd, Resumed, Waiter

_IN_CASE = timedelta(minutes=20)
"""Between looks at a host that the workers follow, in case the store forgets it."""


class CompanionActivities:
    """The activities that follow the user's workflow, the host, from outside."""

    def __init__(self, connection: Connection, store: Store) -> None:
        self._connection = connection
        self.hosts = Hosts(connection, store)

    def all(self) -> list[Activity]:
        return [
            serve(companion.AWAIT_CLOSE, self.await_close),
            serve(companion.END_COMPANION, self.end_companion),
            serve(companion.AWAIT_PERSON, self.await_person),
        ]

    async def await_close(self, host: Host) -> HostEnd:
        if ending := await self.hosts.ending(host):
            return ending
        raise _not_yet(f"{host.workflow_id} is still open", _IN_CASE if await self.hosts.add(host) else None)

    async def end_companion(self, ending: HostEnd) -> wire.Nothing:
        if ending.how != companion.GONE:
            ending = await self.await_close(ending.host)  # It may have been reset in the meantime.
        if ending.how != companion.GONE:  # Otherwise nothing says whether it went well, and it is left to fall idle.
            await self.hosts.end(ending)
        return wire.Nothing()

    async def await_person(self, waiter: Waiter) -> Resumed:
        """For a workflow that began to wait under 0.1.0."""
        try:
            state = await Channel(self._connection, waiter.assignment).state()
        except UnknownId:
            return Resumed(state=Status.RUNNING)
        held = state.holds and state.status not in (Status.FAILED, Status.EJECTED)
        if held or state.status is Status.WAITING:
            raise _not_yet(f"{waiter.assignment} is {state.status}")
        return Resumed(state=state.status, answer=next(reversed(state.answered.values()), None))


def _not_yet(why: str, delay: timedelta | None = None) -> ApplicationError:
    benign = ApplicationErrorCategory.BENIGN
    return ApplicationError(why, type=companion.NOT_YET, category=benign, next_retry_delay=delay)
