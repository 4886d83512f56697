"""One agent or sub-agent of a conversation: its calls and its stops, as its assignment hears of them."""

import time
import uuid
from dataclasses import dataclass, field
from typing import NamedTuple

from wallbreak import hook
from wallbreak.coding import wording
from wallbreak.coding.dialects.dialect import Dialect
from wallbreak.coding.dialects.events import SILENT, CallResult, HookEvent, HookReply
from wallbreak.coding.gateway.tree_watch import WATCHING, TreeWatch
from wallbreak.detect.changes import edits
from wallbreak.detect.commands import shell
from wallbreak.edge.client import AsyncAssignment
from wallbreak.edge.judge import unjudged_call
from wallbreak.protocol.digest import Digest, Kind
from wallbreak.protocol.gate import ALLOWED, Reason, Verdict
from wallbreak.protocol.messages import Approved, Handoff
from wallbreak.protocol.policy import Mode
from wallbreak.protocol.steps import Call
from wallbreak.protocol.wording.to_agent import join

_BRINGS_OTHERS_WORK = frozenset({"checkout", "switch", "pull", "merge", "rebase", "cherry-pick", "reset", "stash"})
"""After one of these git commands, what has changed in the tree is not this agent's doing."""
_UNREPORTED_SECONDS = 120
_TOGETHER = 1.0
"""Seconds. A model takes longer than this to read a result and send another call."""
_MAX_FLIGHTS = 32


class Visit(NamedTuple):
    """An event, and the hook that waits for the reply."""

    dialect: Dialect
    event: HookEvent
    at: float
    leaves: float
    """When the hook stops waiting."""
    can_ask: bool = False
    """The client can put the call to a person."""

    @property
    def late(self) -> bool:
        return time.time() > self.leaves


@dataclass
class Flight:
    """A call that was let through, and has not been heard of since."""

    event: HookEvent
    turn: str
    at: float
    files: dict[str, str] = field(default_factory=dict)
    """What the files that it edits held before."""
    asked: bool = False
    """It was refused and put to a person, so if it runs they have said yes."""


class Turns:
    """Works out which calls were sent together. Hooks do not say, and a batch must not look like a loop."""

    def __init__(self) -> None:
        self.flights: dict[str, Flight] = {}
        self._turn = ""
        self._refused: set[str] = set()
        self._refused_at = 0.0

    def of(self, what: str, at: float) -> str:
        """The turn of a call. `what` is equal for equal calls."""
        overlaps = any(at - flight.at < _TOGETHER for flight in self.flights.values())
        # A client runs a batch one call after another, so the rest of a refused batch comes at once.
        follows_refusal = at - self._refused_at < _TOGETHER and what not in self._refused
        if not (overlaps or follows_refusal):
            self._turn = uuid.uuid4().hex[:8]
            self._refused.clear()
        return self._turn

    def refuse(self, what: str, at: float) -> None:
        self._refused.add(what)
        self._refused_at = at

    def admit(self, key: str, flight: Flight) -> None:
        self.flights[key] = flight
        if len(self.flights) > _MAX_FLIGHTS:
            del self.flights[next(iter(self.flights))]


