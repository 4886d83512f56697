"""For your own workflow code, on a worker that has `WallbreakPlugin`: `from wallbreak import workflow as wb`.

Unlike the plugin, a call here that is awaited adds commands to your workflow, so version it like a new activity.
"""

import asyncio
import builtins
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any

from pydantic import JsonValue
from pydantic_core import to_jsonable_python
from temporalio import workflow
from temporalio.exceptions import ActivityError, ApplicationError, TimeoutError

with workflow.unsafe.imports_passed_through():
    from wallbreak import sdk
    from wallbreak.embedded import failures
    from wallbreak.embedded.agent_loop import AgentLoop
    from wallbreak.embedded.run_state import RECEIPT, RunState
    from wallbreak.protocol.assignment import AssignmentState, Start
    from wallbreak.protocol.breaks import BreakSignal, Severity
    from wallbreak.protocol.brief import Activity
    from wallbreak.protocol.gate import Verdict
    from wallbreak.protocol.messages import Handoff
    from wallbreak.protocol.patches import DO_NO_HARM
    from wallbreak.protocol.policy import Policy, Spread
    from wallbreak.protocol.records import Summary, Verb
    from wallbreak.protocol.undo import Rollback, Undo
    from wallbreak.protocol.wall import Stuck, Wall
    from wallbreak.protocol.wording import to_person
    from wallbreak.workflows import companion, verbs, wire
    from wallbreak.workflows.companion import Resumed
    from wallbreak.workflows.verbs import OVER_BUDGET, PAUSED, REFUSED, WALL_HIT

__all__ = [
    "OVER_BUDGET",
    "PAUSED",
    "RECEIPT",
    "REFUSED",
    "WALL_HIT",
    "AgentLoop",
    "Effect",
    "Resumed",
    "Summary",
    "Wall",
    "announce",
    "assignment_id",
    "bind",
    "finish",
    "keep",
    "note",
    "recall",
    "receipt",
    "rollback",
    "run_assignment",
    "stuck",
    "undoable",
    "wait",
    "wall_of",
]

_ANSWER_POLL = 5
"""The longest pause, in seconds, between two looks for a person's answer."""


def assignment_id() -> str:
    """The id of this workflow's companion, as the commands take it."""
    info = workflow.info()
    return companion.assignment_id(info.workflow_id, info.first_execution_run_id)


def wall_of(error: BaseException | None) -> Wall | None:
    """The wall, with its table, if a `WallHit` is the error or among its causes. It also works outside a workflow."""
    for cause in failures.causes(error):
        if isinstance(cause, ApplicationError) and cause.type == WALL_HIT and cause.details:
            return Wall.model_validate(cause.details[0])
    return None


async def stuck(answer: Stuck) -> Verdict:
    """Gives the solution table and critique, or asks for a person. The verdict is true once the gate is open."""
    return await verbs.STUCK(answer)


async def recall(text: str) -> str:
    """Lessons that bear on an error or a question, as quoted data for a model."""
    return (await verbs.RECALL(verbs.Text(text=text))).text


async def note(text: str, kind: Verb | str = Verb.NOTE, *, next_action: str = "", to: str = "") -> None:
    """Writes to the journal. A checkpoint and a postmortem need a `next_action`; a signal goes `to` a lane."""
    await verbs.NOTE(verbs.Note(text=text, verb=kind, next_action=next_action, to=to))


async def finish(message: str | None = None, handoff: Handoff | None = None) -> Verdict:
    """May the agent stop, with this last message? If not, give it the verdict's message and let it go on."""
    verdict = await verbs.FINISH(verbs.StopRequest(message=message, handoff=handoff))
    RunState.current().keep_receipt(verdict.receipt)
    return verdict


def receipt() -> str:
    """For the person: what this run's agents left red, unverified or silenced. Usually empty.

    The workflow's caller finds the same text in its memo, under `RECEIPT`.
    """
    return RunState.current().receipt


async def wait(timeout: float | None = None) -> Resumed | None:
    """Waits while a person has to answer or the companion is paused. None if `timeout` seconds pass first.

    The workflow sleeps until a signal wakes it, so its history does not grow meanwhile.
    """
    if not workflow.patched(DO_NO_HARM):
        return await _poll(timeout)
    sleeping = asyncio.create_task(RunState.current().suspend(verbs.Waiting()))
    try:
        await workflow.wait_condition(sleeping.done, timeout=None if timeout is None else max(timeout, 0.001))
    except builtins.TimeoutError:
        return None
    finally:
        sleeping.cancel()
    await sleeping
    return (await verbs.LOOK(verbs.Waiting())).resumed


async def _poll(timeout: float | None) -> Resumed | None:
    """How a workflow waited in 0.1.0."""
    address = await verbs.LOCATE(wire.Nothing())
    try:
        return await companion.AWAIT_PERSON(
            companion.Waiter(assignment=address.assignment),
            task_queue=address.task_queue,
            timeout=30,
            within=timeout,
            retry_policy=companion.polling(0.5, _ANSWER_POLL),
        )
    except ActivityError as error:
        # Temporal gives up with the last failure when the next try would come after the limit.
        not_yet = isinstance(error.cause, ApplicationError) and error.cause.type == companion.NOT_YET
        if timeout is not None and (not_yet or isinstance(error.cause, TimeoutError)):
            return None
        raise


