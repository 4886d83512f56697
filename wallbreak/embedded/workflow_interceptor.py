"""The plugin's workflow interceptor. It sets headers and watches results, and adds no command to a workflow."""

import asyncio
from collections.abc import Awaitable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from opentelemetry import context, trace
from temporalio import worker, workflow
from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadConverter
from temporalio.exceptions import ApplicationError

from wallbreak.embedded import failures
from wallbreak.embedded.agent_loop import RUNNING, Ended, ToolUse
from wallbreak.workflows import verbs, wire

_Start = worker.StartActivityInput | worker.StartLocalActivityInput


class WorkflowWatcher(worker.Interceptor):
    """Marks the activities that a model has called, and keeps Wallbreak's verbs out of the user's trace."""

    def workflow_interceptor_class(self, input: Any) -> type[worker.WorkflowInboundInterceptor]:
        return _Inbound


def header(headers: Mapping[str, Payload], name: str) -> Any:
    """The value of one of Wallbreak's headers, or None."""
    return PayloadConverter.default.from_payload(headers[name]) if name in headers else None


class _Inbound(worker.WorkflowInboundInterceptor):
    def init(self, outbound: worker.WorkflowOutboundInterceptor) -> None:
        super().init(_Outbound(outbound))

    async def execute_workflow(self, input: worker.ExecuteWorkflowInput) -> Any:
        return await _ending_plainly(super().execute_workflow(input))

    async def handle_update_handler(self, input: worker.HandleUpdateInput) -> Any:
        return await _ending_plainly(super().handle_update_handler(input))


async def _ending_plainly(work: Awaitable[Any]) -> Any:
    """A framework's own exception would fail only the workflow's task, again and again."""
    try:
        return await work
    except Exception as error:
        if ended := next((cause for cause in failures.causes(error) if isinstance(cause, Ended)), None):
            raise ended from None
        raise


class _Outbound(worker.WorkflowOutboundInterceptor):
    def start_activity(self, input: worker.StartActivityInput) -> workflow.ActivityHandle[Any]:
        use = _mark(input)
        return _watched(use, super().start_activity(input))

    def start_local_activity(self, input: worker.StartLocalActivityInput) -> workflow.ActivityHandle[Any]:
        if input.activity.startswith(verbs.PREFIX):
            with _untraced(input):
                return super().start_local_activity(input)
        use = _mark(input)
        return _watched(use, super().start_local_activity(input))


def _set(input: _Start, name: str, value: Any) -> None:
    input.headers = {**input.headers, name: PayloadConverter.default.to_payload(value)}


def _mark(input: _Start) -> ToolUse | None:
    """Codecs leave headers alone by default, so this one has no arguments."""
    if use := RUNNING.get():
        move = use.move
        _set(
            input,
            verbs.MOVE_HEADER,
            wire.pack(verbs.Move(agent=move.agent, id=move.id, tool=move.tool, turn=move.turn)),
        )
    return use


def _watched(use: ToolUse | None, handle: workflow.ActivityHandle[Any]) -> workflow.ActivityHandle[Any]:
    def note(done: asyncio.Future[Any]) -> None:
        if use and not done.cancelled():
            hit = (it for it in failures.causes(done.exception()) if isinstance(it, ApplicationError))
            wall = next((it for it in hit if it.type == verbs.WALL_HIT), None)
            use.wall, use.error = (wall.message, wall.__cause__) if wall else (use.wall, done.exception())

    if use:
        handle.add_done_callback(note)
    return handle


@contextmanager
def _untraced(input: _Start) -> Iterator[None]:
    """Under a parent that is not sampled, tracing interceptors record nothing. A wall's spans go under the real one."""
    if not (real := trace.get_current_span().get_span_context()).is_valid:
        yield
        return
    _set(input, verbs.CALLER_HEADER, f"00-{real.trace_id:032x}-{real.span_id:016x}-{real.trace_flags:02x}")
    unsampled = trace.NonRecordingSpan(trace.SpanContext(real.trace_id, real.span_id, is_remote=False))
    token = context.attach(trace.set_span_in_context(unsampled))
    try:
        yield
    finally:
        context.detach(token)
