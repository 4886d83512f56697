"""What workflow code can do at a wall, and how its companion follows it."""

import asyncio

import pytest
from temporalio import activity
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.enums.v1 import EventType
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import WorkflowFailureError, WorkflowUpdateFailedError

from tests.embedded.flows import Call, Each, One, Remote, Rolling
from tests.support.waiting import eventually, shown
from wallbreak import Decision
from wallbreak.workflows import wire

SECRET = "ghp_" + "a1B2" * 9
TABLE = {
    "why_failed": f"the acme gateway has no currency table, and takes {SECRET}",
    "assumption": "that every gateway takes euros",
    "next_attempt": "charge through the globex gateway",
}
ACME, GLOBEX = Call("charge", ["acme"]), Call("charge", ["globex"])


@pytest.fixture
def charge(host):
    @activity.defn
    async def charge(gateway: str):
        host.ran()
        if gateway == "acme" and not host.runs["mended"]:
            raise KeyError("currency")
        return f"paid by {gateway}"

    return charge


async def events(host, id):
    return (await host.client.get_workflow_handle(id).fetch_history()).events


async def test_stuck_opens_the_gate_and_another_route_resolves_the_wall(host, charge):
    async with host.worker(charge):
        flow = await host.start(Remote)
        assert await flow.query("assignment") == flow.companion
        assert await flow.execute_update("call", ACME) == "WallHit"
        assert await flow.execute_update("call", GLOBEX) == "WallHit"
        allowed, why = await flow.execute_update("finish", args=["All done.", {}])
        assert (allowed, "cannot stop yet" in why) == (False, True)
        assert not (await flow.execute_update("stuck", TABLE | {"next_attempt": "try again"}))[0]
        assert (await flow.execute_update("stuck", TABLE))[0]
        assert await flow.execute_update("call", ACME) == "WallHit"
        assert host.runs["charge"] == 3
        assert await flow.execute_update("call", GLOBEX) == "paid by globex"
        await flow.execute_update("note", args=["acme takes no euros", "note"])
        assert (await flow.execute_update("finish", args=["The order is paid.", {}]))[0]
        await host.client.get_workflow_handle(wire.workflow_id(f"{flow.companion}:w1")).result()
        assert "globex" in await flow.execute_update("recall", "charge KeyError: 'currency'")
        details = await host.operator.show(flow.companion)
    assert (details.state, details.walls[0].outcome) == ("done", "resolved")
    assert "acme takes no euros" in [entry.text for entry in details.journal]
    ours = [event for event in await events(host, flow.id) if not event.HasField(ACCEPTED)]
    assert SECRET not in str([ours, await events(host, wire.workflow_id(flow.companion)), details])


ACCEPTED = "workflow_execution_update_accepted_event_attributes"
"""The test's own update holds the table as it was sent."""


async def test_a_workflow_that_ignores_refusals_is_escalated_and_can_wait_for_the_answer(host, charge):
    async with host.worker(charge):
        flow = await host.start(Remote)
        for _ in range(4):
            assert await flow.execute_update("call", ACME) == "WallHit"
        assert (await host.operator.show(flow.companion)).state == "waiting"
        assert await flow.execute_update("wait", 1) is None
        waiting = asyncio.create_task(flow.execute_update("wait", None))
        await eventually(lambda: pending(flow, attempt=2))
        before = len(await events(host, flow.id))
        await eventually(lambda: pending(flow, attempt=3))
        assert len(await events(host, flow.id)) == before
        host.runs["mended"] = 1
        await host.operator.answer(flow.companion, "I have added the currency table.")
        answer = (await waiting)["answer"]
        assert (answer["text"], answer["decision"]) == ("I have added the currency table.", Decision.GUIDE)
        assert await flow.execute_update("call", ACME) == "paid by acme"


async def pending(flow, attempt):
    return [it for it in (await flow.describe()).raw_description.pending_activities if it.attempt >= attempt]


