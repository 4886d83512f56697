"""Parts of the work that are offered, taken, declined, done and given back."""

from tests.upgrades.stage import Puppet, finding, scenario
from wallbreak.protocol import messages as m
from wallbreak.protocol.findings import Trigger
from wallbreak.protocol.machine import SENDERS
from wallbreak.protocol.rules.coordination import MAX_PARTS


async def _offer(stage, job, id):
    part = Puppet(stage, stage.brief(id, delegator=job.id))
    await job.say(m.Delegate(brief=part.brief)).sync()
    return part


def _custody(job, part, custody):
    return job.until(lambda state: state.parts[part.id].custody == custody)


@scenario
async def parts_get_done(stage):
    job = await stage.start("lead")
    first, second = await _offer(stage, job, "lead.1"), await _offer(stage, job, "lead.2")
    await first.say(m.Take(accept=True), m.Take(accept=True)).sync()
    await _custody(job, first, "accepted")
    await job.finish(findings=(finding(Trigger.TASK_TOO_LARGE, "the rest is left"),)).reaches("handed_off")
    await first.finish().sync()
    await _custody(job, first, "done")
    await job.say(m.Delegated(part=first.id, custody="returned")).sync()
    await second.say(m.Launch(queue="gone", brief=second.brief.but(driven=True))).sync()
    await second.say(m.Reviewed(round=1, finish=m.Finish())).sync()
    await job.reaches("done")


@scenario
async def parts_come_back(stage):
    job = await stage.start("chief")
    first, second, third = [await _offer(stage, job, f"chief.{number}") for number in (1, 2, 3)]
    await first.say(m.Take(accept=False, reason="not my lane")).sync()
    await _custody(job, first, "returned")
    await job.finish().sync()
    await second.command("eject").sync()
    await _custody(job, second, "returned")
    await job.finish().command("abort").say(m.Delegate(brief=first.brief)).sync()
    await third.say(m.Take(accept=True)).finish().sync()
    await _custody(job, third, "done")


@scenario
async def too_many_parts(stage):
    parts = [[f"crowded.{number}", {"goal": "a part"}] for number in range(MAX_PARTS)]
    senders = [[str(number), 1] for number in range(2 * SENDERS)]
    await _offer(stage, await stage.hand_in(stage.brief("crowded"), parts=parts, senders=senders), "crowded.more")
