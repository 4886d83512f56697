"""A worker that takes a run over in order to serve an Update."""

import pytest
from temporalio import workflow
from temporalio.client import Client

from tests.support.waiting import eventually
from wallbreak.worker import workers
from wallbreak.workflows import pulse


@workflow.defn(sandboxed=False)
class Clock(pulse.Pulsed):
    def __init__(self):
        self.times = []

    @workflow.run
    async def run(self):
        await workflow.wait_condition(lambda: False)

    @workflow.signal
    def note(self, beating):
        self.times.append(workflow.time())
        if beating:
            pulse.beat()

    @workflow.update
    def read(self):
        return self.times

    @workflow.query
    def peek(self):
        return self.times


@pytest.mark.parametrize("beating", [True, False], ids=["with a pulse", "the SDK's fault, without one"])
async def test_it_sees_the_same_past_as_the_first_worker(address, uid, beating):
    client, queue = await Client.connect(address), uid("queue")

    async def tasks_done(count):
        events = (await clock.fetch_history()).events
        return sum(event.HasField("workflow_task_completed_event_attributes") for event in events) >= count

    async with workers.worker(client, queue, [], workflows=[Clock]):
        clock = await client.start_workflow(Clock.run, id=uid(), task_queue=queue)
        for done in (1, 2):
            await eventually(lambda done=done: tasks_done(done))
            await clock.signal(Clock.note, beating)
        await eventually(lambda: tasks_done(3))
        first = await clock.query(Clock.peek)
    async with workers.worker(client, queue, [], workflows=[Clock]):
        assert (await clock.execute_update(Clock.read) == first) is beating
