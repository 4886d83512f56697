"""What happens around the rules: continue-as-new, faults, workflows that are ended from outside, notifications."""

import asyncio

from tests.upgrades.stage import Puppet, eventually, scenario, signal, waiting_scenario
from wallbreak.protocol import messages as m
from wallbreak.protocol.digest import Kind
from wallbreak.protocol.notifications import Delivered
from wallbreak.protocol.spans import Emitted
from wallbreak.protocol.undo import Fate
from wallbreak.workflows import wire

CARRIED = "carried"


async def _run_id(handle):
    return (await handle.describe()).run_id


async def _is_idle(handle):
    return not (await handle.describe()).raw_description.HasField("pending_workflow_task")


async def _until_it_continues(stage, job):
    before = await _run_id(stage.handle(job.id))
    while await _run_id(stage.handle(job.id)) == before:
        await job.say(m.Open()).sync()


@scenario
async def continue_as_new(stage):
    """Hands on a question, walls, a full window, an undo log, a part, a BREAK that is over, and mail."""
    job = await stage.start(CARRIED, {"history_limit": 60})
    for number in range(52):
        job.step(call="cat log", kind=Kind.READ, pin="log" if number < 2 else "")
    job.effect("first").effect("second").effect("missing", Fate.UNKNOWN)
    job.say(m.Write(verb="checkpoint", text="the schema is in", next_action="add the index"))
    await job.say(m.Delegate(brief=stage.brief(f"{CARRIED}.1", delegator=CARRIED))).sync()
    await job.say(m.Halt(signal=signal("passed")), m.Release(signal=signal("passed"), rolled_back=False)).sync()
    await (await job.subagent("helper").hit()).plan().sync()
    await job.escalate()
    await job.until(lambda state: all(wall.lessons is not None for wall in state.walls))
    await _until_it_continues(stage, job)


@scenario
async def without_the_search_attribute(stage):
    stage.faults.give(wire.SAVE, wire.workflow_id("unlabelled"), *[wire.Written()] * 10)
    job = await stage.start("unlabelled", {"history_limit": 20})
    await _until_it_continues(stage, job)


@scenario
async def observed_walls(stage):
    for id, outcome in {"watched-down": "the collector is down", "watched-full": Emitted(unsent=True)}.items():
        stage.faults.give(wire.TRACE, wire.workflow_id(id), outcome)
        job = await stage.start(id, {"mode": "observe"})
        await (await job.hit()).step("passed").sync()
        await stage.handle(id).signal(wire.FLUSH)
        await job.until(lambda state: not (state.unsaved.any or state.unsaved.writing.summaries))


@scenario
async def store_and_collector_fail(stage):
    id = wire.workflow_id("unlucky")
    stage.faults.give(wire.LOOK_BACK, id, "the store is down")
    stage.faults.give(wire.SAVE, id, "the store is down")
    stage.faults.give(wire.RECALL, id, "the store is down")
    stage.faults.give(wire.TRACE, f"{id}:w1", Emitted(wanted=True, unsent=True))
    stage.faults.give(wire.TRACE, f"{id}:w2", "the collector is down")
    stage.faults.give(wire.TELL, id, "no such assignment")
    job = await stage.start("unlucky", depends_on=("never",))
    await job.hit()
    await job.plan().until(lambda state: state.walls[0].lessons is not None)
    await job.step("passed").hit()
    await job.finish(passed=True).sync()


@scenario
async def comes_back_from_the_store(stage):
    job = await stage.start("forgotten")
    await job.effect("old").finish(asks=True).sync()
    await stage.closed(job.id)
    await stage.hand_in(job.brief)
    await job.until(lambda state: state.undo)
    await stage.client.start_workflow(
        wire.ASSIGNMENT, {"brief": "none"}, id=wire.workflow_id("malformed"), task_queue=stage.settings.task_queue
    )
    await stage.closed("malformed")


@scenario
async def ended_from_outside(stage):
    job = await stage.start("cancelled")
    await stage.handle(job.id).signal(wire.NEWS, "no news")
    await job.hit()
    await job.until(lambda state: state.walls[0].lessons is not None)
    await stage.handle(job.gate.wall.id).signal(wire.NEWS, wire.pack(job.gate.wall))
    await eventually(lambda: _is_idle(stage.handle(job.gate.wall.id)))
    await stage.handle(job.gate.wall.id).terminate()
    await job.plan().sync()
    await stage.handle(job.id).cancel()
    await stage.closed(job.id)


@waiting_scenario
async def orphaned_walls(stage):
    job = await stage.start("terminated", {"escalation_timeout": 3})
    await job.hit()
    asking = await job.subagent("asking").escalate()
    await job.until(lambda state: all(wall.lessons is not None for wall in state.walls))
    await stage.handle(job.id).terminate()
    for wall in (job.gate.wall, asking.gate.wall):
        await stage.closed(wall.id)


@waiting_scenario
async def notifications(stage):
    """The lane has a route. Its first deliveries fail, and then its history grows until it continues as new."""
    problem = Delivered(problem="the service answered 503")
    stage.faults.give(wire.DELIVER, "wallbreak-notify:", "it hung", problem, None, Delivered(moot=True))
    job = await Puppet(stage, stage.brief("notifying", lane="ops")).escalate()
    await job.until(lambda _: stage.receiver.taken)
    await job.say(m.Write(verb="signal", text="the disk is filling")).sync()
    handle = stage.client.get_workflow_handle(f"wallbreak-notify:{stage.settings.task_queue}:ops:1")
    before = await _run_id(handle)
    bulk = {"questions": [], "window": stage.settings.digest_window, "padding": " " * 500_000}
    for _ in range(9):  # From 4 MiB on, Temporal suggests a new run.
        await handle.signal(wire.NEWS, bulk)
    while await _run_id(handle) == before:
        await handle.signal(wire.NEWS, bulk | {"padding": ""})
        await asyncio.sleep(1)
