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
from wallbreak.protocol.patches import DO_NO_HARM
from wallbreak.protocol.policy import CarriedPolicy
from wallbreak.protocol.records import Closing, RecallQuery
from wallbreak.protocol.wall import Outcome, Stage, Wall
from wallbreak.workflows import background_retry, children, wire

_A_DAY = 24 * 3600
_RECALL = 4
_MAX_UNSENT = 200


class CarriedWall(Value):
    """How far the run before had got, when a long wall continues as new."""

    root: spans.Emitted | None = None
    unsent: tuple[spans.Span, ...] = ()
    patience: float | None = None


class WallJob(Value):
    wall: Wall
    policy: CarriedPolicy
    owner: str
    progress: CarriedWall | None = None


@workflow.defn(name=wire.WALL_BREAK, sandboxed=False)
class WallBreakWorkflow:
    @workflow.init
    def __init__(self, given: Any) -> None:
        self._job = WallJob.model_validate(given)
        self._wall = self._job.wall
        self._parent = children.Parent(self._wall.assignment)
        progress = self._job.progress or CarriedWall(unsent=tuple(spans.moved(None, self._wall)))
        self._root, self._spans, self._patience = progress.root, list(progress.unsent), progress.patience
        self._recalled = self._job.progress is not None

    @workflow.run
    async def run(self, given: Any) -> None:
        tracing = self._detect()
        if not self._recalled:
            await self._recall()
        while self._wall.stage is not Stage.CLOSED:
            match self._wall.stage:
                case Stage.TABLE:
                    await self._solution_table_and_critique()
                case Stage.RETRY:
                    await self._retry()
                case Stage.RULING | Stage.ESCALATED:
                    await self._escalation()
            self._continue_if_outgrown()
        await asyncio.gather(tracing, self._lesson_and_postmortem())

    @workflow.signal(name=wire.NEWS)
    def news(self, given: Any) -> None:
        wall = Wall.model_validate(given)
        if wall.revision > self._wall.revision:
            self._move(wall)

    def _move(self, wall: Wall) -> None:
        self._spans += spans.moved(self._wall, wall)
        self._patience = self._patience if wall.question == self._wall.question else None
        self._wall = wall

    def _detect(self) -> asyncio.Task[None]:
        """An edge has detected the wall, and `rules.walls.raise_wall` has closed the gate. This opens its trace."""
        return asyncio.create_task(self._trace())

    async def _recall(self) -> None:
        """Finds the lessons of like walls, which the assignment passes on to the agent."""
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
        if found.fault:
            await self._parent.tell(found.fault)

    async def _solution_table_and_critique(self) -> None:
        """The agent gives both with one call of `stuck`, which `rules.critique.plan` takes."""
        await self._wait_for_agent()

    async def _retry(self) -> None:
        """The agent tries its plan, and `rules.retry.weigh` looks for evidence in each step."""
        await self._wait_for_agent()

    async def _escalation(self) -> None:
        """A person has been asked. Unanswered, the question goes to the operator, and then comes up ever less often."""
        patience = self._patience or self._job.policy.escalation_timeout * self._job.policy.time_scale
        if not await self._moves_within(patience):
            self._patience = max(patience, min(2 * patience, _A_DAY))
            if not await self._parent.tell(Overdue(question=self._wall.question)):
                self._orphaned()

    async def _lesson_and_postmortem(self) -> None:
        """Leaves a lesson if the wall has one to teach, and a postmortem if one is due."""
        await wire.CONCLUDE(Closing.of(self._wall, self._job.policy, self._job.owner))

    async def _wait_for_agent(self) -> None:
        if not await self._moves_within(_A_DAY) and not await self._parent.tell():
            self._orphaned()

    def _continue_if_outgrown(self) -> None:
        open = self._wall.stage is not Stage.CLOSED
        if open and children.outgrown(self._job.policy.history_limit) and workflow.patched(DO_NO_HARM):
            progress = CarriedWall(root=self._root, unsent=tuple(self._spans[-_MAX_UNSENT:]), patience=self._patience)
            workflow.continue_as_new(wire.pack(self._job.but(wall=self._wall, progress=progress)))

    async def _moves_within(self, seconds: float) -> bool:
        revision = self._wall.revision
        await children.until(lambda: self._wall.revision != revision, workflow.time() + seconds)
        return self._wall.revision != revision

    def _orphaned(self) -> None:
        if self._wall.stage is not Stage.CLOSED:
            closed = self._wall.closed(Outcome.UNRESOLVED, workflow.time(), "Its assignment was terminated.")
            self._move(closed.but(revision=closed.revision + 1, question=""))

    async def _trace(self) -> None:
        """Runs beside the protocol, which never waits for it. Each stage is sent as it ends."""
        first = spans.Spans(spans=(spans.triggered(self._job.wall),))
        root = self._root = self._root or await background_retry.trace(first)
        over = False
        while not over:
            await workflow.wait_condition(lambda: self._over or (root.wanted and bool(self._spans)))
            over, due = self._over, list(self._spans) if root.wanted else []
            last = [spans.resolved(self._wall)] if over else []
            await background_retry.trace(spans.Spans(spans=(*due, *last), parent=root.traceparent))
            del self._spans[: len(due)]

    @property
    def _over(self) -> bool:
        return self._recalled and self._wall.stage is Stage.CLOSED
