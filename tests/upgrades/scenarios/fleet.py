"""Budgets, the reviewer's opinions, and changes of policy that reach work under way."""

from tests.upgrades.stage import scenario
from wallbreak.protocol import messages as m
from wallbreak.protocol.opinions import Opinion
from wallbreak.protocol.questions import Decision
from wallbreak.protocol.spend import Spend


def _use(job, tokens, **source):
    return job.say(m.Spent(spend=Spend(tokens=tokens, priced=tokens / 1000), **source), m.Proceed())


@scenario
async def spent_budgets(stage):
    job = await stage.start("spender", {"budget": {"tokens": 100, "depth": 1}})
    _use(job, 85, source="call-1").step()
    await _use(_use(job, 85, source="call-1"), 20).answer(Decision.RESUME)
    await job.say(m.Proceed(depth=2)).answer(Decision.RESUME)
    await _use(job.step(), 200).question()
    await stage.operator.change_policy({"budget": {"tokens": 250}}, assignment="spender")
    await job.reaches("running")
    await _use(job.step(), 900).answer(Decision.ABORT)
    await job.reaches("failed")

    watched = await stage.start("spender-watched", {"mode": "observe", "budget": {"cost": 0.1}})
    await _use(watched.say(m.Spent(spend=Spend(tokens=5, unpriced=5))), 200).finish().reaches("done")


@scenario
async def opinions(stage):
    job = await stage.start("reviewed")
    await job.say(m.Opined(opinion=Opinion(job="stop", void="it took too long"))).hit()
    said = Opinion(job="plan", verdict="fine", quote="use port 8080", why="It is new.", spent=Spend(tokens=900))
    await job.say(m.Opined(opinion=said)).plan().step("passed").finish().reaches("done")


@scenario
async def changes_of_mode(stage):
    async def change(**settings):
        return (await stage.operator.change_policy(settings, assignment="switched")).change.id

    job = await stage.start("switched", {"mode": "observe"})
    await job.hit()
    await change(mode="enforce")
    await (await job.say(m.Open()).sync()).escalate()
    backing_out = await change(mode="observe")
    await job.answer()
    await job.until(lambda state: state.policy.mode == "observe")
    await job.finish().reaches("done")
    await stage.closed("switched")
    await stage.operator.take_back(backing_out)
    await job.until(lambda state: state.policy.mode == "enforce")

    for name in ("drawn-a", "drawn-b"):
        await (await stage.start(name, {"enforce_share": 0.5})).finish().sync()
