"""Carries out what an assignment's state asks for."""

from contextlib import suppress
from datetime import timedelta
from typing import assert_never

from temporalio import workflow
from temporalio.common import RetryPolicy, WorkflowIDReusePolicy
from temporalio.exceptions import ActivityError, FailureError, TimeoutError, TimeoutType

from wallbreak import sdk
from wallbreak.protocol import machine
from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.effects import BreakNews, CancelRound, Effect, StartBreak, StartRound, Tell, Wake, WallNews
from wallbreak.protocol.messages import Inverted, Release
from wallbreak.protocol.undo import UndoEntry
from wallbreak.workflows import background_retry, children, wire
from wallbreak.workflows.wall_break import WallJob

_INVERSE_TRIES = 5


async def perform(state: AssignmentState, effect: Effect) -> None:
    """Each takes one round trip to the server, and waits for no other workflow."""
    match effect:
        case WallNews():
            id = wire.workflow_id(effect.wall.id)
            # A wall whose workflow someone has terminated gets a new one.
            if effect.first or not await children.signal(id, effect.wall):
                job = WallJob(wall=effect.wall, policy=state.policy, owner=state.brief.owner())
                await children.start(wire.WALL_BREAK, job, id)
        case StartRound():
            await children.start(wire.ROUND, effect.round, _round_id(state, effect.round.number))
        case CancelRound():
            with suppress(FailureError), sdk.pulse_after():
                await workflow.get_external_workflow_handle(_round_id(state, effect.number)).cancel()
        case StartBreak():
            await _start_break(state, effect)
        case BreakNews():
            await children.signal(wire.break_workflow_id(effect.break_id), effect)
        case Tell():
            # A signal is in the other's history at once. Only an activity can start it, or bring it back.
            if not await children.signal(wire.workflow_id(effect.to), effect.batch):
                await background_retry.start(tell=effect)
        case Wake():
            await children.signal(effect.workflow_id, wire.Nothing())
        case _:
            assert_never(effect)


def _round_id(state: AssignmentState, number: int) -> str:
    return wire.workflow_id(f"{state.id}:round{number}{state.tag}")


async def _start_break(state: AssignmentState, effect: StartBreak) -> None:
    it, id = effect.announced, wire.break_workflow_id(effect.announced.id)
    if await children.start(wire.BREAK, it, id, id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE):
        return
    # The same BREAK was announced elsewhere first: join it, unless it is already over.
    if not await children.signal(id, BreakNews(break_id=it.id, member=state.id, news="join", links=state.links)):
        machine.apply(state, Release(signal=it.signal, rolled_back=False), workflow.time())


async def undo(state: AssignmentState, entry: UndoEntry) -> None:
    """Runs one inverse, with retries, and tells the state how it went."""
    queue = entry.undo.queue or wire.undo_queue(workflow.info().task_queue)
    try:
        result = await wire.UNDO(
            wire.Inversion(entry=entry, traceparent=state.rollback.traceparent if state.rollback else ""),
            task_queue=queue,
            timeout=state.policy.inverse_timeout,
            schedule_to_start_timeout=timedelta(seconds=state.policy.recovery_timeout),
            heartbeat_timeout=wire.HEARTBEAT,
            retry_policy=RetryPolicy(timedelta(seconds=state.timer(1)), maximum_attempts=_INVERSE_TRIES),
        )
    except ActivityError as error:
        why = str(error.cause)
        if isinstance(error.cause, TimeoutError) and error.cause.type is TimeoutType.SCHEDULE_TO_START:
            why = f"no worker that has the inverse {entry.undo.inverse} is running (task queue {queue})"
        result = Inverted(entry=entry.id, fate=entry.fate, error=why)
    machine.apply(state, result, workflow.time())
