"""The local activities behind `wallbreak.workflow`."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from temporalio import activity
from temporalio.exceptions import ApplicationError

from wallbreak.activities.definitions import Activity, serve
from wallbreak.detect.redact import redact
from wallbreak.edge import briefs
from wallbreak.embedded.companion import SURFACE, Companion
from wallbreak.embedded.companions import Companions
from wallbreak.errors import Refused, Unavailable, UsageError
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.gate import Verdict
from wallbreak.protocol.undo import Fate
from wallbreak.protocol.wall import Stuck
from wallbreak.workflows import verbs, wire


class Verbs:
    def __init__(self, companions: Companions) -> None:
        self._companions = companions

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
        ]

    async def stuck(self, answer: Stuck) -> Verdict:
        async with self._companion() as companion:
            return await companion.stuck(answer)

    async def recall(self, query: verbs.Text) -> verbs.Text:
        async with self._companion() as companion:
            return verbs.Text(text=await companion.recall(query.text))

    async def note(self, note: verbs.Note) -> wire.Nothing:
        async with self._companion() as companion:
            await companion.note(note.text, note.verb, next_action=note.next_action, to=note.to)
        return wire.Nothing()

    async def finish(self, stop: verbs.Stop) -> Verdict:
        async with self._companion() as companion:
            return await companion.finish(stop.message, stop.handoff)

    async def admit(self, intent: verbs.Intent) -> verbs.Admission:
        async with self._companion() as companion:
            if companion.gate.halted:
                await companion.state()
            if verdict := await companion.check(intent.tool, intent.undo.args, id=intent.id, undo=intent.undo):
                return verbs.Admission()
            if (refusal := companion.refusal(verdict)).non_retryable:
                raise refusal
        # Retrying a local activity holds the workflow's task open, so the workflow does the waiting.
        return verbs.Admission(later=True)

    async def settle(self, settlement: verbs.Settlement) -> wire.Nothing:
        intent = settlement.intent
        fate = {True: Fate.HAPPENED, False: Fate.VOID, None: Fate.UNKNOWN}[settlement.happened]
        async with self._companion() as companion:
            try:
                briefs.undo(intent.undo.but(args=intent.undo.args | settlement.args))
            except UsageError:  # The effect is real even so, and a rollback has to hear of it.
                await companion.settle(intent.id, fate, {})
                raise
            await companion.settle(intent.id, fate, settlement.args)
        return wire.Nothing()

    async def keep(self, _: wire.Nothing) -> wire.Nothing:
        async with self._companion() as companion:
            with suppress(Unavailable):  # It has been spooled.
                await companion.keep()
        return wire.Nothing()

    async def locate(self, _: wire.Nothing) -> verbs.Address:
        async with self._companion() as companion:
            return verbs.Address(assignment=companion.id, task_queue=self._companions.connection.settings.task_queue)

    async def prepare(self, terms: verbs.Terms) -> verbs.Prepared:
        connection = self._companions.connection
        for bound in (terms.agent, *terms.done):
            if redact(text := bound.model_dump_json(include={"args"})) != text:
                raise UsageError(f"The arguments of {bound.name} hold a secret. Let the activity look it up by name.")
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
        )
        brief = briefs.valid(Brief, "assignment", dict(begun) | {"agent": terms.agent, "done": terms.done})
        await briefs.refuse_cycle(connection, brief)
        return verbs.Prepared(brief=brief, task_queue=connection.settings.task_queue)

    @asynccontextmanager
    async def _companion(self) -> AsyncIterator[Companion]:
        async with self._companions.of(activity.info()) as companion:
            await companion.ready()
            yield companion


def _serve(verb: verbs.LocalJob[wire.In, wire.Out], function: Callable[[wire.In], Awaitable[wire.Out]]) -> Activity:
    async def run(given: wire.In) -> wire.Out:
        try:
            return await function(given)
        except (UsageError, Refused) as error:
            kind = verbs.REFUSED if isinstance(error, Refused) else verbs.USAGE
            raise ApplicationError(str(error), type=kind, non_retryable=True) from None

    return serve(verb.job, run)
