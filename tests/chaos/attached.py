"""Scripts for the Python client: alone at a wall, in a team that meets BREAKs, and in a process that gets killed."""

import asyncio
import signal
from contextlib import asynccontextmanager, suppress
from random import Random

from tests.chaos.ledger import Account, Ledger
from tests.chaos.stage import QUESTION, exit_code, insist
from tests.support.agents import EDIT, GREEN, RED, TABLE, TEST
from wallbreak import AsyncAssignment, Undo
from wallbreak.errors import Unavailable, WallbreakError

_PACE = 0.3
_POLL = 0.8


class Agent:
    """It says each thing once and then waits for the result, so a message that is lost leaves it stuck."""

    def __init__(self, job, account, random):
        self.job, self.account, self.random = job, account, random

    async def until(self, condition):
        while True:
            await self.job.state()
            if condition(self.job.gate):
                return
            await asyncio.sleep(_POLL)

    async def rest(self):
        await asyncio.sleep(self.random.uniform(0, 2 * _PACE))

    def acknowledged(self):
        """With Temporal out of reach and the disk full, what was sent is only in memory, and the agent is told so."""
        if not self.job.unkept:
            self.account.acknowledged()

    async def step(self, call, result="ok", exit_code=0, undo=False):
        """False if the call was refused."""
        name = self.account.name()
        inverse = Undo(inverse="cancel_order", args={"job": self.job.id, "name": name}) if undo else None
        if not self._hear(await self.job.check(*call, id=name, undo=inverse)):
            return False
        if undo:
            await self.rest()
            self.account.write("effect", name=name)
        self.account.sending("step", name, is_id=True)
        self._hear(await self.job.report(*call, result, exit_code=exit_code, id=name))
        if exit_code or undo:
            self.acknowledged()
        return True

    async def note(self):
        await self.job.note(self.account.sending("note"))
        self.acknowledged()

    async def work(self, rounds):
        for _ in range(rounds):
            for _ in range(self.random.randint(1, 3)):
                file = f"{self.account.name()}.py"
                await self.step(("Read", {"file_path": file}), f"the text of {file}")
            await self.note()
            await self.rest()

    async def order(self):
        part = self.account.name()
        return await self.step(("place_order", {"part": part}), f"ordered {part}", undo=True)

    async def write(self, path):
        """False if the write was refused, or its backup could not be made."""
        name = None
        try:
            async with self.job.writing(path):
                path.write_text(name := self.account.sending("step", is_id=False))
        except WallbreakError as error:
            if name:
                self.account.write("harmed", by=repr(error))
        self.acknowledged()
        return bool(name)

    async def orders(self, count):
        while count and self.job.gate.state != "failed":
            count -= await self.order()
            await self.rest()
            if self.job.gate.halted:
                await asyncio.sleep(1)

    async def announce(self, severity):
        reason = f"{severity} trouble at {self.job.id}"
        with suppress(Unavailable):  # It is spooled.
            await self.job.announce(severity, reason)
        return reason

    async def finish(self):
        await self.job.finish("The rounding is fixed.")
        await self.until(lambda gate: gate.state == "done")

    async def reach_wall(self):
        while not self.job.gate.wall:
            await self.step(TEST, RED, 1)
            await self.rest()
        self.account.write("wall", id=self.job.gate.wall.id)

    async def pass_wall(self, *, ask):
        await self.reach_wall()
        self._hear(await self.job.stuck(**{"need_person": True, "question": QUESTION} if ask else TABLE))
        await self.until(lambda gate: gate.wall.stage == "retry" and not gate.halted)
        while self.job.gate.mail:
            await self.work(1)
        for call, result in ((EDIT, "ok"), (TEST, GREEN)):
            while not await self.step(call, result):
                await self.rest()
        await self.until(lambda gate: not gate.wall)

    def _hear(self, verdict):
        if verdict.message:
            self.account.write("heard", text=verdict.message)
        return verdict


