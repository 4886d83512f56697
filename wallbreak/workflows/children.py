"""How Wallbreak's workflows start, signal and wait for one another."""

import asyncio
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel
from temporalio import workflow
from temporalio.exceptions import FailureError, WorkflowAlreadyStartedError

from wallbreak import sdk
from wallbreak.protocol import patches
from wallbreak.protocol.messages import Batch, Envelope, Message
from wallbreak.workflows import wire


def predated() -> frozenset[str]:
    """The changes to rules that this run began without. Call it once, in `__init__`: handlers run before `run`."""
    return frozenset(id for id in patches.PATCHES if not workflow.patched(id))


def outgrown(limit: int) -> bool:
    """Whether this run's history is long enough, or large enough, to continue as new."""
    info = workflow.info()
    return info.get_current_history_length() > limit or info.is_continue_as_new_suggested()


async def start(name: str, argument: BaseModel, id: str, **options: Any) -> bool:
    """Starts a child that outlives this run, and so a continue-as-new. False if its id is taken."""
    try:
        with sdk.pulse_after():
            await workflow.start_child_workflow(
                name,
                wire.pack(argument),
                id=id,
                parent_close_policy=workflow.ParentClosePolicy.ABANDON,
                cancellation_type=workflow.ChildWorkflowCancellationType.ABANDON,
                task_timeout=wire.TASK_TIMEOUT,
                **options,
            )
    except WorkflowAlreadyStartedError:
        return False
    return True


async def signal(id: str, news: BaseModel) -> bool:
    """By workflow id, which reaches whichever run is current. False if none is open."""
    try:
        with sdk.pulse_after():
            await workflow.get_external_workflow_handle(id).signal(wire.NEWS, wire.pack(news))
    except FailureError as error:
        if isinstance(task := asyncio.current_task(), asyncio.Task) and task.cancelling():
            raise asyncio.CancelledError from error
        return False
    return True


def sooner(due: float | None, deadline: float | None) -> bool:
    """None stands for never."""
    return due is not None and (deadline is None or due < deadline)


async def until(condition: Callable[[], bool], deadline: float | None) -> None:
    """Waits for the condition, but not past the deadline."""
    if deadline is None:
        await workflow.wait_condition(condition)
        return
    # `wait_condition(timeout=...)` wakes in another order from Python 3.12 on, which would break older histories.
    passed = asyncio.Event()
    timer = asyncio.get_running_loop().call_later(max(deadline - workflow.time(), 0.001) + 0.001, passed.set)
    try:
        await workflow.wait_condition(lambda: passed.is_set() or condition())
    finally:
        timer.cancel()
    if passed.is_set():
        sdk.pulse()


class Parent:
    """A child's line of numbered messages to its assignment."""

    def __init__(self, assignment: str) -> None:
        self._id = wire.workflow_id(assignment)
        self._number = 0

    async def tell(self, message: Message | None = None) -> bool:
        """False if the assignment's workflow is gone. With no message, that is all it finds out."""
        self._number += 1
        envelopes = (Envelope(number=self._number, message=message),) if message else ()
        return await signal(self._id, Batch(sender=workflow.info().run_id, envelopes=envelopes))
