"""Calls to one assignment's workflow. A workflow that has closed is brought back, with its state, by a message."""

import asyncio
import random
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, closing
from datetime import timedelta
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from temporalio import client as temporal
from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import QueryWorkflowRequest
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.converter import WorkflowSerializationContext
from temporalio.exceptions import ApplicationError, TemporalError
from temporalio.service import RPCError, RPCStatusCode

from wallbreak import sdk
from wallbreak.edge import recorded
from wallbreak.edge.connection import Connection
from wallbreak.edge.outage import SeenHolds
from wallbreak.errors import Unavailable, UnknownId, UsageError, explain
from wallbreak.logs import traceparent
from wallbreak.protocol.assignment import AssignmentState, Start
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.gate import ALLOWED, Look, Peek, Verdict
from wallbreak.protocol.messages import Batch, BatchReply, Envelope, Message
from wallbreak.workflows import companion, wire

M = TypeVar("M", bound=BaseModel)

PATIENCE = 15.0
"""Seconds for one call. An Update with no worker would otherwise hang for ever."""
_MAX_ID = 900
"""Temporal takes workflow ids of up to 1,000 bytes."""
_QUERY_PAUSES = (0.02, 0.02, 0.04, 0.04, 0.08, 0.08, 0.16, 0.16, 0.32, 0.32, 0.5, 0.5)
_OPEN = (temporal.WorkflowExecutionStatus.RUNNING, temporal.WorkflowExecutionStatus.CONTINUED_AS_NEW)


@asynccontextmanager
async def reaching(what: str, patience: float = PATIENCE) -> AsyncIterator[None]:
    """Bounds calls to Temporal, and turns their failures into Wallbreak's errors."""
    try:
        async with asyncio.timeout(patience):
            with sdk.keeping_cancellation():
                yield
    except TimeoutError:
        raise Unavailable(
            f"Temporal did not answer about {what} in {patience:g} s. Are it and `wallbreak worker` running?"
        ) from None
    except KeyError as error:  # How the SDK says that a payload needs a codec.
        if "Unknown payload encoding" not in str(error):
            raise
        fix = 'Set data_converter to the DataConverter that your workers use, as "module:name"'
        raise Unavailable(f"The payloads of {what} are encoded. {fix}.") from None
    except TemporalError as error:
        if is_absent(error):
            raise UnknownId(f"There is no {what}. `wallbreak status` lists the assignments.") from None
        if isinstance(error.cause, ApplicationError) and error.cause.type == wire.BAD_MESSAGE:
            raise UsageError(f"The worker refused a message: {error.cause.message}. Is it an older release?") from None
        raise Unavailable(f"Temporal failed on {what}: {error.cause or error}") from error


def is_absent(error: BaseException) -> bool:
    """Whether no open workflow has the id. A missing namespace has the same status."""
    missing = isinstance(error, RPCError) and error.status is RPCStatusCode.NOT_FOUND
    return missing and "namespace" not in str(error).casefold().split(":")[0]


def _read(model: type[M], answer: Any) -> M:
    try:
        return model.model_validate(answer)
    except ValidationError as error:
        raise Unavailable(
            f"This release cannot read the worker's answer ({explain(error)}). Upgrade Wallbreak here."
        ) from None


