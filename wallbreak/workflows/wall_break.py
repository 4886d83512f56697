"""The wall-break workflow: one for each wall, from detection to its lesson or postmortem.

The assignment moves the wall, in the same step as the gate. This workflow does what each stage needs that takes time.
"""

import asyncio
from typing import Any

from temporalio import workflow
from temporalio.exceptions import ActivityError

from wallbreak.protocol import spans
from wallbreak.protocol.messages import Lessons, Overdue
from wallbreak.protocol.model import Value
from wallbreak.protocol.policy import CarriedPolicy
from wallbreak.protocol.records import Closing, RecallQuery
from wallbreak.protocol.wall import Outcome, Stage, Wall
from wallbreak.workflows import background_retry, children, wire

_A_DAY = 24 * 3600
_RECALL = 4


class WallJob(Value):
    wall: Wall
    policy: CarriedPolicy
    owner: str


@workflow.defn(name=wire.WALL_BREAK, sandboxed=False)
class WallBreakWorkflow:
    @workflow.init
    def __init__(self, given: Any) -> None:
        self._job = WallJob.model_validate(given)
        self._wall = self._job.wall
        self._parent = children.Parent(self._wall.assignment)
        self._spans = spans.moved(None, self._wall)
        self._recalled = False

    @workflow.run
    async def run(self, given: Any) -> None:
        tracing = asyncio.create_task(self._trace())
        await self._recall()
        while self._wall.stage is not Stage.CLOSED:
            match self._wall.stage:
                case Stage.TABLE | Stage.RETRY:
                    await self._wait_for_agent()
                case Stage.RULING | Stage.ESCALATED:
                    await self._wait_for_person()
        await asyncio.gather(tracing, self._conclude())

    @workflow.signal(name=wire.NEWS)
    def news(self, given: Any) -> None:
        wall = Wall.model_validate(given)
        if wall.revision > self._wall.revision:
            self._move(wall)

    def _move(self, wall: Wall) -> None:
        self._spans += spans.moved(self._wall, wall)
        self._wall = wall

    async def _recall(self) -> None:
        wall, failure, began = self._wall, self._wall.failure, workflow.time()
        query = RecallQuery(
            text=failure.outcome if failure else wall.evidence,
            fingerprint=failure.fingerprint if failure else "",
            error_class=failure.error_class if failure else "",
            project=wall.project,
            lane=wall.lane,
            surface=wall.surface,
        )
        try:
            found = await wire.RECALL(query, timeout=_RECALL, within=2 * _RECALL)
        except ActivityError:
            found = wire.Recollection()
        self._spans.append(spans.recalled(wall, len(found.lessons), began, workflow.time()))
        self._recalled = True
        await self._parent.tell(Lessons(wall=wall.id, lessons=found.lessons))

    async def _wait_for_agent(self) -> None:
        """For its solution table and critique, or for evidence about its retry."""
        if not await self._moves_within(_A_DAY) and not await self._parent.tell():
            self._orphaned()

    async def _wait_for_person(self) -> None:
        """An unanswered question goes on to the operator, and then comes up at ever longer intervals."""
        patience = self._job.policy.escalation_timeout * self._job.policy.time_scale
        question = self._wall.question
        while self._wall.question == question and not await self._moves_within(patience):
            if not await self._parent.tell(Overdue(question=question)):
                self._orphaned()
            patience = max(patience, min(2 * patience, _A_DAY))

    async def _moves_within(self, seconds: float) -> bool:
        revision = self._wall.revision
        await children.until(lambda: self._wall.revision != revision, workflow.time() + seconds)
        return self._wall.revision != revision

    def _orphaned(self) -> None:
        if self._wall.stage is not Stage.CLOSED:
            closed = self._wall.closed(Outcome.UNRESOLVED, workflow.time(), "Its assignment was terminated.")
            self._move(closed.but(revision=closed.revision + 1, question=""))

    async def _conclude(self) -> None:
        """Leaves the lesson and, if one is due, the postmortem."""
        await wire.CONCLUDE(Closing.of(self._wall, self._job.policy, self._job.owner))

    async def _trace(self) -> None:
        """Runs beside the protocol, which never waits for it. Each stage is sent as it ends."""
        root = await background_retry.trace(spans.Spans(spans=(spans.triggered(self._job.wall),)))
        over = False
        while not over:
            await workflow.wait_condition(lambda: self._over or (root.wanted and bool(self._spans)))
            over, due, self._spans = self._over, self._spans if root.wanted else [], []
            last = [spans.resolved(self._wall)] if over else []
            await background_retry.trace(spans.Spans(spans=(*due, *last), parent=root.traceparent))

    @property
    def _over(self) -> bool:
        return self._recalled and self._wall.stage is Stage.CLOSED