async def test_a_pause_holds_activities_back_without_counting_and_an_abort_fails_them(host, charge):
    async with host.worker(charge):
        flow = await host.start(Remote)
        await flow.execute_update("note", args=["starting", "note"])
        await host.operator.pause(flow.companion, "maintenance")
        await asyncio.sleep(1)  # For which an edge trusts its copy of the gate.
        assert await flow.execute_update("call", Call("charge", ["globex"], tries=1)) == "WallbreakPaused"
        held = asyncio.create_task(flow.execute_update("call", GLOBEX))
        booking = asyncio.create_task(flow.execute_update("book", args=[GLOBEX, "seat"]))
        await eventually(lambda: pending(flow, attempt=2))
        assert host.runs["charge"] == 0
        await host.operator.resume(flow.companion)
        assert await held == "paid by globex"
        await booking
        await host.operator.abort(flow.companion)
        await asyncio.sleep(1)
        assert await flow.execute_update("call", GLOBEX) == "WallbreakRefused"
        details = await host.operator.show(flow.companion)
    assert (details.steps, details.walls, [entry.fate for entry in details.undo]) == (2, (), ["happened"])


async def test_undo_entries_from_workflow_code_are_rolled_back_newest_first(host, charge):
    cancelled = []
    inverses = {"cancel": lambda note, booking: cancelled.append((note, booking))}
    async with host.worker(charge, plugins=[host.plugin((), inverses=inverses)]):
        flow = await host.start(Remote)
        await flow.execute_update("book", args=[GLOBEX, "kept"])
        await flow.execute_update("keep")
        for note in ("flight", "hotel"):
            await flow.execute_update("book", args=[Call("charge", [note]), note])
        with pytest.raises(WorkflowUpdateFailedError) as refused:
            await flow.execute_update("book", args=[GLOBEX, SECRET])
        assert "hold a secret" in str(refused.value.cause) + str(refused.value.cause.__cause__)
        assert host.runs["charge"] == 3
        await host.operator.rollback(flow.companion)
        await eventually(lambda: len(cancelled) == 2)
        assert cancelled == [("hotel", "paid by hotel"), ("flight", "paid by flight")]

        other = await host.start(Remote)
        with pytest.raises(WorkflowUpdateFailedError):
            await other.execute_update("book", args=[Call("charge", ["acme"], tries=1), "car"])
        assert [entry.fate for entry in await host.operator.plan(other.companion)] == ["unknown"]


async def test_a_companion_ends_as_its_workflow_did(host, charge):
    async def ending(flow, *args, then=None):
        handle = await host.start(flow, *args)
        if then:
            await handle.execute_update("call", GLOBEX)
            await then(handle)
        await eventually(lambda: host.operator.store.assignment(handle.companion))
        details = await shown(host.operator, handle.companion, lambda it: it.state.ended)
        return details.state, details.steps, details.reason.rpartition(": ")[2]

    async with host.worker(charge):
        assert await asyncio.gather(
            ending(Rolling, [GLOBEX] * 3, []),
            ending(One, ACME),
            ending(Each, [ACME]),
            ending(Remote, then=lambda handle: handle.terminate()),
        ) == [
            ("done", 3, "completed."),
            ("failed", 3, "failed."),
            ("handed_off", 3, "completed."),
            ("failed", 1, "terminated."),
        ]


async def test_a_failed_workflow_is_not_wedged_when_its_id_is_used_again_or_it_is_reset(host, charge, uid):
    async with host.worker(charge):
        again, reset = await host.start(One, ACME, id=uid("order 7/é:")), await host.start(One, ACME)
        for handle in (again, reset):
            with pytest.raises(WorkflowFailureError):
                await handle.result()
        host.runs["mended"] = 1
        assert await host.run(One, ACME, id=again.id) == "paid by acme"

        await shown(host.operator, reset.companion, lambda it: it.state == "failed")
        first_task = next(
            it for it in await events(host, reset.id) if it.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED
        )
        request = ResetWorkflowExecutionRequest(
            namespace=host.client.namespace,
            workflow_execution=WorkflowExecution(workflow_id=reset.id, run_id=reset.first_execution_run_id),
            workflow_task_finish_event_id=first_task.event_id,
            request_id=uid(),
        )
        await host.client.workflow_service.reset_workflow_execution(request)
        assert await host.client.get_workflow_handle(reset.id).result() == "paid by acme"
        assert (await host.operator.show(reset.companion)).state != "failed"
