"""The stop gate, the journal, and falling idle."""

from tests.upgrades.stage import NOTICE, SILENCING, finding, scenario
from wallbreak.protocol import messages as m
from wallbreak.protocol.digest import Kind
from wallbreak.protocol.findings import Trigger
from wallbreak.protocol.questions import Decision
from wallbreak.protocol.records import Verb

HANDOFF = m.Handoff(next_action="add the index in db.py", recipient="search", partial_state="the table exists")
EARLY = finding(Trigger.PARTIAL_STOP, "two todos are open")


@scenario
async def refused_stops(stage):
    job = await stage.start("stops")
    await job.finish(passed=False).sync()
    job.ask().step().step(findings=(NOTICE,)).finish(findings=(EARLY,)).finish(objection="the handoff is vague")
    await job.finish(passed=False).finish().answer()
    await job.finish().hear().finish(findings=(EARLY,)).hit()
    await job.plan().finish().hear().finish().hear().hit(kind=Kind.OTHER)
    await job.plan().step("gain", "other").finish().hear().finish(findings=(SILENCING,), passed=True).sync()
    await job.finish(passed=True).reaches("done")


@scenario
async def leaving(stage):
    job = await stage.start("leaving")
    job.say(*(m.Write(verb=verb, text="the cache is cold", next_action="warm it", to="search") for verb in Verb))
    await job.finish(asks=True, text="Which region?").finish(passed=False, late=True).finish(handoff=HANDOFF).sync()
    await job.finish(handoff=HANDOFF.but(postmortem="the index was forgotten")).reaches("handed_off")


@scenario
async def subagents_stop(stage):
    job = await stage.start("team")
    helper = job.subagent("helper")
    await helper.finish().finish(asks=True).hit()
    await helper.finish(handoff=HANDOFF).escalate()
    await helper.answer(Decision.ALLOW_STOP)
    await helper.finish(passed=False).sync()
    await job.finish().reaches("done")


@scenario
async def idling(stage):
    job = await stage.start("idle", {"idle_timeout": 4})
    await job.finish(passed=False).reaches("handed_off")
    await stage.closed(job.id)
    await job.step().reaches("handed_off")
    await job.say(m.HostClosed(completed=False, reason="Its workflow closed: failed.")).reaches("failed")
    await job.say(m.HostClosed(completed=True, reason="Its workflow closed: completed.")).sync()
