"""What workflow code can do at a wall, and how its companion follows it."""

import asyncio

import pytest
from temporalio import activity
from temporalio.client import WorkflowFailureError, WorkflowUpdateFailedError

from tests.embedded.conftest import pending
from tests.embedded.flows import Call, Each, One, Remote, Rolling
from tests.support.waiting import eventually, shown
from wallbreak import Decision
from wallbreak.activities.definitions import serve
from wallbreak.errors import UnknownId
from wallbreak.workflows import verbs, wire

SECRET = "ghp_" + "a1B2" * 9
TABLE = {
    "why_failed": f"the acme gateway has no currency table, and takes {SECRET}",
    "assumption": "that every gateway takes euros",
    "next_attempt": "charge through the globex gateway",
}
ON_FAILURE = "on_workflow_failure"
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
        assert not (await asyncio.wait([waiting], timeout=1))[0]
        host.runs["mended"] = 1
        await host.operator.answer(flow.companion, "I have added the currency table.")
        answer = (await waiting)["answer"]
        assert (answer["text"], answer["decision"]) == ("I have added the currency table.", Decision.GUIDE)
        assert await flow.execute_update("call", ACME) == "paid by acme"


async def test_a_pause_holds_activities_back_without_using_up_their_attempts_and_an_abort_fails_them(host, charge):
    async with host.worker(charge):
        flow = await host.start(Remote)
        await flow.execute_update("note", args=["starting", "note"])
        await host.operator.pause(flow.companion, "maintenance")
        await asyncio.sleep(1)  # For which an edge trusts its copy of the gate.
        held = asyncio.create_task(flow.execute_update("call", Call("charge", ["globex"], tries=1)))
        here = asyncio.create_task(flow.execute_update("call", Call("charge", ["globex"], tries=1, local=True)))
        booking = asyncio.create_task(flow.execute_update("book", args=[GLOBEX, "seat"]))
        await eventually(lambda: pending(flow, attempt=2))
        assert host.runs["charge"] == 0
        await host.operator.resume(flow.companion)
        assert await held == await here == "paid by globex"
        await booking
        await host.operator.abort(flow.companion)
        await asyncio.sleep(1)
        assert await flow.execute_update("call", GLOBEX) == "WallbreakRefused"
        details = await host.operator.show(flow.companion)
    assert (details.steps, details.walls, [entry.fate for entry in details.undo]) == (3, (), ["happened"])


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


async def test_a_failed_workflow_is_not_wedged_when_its_id_is_used_again(host, charge, uid):
    async with host.worker(charge):
        with pytest.raises(WorkflowFailureError):
            await host.run(One, ACME, id=uid("order 7/é:"))
        host.runs["mended"] = 1
        assert await host.run(One, ACME, id=uid("order 7/é:")) == "paid by acme"


async def test_the_effects_of_a_workflow_that_fails_go_to_a_person_or_by_policy_are_undone(host, charge):
    cancelled = []

    async def fails(policy):
        queue = f"{host.queue}-{policy}"
        async with host.worker(
            charge, task_queue=queue, plugins=[host.plugin(serve=False, policy={ON_FAILURE: policy})]
        ):
            flow = await host.start(Remote, task_queue=queue)
            for item in ("flight", "hotel"):
                await flow.execute_update("book", args=[GLOBEX, f"{policy} {item}"])
            await flow.terminate()
        await shown(host.operator, flow.companion, lambda it: it.state == "failed")
        return flow.companion

    async with host.worker(plugins=[host.plugin(inverses={"cancel": lambda note, booking: cancelled.append(note)})]):
        asked, _, _ = await asyncio.gather(fails("ask"), fails("rollback"), fails("keep"))
        await eventually(lambda: len(cancelled) == 2)
        (notice,) = await eventually(host.operator.store.inbox)
    assert cancelled == ["rollback hotel", "rollback flight"]
    assert all(part in notice.text for part in ("terminated", "ask hotel", f"wallbreak rollback {asked}"))


async def test_a_workflow_rolls_back_and_goes_on_and_can_announce_a_break(host, charge):
    cancelled = []
    async with host.worker(
        charge, plugins=[host.plugin(inverses={"cancel": lambda note, **_: cancelled.append(note)})]
    ):
        flow = await host.start(Remote)
        for item in ("flight", "hotel"):
            await flow.execute_update("book", args=[GLOBEX, item])
        assert (len(await flow.execute_update("rollback")), cancelled) == (2, ["hotel", "flight"])
        await flow.execute_update("book", args=[GLOBEX, "train"])
        break_id = await flow.execute_update("announce", "permanent")
        assert (await flow.execute_update("wait", None))["state"] == "failed"
        assert (await host.operator.find_break(break_id)).signal.reason == "the supplier is closed"
    assert cancelled[2:] == ["train"]


async def test_a_verb_that_temporal_runs_twice_takes_effect_once(host, charge, monkeypatch):
    def twice(job, function):
        async def run(given):
            first = await function(given)
            assert job.name == verbs.AWAIT.job.name or (await function(given)).model_dump(exclude={"timestamp"}) == (
                first.model_dump(exclude={"timestamp"})
            )
            return first

        return serve(job, run)

    monkeypatch.setattr("wallbreak.embedded.verbs.serve", twice)
    async with host.worker(charge):
        flow = await host.start(Remote)
        await flow.execute_update("note", args=["only once", "note"])
        await flow.execute_update("book", args=[GLOBEX, "seat"])
        assert await flow.execute_update("call", ACME) == "WallHit"
        for _ in range(2):
            assert not (await flow.execute_update("finish", args=["All done.", {}]))[0]
        assert not (await flow.execute_update("stuck", TABLE | {"next_attempt": "try again"}))[0]
        details = await host.operator.show(flow.companion)
    assert [entry.kind for entry in details.journal if entry.kind in ("note", "rejected")] == ["note", "rejected"]
    assert (len(details.undo), details.walls[0].rejections, details.questions) == (1, 1, ())


async def test_an_operator_who_gives_the_workflows_own_id_is_told_its_companions(host, charge):
    async with host.worker(charge):
        flow = await host.start(Remote)
        await flow.execute_update("note", args=["starting", "note"])
        await eventually(lambda: host.operator.store.assignment(flow.companion))
        for command in (host.operator.pause, host.operator.show):
            with pytest.raises(UnknownId, match=f"Did you mean {flow.companion} "):
                await command(flow.id)
