"""The workarounds for the Temporal SDK."""

import asyncio
import os
from contextlib import ExitStack, closing, suppress
from datetime import timedelta

import pytest
from temporalio import bridge, workflow
from temporalio.client import Client

from tests.chaos.network import Network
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


ON_UPDATE = []


@workflow.defn(sandboxed=False)
class Door(sdk.Pulsed):
    @workflow.run
    async def run(self):
        sdk.pulse()
        await workflow.wait_condition(lambda: False)

    @workflow.update
    def knock(self):
        while ON_UPDATE:
            ON_UPDATE.pop()()

    @workflow.query
    def peek(self):
        return True


async def ask_during_an_update(address, id, jobs):
    """One worker loads a run for a query while another serves an Update, and then gets the next. Returns the events."""
    client, port = await Client.connect(address), int(address.split(":")[1])
    options = {"task_queue": id, "workflows": [Door], "sticky_queue_schedule_to_start_timeout": timedelta(seconds=1)}
    with closing(Network()) as first, closing(Network()) as second, ExitStack() as first_cut, ExitStack() as second_cut:
        one, other = [await Client.connect(f"127.0.0.1:{network.relay(port)}") for network in (first, second)]
        async with sdk.build_worker(one, max_concurrent_workflow_task_polls=2, **options) as asked:
            door = await client.start_workflow(Door.run, id=id, task_queue=id)
            await door.query(Door.peek)
            asked._bridge_worker.request_workflow_eviction(door.result_run_id)
            await asyncio.sleep(0.5)
            first_cut.enter_context(first.cut(os.getpid()))
            # These take up its two polls, so that the Update goes to the other worker.
            await client.start_workflow(Door.run, id=f"{id}-decoy", task_queue=id)
            with suppress(TimeoutError):
                await asyncio.wait_for(door.query(Door.peek), 0.5)
            async with sdk.build_worker(other, **options):
                ON_UPDATE.append(lambda: second_cut.enter_context(second.cut(os.getpid())))
                knock = asyncio.create_task(door.execute_update(Door.knock))
                await eventually(lambda: not ON_UPDATE)
                jobs.clear()
                first_cut.close()
                await asyncio.sleep(1.5)
                second_cut.close()
                await knock
            await door.execute_update(Door.knock)
    return (await door.fetch_history()).events


@pytest.mark.parametrize("evicting", [True, False], ids=["with the workaround", "the SDK's fault, without it"])
async def test_a_query_that_sees_another_workers_update_in_progress_spoils_no_task(address, uid, evicting, monkeypatch):
    jobs, real = [], sdk._evicting

    def watching(activate, evict):
        watched = real(activate, evict) if evicting else activate

        def noting(activation):
            jobs.extend((job.WhichOneof("variant"), activation.history_length) for job in activation.jobs)
            return watched(activation)

        return noting

    monkeypatch.setattr(sdk, "_evicting", watching)
    for number in range(8):  # On a busy machine, the query can miss its moment.
        events = await ask_during_an_update(address, uid(f"door{number}"), jobs)
        accepted = next(it for it in events if it.HasField("workflow_execution_update_accepted_event_attributes"))
        failed = any("No command scheduled" in str(event) for event in events)
        if failed or (evicting and ("query_workflow", accepted.event_id - 2) in jobs):
            break
    else:
        pytest.fail("No query saw the Update in progress, or the SDK no longer has the fault.")
    assert failed is not evicting