@asynccontextmanager
async def joined(ledger, random, id, sender, goal=None, **terms):
    account = Account(ledger, id, sender)
    async with AsyncAssignment(goal, id=id, **terms) as job:
        yield (agent := Agent(job, account, random))
    agent.acknowledged()


@asynccontextmanager
async def started(stage, random, id, *, healthy=False, **terms):
    stage.begin(id, terms.get("depends_on", ()), healthy=healthy)
    terms |= {"client": stage.operator.connection, "folder": stage.cluster.project(id)}
    async with joined(stage.ledger, random, id, "main", "Fix the rounding", **terms) as agent:
        await stage.state(id)
        yield agent


async def loner(stage, random, id):
    mode = random.choice(["observe", "enforce"])
    async with started(stage, random, id, policy={"mode": mode}) as agent:
        await agent.work(2)
        if mode == "observe":
            await insist(stage.operator.change_policy, {"mode": "enforce"}, assignment=id)
            await agent.until(lambda _: agent.job.brief.policy.mode == "enforce")
        await agent.orders(1)  # Never to be undone.
        await agent.pass_wall(ask=random.random() < 0.5)
        await agent.work(1)
        await agent.finish()

    async def postscript(sender):
        """Brings the closed workflow back, in a race with the others."""
        await asyncio.sleep(random.uniform(0, 2))
        async with joined(stage.ledger, random, id, sender, client=stage.operator.connection) as late:
            await late.note()

    await asyncio.gather(*map(postscript, ("first", "second", "third")))
    stage.end(id, "done")


async def team(stage, random, id):
    """Three in a chain of dependence pause for a transient BREAK, and are at work when a permanent one comes."""
    names = build, test, ship = [f"{id}.{part}" for part in ("build", "test", "ship")]
    async with (
        started(stage, random, build, partners=[test]) as first,
        started(stage, random, test, depends_on=[build]) as second,
        started(stage, random, ship, depends_on=[test]) as third,
    ):
        agents = (first, second, third)
        shared = stage.cluster.project(id) / "release.txt"
        shared.write_text("as it was")
        for agent in agents:
            await agent.write(shared)
        await first.orders(2)
        ordering = asyncio.gather(second.orders(2), third.orders(2))
        if random.random() < 0.5:
            await first.pass_wall(ask=True)  # Its escalation is a BREAK too.
        else:
            reason = await first.announce("transient")
            await stage.state(build, lambda state: state.breaks and not state.holds)
            # An operator who resumes a FAILED one ends it before it has reached the rest.
            overruled = any(asked.job == build for asked in stage.ledger.read("asked"))
            first.account.write("break", reason=reason, members=[build] if overruled else names, outcome="RESUMED")
        await ordering

        stage.ledger.write("rollback", jobs=names)
        stage.ledger.write("file", id, path=str(shared), text="as it was")
        ordering = asyncio.gather(*(agent.orders(2) for agent in agents))
        await first.rest()
        first.account.write("break", reason=await first.announce("permanent"), members=names, outcome="ROLLED_BACK")
        await ordering
        for agent in agents:
            await agent.until(lambda gate: gate.state == "failed")
            stage.end(agent.job.id, "failed")


async def mortal(stage, random, id):
    """A client in a process of its own orders parts, is replaced when it is killed, and is then rolled back."""
    async with started(stage, random, id, healthy=True) as agent:
        folder = agent.job.brief.folder
    for life in range(3):
        client = stage.cluster.fork("client", _live, id, f"life{life}", random.random(), folder=folder, log=id)
        if (code := await exit_code(client)) != -signal.SIGKILL:
            assert code == 0, f"its client exited with {code}"
            break
    await stage.roll_back(id)
    await stage.abort(id)
    stage.end(id, "failed")


def _live(id, sender, seed):
    async def live():
        async with joined(Ledger(), Random(seed), id, sender) as agent:
            for _ in range(6):
                await agent.work(1)
                await agent.order()

    asyncio.run(live())
