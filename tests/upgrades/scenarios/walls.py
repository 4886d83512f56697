"""A wall's stages and outcomes, the gate, the modes, and what people can say."""

from tests.upgrades.stage import NOTICE, SILENCING, finding, scenario
from wallbreak.protocol import messages as m
from wallbreak.protocol.digest import Kind
from wallbreak.protocol.findings import Trigger
from wallbreak.protocol.questions import Answer, Decision
from wallbreak.protocol.rules.walls import MAX_OPEN


def _dismiss(job, wall):
    answer = Answer(decision=Decision.FALSE_ALARM, by="operator")
    return job.say(m.Dismiss(wall=wall, answer=answer, digest=job.digest("no loop", Kind.MESSAGE)))


@scenario
async def gate(stage):
    job = await stage.start("gate", {"tracked": ["repeated_error"]})
    twice = m.Report(digest=job.digest())
    job.say(twice, twice, m.Collect()).say(m.Collect(), m.Found(findings=()), late=True)
    job.ask().ask(late=True).step(findings=(NOTICE,)).step(findings=(finding(),), late=True)
    await job.sync(times=2)

    await job.hit()
    job.ask(reads_prior=True).ask("cat log", Kind.READ).ask(turn=1).ask(turn=1)
    job.step(findings=(NOTICE, finding(), finding(Trigger.CYCLE, "A, B, A, B")))
    job.plan(prior="AGENTS.md", quote="Ports start at 8080.", takes_default=True)
    job.ask("probe").ask("edit", Kind.EDIT, uncited=True).ask("edit", Kind.EDIT).step(call="edit", kind=Kind.EDIT)
    job.step(call="cat log", kind=Kind.READ).step(late=True).step("passed")

    await job.ask("skip it", Kind.EDIT, findings=(SILENCING,)).sync()
    job.plan().ask("skip it", Kind.EDIT, findings=(SILENCING,)).ask().ask().ask().ask().plan()
    await job.answer(Decision.ALLOW_CALL)
    await job.ask("other").finish().ask().step(findings=(NOTICE,)).say(m.Found(findings=())).plan().reaches("done")


@scenario
async def retries(stage):
    job = await stage.start("retries", {"retry_steps": 4})
    await job.hit()
    job.plan().plan().step("same_failure").plan().step().step().step().step()
    job.plan().say(m.Found(findings=(SILENCING,))).step()
    await job.answer(Decision.REJECT)
    job.step().step().step().step().plan(need_person=True, question="which port", options=("80", "8080"))
    await job.answer()
    await job.step().step().step().step().hit(Trigger.CYCLE)
    await job.plan().step("gain", "a").step("gain", "b").step("gain", "c").hit()
    await job.plan().step("new_failure").plan(objection="the table is empty").plan(problem="no docs").sync()
    for _ in range(6):
        job.plan(objection="the attempt is not new")
    await job.answer(Decision.FALSE_ALARM)
    await job.hit()
    await _dismiss(_dismiss(job, "unknown"), job.gate.wall.id).say(m.Lessons(wall="unknown", lessons=())).escalate()
    await job.respond(await job.question(), Decision.SKIP).respond("unknown", Decision.GUIDE).answer(Decision.ABORT)
    await job.reaches("failed")


@scenario
async def rulings(stage):
    policy = {"governance_owner": "board", "lane_owners": {"billing": "billing-owner"}}
    job = await stage.start("rulings", policy, lane="billing")
    await job.hit()
    job.plan(concerns=["data_model"]).step().finish(passed=True).hear("no").plan(lane="search")
    await job.answer(Decision.REJECT)
    await job.plan(concerns=["governance"]).answer()
    await job.ask("drop table", concerns=("irreversible",)).answer()
    await job.step("other_route").hit()
    await job.plan(lane="search", structural=True).hear().step("passed").escalate()
    await job.answer(Decision.ALLOW_STOP)
    await job.finish(passed=False).reaches("handed_off")


