"""Driven assignments. The puppet plays the launcher, whose queue nobody serves, or the agent is an activity."""

import asyncio

from temporalio import activity
from temporalio.worker import Worker

from tests.upgrades.stage import NOTICE, SILENCING, finding, scenario, signal, waiting_scenario
from wallbreak.protocol import messages as m
from wallbreak.protocol.brief import Activity
from wallbreak.protocol.questions import Decision
from wallbreak.protocol.rounds import Output
from wallbreak.protocol.undo import Undo

SAID = Output(name="agent", text="I changed the port.", exit_code=0)
RED, GREEN = Output(name="probe", text="refused", exit_code=1), Output(name="probe", text="", exit_code=0)


async def _launch(stage, id, policy=None, done=("probe",)):
    job = await stage.start(id, policy, driven=True, done=done)
    return job.say(m.Launch(queue="gone", brief=job.brief))


async def _round(job):
    return (await job.until(lambda state: state.drive.active)).drive.round


async def _attempt(job, check=RED, *, findings=(), said=SAID, begins=True, **facts):
    number = await _round(job)
    digest = job.digest(failed=check is RED)
    report = m.Report(digest=digest, findings=tuple(each.but(steps=(digest.id,)) for each in findings))
    job.say(*[m.Begin(round=number, tree="tree")] * bool(begins and said))
    await job.say(m.Reviewed(round=number, said=said, checks=(check,), reports=(report,), **facts)).sync()


@scenario
async def attempts_at_a_wall(stage):
    job = await _launch(stage, "driven")
    job.say(m.Launch(queue="gone", brief=job.brief), m.Launch(queue="other", brief=job.brief.but(done=("other",))))
    job.say(m.Begin(round=99), m.Reviewed(round=99), m.RoundLost(round=99, why="it was halted"))
    await _attempt(job, said=None, findings=(NOTICE,))
    await _attempt(job, findings=(finding(),))
    await _attempt(job, unanswered=True)
    await _round(job)
    job.plan(objection="the block is not JSON").plan(prior="AGENTS.md", quote="Use 8080.", takes_default=True)
    await _attempt(job, uncited=True)
    await _attempt(job, GREEN, silencing=(SILENCING,))
    await _attempt(job.plan(need_person=True), GREEN, silencing=(SILENCING,))
    await job.answer(Decision.ALLOW_CALL)
    await _attempt(job, GREEN, said=None)
    await job.reaches("done")


@scenario
async def attempts_are_halted(stage):
    job = await _launch(stage, "frozen", done=())
    job.say(m.Begin(round=await _round(job), tree="tree", undo=Undo(inverse="cancel", args={"order": "found"})))
    await job.say(m.Announce(signal=signal("freeze")), m.Frozen(holds=("break:freeze",))).sync()
    await stage.phase("freeze", "ACKED")
    await _attempt(job, begins=False)
    await stage.decide("freeze", Decision.RESUME)
    await _attempt(job, finish=m.Finish(passed=False))
    job.say(m.Begin(round=await _round(job)), m.Launch(queue="second", brief=job.brief))
    await _round(job)
    await job.say(m.RollBack(by="operator")).until(lambda state: state.last_rollback)
    await job.say(*(m.Launch(queue=queue, brief=job.brief, leaving=True) for queue in ("gone", "second"))).sync()


@scenario
async def budgets(stage):
    job = await _launch(stage, "spent", {"max_attempts": 1})
    await _attempt(job, said=None)
    await _attempt(job)
    await job.answer()
    for _ in range(3):
        await job.say(m.RoundLost(round=await _round(job), why="the agent crashed")).sync()
    await job.reaches("handed_off")

    timed = await _launch(stage, "timed", {"max_time": 0.001, "mode": "advise"}, done=())
    await _attempt(timed, silencing=(SILENCING,))
    await timed.reaches("failed")

    asking = await _launch(stage, "asking", {"max_attempts": 1, "on_wall": "ask"}, done=())
    await asking.say(m.Begin(round=await _round(asking))).hit()
    await asking.answer(Decision.FALSE_ALARM)
    await _attempt(asking)
    await asking.answer(Decision.ABORT)

    resumed = await _launch(stage, "resumed")
    await _attempt(resumed, said=None)
    await _round(resumed)
    await _attempt(resumed.say(m.Launch(queue="second", brief=resumed.brief)), said=None)
    await resumed.command("abort").sync()


@waiting_scenario
async def launcher_is_gone(stage):
    job = await _launch(stage, "forsaken")
    await job.until(lambda state: not state.drive.launcher)


@scenario
async def activities_as_agent_and_checks(stage):
    attempts = []

    @activity.defn
    async def agent(prompt: str) -> str:
        attempts.append(prompt)
        while len(attempts) == 1:
            activity.heartbeat()
            await asyncio.sleep(0.2)
        if len(attempts) == 2:
            raise RuntimeError("the model is overloaded")
        return "The service is up."

    @activity.defn
    async def probe() -> bool:
        return len(attempts) > 2

    queue = "agents"
    terms = {
        "agent": Activity(name="agent", task_queue=queue, heartbeat_timeout=10),
        "done": (Activity(name="probe", task_queue=queue),),
    }
    async with Worker(stage.client, task_queue=queue, activities=[agent, probe]):
        job = await stage.start("by-activity", **terms)
        await job.until(lambda _: attempts)
        await job.command("pause").until(lambda state: not state.drive.active)
        await job.command("resume").reaches("done")
