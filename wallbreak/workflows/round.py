"""One round of a driven assignment: an attempt, the done checks, and a review of both.

It is a workflow of its own because an activity does not outlive its run, and the assignment must be free to
continue as new while an attempt works for hours.
"""

import asyncio
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ActivityError, CancelledError, TimeoutError, TimeoutType

from wallbreak.protocol.brief import Activity
from wallbreak.protocol.messages import RoundLost
from wallbreak.protocol.rounds import HALTED, Attempt, CheckRun, Output, Review, Round
from wallbreak.workflows import children, wire

_NO_LIMIT = 365 * 24 * 3600
"""The launcher keeps the time itself, because it stops the clock while its agent is frozen."""
_HEARTBEAT = timedelta(seconds=80)
"""A launcher beats every 20 s, so its agent survives a minute without the server. A resumed run does not wait."""
_PICK_UP = timedelta(seconds=60)
_MAX_TEXT = 100_000


@workflow.defn(name=wire.ROUND, sandboxed=False)
class RoundWorkflow:
    @workflow.run
    async def run(self, given: Any) -> None:
        round = Round.model_validate(given)
        try:
            attempt = await _attempt(round) if round.attempt else None
            checks = [await _check(round, index) for index in range(len(round.brief.done))]
            review = Review(round=round, attempt=attempt, checks=tuple(checks))
            await wire.REVIEW(review, **(_on_launcher(round) if round.launcher else {"timeout": 30}))
        except (ActivityError, asyncio.CancelledError) as error:
            cause = error.cause if isinstance(error, ActivityError) else None
            gone = isinstance(cause, TimeoutError) and cause.type is TimeoutType.SCHEDULE_TO_START
            why = HALTED if cause is None or isinstance(cause, CancelledError) else str(cause)
            await children.Parent(round.brief.id).tell(RoundLost(round=round.number, why=why, launcher_gone=gone))


def _on_launcher(round: Round) -> dict[str, Any]:
    return {
        "task_queue": round.launcher,
        "timeout": _NO_LIMIT,
        "heartbeat_timeout": _HEARTBEAT,
        "schedule_to_start_timeout": _PICK_UP,
        "retry_policy": wire.ONCE,
        "cancellation_type": workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
    }


async def _attempt(round: Round) -> Attempt:
    if agent := round.brief.agent:
        return Attempt(said=await _run(agent, [round.prompt], round.brief.policy.attempt_timeout))
    return await wire.ATTEMPT(round, **_on_launcher(round))


async def _check(round: Round, index: int) -> Output:
    check = round.brief.done[index]
    if isinstance(check, Activity):
        return await _run(check, [], round.brief.policy.check_timeout)
    return await wire.CHECK(CheckRun(round=round.but(prompt=""), index=index), **_on_launcher(round))


async def _run(activity: Activity, args: list[str], timeout: float) -> Output:
    """Runs one of the user's activities, once. The review redacts what it says before that goes any further."""
    try:
        result = await workflow.execute_activity(
            activity.name,
            args=[*args, *activity.args],
            task_queue=activity.task_queue,
            start_to_close_timeout=timedelta(seconds=timeout),
            heartbeat_timeout=timedelta(seconds=activity.heartbeat_timeout) if activity.heartbeat_timeout else None,
            retry_policy=wire.ONCE,
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )
    except ActivityError as error:
        if isinstance(error.cause, CancelledError):
            raise
        return Output(name=activity.name, text=str(error.cause)[-_MAX_TEXT:], exit_code=1)
    text = "" if result is None or isinstance(result, bool) else str(result)
    return Output(name=activity.name, text=text[-_MAX_TEXT:], exit_code=int(result is False))