@scenario
async def approvals(stage):
    job = await stage.start("approvals")
    force = {"concerns": ("irreversible",), "hazards": ("a force push",)}
    await job.ask("skip it", Kind.EDIT, findings=(SILENCING,)).hear("question").hear("yes").ask("skip it").sync()
    job.ask("skip it", Kind.EDIT, findings=(SILENCING,)).say(m.Approved(call=job.digest("skip it")))
    await (await job.escalate()).ask("push -f", **force).answer(Decision.ALLOW_CALL)
    question = await job.ask("push -f", **force).question()
    job.say(m.AskBack(question=question, text="Why?", by="operator")).ask("git log", Kind.READ).hear("yes")
    await job.ask("push -f", **force).hit()
    job.plan(tier="R3").hear("reluctant").plan(next_attempt="rebase").hear("yes").plan(next_attempt="rebase")
    job.plan(next_attempt="merge").hear("yes").say(m.OwnFault(stage="judging", cause="KeyError", missed_step=True))
    await job.finish(waiting=True).finish(remarks=({"kind": "suppression", "text": "adds a noqa"},)).reaches("done")


@scenario
async def asking_and_reminding(stage):
    job = await stage.start("reminded", {"on_wall": "ask", "escalation_timeout": 1}, lane="billing")
    await job.hit()
    await job.until(lambda state: any(question.reminders >= 2 for question in state.questions.values()))
    await job.say(m.Overdue(question="unknown")).answer(Decision.ALLOW_CALL)
    await job.finish(passed=False).answer(Decision.FALSE_ALARM)
    await job.plan(problem="the spec is silent").command("abort").reaches("failed")


@scenario
async def modes(stage):
    for mode in ("observe", "advise"):
        job = await stage.start(mode, {"mode": mode, "retry_steps": 2})
        await job.hit()
        job.ask().plan(tier="R2").hear("yes").step("passed").ask(findings=(SILENCING,)).say(
            m.Found(findings=(SILENCING,))
        )
        await job.step().step().ask(findings=(SILENCING,)).finish(passed=True).hear().finish(passed=False).sync()
        await job.reaches("handed_off")


@scenario
async def pause_and_eject(stage):
    job = await stage.start("halted")
    await job.command("resume", "pause").ask().finish().say(m.Keep()).reaches("paused")
    await job.command("resume").hit()
    await job.command("eject").reaches("ejected")
    await stage.closed(job.id)
    await job.command("resume", "abort", "pause", "resume").finish().command("eject").reaches("done")


@scenario
async def lessons_are_followed(stage):
    """The second wall is shown the first one's lesson, which leaves a vote."""
    for id in ("teacher", "pupil"):
        job = await stage.start(id)
        digest = job.digest("migrate", failed=True, fingerprint="locked", outcome="database is locked")
        await job.say(m.Report(digest=digest, findings=(finding(steps=(digest.id,)),))).sync()
        await job.until(lambda state: state.walls[0].lessons is not None)
        job.plan(next_attempt="close the open cursor before migrating").step(call="edit db.py", kind=Kind.EDIT)
        await job.step("passed", "migrate").finish().sync()
        await stage.closed(f"{id}:w1")


@scenario
async def too_many_walls(stage):
    wall = {"assignment": "walled", "trigger": "cycle", "evidence": "A, B, A, B", "opened_at": 0}
    agents = {f"sub{number}": {"wall": wall | {"id": f"walled:{number}"}} for number in range(MAX_OPEN)}
    job = await stage.hand_in(stage.brief("walled"), agents=agents)
    await job.subagent("one-more").plan().hit()


@scenario
async def still_open(stage):
    """Left as they are: a wall in each stage, and a pause."""
    job = await stage.start("open")
    await job.effect("open-1").hit()
    await (await job.subagent("retrying").hit()).plan().sync()
    await (await job.subagent("ruled").hit()).plan(tier="R3").sync()
    await job.subagent("escalated").escalate()
    await job.command("pause").sync()


@scenario
async def long_wall(stage):
    """Its workflow continues as new."""
    job = await stage.start("long-wall", {"mode": "advise", "history_limit": 30})
    await job.hit()
    for number in range(8):
        await job.plan(next_attempt=f"use port {8080 + number}").sync()
    await job.step("passed").finish().reaches("done")
