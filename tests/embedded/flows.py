"""A user's workflows. They run in the sandbox, and import Wallbreak as a user would."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError

from wallbreak import Handoff, Stuck, Undo
from wallbreak import workflow as wb


@dataclass
class Call:
    name: str
    args: list[Any] = field(default_factory=list)
    local: bool = False
    tries: int = 0
    timeout: float = 60
    heartbeat: float = 0
    backoff: float = 0.05
    """Zero for Temporal's default retry policy."""
    queue: str = ""

    async def run(self, through=workflow):
        retry = RetryPolicy(timedelta(seconds=self.backoff), 1, maximum_attempts=self.tries) if self.backoff else None
        options = {"args": self.args, "start_to_close_timeout": timedelta(seconds=self.timeout), "retry_policy": retry}
        if self.local:
            return await workflow.execute_local_activity(self.name, **options)
        heartbeat = timedelta(seconds=self.heartbeat) if self.heartbeat else None
        return await through.execute_activity(
            self.name, heartbeat_timeout=heartbeat, task_queue=self.queue or None, **options
        )

    async def outcome(self):
        try:
            return await self.run()
        except Exception as error:
            cause = error.cause if isinstance(error, ActivityError) else error
            return getattr(cause, "type", None) or repr(cause)


@workflow.defn
class One:
    @workflow.run
    async def run(self, call: Call) -> Any:
        return await call.run()


@workflow.defn
class Each:
    """Gives each call's result, or the type of its error."""

    @workflow.run
    async def run(self, calls: list[Call]) -> list[Any]:
        return [await call.outcome() for call in calls]


@workflow.defn
class Together:
    @workflow.run
    async def run(self, calls: list[Call]) -> list[Any]:
        return await asyncio.gather(*(call.outcome() for call in calls))


@workflow.defn
class Rolling:
    """Continues as new after each call."""

    @workflow.run
    async def run(self, calls: list[Call], outcomes: list[Any]) -> list[Any]:
        outcomes.append(await calls[0].outcome())
        if calls[1:]:
            workflow.continue_as_new(args=[calls[1:], outcomes])
        return outcomes


@workflow.defn
class Remote:
    """Does what it is told, one move at a time, so that a test can act between the moves."""

    def __init__(self):
        self._over = False
        self._loops = defaultdict(lambda: wb.AgentLoop("Find out what is asked."))

    @workflow.run
    async def run(self) -> None:
        await workflow.wait_condition(lambda: self._over)

    @workflow.signal
    def end(self) -> None:
        self._over = True

    @workflow.query
    def assignment(self) -> str:
        return wb.assignment_id()

    @workflow.update
    async def call(self, call: Call) -> Any:
        return await call.outcome()

    @workflow.update
    async def stuck(self, fields: dict[str, Any]) -> list[Any]:
        verdict = await wb.stuck(Stuck(**fields))
        return [verdict.allowed, verdict.message]

    @workflow.update
    async def finish(self, message: str, handoff: dict[str, str]) -> list[Any]:
        verdict = await wb.finish(message, Handoff(**handoff) if handoff else None)
        return [verdict.allowed, verdict.message]

    @workflow.update
    async def note(self, text: str, verb: str) -> None:
        await wb.note(text, verb)

    @workflow.update
    async def recall(self, text: str) -> str:
        return await wb.recall(text)

    @workflow.update
    async def wait(self, timeout: float | None) -> Any:
        resumed = await wb.wait(timeout)
        return resumed and resumed.model_dump(mode="json")

    @workflow.update
    async def book(self, call: Call, note: str) -> None:
        async with wb.undoable(call.name, Undo(inverse="cancel", args={"note": note})) as effect:
            effect.add(booking=await call.run())

    @workflow.update
    async def keep(self) -> None:
        await wb.keep()

    @workflow.update
    async def rollback(self) -> list[str]:
        return (await wb.rollback("the trip is off")).undone

    @workflow.update
    async def announce(self, severity: str) -> str:
        return (await wb.announce(severity, "the supplier is closed")).break_id

    @workflow.update
    async def drive(self, goal: str) -> str:
        return (await wb.run_assignment(goal, "agent")).state

    @workflow.update
    async def use(self, loop: str, call: Call) -> Any:
        """Makes a call as the model of one of its loops."""
        return await call.run(self._loops[loop])

    @workflow.update
    async def answer(self, loop: str, text: str) -> str:
        return await self._loops[loop].objection(text)


@workflow.defn
class Driver:
    @workflow.run
    async def run(self, goal: str, terms: dict[str, Any]) -> Any:
        agent = wb.bind("agent", *terms.pop("args", ()), heartbeat_timeout=terms.pop("heartbeat", None))
        ended = await wb.run_assignment(goal, agent, **terms)
        return ended.model_dump(mode="json")


ALL = [One, Each, Together, Rolling, Remote, Driver]