class HookedAgent:
    """Turns one agent's events into the verbs of its client. Its methods are called one at a time."""

    def __init__(self, job: AsyncAssignment, tree: TreeWatch | None, patience: float) -> None:
        self.job = job
        self.handoff: Handoff | None = None
        """What it has handed off through the MCP tool, to be sent with its next stop."""
        self.said: str | None = None
        self.edited = False
        self.sent_back = False
        """Its last stop was refused, and it has made no call since."""
        self._tree = tree
        self._patience = patience
        self._turns = Turns()
        self._last_words = ""
        self._unseen_refusal = ""
        """The agent was not told of its wall, because the call was put to a person instead."""
        self._suspect = False
        """Something has failed since the tree was last found clean."""
        self._has_checked = False
        self._wall = False
        self._forgiven = False

    async def before(self, visit: Visit) -> HookReply:
        """Checks a call that is about to run."""
        event, call = visit.event, _call(visit.event)
        news = await self._catch_up(visit)
        if visit.late:  # The call has gone ahead, so a refusal would be counted and never seen.
            return HookReply(text=news)
        found = self._preview(call)
        turn = self._turns.of(found.call, visit.at)
        kept = self.job.advice.take()  # A permission prompt would swallow it.
        verdict = await self.job.check(call.tool, call.args, id=event.call or None, turn=turn)
        self.job.advice.keep(kept)
        self._heed_the_gate()
        self.sent_back, self._has_checked = False, True
        flight = Flight(event, turn, visit.at)
        if not verdict:
            self._turns.refuse(found.call, visit.at)
            if not (verdict.approvable and visit.can_ask and (wall := self.job.gate.wall)):
                unseen, self._unseen_refusal = self._unseen_refusal, ""
                return HookReply(
                    refused=True, text=join(unseen if verdict.reason is Reason.WALL else "", verdict.message)
                )
            flight.asked, self._unseen_refusal = True, self._unseen_refusal or verdict.message
            self._turns.admit(event.call or found.call, flight)
            return HookReply(refused=True, question=wording.may_it_run(wall))
        with self.job.guarding(WATCHING):
            if self._tree:
                await self._tree.ready(self._patience / 2)
                if found.kind is Kind.EDIT and shell.command_line(call) is None:
                    flight.files = self._tree.texts(change.path for change in edits.changes(call)[:16])
        self._turns.admit(event.call or found.call, flight)
        return HookReply(text=join(news, verdict.message))

    async def after(self, visit: Visit) -> HookReply:
        """Reports a call that has ended."""
        event = visit.event
        flight = self._turns.flights.pop(event.call or self._preview(_call(event)).call, None)
        if not event.outcome:
            return SILENT
        if flight.asked if flight else self._was_asked_earlier(visit):
            self._wall, self._unseen_refusal = bool(self.job.gate.wall), ""
            await self.job.send(Approved(call=self._preview(_call(event))))
            self._heed_the_gate()
        return HookReply(text=await self._record(event, event.outcome, flight))

    async def stop(self, visit: Visit) -> HookReply:
        """Sends the agent back, or lets it go and gives the person the receipt."""
        await self._catch_up(visit)
        self._turns.flights.clear()
        whole = visit.event.text or self.said
        # Gemini CLI gives everything that was said since the prompt, earlier tries to stop included.
        words = whole and (whole.removeprefix(self._last_words).strip() or whole)
        await self._compare()
        handoff, self.handoff, self.said = self.handoff, None, None
        verdict = await self.job.finish(words, handoff, waiting=visit.event.waiting)
        self._wall, self.sent_back = bool(self.job.gate.wall), not verdict
        self._last_words = "" if verdict else whole or ""
        if not verdict:
            return HookReply(refused=True, text=join(verdict.message, wording.SIGNATURE))
        if self.job.gate.over_budget and self.job.gate.holds:
            return HookReply(notice=wording.over_budget(verdict.receipt))
        if self.job.brief.policy.mode is Mode.OBSERVE:
            return HookReply(notice=verdict.message)  # It only records, and `show` has the receipt.
        if self.job.out_of_reach or verdict.reason is Reason.UNJUDGED:
            return HookReply(notice=hook.NOT_JUDGED)
        return HookReply(notice=join(verdict.message, verdict.receipt))

    def begin_turn(self) -> None:
        """What a person changed between turns is their own."""
        self._turns.flights.clear()
        self.handoff, self._last_words, self._unseen_refusal, self._forgiven = None, "", "", False
        if self._tree and self.job.gate.count:
            self._tree.start_afresh()

    async def close(self, *, for_good: bool) -> None:
        await self.job.close()
        if self._tree:
            await self._tree.ready()
            if for_good:
                self._tree.forget()

    async def _catch_up(self, visit: Visit) -> str:
        """Records the failures for which the client sends no event."""
        news = []
        with self.job.guarding("reading the client's transcript"):
            for key, flight in list(self._turns.flights.items()):
                if visit.at - flight.at < _UNREPORTED_SECONDS and (outcome := visit.dialect.unreported(flight.event)):
                    del self._turns.flights[key]
                    news.append(await self._record(flight.event, outcome, flight))
        return join(*news)

    async def _record(self, event: HookEvent, outcome: CallResult, flight: Flight | None) -> str:
        call = _call(event)
        found, tree = self._preview(call), self._tree
        failed = bool(outcome.is_error or outcome.exit_code)
        self.edited |= found.edits
        # The tree comes first: a pass that silencing has bought must not resolve the wall.
        compares = found.kind is Kind.CHECK and not failed and (self._suspect or self._wall)
        honest = await self._compare() if compares else ALLOWED
        verdict = await self.job.report(
            call.tool, call.args, outcome.text, is_error=outcome.is_error, exit_code=outcome.exit_code,
            unknown=outcome.unknown or not honest, id=event.call or None, turn=flight.turn if flight else None,
        )  # fmt: skip
        self._wall = bool(self.job.gate.wall)
        with self.job.guarding(WATCHING):
            if tree:
                if flight and flight.files:
                    tree.vetted(flight.files)
                if compares and not self._wall:
                    tree.accept()
                    self._suspect = False
                self._suspect |= failed and found.kind is not Kind.READ
                if _moves_the_tree(call) if tree.armed else self._suspect or found.kind is Kind.CHECK:
                    tree.start_afresh()
        return join(honest.message, verdict.message)

    async def _compare(self) -> Verdict:
        """Has the edits judged that no call showed."""
        with self.job.guarding(WATCHING):
            if self._tree and (changes := await self._tree.changes()):
                if self._wall:
                    await self.job.state()
                    self._heed_the_gate()
                if not self._forgiven:
                    return await self.job.changed(changes)
                self._forgiven = False
                self._tree.accept()
        return ALLOWED

    def _was_asked_earlier(self, visit: Visit) -> bool:
        """Whether an earlier gateway put this very call to a person. A permission prompt can stay open overnight."""
        refused = self.job.gate.wall and self.job.gate.wall.refused
        return bool(visit.can_ask and not self._has_checked and refused and refused.id == visit.event.call)

    def _preview(self, call: Call) -> Digest:
        with self.job.guarding("judging a call"):
            return self.job.preview(call)
        return unjudged_call("").call

    def _heed_the_gate(self) -> None:
        """A wall that has gone with no step to show for it was lifted by a person, who allowed what it was about."""
        self._forgiven |= self._wall and not self.job.gate.wall
        self._wall = bool(self.job.gate.wall)


def _call(event: HookEvent) -> Call:
    return Call(tool=event.tool, args=event.args)


def _moves_the_tree(call: Call) -> bool:
    line = shell.command_line(call) or ""
    commands = shell.parse(line) if "git" in line else ()
    return any(it.program == "git" and not _BRINGS_OTHERS_WORK.isdisjoint(it.operands[:1]) for it in commands)
