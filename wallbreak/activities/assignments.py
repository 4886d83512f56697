"""The activities of Wallbreak's own task queue: the store, notifications, and messages between assignments."""

import asyncio
import time
from contextlib import suppress

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError

from wallbreak.activities.definitions import Activity, serve
from wallbreak.activities.notify import Notifier
from wallbreak.activities.policy_changes import PolicyActivities
from wallbreak.activities.review import Reviewer
from wallbreak.detect.redact import clip
from wallbreak.edge import recorded
from wallbreak.edge.channel import Channel
from wallbreak.edge.connection import Connection
from wallbreak.errors import Unavailable, UnknownId, WallbreakError
from wallbreak.logs import log
from wallbreak.protocol import labels, machine
from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.effects import Tell
from wallbreak.protocol.gate import ALLOWED
from wallbreak.protocol.live_policy import Overrides
from wallbreak.protocol.messages import Override, OwnFault
from wallbreak.protocol.questions import Topic
from wallbreak.protocol.records import Closing, RecallQuery
from wallbreak.protocol.wording import to_agent
from wallbreak.store import Store
from wallbreak.workflows import wire

_LABEL_SECONDS = 1


class AssignmentActivities:
    def __init__(self, connection: Connection, store: Store, notifier: Notifier) -> None:
        self._connection = connection
        self._store = store
        self._notifier = notifier

    def all(self) -> list[Activity]:
        return [
            serve(wire.LOOK_BACK, lambda brief: asyncio.to_thread(self.look_back, brief)),
            serve(wire.SAVE, self.save),
            serve(wire.RECALL, lambda query: asyncio.to_thread(self.recall, query)),
            serve(wire.CONCLUDE, self.conclude),
            serve(wire.DELIVER, self._notifier.deliver),
            serve(wire.TELL, self.tell),
            serve(wire.REVIEW, Reviewer(self._connection).review),
            *PolicyActivities(self._connection, self._store).all(),
        ]

    def look_back(self, brief: Brief) -> wire.Past:
        if saved := self._store.saved(brief.id):
            state = AssignmentState.model_validate(saved.state)
            if overrides := self._store.policy_changes.overrides(state.brief):
                machine.apply(state, Override(overrides=overrides), time.time())
            return wire.Past(state=state)
        query = RecallQuery(text=brief.goal[:2000], project=brief.project, lane=brief.lane, surface=brief.surface)
        last, found = self._store.last_ended(brief.project, brief.id), self.recall(query)
        overrides = self._store.policy_changes.overrides(brief)
        return wire.Past(greeting=to_agent.greeting(found.lessons, last), fault=found.fault, overrides=overrides)

    async def save(self, records: wire.Writing) -> wire.Written:
        # Side by side, so that people are told while the store is down.
        saving = asyncio.create_task(asyncio.to_thread(self._save, records))
        steps = (saving, self._notifier.post(records), self._labelled(records))
        *outcomes, labelled = await asyncio.gather(*steps, return_exceptions=True)
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome
        for question in records.questions:
            event = "question closed" if question.closed_at else "question asked"
            about = {"wall" if question.topic in (Topic.ESCALATION, Topic.RULING) else "about": question.about}
            log().info(event, assignment=question.assignment, question=question.id, to=question.to, **about)
        return wire.Written(labelled=labelled is True, overrides=saving.result())

    def _save(self, records: wire.Writing) -> Overrides | None:
        """Reads the changes of policy second, so that a change either finds this write or is found by it."""
        self._store.save(records)
        for wall in records.unconcluded:
            brief = records.summaries[0].brief
            self._store.conclude(Closing.of(wall, brief.policy, brief.owner()))
        return self._store.policy_changes.overrides(records.summaries[0].brief) if records.summaries else None

    async def _labelled(self, records: wire.Writing) -> bool:
        """Asked afresh each time, and by a search, which unlike the operator's API any worker may use."""
        if records.labelling:
            with suppress(RPCError, TimeoutError):
                async with asyncio.timeout(_LABEL_SECONDS):
                    await (await self._connection.client()).count_workflows(f"{labels.STATE} = 'none'")
                    return True
        return False

    def recall(self, query: RecallQuery) -> wire.Recollection:
        """The agent never waits for lessons that cannot be had."""
        try:
            return wire.Recollection(lessons=tuple(self._store.recall(query)))
        except Unavailable:
            return wire.Recollection()
        except Exception as error:
            return wire.Recollection(fault=_fault("recalling lessons", error))

    async def conclude(self, closing: Closing) -> wire.Nothing:
        """It is tried until it works, so a fault loses nothing. The operator hears of the first."""
        try:
            await asyncio.to_thread(self._store.conclude, closing)
        except Exception as error:
            if activity.info().attempt == 1 and not isinstance(error, Unavailable):
                with suppress(WallbreakError):
                    channel = Channel(self._connection, closing.wall.assignment)
                    await channel.say(_fault("keeping a wall's lesson and postmortem", error))
            raise
        return wire.Nothing()

    async def tell(self, tell: Tell) -> wire.Told:
        channel = Channel(self._connection, tell.to, lambda: tell.brief or recorded.brief(self._store, tell.to))
        try:
            reply = await channel.send(tell.batch)
        except UnknownId as error:
            if tell.insist:
                benign = ApplicationErrorCategory.BENIGN
                raise ApplicationError(str(error), type=wire.NO_SUCH_ASSIGNMENT, category=benign) from None
            return wire.Told()
        return wire.Told(verdict=reply.verdicts.get(1, ALLOWED))


def _fault(stage: str, error: Exception) -> OwnFault:
    cause = clip(f"{type(error).__name__}: {error}", 500)
    log().error("a fault in Wallbreak", during=stage, error=cause)
    return OwnFault(stage=stage, cause=cause)
