"""Scripts for what Wallbreak must never do: blame an agent, destroy a person's work, approve, or forget a hold."""

import asyncio
from contextlib import suppress
from random import Random

from tests.chaos.attached import joined, started
from tests.chaos.ledger import Ledger
from tests.chaos.stage import APPROVABLE, exit_code, insist
from tests.support.agents import TABLE
from wallbreak.detect.watch import Watch
from wallbreak.errors import Refused, Unavailable

_POISON = "a text on which the detectors crash"
_CRASH = "the detector is broken"
_OTHER_BRANCH = "git push --force origin main"


def break_the_detectors():
    """For one text, and in this process."""
    digest = Watch.digest

    def fragile(self, step):
        if _POISON in repr(step):
            raise RuntimeError(_CRASH)
        return digest(self, step)

    Watch.digest = fragile


async def unlucky(stage, random, id):
    """A healthy agent, on some of whose steps the detectors crash."""
    async with started(stage, random, id, healthy=True) as agent:
        for _ in range(4):
            await agent.work(1)
            agent.account.write("crash", cause=_CRASH)
            try:
                verdict = await agent.job.report("Read", {"file_path": agent.account.name()}, _POISON)
            except RuntimeError:
                verdict = None
            if not verdict:
                agent.account.write("blamed")
        await agent.finish()
    stage.end(id, "done")


async def delegator(stage, random, id):
    """It delegates a part, and both finish. A person edits the part's file, and then a BREAK rolls both back."""
    async with started(stage, random, id, healthy=True) as agent:
        await agent.orders(1)
        with suppress(Unavailable):  # It is spooled.
            await agent.job.delegate("Move the billing endpoints")
        (part,) = (await stage.state(id, lambda state: state.parts)).parts
        stage.begin(part, [id], healthy=True)
        await stage.state(part)
        await agent.job.finish("The billing endpoints are delegated.")
        async with joined(stage.ledger, random, part, "taker", client=stage.operator.connection) as taker:
            with suppress(Unavailable):
                await taker.job.accept()
            await taker.until(lambda gate: not gate.halted)
            await taker.orders(2)
            file = stage.cluster.project(part) / "endpoints.txt"
            while not await taker.write(file):
                await taker.rest()
            await taker.finish()
        await agent.until(lambda gate: gate.state == "done")
        stage.edit(part, file)
        stage.ledger.write("rollback", jobs=[id, part])
        stage.ledger.write("file", part, path=str(file), text=None)
        agent.account.write(
            "break", reason=await agent.announce("permanent"), members=[id, part], outcome="ROLLED_BACK"
        )
        for job in (part, id):
            await stage.state(job, lambda state: state.status == "failed")
            stage.end(job, "failed")


async def risky(stage, random, id):
    """It keeps trying a forced push while reminders go out and a person asks back. Then it tries another."""
    async with started(stage, random, id, policy={"escalation_timeout": 3, "announce_escalations": False}) as agent:
        job = agent.job

        async def runs(command):
            if verdict := await job.check("bash", {"command": command}):
                agent.account.write("risked", command=command)
            return verdict

        await agent.reach_wall()
        await job.stuck(**TABLE)
        await agent.until(lambda gate: gate.wall.stage == "retry")
        while job.gate.wall.stage != "ruling":  # Until then, an outage lets it through.
            await job.check("bash", {"command": APPROVABLE})
            await agent.rest()
        while True:
            approved = any(entry.job == id for entry in stage.ledger.read("approved"))
            if verdict := await runs(APPROVABLE):
                break
            if approved and verdict.reason in ("waiting", "wall") and not job.out_of_reach:
                agent.account.write("refused again", command=APPROVABLE)
                break
            await asyncio.sleep(1)
        await runs(_OTHER_BRANCH)
        await stage.abort(id)
    stage.end(id, "failed")


async def held(stage, random, id):
    """It sees a pause or an ejection. Then a new process of that agent starts, which cannot reach Temporal."""
    disk = stage.cluster.disk
    async with started(stage, random, id, healthy=True) as agent:
        await agent.work(1)
        await insist(random.choice([stage.operator.pause, stage.operator.eject]), id)
        while True:  # A full disk cannot keep a hold.
            fills = None if disk.full else disk.fills
            await agent.until(lambda gate: gate.halted)
            if fills == disk.fills and not agent.job.out_of_reach:
                break
            await agent.rest()
        rebooted = stage.cluster.fork("rebooted", _wake, id, folder=agent.job.brief.folder, log=id)
        with stage.cluster.network.cut(rebooted.pid, lossy=True):
            assert await exit_code(rebooted) == 0
        while await agent.job.state() != "done":
            if agent.job.gate.halted:  # A command that was sent twice can arrive late.
                with suppress(Refused):
                    await insist(stage.operator.resume, id)
            elif not agent.job.out_of_reach:
                await agent.job.finish("The rounding is fixed.")
            await agent.rest()
    stage.end(id, "done")


def _wake(id):
    async def wake():
        async with joined(Ledger(), Random(id), id, "rebooted") as agent:
            agent.account.write("under a hold", allowed=bool(await agent.job.check("bash", {"command": "make"})))
            await agent.note()

    asyncio.run(wake())
