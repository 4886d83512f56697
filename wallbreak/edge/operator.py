"""The operator's client: see assignments, answer them, halt them and roll them back."""

import asyncio
import getpass
import os
import time
import uuid
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self, TypeVar

from temporalio.client import Client

from wallbreak import settings as configuration
from wallbreak.detect.redact import clip, redact
from wallbreak.detect.walls import consent, prevention
from wallbreak.detect.watch import Watch
from wallbreak.edge import briefs, effects, policy_changes, recorded
from wallbreak.edge.break_calls import Breaks
from wallbreak.edge.channel import PATIENCE, Channel
from wallbreak.edge.connection import Connection
from wallbreak.edge.judge import ENTRY
from wallbreak.errors import Refused, Unavailable, UnknownId, UsageError
from wallbreak.local.resident import ASSIGNMENT
from wallbreak.logs import log
from wallbreak.protocol import consensus
from wallbreak.protocol import messages as m
from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.breaks import Break, BreakSignal, Proposal, Severity
from wallbreak.protocol.details import Details
from wallbreak.protocol.detection import Detection
from wallbreak.protocol.digest import Digest
from wallbreak.protocol.gate import Verdict
from wallbreak.protocol.live_policy import Applied, PolicyChange
from wallbreak.protocol.policy import Spread
from wallbreak.protocol.questions import CHOICES, Answer, Consent, Decision, Question, Topic
from wallbreak.protocol.records import Records, Status, Summary
from wallbreak.protocol.rollout import Comparison
from wallbreak.protocol.rules import partners
from wallbreak.protocol.undo import UndoEntry
from wallbreak.protocol.wall import Stage, Wall
from wallbreak.protocol.wording import live_policy, to_agent, to_person
from wallbreak.settings import Settings

if TYPE_CHECKING:
    from wallbreak.store import Store

R = TypeVar("R")


