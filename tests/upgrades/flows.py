"""A user's workflows. Recorded histories replay against them, so they never change: add others."""

from contextlib import suppress
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from wallbreak import Handoff, Stuck, Undo
from wallbreak import workflow as wb


@activity.defn
async def charge(cents: int) -> str:
    if cents < 305:
        raise ValueError("the payment does not add up")
    return "receipt-1"


@activity.defn
async def fix_build(prompt: str, target: str) -> str:
    return f"I rebuilt {target}, and all is done."


@activity.defn
async def build_passes() -> bool:
    return True


async def _charge(cents):
    retry = RetryPolicy(timedelta(milliseconds=50), 1)
    return await workflow.execute_activity(
        charge, cents, start_to_close_timeout=timedelta(minutes=1), retry_policy=retry
    )


@workflow.defn
class Checkout:
    """Meets a wall, asks a person, and goes on with undoable effects."""

    @workflow.run
    async def run(self) -> list[str]:
        seen = [wb.assignment_id()]
        try:
            await _charge(255)
        except ActivityError as error:
            seen.append(wb.wall_of(error).trigger)
        seen.append(await wb.recall("the payment does not add up"))
        seen.append((await wb.stuck(Stuck(need_person=True, question="is tax included"))).message)
        seen.append(str(await wb.wait(1)))
        await wb.note("Waiting for the tax rule.", "summary")
        seen.append((await wb.wait()).answer.text)
        async with wb.undoable("charge", Undo(inverse="cancel", args={"order": "4A"})) as effect:
            effect.add(receipt=await _charge(305))
        with suppress(ApplicationError):
            async with wb.undoable("mail", Undo(inverse="cancel", args={"order": "mail"})) as effect:
                effect.happened = False
                raise ApplicationError("the mailbox is full")
        await wb.keep()
        seen.append(str(bool(await wb.finish("Seat 4A is booked."))))
        return seen


@workflow.defn
class Paused:
    """Waits out a pause before its effect, and hands its work on."""

    def __init__(self):
        self._go = False

    @workflow.run
    async def run(self) -> None:
        await wb.note("Starting.")
        await workflow.wait_condition(lambda: self._go)
        async with wb.undoable("charge", Undo(inverse="cancel", args={"order": "5B"})):
            await _charge(305)
        await wb.finish("Half is done.", Handoff(next_action="print the ticket in tickets.py", recipient="sales"))

    @workflow.signal
    def go(self) -> None:
        self._go = True


@workflow.defn
class Pipeline:
    @workflow.run
    async def run(self) -> str:
        ended = await wb.run_assignment("Fix the build", wb.bind(fix_build, "billing"), done=[build_passes])
        return ended.state


@activity.defn
async def pay(cents: int) -> dict:
    return {"error": "the payment does not add up"} if cents < 305 else {"receipt": "receipt-1"}


@workflow.defn
class Conversation:
    """A model's loop, as every adapter for Temporal runs it: a wall, a question, a pause, a retry and a stop."""

    def __init__(self):
        self._go = False

    @workflow.run
    async def run(self) -> list[str]:
        loop, seen = wb.AgentLoop("Pay for seat 4A"), []

        async def call(name, argument):
            loop.next_turn()
            patience = {"start_to_close_timeout": timedelta(minutes=1)}
            seen.append(type(await loop.execute_activity(name, argument, **patience)).__name__)

        for _ in range(4):
            await call("pay", 255)
        await call("recall", {"text": "the payment does not add up"})
        await call("stuck", {"need_person": True, "question": "is tax included"})
        await workflow.wait_condition(lambda: self._go)
        loop.hear("Pay the whole fare.")
        await call("pay", 305)
        return [*seen, str(await loop.may_stop("Seat 4A is paid for.", []))]

    @workflow.signal
    def go(self) -> None:
        self._go = True


@workflow.defn
class Healthy:
    """Stays open, and nothing ever wakes its companion."""

    @workflow.run
    async def run(self) -> None:
        await _charge(305)
        await workflow.wait_condition(lambda: False)


ALL = (Checkout, Paused, Pipeline, Conversation, Healthy)
ACTIVITIES = (charge, fix_build, build_passes, pay)
