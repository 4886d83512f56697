"""One conversation with a coding agent, which is one assignment."""

import asyncio
import re
import time
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from enum import Enum, auto
from pathlib import Path
from typing import NamedTuple

from wallbreak import hook
from wallbreak.coding import wording
from wallbreak.coding.dialects.events import SILENT, HookEvent, HookReply, Occasion
from wallbreak.coding.gateway.agent import HookedAgent, Visit
from wallbreak.coding.gateway.own_prompts import OwnPrompts
from wallbreak.coding.gateway.settings_watch import SettingsWatch
from wallbreak.coding.gateway.tree_watch import WATCHING, TreeWatch
from wallbreak.coding.gateway.usage_watch import UsageWatch
from wallbreak.detect.commands import shell
from wallbreak.detect.redact import clip
from wallbreak.detect.steps import own_calls
from wallbreak.detect.walls import consent
from wallbreak.edge import fault_text, outage
from wallbreak.edge.channel import Channel
from wallbreak.edge.client import AsyncAssignment
from wallbreak.edge.connection import Connection
from wallbreak.errors import Unavailable, UnknownId, WallbreakError
from wallbreak.logs import log
from wallbreak.protocol import machine
from wallbreak.protocol.brief import MAX_GOAL, Brief
from wallbreak.protocol.gate import Cause
from wallbreak.protocol.messages import Command
from wallbreak.protocol.policy import Mode
from wallbreak.protocol.questions import Consent
from wallbreak.protocol.records import Status, Verb
from wallbreak.protocol.steps import Call
from wallbreak.protocol.wall import Stage
from wallbreak.protocol.wording import for_record, to_agent
from wallbreak.protocol.wording.to_agent import join
from wallbreak.store import Store

_MARGIN = 0.25
_GO_ON = re.compile(r"(?:(?:yes|ok|please)\W+){0,2}(?:continue|go on|carry on|keep going|resume|give it more)\W*", re.I)
"""These approve no risky act, but can only mean yes to more budget."""
_TWIN_SECONDS = 5
"""Two hooks that are installed for one event run within this time of each other."""


class ConversationRole(Enum):
    """What a conversation is to its assignment."""

    HOOKED = auto()
    """It started the assignment, and its stops come here."""
    JOINED = auto()
    """It is part of an assignment that someone else started, such as `wallbreak run`."""
    ADVISED = auto()
    """It has no hooks, and started the assignment by calling one of Wallbreak's tools."""


class _Seen(NamedTuple):
    identity: tuple[object, ...]
    reply: asyncio.Task[HookReply]
    at: float


