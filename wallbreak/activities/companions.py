"""The activities that wait on behalf of users' workflows, and end their companions."""

from contextlib import suppress

from temporalio import activity
from temporalio.client import WorkflowExecutionStatus
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError

from wallbreak.activities.definitions import Activity, serve
from wallbreak.edge.channel import Channel, is_absent
from wallbreak.edge.connection import Connection
from wallbreak.errors import UnknownId
from wallbreak.protocol import messages
from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.records import Status, Verb
from wallbreak.protocol.wording import to_person
from wallbreak.workflows import companion, wire
from wallbreak.workflows.companion import Host, HostEnd, Resumed, Waiter

_OPEN = (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.CONTINUED_AS_NEW)


class CompanionActivities:
    """The activities that follow the user's workflow, the host, from outside."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def all(self) -> list[Activity]:
        return [
            serve(companion.AWAIT_CLOSE, self.await_close),
            serve(companion.END_COMPANION, self.end_companion),
            serve(companion.AWAIT_PERSON, self.await_person),
        ]

    async def await_close(self, host: Host) -> HostEnd:
        client = await self._connection.client()
        try:
            run = await client.get_workflow_handle(host.workflow_id).describe()
            if run.raw_info.first_run_id == host.first_run_id:
                if run.status is None or run.status in _OPEN or run.status.name == "PAUSED":
                    raise _not_yet(f"{host.workflow_id} is still open")
            else:  # The id has been used again. The first run shows the ending only if it was also the last.
                run = await client.get_workflow_handle(host.workflow_id, run_id=host.first_run_id).describe()
        except RPCError as error:
            if not is_absent(error):
                raise
            return HostEnd(host=host, how="gone")
        return HostEnd(host=host, how="gone" if run.status is None or run.status in _OPEN else run.status.name.lower())

    async def end_companion(self, ending: HostEnd) -> wire.Nothing:
        if ending.how != "gone":
            ending = await self.await_close(ending.host)  # It may have been reset in the meantime.
        if ending.how == "gone":
            return wire.Nothing()  # Nothing says whether it went well, so the companion is left to fall idle.
        how = ending.how.replace("_", " ")
        channel = Channel(self._connection, ending.host.assignment)
        with suppress(UnknownId):
            completed = ending.how == "completed"
            await _say(channel, 1, messages.HostClosed(completed=completed, reason=f"Its workflow closed: {how}."))
            if not completed and (unwinding := _unwinding(await channel.state(), ending.host, how)):
                await _say(channel, 2, unwinding)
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


def _not_yet(why: str) -> ApplicationError:
    return ApplicationError(why, type=companion.NOT_YET, category=ApplicationErrorCategory.BENIGN)


def _unwinding(state: AssignmentState, host: Host, how: str) -> messages.Message | None:
    """What the policy does about the effects of a workflow that did not complete."""
    owed = [entry.summary for entry in reversed(state.undo) if entry.owed]
    if not owed or state.rollback or state.policy.on_workflow_failure == "keep":
        return None
    if state.policy.on_workflow_failure == "rollback":
        return messages.RollBack(by="Temporal", reason=f"The workflow closed: {how}.")
    return messages.Write(verb=Verb.SIGNAL, text=to_person.effects_left(state.id, host.workflow_id, how, owed))


async def _say(channel: Channel, number: int, message: messages.Message) -> None:
    """The watch is the sender, so that a retry of the activity says nothing twice."""
    envelope = messages.Envelope(number=number, message=message)
    await channel.send(messages.Batch(sender=activity.info().workflow_run_id or "", envelopes=(envelope,)))
