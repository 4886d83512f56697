"""Writes an assignment's records to the store, one write at a time, beside its workflow's main loop."""

import asyncio
from collections.abc import Callable

from temporalio import workflow
from temporalio.exceptions import ActivityError, ApplicationError

from wallbreak.protocol import machine, spans
from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.messages import Override, OwnFault
from wallbreak.protocol.records import Records, Saved
from wallbreak.protocol.rules import faults
from wallbreak.workflows import background_retry, children, label

_RETRY = 10
"""Seconds until a failed write is tried again."""
_MAX_BACKLOG = 200_000
"""Characters of records that the state keeps through an outage. Past that, a background retry takes them."""
_OUTAGES = ("Unavailable", "RPCError", "TimeoutError")


class Saver:
    def __init__(self, outgrown: Callable[[AssignmentState], bool]) -> None:
        """`outgrown` says that the run is about to continue as new, and so must start no more writes."""
        self._outgrown = outgrown
        self._task: asyncio.Task[None] | None = None
        self._saved_at = 0.0
        self.whole_saved = False
        """The state has been written whole since its last message, so the workflow may close."""
        self.flushing = False

    @property
    def busy(self) -> bool:
        return self._task is not None

    def due(self, state: AssignmentState) -> bool:
        return (self._has_news(state) or _retry_due(state)) and not self.busy and not self._outgrown(state)

    def wake_at(self, state: AssignmentState) -> float | None:
        retry_at = state.unsaved.retry_at
        return retry_at if retry_at is not None and retry_at > workflow.time() else None

    def _has_news(self, state: AssignmentState) -> bool:
        return state.unsaved.any or (machine.at_rest(state) and not self.whole_saved)

    def start(self, state: AssignmentState) -> None:
        self._task = asyncio.create_task(self._save(state))

    async def _save(self, state: AssignmentState) -> None:
        try:
            if _retry_due(state):
                await self._write_backlog(state)
            if self._has_news(state) or state.old_rules:
                await self._write_news(state)
        except Exception as error:
            if state.old_rules:
                raise
            _report(state, f"{type(error).__name__}: {error}")
            _put_back(state)
            self.whole_saved = False
            await children.until(lambda: False, state.unsaved.retry_at)  # It would raise again at once.
        self._task, state.unsaved.writing = None, Records()

    async def _write_news(self, state: AssignmentState) -> None:
        await self._wait_for_turn(state)
        records = state.take_records()
        if last := machine.at_rest(state):
            self.whole_saved = True
            state.shed()
            whole = state.model_dump(mode="json", exclude={"unsaved"})
            records = records.but(saved=(Saved(id=state.id, revision=state.revision, state=whole),))
        traces = spans.Spans(spans=tuple(span for wall in records.unconcluded for span in spans.whole(wall)))
        tracing = asyncio.create_task(background_retry.trace_briefly(traces)) if traces.spans else None
        unsaved = state.unsaved
        if await _write(state, records):
            unsaved.retry_at = unsaved.retry_at and workflow.time()
        elif last or state.old_rules or len(records.but(summaries=()).model_dump_json()) > _MAX_BACKLOG:
            await background_retry.start(records=records)
        else:
            _put_back(state)
        if unsaved.retry_at and (last or len(unsaved.backlog.model_dump_json()) > _MAX_BACKLOG):
            await background_retry.start(records=_backlog(state))
            unsaved.clear_backlog()
        if tracing:
            await tracing

    async def _write_backlog(self, state: AssignmentState) -> None:
        if await _write(state, _backlog(state)):
            state.unsaved.clear_backlog()
        else:
            _put_back(state)

    async def _wait_for_turn(self, state: AssignmentState) -> None:
        def pressing() -> bool:
            return self.flushing or machine.pressing(state) or self._outgrown(state)

        if workflow.time() < (due := self._saved_at + machine.save_gap(state)) and not pressing():
            await children.until(pressing, due)
        self._saved_at, self.flushing = workflow.time(), False


async def _write(state: AssignmentState, records: Records) -> bool:
    """Tries once. False if the store did not take it."""
    try:
        written = await background_retry.save_once(records, labelling=label.current() != state.status)
    except ActivityError as error:
        if isinstance(cause := error.cause, ApplicationError) and cause.type not in _OUTAGES and not state.old_rules:
            _report(state, str(cause))
        return False
    if written.labelled:
        label.put(state.status)
    if written.overrides:
        machine.apply(state, Override(overrides=written.overrides), workflow.time())
    return True


def _retry_due(state: AssignmentState) -> bool:
    return state.unsaved.retry_at is not None and workflow.time() >= state.unsaved.retry_at


def _backlog(state: AssignmentState) -> Records:
    return state.unsaved.backlog.but(summaries=(state.summary(),))


def _put_back(state: AssignmentState) -> None:
    state.unsaved.put_back(retry_at=workflow.time() + max(1, state.timer(_RETRY)))


def _report(state: AssignmentState, cause: str) -> None:
    faults.record(state, OwnFault(stage="writing to the store", cause=cause))