class Conversation:
    """Takes each event to its agent, once and in order. No agent waits for another's events."""

    def __init__(self, id: str, client: str, folder: Path, connection: Connection, role: ConversationRole) -> None:
        self.id, self.client, self.folder, self.role = id, client, folder, role
        self.connection = connection
        self.settings = connection.settings
        self.active_at = time.time()
        self.ancestors: frozenset[int] = frozenset()
        """The processes above its hooks, one of which is the client."""
        self.notes: list[str] = []
        """For the journal, once the assignment is open."""
        self.warning = ""
        """For the person, with the next reply."""
        self._own_prompts = OwnPrompts(self.settings.home, id)
        self._usage = UsageWatch(joined=role is ConversationRole.JOINED)
        self._briefed = role is ConversationRole.ADVISED
        self._agents: dict[str, HookedAgent] = {}
        self._locks: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._opening = asyncio.Lock()
        self._seen: dict[tuple[object, ...], _Seen] = {}
        self._reminder = self._last_failure = ""
        self._settings_watch: SettingsWatch | None = None

    async def reply(self, visit: Visit) -> HookReply:
        """The reply to an event, within the time that its agent may be kept waiting. The work goes on after that."""
        event = visit.event
        if not visit.late:
            visit = visit._replace(leaves=time.time() + self._patience(event.moment))
        work = self._once(visit)
        await asyncio.wait([work], timeout=max(0, visit.leaves - time.time()))
        reply = work.result() if work.done() else self._unanswered(event)
        if self.warning and work.done() and not visit.late:
            reply, self.warning = reply.but(notice=join(self.warning, reply.notice)), ""
        return reply

    @asynccontextmanager
    async def turn_of(self, name: str, goal: str) -> AsyncIterator[HookedAgent]:
        self.active_at = time.time()
        async with self._locks[name]:
            yield await self._agent(name, goal)

    async def close(self, *, for_good: bool = False) -> None:
        if pending := [seen.reply for seen in self._seen.values()]:
            await asyncio.wait(pending, timeout=hook.DELIBERATE / 2)
        for name in list(self._locks):
            async with self._locks[name]:
                if agent := self._agents.pop(name, None):
                    await agent.close(for_good=for_good)

    def _patience(self, moment: Occasion) -> float:
        """Seconds after which the agent goes on without a reply."""
        brief = moment is Occasion.BEFORE or (moment is Occasion.AFTER and "" not in self._agents)
        usual = self.settings.timeout + _MARGIN if brief else max(hook.DELIBERATE, self.settings.timeout)
        if self.settings.reviewer and moment in (Occasion.BEFORE, Occasion.STOP):
            return max(usual, min(usual + self.settings.reviewer_timeout, hook.LONGEST - 1))
        return usual

    def _unanswered(self, event: HookEvent) -> HookReply:
        if (
            event.moment is Occasion.STOP
            and self.role is ConversationRole.HOOKED
            and self.settings.mode is not Mode.OBSERVE
        ):
            return HookReply(notice=hook.NOT_JUDGED)
        if event.moment is not Occasion.BEFORE:
            return SILENT
        agent = self._agents.get(event.agent)
        verdict = agent.job.unasked() if agent else outage.unasked(self.connection, self.id, event.agent)
        return SILENT if verdict else HookReply(refused=True, text=verdict.message)

    def _once(self, visit: Visit) -> asyncio.Task[HookReply]:
        """An event that arrives twice gets the first one's reply.

        Without an id or a stamp, a second stop or prompt looks just like a twin, and is one only if they overlap.
        """
        event, now = visit.event, time.time()
        self._seen = {slot: it for slot, it in self._seen.items() if now - it.at < _TWIN_SECONDS or not it.reply.done()}
        slot = (event.agent, event.call, event.tool, hash(repr(event.args)))
        identity = (event.name, event.stamp, hash(event.text))
        seen = self._seen.get(slot)
        if not (seen and seen.identity == identity and (event.call or event.stamp or not seen.reply.done())):
            seen = self._seen[slot] = _Seen(identity, asyncio.create_task(self._handle(visit)), now)
        return seen.reply

    async def _handle(self, visit: Visit) -> HookReply:
        event = visit.event
        self.active_at = time.time()
        async with self._locks[event.agent]:
            try:
                reply = await self._route(visit)
                while self.notes and (main := self._agents.get("")):
                    await main.job.note(self.notes.pop())
            except Exception as error:
                reply = await self._failed(event, error)
        if event.moment is Occasion.STOP or reply.question or not (agent := self._agents.get(event.agent)):
            return reply
        if reply.refused or (event.moment in visit.dialect.speaks_at and not visit.late):
            return reply.but(text=join(agent.job.advice.take(), reply.text))
        agent.job.advice.keep(reply.text)  # For an event at which this client passes it to the model.
        return reply.but(text="")

    async def _failed(self, event: HookEvent, error: Exception) -> HookReply:
        """The work goes on unjudged, unless it is held. Without an assignment, only the person can be told."""
        if agent := self._agents.get(event.agent) or self._agents.get(""):
            agent.job.fault(f"handling a {event.name} event", error)
            with suppress(WallbreakError):
                await agent.job.refresh()
        elif (cause := fault_text.cause(error)) != self._last_failure:
            log(assignment=self.id).error("an event was let through", cause=cause)
            self.warning, self._last_failure = wording.trouble(cause), cause
        return self._unanswered(event)

    async def _route(self, visit: Visit) -> HookReply:
        event = visit.event
        if event.own_prompts or (event.moment is Occasion.STOP and not event.agent):
            with suppress(OSError, WallbreakError):  # They are still known in memory.
                self._own_prompts.expect(event.own_prompts, only=event.moment is Occasion.STOP)
        if _is_protocol(event):
            return HookReply(refused=True, text=wording.name_yourself(event.agent)) if _misdirected(event) else SILENT
        # A sub-agent that has stopped, or has made no call, has no client of its own.
        if event.moment is Occasion.BEFORE:
            await self._usage.look(event, (await self._agent(event.agent)).job)
        elif event.moment is Occasion.STOP and (agent := self._agents.get(event.agent) or self._agents.get("")):
            await self._usage.look(event, agent.job)
        match event.moment:
            case Occasion.START:
                return await self._start(visit)
            case Occasion.PROMPT:
                return await self._prompt(visit)
            case Occasion.ANSWER if event.text:
                await self._hear(await self._agent(event.agent), event.text)
            case Occasion.BEFORE:
                return await (await self._agent(event.agent)).before(visit)
            case Occasion.AFTER:
                return await (await self._agent(event.agent)).after(visit)
            case Occasion.SAID:
                (await self._agent(event.agent)).said = event.text
            case Occasion.STOP if not (visit.late or event.unfinished):
                return await (self._subagent_stop(visit) if event.agent else self._stop(visit))
        return SILENT

    async def _start(self, visit: Visit) -> HookReply:
        """A new conversation has no goal yet, so its assignment waits for the first prompt."""
        self._briefed = True
        if "" in self._agents or self.role is ConversationRole.JOINED or await self._exists():
            job = (await self._agent("")).job
            await job.state()
            gate, mode = job.gate, job.brief.policy.mode
            news = to_agent.halted(gate) if gate.halted else to_agent.wall(gate.wall, job.brief) if gate.wall else ""
        else:
            news, mode = await asyncio.to_thread(self._look_back)
            self._briefed, self._reminder = (False, "") if visit.late else (True, news)
        return SILENT if mode is Mode.OBSERVE else HookReply(text=join(wording.at_start(self.id), news))

    async def _prompt(self, visit: Visit) -> HookReply:
        text, known = (visit.event.text or "").strip(), self._agents.get("")
        ours = text.endswith(wording.SIGNATURE) or (known and known.sent_back and wording.SIGNATURE in text)
        if ours or not text or text in self._own_prompts or self.role is ConversationRole.JOINED or visit.event.agent:
            return SILENT
        main = await self._agent("", text)
        await self._usage.look(visit.event, main.job)
        first = known is None and not main.job.gate.count and main.job.gate.state is Status.RUNNING
        if not first or main.job.out_of_reach:  # In an outage, a later prompt can look like the first.
            await self._hear(main, text)
        main.begin_turn()
        self._settings_watch = SettingsWatch(visit.dialect, self.folder, self.settings.home)
        quiet = not first or main.job.brief.policy.mode is Mode.OBSERVE
        return SILENT if quiet else HookReply(text=main.job.greeting.removeprefix(self._reminder).strip())

    async def _hear(self, agent: HookedAgent, text: str) -> None:
        """What a person says to the main agent also answers the sub-agents that wait for one.

        It settles a sub-agent's ruling only if nothing else waits, because one yes cannot be about several things.
        """
        own = agent.job.gate.wall
        await agent.job.hear(text)
        if [hold.cause for hold in agent.job.gate.holds] == [Cause.BUDGET] and agent is self._agents[""]:
            if not (own and own.waits) and (consent.read(text) is Consent.YES or _GO_ON.fullmatch(text)):
                await agent.job.send(Command(action="resume", by=for_record.THE_USER))
            return
        if agent is not self._agents[""] or agent.job.gate.state is not Status.WAITING:
            return
        with suppress(Unavailable):
            walls = [wall for wall in (await Channel(self.connection, self.id).state()).walls if wall.waits]
            alone = len(walls) == 1 and not (own and own.waits)
            for wall in walls:
                if wall.agent and (alone or wall.stage is not Stage.RULING):
                    async with self.turn_of(wall.agent, text) as waiting:
                        await waiting.job.hear(text)

    async def _stop(self, visit: Visit) -> HookReply:
        if self.role is ConversationRole.JOINED:
            if joined := self._agents.get(""):
                await joined.job.refresh()
            return SILENT  # The launcher runs the done checks and reads the tree, and sends the agent back itself.
        main = await self._agent("")
        warnings = []
        with main.job.guarding("watching Wallbreak's settings"):
            for path in self._settings_watch.changed() if self._settings_watch else ():
                warnings.append(wording.settings_changed(str(path)))
                await main.job.note(warnings[-1], Verb.SIGNAL)
        reply = await main.stop(visit)
        return reply.but(notice=join(*warnings, reply.notice))

    async def _subagent_stop(self, visit: Visit) -> HookReply:
        """A sub-agent that only looked, or only ran the tests, has done its job by saying that they fail."""
        name = visit.event.agent
        if not (agent := self._agents.get(name)):
            return SILENT
        reply = await agent.stop(visit) if agent.edited or agent.handoff or agent.job.gate.wall else SILENT
        if not reply.refused:
            await self._agents.pop(name).close(for_good=True)
        return reply

    async def _agent(self, name: str, goal: str = wording.UNSEEN_GOAL) -> HookedAgent:
        if name in self._agents:
            return self._agents[name]
        async with self._opening:
            if "" not in self._agents:
                await self._open("", self._assignment(goal))
        if name:
            await self._open(name, self._agents[""].job.subagent(name))
        return self._agents[name]

    def _assignment(self, goal: str) -> AsyncAssignment:
        priors = [prior for prior in self.settings.priors if (self.folder / prior).is_file()]
        policy = {"mode": Mode.ADVISE, "pinned": ["mode"]} if self.role is ConversationRole.ADVISED else None
        return AsyncAssignment(
            None if self.role is ConversationRole.JOINED else clip(goal, MAX_GOAL - 100), id=self.id,
            surface=self.client, folder=self.folder, priors=priors, policy=policy, client=self.connection,
        )  # fmt: skip

    async def _open(self, name: str, job: AsyncAssignment) -> None:
        try:
            await job.open()
        except BaseException:
            await job.close()
            raise
        tree = None
        with job.guarding(WATCHING):
            if self.role is ConversationRole.HOOKED:
                tree = TreeWatch(self.folder, self.settings.home, f"{self.id} {name}", job.guarding)
        if not (name or self._briefed or job.gate.count or job.brief.policy.mode is Mode.OBSERVE):
            job.advice.keep(wording.at_start(self.id))  # Its start came before the gateway could answer.
        self._agents[name] = HookedAgent(job, tree, self.settings.timeout)

    async def _exists(self) -> bool:
        with suppress(UnknownId, Unavailable, TimeoutError):
            await self.connection.start()
            return bool(await asyncio.wait_for(Channel(self.connection, self.id).state(), self.settings.timeout))
        return False

    def _look_back(self) -> tuple[str, Mode]:
        """The reminder for a new conversation, and the mode that its assignment will start in."""
        brief = Brief(id=self.id, goal="", project=self.settings.project, policy=self.settings.policy)
        reminder, overrides = "", None
        with closing(Store(self.settings)) as store, suppress(Unavailable):
            reminder = to_agent.greeting((), store.last_ended(brief.project, self.id))
            overrides = store.policy_changes.overrides(brief)
        return reminder, machine.create(brief, 0, overrides=overrides).policy.mode


def _is_protocol(event: HookEvent) -> bool:
    with suppress(Exception):  # The client meets the same fault when it checks the call, and reports it.
        return bool(event.tool) and own_calls.is_protocol(Call(tool=event.tool, args=event.args))
    return False


def _misdirected(event: HookEvent) -> bool:
    """Whether a sub-agent is about to run a `wallbreak stuck` that would open the main agent's gate."""
    if not event.agent or event.moment is not Occasion.BEFORE:
        return False
    commands = shell.parse(shell.command_line(Call(tool=event.tool, args=event.args)) or "")
    harmless = {event.agent, f"--agent={event.agent}", "--help"}
    return any(it.argv[:2] == ("wallbreak", "stuck") and harmless.isdisjoint(it.argv) for it in commands)
