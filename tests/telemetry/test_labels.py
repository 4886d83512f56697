"""Finding assignments by state in Temporal."""

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest, RemoveSearchAttributesRequest
from temporalio.client import Client

from tests.support.agents import break_through, do, escalate, hit_wall
from tests.support.waiting import eventually
from wallbreak import Decision, testing
from wallbreak.protocol import labels
from wallbreak.testing.threaded import _new_namespace
from wallbreak.workflows import wire

GOAL = "Make the billing tests pass"


async def found_as(client, job, state):
    async def found():
        query = f"WallbreakState = '{state}' AND ExecutionStatus != 'ContinuedAsNew'"
        return wire.workflow_id(job.id) in [run.id async for run in client.list_workflows(query)]

    await eventually(found)


async def test_an_assignment_is_found_by_its_state_and_healthy_steps_set_nothing(live):
    async with live.assignment(GOAL) as job:
        await found_as(live.client, job, "running")
        for number in range(120):
            await do(job, ("Read", {"file_path": f"part{number}.py"}), f"part = {number}")
        await escalate(job)
        await found_as(live.client, job, "waiting")
        await live.operator.answer(job.id, decision=Decision.ABORT)
        await found_as(live.client, job, "failed")
    events = (await live.client.get_workflow_handle(wire.workflow_id(job.id)).fetch_history()).events
    upserts = [event for event in events if event.HasField("upsert_workflow_search_attributes_event_attributes")]
    assert len(upserts) <= len(["running", "at_wall", "waiting", "failed"])


async def test_a_namespace_that_lacks_gains_and_loses_the_attribute_wedges_nothing(address, tmp_path):
    namespace = await _new_namespace(address)
    operators = (await Client.connect(address)).operator_service
    async with (
        testing.harness(address, tmp_path / "home", namespace=namespace) as live,
        live.assignment(GOAL, policy={"history_limit": 20}) as job,
    ):
        await hit_wall(job)
        await break_through(job)
        keyword = {labels.STATE: IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD}
        await operators.add_search_attributes(
            AddSearchAttributesRequest(namespace=namespace, search_attributes=keyword)
        )
        await live.operator.pause(job.id)
        await found_as(live.client, job, "paused")
        handle = live.client.get_workflow_handle(wire.workflow_id(job.id))
        labelled = (await handle.describe()).run_id
        while (await handle.describe()).run_id == labelled:
            await live.operator.pause(job.id)
        await found_as(live.client, job, "paused")
        removal = RemoveSearchAttributesRequest(namespace=namespace, search_attributes=[labels.STATE])
        await operators.remove_search_attributes(removal)
        for _ in range(3):
            await live.operator.resume(job.id)
            await live.operator.pause(job.id)
        await live.operator.abort(job.id)
        assert (await handle.result())["ended_as"] == "failed"