class Channel:
    """Makes single calls to one assignment, with no queue and no cache."""

    def __init__(self, connection: Connection, id: str, brief: Callable[[], Brief | None] = lambda: None) -> None:
        """`brief` is asked, in a thread, only if Temporal does not know the id."""
        if not id.isprintable() or len(id) > _MAX_ID:
            raise UnknownId(f"There is no assignment {id[:40]!a}. `wallbreak status` lists the assignments.")
        self.id = id
        self._connection = connection
        self._brief = brief
        self._what = f"assignment {id}"

    async def say(self, message: Message, agent: str = "") -> Verdict:
        """Sends one message from a sender of its own."""
        envelope = Envelope(number=1, message=message, traceparent=traceparent())
        batch = Batch(sender=uuid.uuid4().hex, agent=agent, envelopes=(envelope,))
        asked_at, reply = time.time(), await self.send(batch)
        SeenHolds(self._connection.settings.home, self.id, agent).see(reply.gate, asked_at)
        return reply.verdicts.get(1, ALLOWED)

    async def send(self, batch: Batch) -> BatchReply:
        # Sending a batch again joins the first try, so that tries do not pile up against Temporal's limit of ten.
        id = f"{batch.sender}/{batch.envelopes[0].number}-{batch.envelopes[-1].number}"
        packed = wire.pack_batch(batch)
        async with self._calling() as client:
            while True:
                try:
                    return _read(BatchReply, await self._handle(client).execute_update(wire.SEND, packed, id=id))
                except TemporalError as error:
                    if sdk.is_unprocessed(error):
                        continue
                    if not is_absent(error):
                        raise
                if start := await self._start(client):
                    with sdk.reading_outcome(start):
                        reply = await client.execute_update_with_start_workflow(
                            wire.SEND, packed, id=id, start_workflow_operation=start
                        )
                    return _read(BatchReply, reply)

    async def look(self, peek: Peek) -> Look:
        """The gate, which an agent is waiting for.

        Temporal holds one query for a workflow that is busy, and turns the others away. The SDK would ask again only
        after a second, which is all the time that a call has, so this asks without the SDK's retries first.
        """
        async with self._calling() as client:
            id = wire.workflow_id(self.id)
            converter = client.data_converter.with_context(
                WorkflowSerializationContext(namespace=client.namespace, workflow_id=id)
            )
            request = QueryWorkflowRequest(namespace=client.namespace, execution=WorkflowExecution(workflow_id=id))
            request.query.query_type = wire.LOOK
            request.query.query_args.payloads.extend(await converter.encode([wire.pack(peek)]))
            for pause in _QUERY_PAUSES:
                try:
                    answer = await client.workflow_service.query_workflow(request, retry=False)
                    return _read(Look, (await converter.decode(answer.query_result.payloads))[0])
                except RPCError as error:
                    if error.status is not RPCStatusCode.RESOURCE_EXHAUSTED:
                        break
                await asyncio.sleep(pause * random.uniform(0.5, 1))
            return _read(Look, await self._handle(client).query(wire.LOOK, wire.pack(peek)))

    async def state(self) -> AssignmentState:
        """The assignment's state, without the agents' windows."""
        async with self._calling() as client:
            while (state := await self._handle(client).query(wire.STATE)) is None:  # noqa: ASYNC110 (Another process.)
                await asyncio.sleep(0.05)
        return _read(AssignmentState, state)

    async def dormant_at_workers(self) -> AssignmentState | None:
        """The state of a companion that only the workers' store knows of."""
        if not companion.is_companion(self.id):
            return None
        async with self._calling() as client:
            past = await client.execute_workflow(
                companion.LOOK_UP,
                self.id,
                id=f"wallbreak-look-up:{uuid.uuid4().hex}",
                task_queue=self._connection.settings.task_queue,
                execution_timeout=timedelta(seconds=2 * PATIENCE),
            )
        return _read(wire.Past, past).state

    @asynccontextmanager
    async def _calling(self) -> AsyncIterator[temporal.Client]:
        client = await self._connection.client()
        async with reaching(self._what), self._connection.healing():
            yield client

    def _handle(self, client: temporal.Client) -> temporal.WorkflowHandle[Any, Any]:
        return client.get_workflow_handle(wire.workflow_id(self.id))

    async def _start(self, client: temporal.Client) -> temporal.WithStartWorkflowOperation[Any, Any] | None:
        """How to start a new run, or None if one has just started. A run that is given no state looks in the store."""
        try:
            run = await self._handle(client).describe()
        except RPCError as error:
            if not is_absent(error):
                raise
            run = None
        if run and run.status in _OPEN:
            return None
        state = run and await self._last_state(client, run)
        brief = state.brief if state else await asyncio.to_thread(lambda: self._brief() or self._dormant_brief())
        if brief is None and (dormant := await self.dormant_at_workers()):
            brief = dormant.brief
        if brief is None:
            raise UnknownId(f"There is no {self._what}. `wallbreak status` lists the assignments.")
        return temporal.WithStartWorkflowOperation(
            wire.ASSIGNMENT,
            wire.pack(Start(brief=brief, state=state)),
            id=wire.workflow_id(self.id),
            task_queue=self._connection.settings.task_queue,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            task_timeout=wire.TASK_TIMEOUT,
        )

    def _dormant_brief(self) -> Brief | None:
        """Only the store knows of a companion whose workflow has never run."""
        if not companion.is_companion(self.id):
            return None
        from wallbreak.store import Store  # Slow to import.

        with closing(Store(self._connection.settings)) as store:
            return recorded.brief(store, self.id)

    async def _last_state(self, client: temporal.Client, run: temporal.WorkflowExecution) -> AssignmentState | None:
        if run.status is temporal.WorkflowExecutionStatus.COMPLETED:
            return _read(AssignmentState, await client.get_workflow_handle(run.id, run_id=run.run_id).result())
        # It was terminated or cancelled, and a query still shows where it had got to.
        if (whole := await self._handle(client).query(wire.WHOLE)) is None:
            return None
        state = _read(AssignmentState, whole)
        if state.rollback:
            state.rollback.running = ""  # That inverse died with the run.
        return state
