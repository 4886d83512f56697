"""The activities of Wallbreak's own task queue: the store, spans, and messages between assignments."""

import asyncio
from contextlib import suppress

from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from wallbreak import telemetry
from wallbreak.activities.review import Reviewer
from wallbreak.activities.serving import Activity, serve
from wallbreak.edge.channel import Channel
from wallbreak.edge.connection import Connection
from wallbreak.errors import Unavailable, UnknownId
from wallbreak.logs import log
from wallbreak.protocol.assignment import Assignment
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.effects import Tell
from wallbreak.protocol.gate import ALLOWED
from wallbreak.protocol.records import Closing, RecallQuery, Records
from wallbreak.protocol.spans import Emitted, Span
from wallbreak.protocol.wording import to_agent
from wallbreak.store import Store
from wallbreak.workflows import wire


class Shared:
    def __init__(self, connection: Connection, store: Store) -> None:
        self._connection = connection
        self._store = store

    def all(self) -> list[Activity]:
        return [
            serve(wire.LOOK_BACK, self.look_back),
            serve(wire.SAVE, self.save),
            serve(wire.RECALL, self.recall),
            serve(wire.CONCLUDE, self.conclude),
            serve(wire.TRACE, self.trace),
            serve(wire.TELL, self.tell),
            serve(wire.REVIEW, Reviewer(self._connection).review),
        ]

    async def look_back(self, brief: Brief) -> wire.Past:
        return await asyncio.to_thread(self._look_back, brief)

    def _look_back(self, brief: Brief) -> wire.Past:
        if saved := self._store.saved(brief.id):
            return wire.Past(state=Assignment.model_validate(saved.state))
        query = RecallQuery(text=brief.goal[:2000], project=brief.project, lane=brief.lane, surface=brief.surface)
        last = self._store.last_ended(brief.project, brief.id)
        return wire.Past(greeting=to_agent.greeting(self._store.recall(query), last))

    async def save(self, records: Records) -> wire.Nothing:
        await asyncio.to_thread(self._store.save, records)
        for question in records.questions:
            event = "question closed" if question.closed_at else "question asked"
            log().info(
                event, assignment=question.assignment, question=question.id, about=question.about, to=question.to
            )
        return wire.Nothing()

    async def recall(self, query: RecallQuery) -> wire.Recollection:
        with suppress(Unavailable):
            return wire.Recollection(lessons=tuple(await asyncio.to_thread(self._store.recall, query)))
        return wire.Recollection()

    async def conclude(self, closing: Closing) -> wire.Nothing:
        await asyncio.to_thread(self._store.conclude, closing)
        return wire.Nothing()

    async def trace(self, span: Span) -> Emitted:
        traceparent = await asyncio.to_thread(telemetry.emit, span)
        ours = {name: value for name, value in span.attributes.items() if name.startswith("wallbreak.")}
        log().info(span.name, **{name.removeprefix("wallbreak."): value for name, value in ours.items()})
        return Emitted(traceparent=traceparent)

    async def tell(self, tell: Tell) -> wire.Told:
        def recorded() -> Brief | None:
            with suppress(Unavailable):
                summary = None if tell.brief else self._store.assignment(tell.to)
                return summary.brief if summary else tell.brief
            return None

        try:
            receipt = await Channel(self._connection, tell.to, recorded).send(tell.batch)
        except UnknownId as error:
            if tell.insist:
                benign = ApplicationErrorCategory.BENIGN
                raise ApplicationError(str(error), type=wire.NO_SUCH_ASSIGNMENT, category=benign) from None
            return wire.Told()
        return wire.Told(verdict=receipt.verdicts.get(1, ALLOWED))
