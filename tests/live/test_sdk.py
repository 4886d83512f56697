"""The workarounds for the Temporal SDK."""

import pytest
from temporalio import bridge, workflow
from temporalio.client import Client

from tests.support.waiting import eventually
from wallbreak import sdk


@workflow.defn(sandboxed=False)
class Clock(sdk.Pulsed):
    def __init__(self):
        self.times = []

    @workflow.run
    async def run(self):
        await workflow.wait_condition(lambda: False)

    @workflow.signal
    def note(self, beating):
        self.times.append(workflow.time())
        if beating:
            sdk.pulse()

    @workflow.update
    def read(self):
        return self.times

    @workflow.query
    def peek(self):
        return self.times


@pytest.mark.parametrize("beating", [True, False], ids=["with a pulse", "the SDK's fault, without one"])
async def test_a_worker_that_takes_over_for_an_update_sees_the_same_past(address, uid, beating):
    client, queue = await Client.connect(address), uid("queue")

    async def tasks_done(count):
        events = (await clock.fetch_history()).events
        return sum(event.HasField("workflow_task_completed_event_attributes") for event in events) >= count

    async with sdk.build_worker(client, task_queue=queue, workflows=[Clock]):
        clock = await client.start_workflow(Clock.run, id=uid(), task_queue=queue)
        for done in (1, 2):
            await eventually(lambda done=done: tasks_done(done))
            await clock.signal(Clock.note, beating)
        await eventually(lambda: tasks_done(3))
        first = await clock.query(Clock.peek)
    async with sdk.build_worker(client, task_queue=queue, workflows=[Clock]):
        assert (await clock.execute_update(Clock.read) == first) is beating


@pytest.mark.parametrize("changed", [False, True], ids=["this SDK", "an SDK without the private name"])
async def test_a_worker_says_if_the_sdk_has_changed_and_serves_anyway(address, uid, changed, monkeypatch, caplog):
    if changed:
        monkeypatch.delattr(bridge.worker.Worker, "request_workflow_eviction")
    client, queue = await Client.connect(address), uid("queue")
    async with sdk.build_worker(client, task_queue=queue, workflows=[Clock]):
        clock = await client.start_workflow(Clock.run, id=uid(), task_queue=queue)
        assert await clock.execute_update(Clock.read) == []
    assert ("has no _bridge_worker.request_workflow_eviction" in caplog.text) is changed
    assert ("The Temporal SDK has changed" in caplog.text) is changed