class Operator:
    """Async. `by` is recorded with each decision. What the assignment does not allow raises `Refused`."""

    def __init__(
        self, *, by: str | None = None, settings: Settings | None = None, client: Client | Connection | None = None
    ) -> None:
        self.connection = (
            client if isinstance(client, Connection) else Connection(settings or _usable_settings(), client)
        )
        self.by = clip(by or _user(), 100)
        self._breaks = Breaks(self.connection)

    @cached_property
    def store(self) -> "Store":
        from wallbreak.store import Store  # Slow to import, and most commands do without it.

        return Store(self.connection.settings)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc: object) -> None:
        self.close()

    def close(self) -> None:
        """Closes its connections to the store."""
        if "store" in vars(self):
            self.store.close()

    async def assignments(self, state: Status | None = None, limit: int = 50) -> list[Summary]:
        """From the store, newest first."""
        return await asyncio.to_thread(lambda: self.store.assignments(state=state, limit=limit))

    async def inbox(self) -> list[Question]:
        return await asyncio.to_thread(self.store.inbox)

    async def show(self, id: str) -> Details:
        """The store's record, brought up to date by the workflow. Either alone will do if the other is down."""
        self.channel(id)  # An id that it refuses must not reach the store.
        try:
            state = await self.state(id)
        except (Unavailable, UnknownId):
            if stored := await self._stored(lambda: self.record(id)):
                return stored
            raise
        # Read second: a record that has left the workflow is then either here or still among its unsaved ones.
        stored = await self._stored(lambda: self.record(id))
        return Details.of(state, stored, await self._holding(state))

    async def answer(self, id: str, text: str = "", decision: Decision = Decision.GUIDE) -> Question:
        """Answers a question, or the oldest one of an assignment that takes this decision. Returns that question.

        At a ruling, guidance approves, unless it is a no, which rejects, or a question, which leaves the ruling open.
        At a spent budget it gives more, unless it is a bare no, which aborts. What could be either is a `UsageError`.
        The returned question's `answer` says which, and has the text as the agent gets it.
        """
        refuse_agents()
        if decision is Decision.GUIDE and not text.strip():
            raise UsageError("The guidance is empty. Say what the agent should do, or choose a decision.")
        question, wall = await self._question(id, decision)
        if question.topic is Topic.RULING and decision is Decision.GUIDE:
            said = consent.read(text)
            if said is Consent.QUESTION:
                back = m.AskBack(question=question.id, text=clip(text, ENTRY), by=self.by)
                await self._say(question.assignment, back)
                return question
            decision = Decision.REJECT if said in (Consent.NO, Consent.RELUCTANT) else decision
        if question.topic is Topic.BUDGET and decision is Decision.GUIDE:
            if (meant := consent.at_budget(text)) is None:
                raise UsageError(to_person.BUDGET_CHOICES)
            decision = meant
        answer = self._answer(decision, text)
        if question.topic is Topic.NOTICE:
            await asyncio.to_thread(self.store.save, Records(questions=(question.closed(answer.at, answer),)))
            kept = await asyncio.to_thread(self.store.question, question.id)
            if kept and kept.answer != answer:
                raise Refused(to_person.already_answered(kept.answer))
        elif question.topic is Topic.BREAK:
            _granted(await self._breaks.decide(question.about, answer))
        else:
            digest = _digest(text, decision, wall)
            await self._say(question.assignment, m.Respond(question=question.id, answer=answer, digest=digest))
        return question.but(answer=answer)

    async def false_alarm(self, id: str, text: str = "") -> Wall:
        """Releases an open wall, escalated or not. `id` names it, its question or its assignment. Returns the wall."""
        refuse_agents()
        state = await self.state(id.partition(":")[0])
        wall = next((wall for wall in state.walls if id in (state.id, wall.id, wall.question)), None)
        if wall is None:
            raise Refused(f"{id} has no open wall.")
        answer = self._answer(Decision.FALSE_ALARM, text)
        await self._say(state.id, m.Dismiss(wall=wall.id, answer=answer, digest=_digest(text, answer.decision, wall)))
        return wall

    async def forget(self, lessons: Sequence[str]) -> None:
        """Deletes lessons for good, and takes them from the open walls that quote them."""
        await asyncio.to_thread(self.store.forget_lessons, lessons)
        for wall in await asyncio.to_thread(self.store.open_walls, lessons):
            kept = tuple(lesson for lesson in wall.lessons or () if lesson.id not in lessons)
            with suppress(UnknownId):
                await self._say(wall.assignment, m.Lessons(wall=wall.id, lessons=kept))

    async def change_policy(
        self, settings: dict[str, Any] | str, *, assignment: str = "", project: str = "", reason: str = ""
    ) -> Applied:
        """Changes settings for an assignment and its parts, for a project, or with neither for the whole fleet.

        `settings` is a table or lines of wallbreak.toml. It also holds for work that starts or comes back later.
        """
        refuse_agents()
        if assignment and project:
            raise UsageError("A change is for an assignment or for a project, not for both.")
        table = policy_changes.checked(settings)
        if assignment and (pinned := set(table) & set((await self.state(assignment)).policy.pinned)):
            raise Refused(f"{assignment} was started with {' and '.join(sorted(pinned))} pinned.")
        scope = {"assignment": assignment, "project": project}
        change = PolicyChange(id=f"c-{briefs.new_id()}", settings=table, by=self.by, reason=clip(reason, 300), **scope)
        return await policy_changes.carry_out(self.connection, change)

    async def prevent(self, wall: str) -> Applied:
        """Applies the setting that would have prevented a wall, open or closed, to the wall's project."""
        details = await self.show(wall.partition(":")[0])
        if (found := next((it for it in details.walls if it.id == wall), None)) is None:
            raise UnknownId(f"There is no wall {wall}. `wallbreak show {details.id}` lists the walls.")
        reason = live_policy.false_alarm(wall)
        if made := next((it for it in await self.policy_changes() if it.stands and it.reason == reason), None):
            raise Refused(f"{made.by} has already applied that, as change {made.id}: {made.text}.")
        suggested = prevention.suggest(found, details.brief.policy)
        if not suggested.toml:
            raise Refused(suggested.why)
        scope = {"project": found.project} if found.project else {"assignment": details.id}
        return await self.change_policy(suggested.toml, reason=reason, **scope)

    async def take_back(self, change: str) -> Applied:
        """Ends a change of policy. Its settings become what the other changes, or the assignment's own policy, say."""
        refuse_agents()
        undoing = PolicyChange(id=change[:100], settings={}, by=self.by, taken_back_by=self.by)
        return await policy_changes.carry_out(self.connection, undoing)

    async def policy_changes(self) -> list[PolicyChange]:
        """From the store, oldest first, with those that were taken back."""
        return await asyncio.to_thread(self.store.policy_changes.all)

    async def rollout(self, since: float = 0, project: str | None = None) -> Comparison:
        """Compares the enforced and the observed among the assignments that have started since a time."""
        return await asyncio.to_thread(self.store.policy_changes.rollout, since, project)

    async def pause(self, id: str, reason: str = "") -> None:
        await self._command(id, "pause", reason)

    async def eject(self, id: str, reason: str = "") -> None:
        """Halts it at once, and stops a driven agent's processes. Only `resume` brings it back."""
        await self._command(id, "eject", reason)

    async def abort(self, id: str, reason: str = "") -> None:
        """Ends it as failed."""
        await self._command(id, "abort", reason)

    async def resume(self, id: str) -> None:
        """Lifts a pause or an ejection, and resumes each BREAK that holds it and waits for the operator."""
        refuse_agents()
        decided = await self._decide_breaks(id, Decision.RESUME, "")
        try:
            await self._command(id, "resume", "")
        except Refused:
            if not decided:
                raise

    async def rollback(self, id: str, reason: str = "") -> None:
        """Starts to undo its effects, newest first. If a BREAK waits for the operator, all its members roll back."""
        refuse_agents()
        if not await self._decide_breaks(id, Decision.ROLLBACK, reason):
            await self._say(id, m.RollBack(by=self.by, reason=clip(reason, 1000)))

    async def plan(self, id: str) -> list[UndoEntry]:
        """What `rollback` would undo, in order, with each file."""
        state = await self.state(id)
        undecided = [it for it in await self._holding(state) if it.undecided]
        members = [name for it in undecided for name in consensus.rollback_order(it) if it.members[name].links]
        states = [await self.state(name) for name in dict.fromkeys(members)] or [state]
        return await effects.previewed(self.connection.settings, [entry for each in states for entry in each.owed])

    async def announce(
        self, id: str, signal: BreakSignal | dict[str, Any], spread: Spread | None = None
    ) -> BreakSignal:
        """Announces a BREAK in an assignment's name. A dictionary is a BREAK as any system writes it."""
        checked = briefs.signal(signal)
        await self._say(id, m.Announce(signal=checked, spread=spread))
        return checked

    async def find_break(self, break_id: str) -> Break:
        it = await self._breaks.find(break_id) or await self._stored(lambda: self.store.find_break(break_id))
        if it is None:
            raise UnknownId(f"There is no BREAK {break_id}. `wallbreak show ID` lists an assignment's BREAKs.")
        return it

    def listen(self, name: str) -> AsyncIterator[Break]:
        """For an outside process: yields each BREAK that affects it, and again whenever that reaches a new state."""
        return self._breaks.listen(name)

    async def ack(self, break_id: str, name: str, proposal: Proposal = Proposal.RESUME) -> str:
        """Says that an outside process has halted and saved its place. Returns a warning if that came too late."""
        return _granted(await self._breaks.ack(break_id, name, proposal)).message

    def channel(self, id: str) -> Channel:
        return Channel(self.connection, id, lambda: recorded.brief(self.store, id))

    async def state(self, id: str) -> AssignmentState:
        """The workflow's own state, or its last if Temporal has forgotten it."""
        channel = self.channel(id)
        try:
            return await channel.state()
        except UnknownId as error:
            if saved := await self._stored(lambda: self.store.saved(id)):
                return AssignmentState.model_validate(saved.state)
            if dormant := await channel.dormant_at_workers():
                return dormant
            raise await self._with_companions(id, error) from None

    def record(self, id: str) -> Details | None:
        """The store's record alone. It blocks."""
        store = self.store
        if (summary := store.assignment(id)) is None:
            return None
        return Details(
            **dict(summary),
            walls=tuple(store.walls(id)),
            breaks=tuple(store.breaks(id)),
            questions=tuple(store.questions(id)),
            journal=tuple(store.journal(id)),
            postmortems=tuple(store.postmortems(assignment=id)),
        )

    async def _question(self, id: str, decision: Decision) -> tuple[Question, Wall | None]:
        if id.startswith("break:") and (it := await self._breaks.find(id.removeprefix("break:"))) and it.question:
            return it.question, None
        details = await self.show(id.partition(":")[0]) if not id.startswith("break:") else None
        known = details.questions if details else ()
        named = [question for question in known if ":" not in id or id in (question.id, question.about)]
        if not named and (stored := await self._stored(lambda: self.store.question(id))):
            named = [stored]
        waiting = [question for question in named if question.closed_at is None]
        if fitting := [question for question in waiting if decision in CHOICES[question.topic]]:
            walls = details.walls if details else ()
            return fitting[0], next((wall for wall in walls if wall.id == fitting[0].about), None)
        if waiting:
            raise UsageError(to_person.wrong_choice(waiting[0]))
        if named:
            raise Refused(to_person.already_answered(named[-1].answer))
        raise UnknownId(f"No question waits for {id}. `wallbreak inbox` lists those that do.")

    async def _holding(self, state: AssignmentState) -> list[Break]:
        return [it for break_id in partners.held_by(state) if (it := await self._breaks.find(break_id))]

    async def _decide_breaks(self, id: str, decision: Decision, text: str) -> bool:
        decided, state = False, await self.state(id)
        for break_id in partners.held_by(state):
            long_ago = state.holds[partners.owner(break_id)].since < time.time() - PATIENCE
            it = await self._breaks.find(break_id)
            if it and it.undecided:
                decided |= (await self._breaks.decide(break_id, self._answer(decision, text))).allowed
            elif it is None and long_ago and decision is Decision.RESUME:
                # Its workflow was terminated, so nothing else will ever release the hold.
                signal = BreakSignal(break_id=break_id, severity=Severity.TRANSIENT, reason=text, recoverable=True)
                decided |= (await self._say(id, m.Release(signal=signal, rolled_back=False))).allowed
        return decided

    async def _command(self, id: str, action: Literal["pause", "resume", "eject", "abort"], reason: str) -> None:
        refuse_agents()
        await self._say(id, m.Command(action=action, by=self.by, reason=clip(reason, 1000)))

    async def _say(self, id: str, message: m.Message) -> Verdict:
        await self.connection.client()  # If this fails, nothing was sent.
        channel = self.channel(id)
        try:
            return _granted(await channel.say(message))
        except Unavailable as error:
            raise Unavailable(f"{error} {to_person.MAY_ARRIVE}") from error
        except UnknownId as error:
            raise await self._with_companions(id, error) from None

    async def _with_companions(self, id: str, error: UnknownId) -> UnknownId:
        """People give their own workflow's id, to which its companion's id adds a tag."""
        found = await self._stored(lambda: self.store.companions(id))
        named = " or ".join(f"{it.id} ({it.state})" for it in found or ())
        return UnknownId(f"There is no assignment {id}. Did you mean {named}?") if found else error

    def _answer(self, decision: Decision, text: str) -> Answer:
        return Answer(decision=decision, text=clip(text, ENTRY), by=self.by, at=time.time())

    @staticmethod
    async def _stored(read: Callable[[], R]) -> R | None:
        with suppress(Unavailable):
            return await asyncio.to_thread(read)
        return None


