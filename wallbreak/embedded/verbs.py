"""The local activities behind `wallbreak.workflow`."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

from temporalio import activity
from temporalio.exceptions import ApplicationError

from wallbreak.activities.definitions import Activity, serve
from wallbreak.detect.redact import holds_secret
from wallbreak.detect.text.noise import hashed
from wallbreak.edge import briefs, fault_text
from wallbreak.edge.channel import Channel
from wallbreak.edge.client import AsyncAssignment
from wallbreak.embedded import loop_verbs
from wallbreak.embedded.companion import SURFACE, Companion
from wallbreak.embedded.companions import Companions
from wallbreak.embedded.pinning import Pinning
from wallbreak.errors import Refused, Unavailable, UsageError
from wallbreak.logs import log
from wallbreak.protocol import messages as m
from wallbreak.protocol.breaks import BreakSignal
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.gate import Reason, Verdict
from wallbreak.protocol.undo import Fate
from wallbreak.protocol.wall import Stuck
from wallbreak.protocol.wording import to_agent
from wallbreak.workflows import verbs, wire
from wallbreak.workflows.companion import Resumed
from wallbreak.workflows.verbs import LoopReply, Move, Next

_UNJUDGED = Verdict(reason=Reason.UNJUDGED)


class Verbs:
    """Temporal runs a local activity again if its worker dies before the workflow's task ends. Each is applied once."""

    def __init__(self, companions: Companions) -> None:
        self._companions = companions
        self.pinning: Pinning | None = None

    def all(self) -> list[Activity]:
        return [
            _serve(verbs.STUCK, self.stuck),
            _serve(verbs.RECALL, self.recall),
            _serve(verbs.NOTE, self.note),
            _serve(verbs.FINISH, self.finish),
            _serve(verbs.ADMIT, self.admit),
            _serve(verbs.SETTLE, self.settle),
            _serve(verbs.KEEP, self.keep),
            _serve(verbs.LOCATE, self.locate),
            _serve(verbs.PREPARE, self.prepare),
            _serve(verbs.AWAIT, self.await_signal),
            _serve(verbs.LOOK, self.look),
            _serve(verbs.ROLL_BACK, self.roll_back),
            _serve(verbs.ANNOUNCE, self.announce),
            *(_serve(verb, partial(self.move, make)) for verb, make in loop_verbs.ALL.items()),
        ]

    async def move(self, make: Callable[[Companion, Move], Awaitable[LoopReply]], move: Move) -> LoopReply:
        """Only a hold, or `fail_closed`, stops a move that could not be judged."""
        goal = move.text if make is loop_verbs.hear else ""
        try:
            async with self._companion(move, move.agent, goal) as companion:
                with companion.guarding("supervising a model's loop"):
                    return await make(companion, move)
                unasked = loop_verbs.reply(companion, companion.unasked())
        except Unavailable:  # Temporal itself, without which the workflow cannot go on either.
            raise
        except Exception as error:
            log(workflow=activity.info().workflow_id).error("a move is unsupervised", cause=fault_text.cause(error))
            unasked = LoopReply(next=Next.HOLD if self._companions.policy.fail_closed else Next.GO)
        if make is loop_verbs.check:
            return unasked
        return LoopReply(text=to_agent.OUT_OF_REACH if make is loop_verbs.use else "")

    async def stuck(self, answer: Stuck) -> Verdict:
        async with self._companion(answer) as companion:
            with companion.guarding("judging a plan"):
                return await companion.stuck(answer)
            return _UNJUDGED

    async def recall(self, query: verbs.Text) -> verbs.Text:
        async with self._companion(query) as companion:
            return verbs.Text(text=await companion.recall(query.text))

    async def note(self, note: verbs.Note) -> wire.Nothing:
        async with self._companion(note) as companion:
            try:
                await companion.note(note.text, note.verb, next_action=note.next_action, to=note.to)
            except (UsageError, Refused):
                raise
            except Exception as error:
                companion.fault("writing a note", error)
        return wire.Nothing()

    async def finish(self, stop: verbs.StopRequest) -> Verdict:
        async with self._companion(stop) as companion:
            with companion.guarding("judging a stop"):
                return await companion.finish(stop.message, stop.handoff)
            return _UNJUDGED

    async def admit(self, intent: verbs.PlannedEffect) -> verbs.Admission:
        async with self._companion(intent) as companion:
            if companion.gate.halted:
                await companion.state()
            by_code = companion.brief.policy.profile != "strict"
            asked = companion.check(intent.tool, intent.undo.args, id=intent.id, undo=intent.undo, by_code=by_code)
            if verdict := await asked:
                return verbs.Admission()
            if (refusal := companion.refusal(verdict)).non_retryable:
                raise refusal
        # Retrying a local activity holds the workflow's task open, so the workflow does the waiting.
        return verbs.Admission(later=True)

    async def settle(self, settlement: verbs.Settlement) -> wire.Nothing:
        intent = settlement.intent
        fate = {True: Fate.HAPPENED, False: Fate.VOID, None: Fate.UNKNOWN}[settlement.happened]
        async with self._companion(settlement) as companion:
            try:
                briefs.undo(intent.undo.but(args=intent.undo.args | settlement.args))
            except UsageError:  # The effect is real even so, and a rollback has to hear of it.
                await companion.settle(intent.id, fate, {})
                raise
            await companion.settle(intent.id, fate, settlement.args)
        return wire.Nothing()

    async def keep(self, nothing: wire.Nothing) -> wire.Nothing:
        async with self._companion(nothing) as companion:
            with suppress(Unavailable):  # It has been spooled.
                await companion.keep()
        return wire.Nothing()

    async def locate(self, nothing: wire.Nothing) -> verbs.Address:
        async with self._companion(nothing) as companion:
            return verbs.Address(assignment=companion.id, task_queue=self._companions.connection.settings.task_queue)

    async def await_signal(self, waiting: verbs.Waiting) -> verbs.Promise:
        """It has no key: a second run must hear that the wait is over, and not the first answer again."""
        async with self._assignment(waiting.assignment, waiting.agent) as job:
            verdict = await job.send(m.Await(workflow_id=activity.info().workflow_id or "", rollback=waiting.rollback))
        return verbs.Promise(over=bool(verdict), will_signal=verdict is not None)

    async def look(self, waiting: verbs.Waiting) -> verbs.Standing:
        async with self._assignment(waiting.assignment) as job:
            state = await Channel(job.connection, job.id).state()
        resumed = Resumed(state=state.status, answer=next(reversed(state.answered.values()), None))
        return verbs.Standing(resumed=resumed, rollback=state.last_rollback if waiting.rollback else None)

    async def roll_back(self, reversal: verbs.Reversal) -> wire.Nothing:
        by = f"the workflow {activity.info().workflow_id}"[:200]
        async with self._assignment(reversal.assignment) as job:
            reason = fault_text.redacted(reversal.reason, 1000, partial(job.fault, "redacting a text"))
            with job.once(_key(reversal)):
                await job.send(m.RollBack(by=by, reason=reason, pause=bool(reversal.assignment)))
        return wire.Nothing()

    async def announce(self, news: verbs.Announcement) -> BreakSignal:
        async with self._companion(news) as companion:
            on_fault = partial(companion.fault, "redacting a text")
            signal = briefs.new_signal(news.severity, news.reason, news.recoverable, f"b-{_key(news)}", on_fault)
            await companion.send(m.Announce(signal=signal, spread=news.spread))
        return signal

    async def prepare(self, terms: verbs.DrivenTerms) -> verbs.Prepared:
        connection, info = self._companions.connection, activity.info()
        agent, *done = activities = (terms.agent, *terms.done)
        for bound in activities:
            if holds_secret(bound.model_dump_json(include={"args"})):
                raise UsageError(f"The arguments of {bound.name} hold a secret. Let the activity look it up by name.")
        if self.pinning and await self.pinning.applies(info):
            agent, *done = map(self.pinning.pinned, activities)
        begun = briefs.brief(
            connection.settings,
            terms.goal,
            id=terms.id,
            folder=terms.folder,
            priors=terms.priors,
            lane=terms.lane,
            policy=dict(self._companions.policy) | terms.policy,
            partners=terms.partners,
            depends_on=terms.depends_on,
            surface=SURFACE,
            workflow_id=info.workflow_id,
        )
        brief = briefs.valid(Brief, "assignment", dict(begun) | {"agent": agent, "done": done})
        await briefs.refuse_cycle(connection, brief)
        return verbs.Prepared(brief=brief, task_queue=connection.settings.task_queue)

    @asynccontextmanager
    async def _companion(self, given: object, agent: str = "", goal: str = "") -> AsyncIterator[Companion]:
        async with self._companions.of(activity.info(), agent, goal) as companion:
            with companion.guarding("opening a companion"):
                await companion.ready()
            with companion.once(_key(given)):
                yield companion

    @asynccontextmanager
    async def _assignment(self, id: str, agent: str = "") -> AsyncIterator[AsyncAssignment]:
        """The companion, or else the assignment with that id."""
        if id:
            async with AsyncAssignment(id=id, client=self._companions.connection) as other:
                yield other
        else:
            async with self._companions.of(activity.info(), agent) as companion:
                await companion.ready()
                yield companion


def _key(given: object) -> str:
    """The same for each run of one local activity. A task that is tried again may give its id to another call."""
    info = activity.info()
    return hashed(info.workflow_run_id or "", info.activity_id, info.activity_type, ascii(given))


def _serve(verb: verbs.LocalJob[wire.In, wire.Out], function: Callable[[wire.In], Awaitable[wire.Out]]) -> Activity:
    async def run(given: wire.In) -> wire.Out:
        try:
            return await function(given)
        except (UsageError, Refused) as error:
            kind = verbs.REFUSED if isinstance(error, Refused) else verbs.USAGE
            raise ApplicationError(str(error), type=kind, non_retryable=True) from None

    return serve(verb.job, run)