class Effect:
    """A side effect that is under way."""

    def __init__(self) -> None:
        self.happened: bool | None = None
        """Set it when you know. Otherwise a block that ends well happened, and one that raises is unknown."""
        self.args: dict[str, JsonValue] = {}

    def add(self, **args: JsonValue) -> None:
        """Gives the inverse arguments that only the result has, such as the id of what was created."""
        self.args |= args


@asynccontextmanager
async def undoable(tool: str, undo: Undo) -> AsyncIterator[Effect]:
    """Logs an inverse before the block runs, and afterwards whether its effect happened.

    It waits out a pause or an outage. At a wall it raises an error that `wall_of` reads.
    """
    while True:
        intent = verbs.PlannedEffect(id=workflow.uuid4().hex[:16], tool=tool, undo=undo)
        if not (await verbs.ADMIT(intent)).later:
            break
        await wait()
    effect = Effect()
    try:
        yield effect
    except (Exception, asyncio.CancelledError):
        await verbs.SETTLE(verbs.Settlement(intent=intent, happened=effect.happened, args=effect.args))
        raise
    await verbs.SETTLE(verbs.Settlement(intent=intent, happened=effect.happened is not False, args=effect.args))


async def keep() -> None:
    """Makes the effects so far permanent: no rollback will undo them."""
    await verbs.KEEP(wire.Nothing())


async def rollback(reason: str = "", *, id: str = "") -> Rollback:
    """Undoes the effects in the undo log, newest first, and returns what was `undone` and what a person `skipped`.

    `id` names another assignment, such as one from `run_assignment`. An inverse that fails waits for a person.
    """
    await verbs.ROLL_BACK(verbs.Reversal(assignment=id, reason=reason))
    waiting = verbs.Waiting(assignment=id, rollback=True)
    await RunState.current().suspend(waiting)
    ended = (await verbs.LOOK(waiting)).rollback
    assert ended
    return ended


async def announce(
    severity: Severity | str, reason: str, *, recoverable: bool | None = None, spread: Spread | None = None
) -> BreakSignal:
    """Announces a BREAK, which halts the companion and what depends on it. `wait` returns when it is over."""
    news = {"severity": severity, "reason": reason, "recoverable": recoverable, "spread": spread}
    return await verbs.ANNOUNCE(wire.unpack(verbs.Announcement, news))


def bind(
    target: Callable[..., Any] | str, *args: Any, task_queue: str | None = None, heartbeat_timeout: float | None = None
) -> Activity:
    """An activity with its arguments, as an agent or a done check. An agent gets the prompt before them.

    `task_queue` is by default this workflow's. Only an agent that heartbeats can be halted in mid-attempt.
    """
    name = target if isinstance(target, str) else sdk.activity_name(target)
    if not name:
        raise ApplicationError("Give an activity or, for a dynamic one, the name to call it by.", type=verbs.USAGE)
    return Activity(
        name=name,
        task_queue=task_queue or workflow.info().task_queue,
        args=to_jsonable_python(args),
        heartbeat_timeout=heartbeat_timeout,
    )


async def run_assignment(
    goal: str,
    agent: Activity | Callable[..., Any] | str,
    *,
    id: str | None = None,
    done: Sequence[Activity | Callable[..., Any] | str] = (),
    priors: Sequence[str] = (),
    partners: Sequence[str] = (),
    depends_on: Sequence[str] = (),
    lane: str | None = None,
    folder: str | None = None,
    policy: Policy | Mapping[str, Any] | None = None,
    parent_close_policy: workflow.ParentClosePolicy = workflow.ParentClosePolicy.REQUEST_CANCEL,
) -> Summary:
    """Runs an assignment as a child workflow, and returns how it ended.

    It repeats an attempt and the done checks until they pass or a person decides. The agent is an activity that takes
    the prompt and returns what it has to say. A check is an activity that passes unless it raises or returns False.
    As a dictionary, `policy` replaces only the fields of the plugin's that it names.
    """
    if isinstance(done, str):
        raise ApplicationError(f"done takes a list, such as [{done!r}].", type=verbs.USAGE)
    terms = {
        "goal": goal,
        "id": companion.assignment_id(workflow.info().workflow_id, workflow.uuid4().hex) if id is None else id,
        "agent": _bound(agent),
        "done": [_bound(check) for check in done],
        "priors": priors,
        "partners": partners,
        "depends_on": depends_on,
        "lane": lane,
        "folder": folder,
        "policy": policy or {},
    }
    prepared = await verbs.PREPARE(wire.unpack(verbs.DrivenTerms, to_jsonable_python(terms)))
    state = await workflow.execute_child_workflow(
        wire.ASSIGNMENT,
        wire.pack(Start(brief=prepared.brief)),
        id=wire.workflow_id(prepared.brief.id),
        task_queue=prepared.task_queue,
        task_timeout=wire.TASK_TIMEOUT,
        parent_close_policy=parent_close_policy,
    )
    ended = AssignmentState.model_validate(state).summary()
    if ended.receipt:
        RunState.current().keep_receipt(to_person.receipt(ended.receipt))
    return ended


def _bound(target: Activity | Callable[..., Any] | str) -> Activity:
    return target if isinstance(target, Activity) else bind(target)