def refuse_agents() -> None:
    if os.environ.get(ASSIGNMENT):
        raise Refused(to_agent.OPERATOR_ONLY)


def _granted(verdict: Verdict) -> Verdict:
    if not verdict:
        raise Refused(verdict.message)
    return verdict


def as_kept(text: str) -> str:
    """What to tell a person whose text does not reach the agent as they wrote it. Empty if it does."""
    if redact(text[:ENTRY]) != text[:ENTRY]:
        return to_person.redacted(clip(text, ENTRY))
    return to_person.cut(ENTRY) if len(text) > ENTRY else ""


def _digest(text: str, decision: Decision, wall: Wall | None) -> Digest:
    """An allowed edit stays in the tree, so the detectors must learn of it. An allowed command runs only once."""
    approves = ""
    if wall and not (wall.refused and not wall.refused.edits):
        ruled = decision is Decision.GUIDE and wall.stage is Stage.RULING
        approves = consent.subject(wall) if ruled or decision in (Decision.ALLOW_CALL, Decision.FALSE_ALARM) else ""
    return Watch("", Detection()).message(uuid.uuid4().hex[:16], text, time.time(), approves)


def _usable_settings() -> Settings:
    """A broken file must not keep a person from halting an agent."""
    settings, problem = configuration.salvage()
    if problem:
        log().warning(problem)
    return settings


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container can run as a user id that has no name.
        return "operator"
