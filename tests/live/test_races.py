"""Races that need a slow or crashing process to show. `tests.chaos` provokes them."""

import asyncio
import time

from temporalio.client import Client
from temporalio.worker import Replayer

from tests.support.waiting import eventually
from wallbreak.edge.break_calls import Breaks
from wallbreak.edge.channel import PATIENCE
from wallbreak.protocol import machine
from wallbreak.protocol.assignment import Start
from wallbreak.protocol.breaks import BreakSignal
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.gate import Peek
from wallbreak.protocol.messages import Batch, Envelope, Write
from wallbreak.protocol.questions import Answer
from wallbreak.worker import workers
from wallbreak.workflows import wire

GOAL = "Ship the release"


async def test_a_revived_assignment_stays_open_until_no_other_edge_can_still_bring_back_its_old_state(live):
    scale = 0.2
    async with live.assignment(GOAL, policy={"time_scale": scale}) as job:
        handle = live.client.get_workflow_handle(wire.workflow_id(job.id))
        assert await job.finish("Shipped.")
        await handle.result()
        await job.note("a postscript")
    await eventually(lambda: live.operator.store.journal(job.id))
    await handle.result()
    run = await handle.describe()
    assert (run.close_time - run.start_time).total_seconds() > PATIENCE * scale


async def test_what_an_assignment_depends_on_knows_of_it_by_the_time_that_it_has_opened(live):
    async with live.assignment(GOAL) as build, live.assignment(GOAL, depends_on=[build.id]) as publish:
        assert (await live.operator.state(build.id)).dependents == [publish.id]


def note(sender):
    return wire.pack(Batch(sender=sender, envelopes=[Envelope(number=1, message=Write(verb="note", text=sender))]))


async def test_a_query_that_is_overtaken_by_a_signal_leaves_a_history_that_replays(address, uid):
    client, queue = await Client.connect(address), uid("queue")
    handles = []
    async with workers.worker(client, queue, [], workflows=workers.WORKFLOWS):
        for number in range(6):  # Temporal is free to hand out the query after the task, which does no harm.
            brief = Brief(id=uid(f"job{number}"), goal=GOAL)
            state = machine.create(brief, time.time())
            state.take_records()
            start = wire.pack(Start(brief=brief, state=state))
            handles.append(await client.start_workflow(wire.ASSIGNMENT, start, id=brief.id, task_queue=queue))
            await handles[-1].execute_update(wire.SEND, wire.pack(Batch(sender="edge", envelopes=[])))

    calls = [asyncio.create_task(handle.query(wire.LOOK, wire.pack(Peek()))) for handle in handles]
    await asyncio.sleep(0.5)
    for handle in handles:
        await handle.signal(wire.NEWS, note("signal"))
        calls.append(asyncio.create_task(handle.execute_update(wire.SEND, note("update"))))
    await asyncio.sleep(0.5)
    async with workers.worker(client, queue, [], workflows=workers.WORKFLOWS):
        await asyncio.gather(*calls)

    for handle in handles:
        await Replayer(workflows=workers.WORKFLOWS).replay_workflow(await handle.fetch_history())
        await handle.terminate()


async def test_whoever_joins_a_break_that_is_over_but_has_not_closed_is_released(live, uid):
    signal = BreakSignal(break_id=uid("b"), severity="transient", reason="the registry is down", recoverable=True)
    # No worker polls this partner's task queue, so its release keeps the BREAK's workflow open.
    slow = Brief(id=uid("slow"), goal=GOAL)
    start = wire.pack(Start(brief=slow, state=machine.create(slow, time.time())))
    await live.client.start_workflow(wire.ASSIGNMENT, start, id=wire.workflow_id(slow.id), task_queue=uid("idle"))
    async with live.assignment(GOAL, partners=[slow.id]) as first, live.assignment(GOAL) as late:
        await live.operator.announce(first.id, signal)
        breaks = Breaks(live.operator.connection)

        async def reached():
            return slow.id in (await breaks.find(signal.break_id)).members

        await eventually(reached)
        assert await breaks.decide(signal.break_id, Answer(decision="resume", by="ada"))
        await live.operator.announce(late.id, signal)
        assert await late.state() == "paused"
        async with workers.worker(live.client, uid("idle"), [], workflows=workers.WORKFLOWS):
            assert await late.wait(120) == "running"
