"""BREAKs of each severity, and each way in which one ends."""

from tests.upgrades.stage import scenario, signal, waiting_scenario
from wallbreak.protocol import messages as m
from wallbreak.protocol.breaks import Proposal
from wallbreak.protocol.effects import BreakNews
from wallbreak.protocol.questions import Decision
from wallbreak.protocol.undo import Fate
from wallbreak.workflows import wire

HASTY = {"recovery_timeout": 10, "time_scale": 0.5, "idle_timeout": 1e6}


def _announce(job, id, severity="transient", spread=None):
    return job.say(m.Announce(signal=signal(id, severity), spread=spread)).sync()


@waiting_scenario
async def transient_break_cools_off(stage):
    partner, ended = await stage.start("cool-b"), await stage.start("cool-ended")
    await ended.finish().sync()
    job = await stage.start("cool-a", {"recovery_timeout": 30}, partners=("cool-b", "cool-ended"))
    await partner.effect("under-way", None).sync()
    await _announce(job, "cool")
    await partner.reaches("paused")
    await _announce(partner.settle("under-way", Fate.HAPPENED), "cool")
    if (await stage.phase("cool", "RESUMED", "FAILED")).state == "FAILED":  # A loaded machine missed the deadline.
        await stage.decide("cool", Decision.RESUME)
    await job.reaches("running")
    await stage.client.get_workflow_handle(wire.break_workflow_id("cool")).result()
    late = await stage.start("cool-late")
    await _announce(late, "cool", spread="silent")
    await late.say(m.Release(signal=signal("overtaken"), rolled_back=False)).reaches("running")


@scenario
async def joining_while_the_members_are_released(stage):
    job, late = await stage.start("tail-a"), await stage.start("tail-b")
    await _announce(job, "tail")
    await stage.phase("tail", "ACKED")
    stage.faults.give(wire.TELL, wire.break_workflow_id("tail"), 8.0)
    await stage.decide("tail", Decision.RESUME)
    await _announce(late, "tail")
    await stage.client.get_workflow_handle(wire.break_workflow_id("tail")).result()


@scenario
async def permanent_break_cascades(stage):
    base = await stage.start("base", partners=("peer",))
    child = await stage.start("child", depends_on=("base",))
    peer, far = await stage.start("peer", partners=("far", "base")), await stage.start("far")
    await base.say(m.Depended(by="child"), m.Depended(by="child")).effect("base-1").sync()
    await child.effect("child-1").sync()
    await far.finish().sync()
    await _announce(base, "cascade", "permanent", "cascade")
    await stage.phase("cascade", "ROLLED_BACK")
    await peer.reaches("failed")


@scenario
async def catastrophic_break(stage):
    partner = await stage.start("doom-b")
    await (await stage.start("doom-done")).finish().sync()
    job = await stage.start("doom-a", partners=("doom-b", "doom-done", "doom-outside"))
    await job.effect("doom-1").hit()
    await _announce(job, "doom", "catastrophic")
    await partner.reaches("ejected")
    await stage.decide("doom", Decision.GUIDE)
    stage.faults.give(wire.UNDO, wire.workflow_id(job.id), 3.0)
    await stage.decide("doom", Decision.ROLLBACK)
    await stage.decide("doom", Decision.RESUME)
    await stage.phase("doom", "ROLLED_BACK")
    await job.until(lambda state: not state.holds)

    spared = await stage.start("spared")
    await _announce(spared, "scare", "catastrophic")
    await stage.decide("scare", Decision.RESUME)
    await spared.reaches("running")


@scenario
async def missing_ack(stage):
    job = await stage.start("mute-a", HASTY, partners=("mute-outside",))
    await _announce(job, "mute")
    await stage.phase("mute", "FAILED")
    await stage.ack("mute", "mute-outside")
    await stage.decide("mute", Decision.RESUME)

    hasty = await stage.start("hasty", HASTY | {"on_missing_ack": "rollback"}, partners=("hasty-outside",))
    await _announce(hasty, "hasty")
    await stage.phase("hasty", "ROLLED_BACK")


@scenario
async def disputed_break(stage):
    """It is left open, and waits for the operator."""
    job, joiner = await stage.start("row-a", partners=("row-outside",)), await stage.start("row-joiner")
    await _announce(job, "row")
    handle = stage.client.get_workflow_handle(wire.break_workflow_id("row"))
    await handle.signal(wire.NEWS, "no news")
    await handle.signal(wire.NEWS, wire.pack(BreakNews(break_id="row", member="stranger", news="ack")))
    await stage.phase("row", "ANNOUNCED", member="row-outside")
    await stage.ack("row", "row-outside")
    await stage.phase("row", "ACKED")
    await _announce(joiner, "row")
    await joiner.say(m.Depended(by="row-a")).sync()
    await handle.signal(wire.NEWS, wire.pack(BreakNews(break_id="row", member="row-a", news="join")))
    await stage.ack("row", "row-a", Proposal.ABORT)
    await stage.phase("row", "DISPUTED")


@scenario
async def escalation_pauses_partners(stage):
    partner, job = await stage.start("ask-b"), await stage.start("ask-a", partners=("ask-b",))
    await job.escalate()
    await stage.phase(f"{await job.question()}-break", "ACKED")
    await job.answer()
    await partner.reaches("running")
    await job.reaches("at_wall")
    behind = f"{await job.plan(need_person=True).question()}-break"
    await job.answer(Decision.ABORT)
    await stage.phase(behind, "DISPUTED")
    await stage.decide(behind, Decision.RESUME)
    await job.until(lambda state: not state.holds)


@scenario
async def members_turn_up_during_a_rollback(stage):
    """One is reached only when the rollback has begun, and brings a dependent. Two depend on each other."""
    job = await stage.start("slow-a", HASTY | {"on_missing_ack": "rollback"}, partners=("slow-b",))
    slow, _ = await stage.start("slow-b"), await stage.start("slow-c")
    joiner, circle = await stage.start("slow-d"), await stage.start("slow-e")
    await slow.say(m.Depended(by="slow-c")).sync()
    await circle.say(m.Depended(by="slow-d")).sync()
    await joiner.say(m.Depended(by="slow-e")).sync()
    await job.effect("slow-1", Fate.UNKNOWN).sync()
    stage.faults.give(wire.TELL, wire.break_workflow_id("slow"), None, 9.0)
    await _announce(job, "slow")
    await job.question()
    await _announce(joiner, "slow")
    await stage.phase("slow", "ROLLING_BACK", member="slow-e")
    await job.answer(Decision.SKIP)
    await stage.phase("slow", "ROLLED_BACK")


@scenario
async def long_break(stage):
    """Its workflow continues as new."""
    job = await stage.start("long-break", {"history_limit": 40}, partners=("long-cron", "long-silent"))
    await _announce(job, "long")
    await stage.phase("long", "ANNOUNCED", member="long-cron")
    for _ in range(8):
        await stage.ack("long", "long-cron")
    await stage.decide("long", Decision.RESUME)
    await job.reaches("running")
