"""The activity interceptor. It sees every attempt, and adds nothing to the workflow that made it."""

import asyncio
import dataclasses
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from contextvars import ContextVar
from typing import Any

from temporalio import activity, exceptions, worker
from temporalio.common import RawValue

from wallbreak.detect.redact import redact
from wallbreak.edge import fault_text, outage
from wallbreak.edge.client import AsyncAssignment
from wallbreak.embedded import calls, failures, retries
from wallbreak.embedded.attempts import ActivityAttempt
from wallbreak.embedded.companion import Companion, held
from wallbreak.embedded.companions import Companions
from wallbreak.embedded.selection import Selection
from wallbreak.embedded.workflow_interceptor import header
from wallbreak.errors import UsageError
from wallbreak.logs import log
from wallbreak.protocol.gate import ALLOWED, Reason, Verdict
from wallbreak.telemetry import tracing
from wallbreak.workflows import verbs, wire

_CURRENT: ContextVar[Callable[[], Awaitable[AsyncAssignment]]] = ContextVar("wallbreak.assignment")


async def current_assignment() -> AsyncAssignment:
    """In an async activity: the assignment whose agent or done check it is, or else its workflow's companion.

    It is already open, and the plugin closes it.
    """
    if (find := _CURRENT.get(None)) is None:
        raise UsageError("current_assignment() works only in an activity, on a worker that has WallbreakPlugin.")
    return await find()


@dataclasses.dataclass(eq=False)
class ActivitySupervisor(worker.Interceptor):
    """Supervises the activities that are selected, and those that a supervised model has called."""

    selection: Selection
    exclusion: Selection
    dispatchers: calls.Dispatchers
    permanent: Sequence[failures.ErrorKind]
    companions: Companions

    def intercept_activity(self, next: worker.ActivityInboundInterceptor) -> worker.ActivityInboundInterceptor:
        return _Inbound(next, self)

    def attempt(self, info: activity.Info, input: worker.ExecuteActivityInput) -> ActivityAttempt | None:
        """The attempt as a tool call, or None if it is not supervised."""
        marked = header(input.headers, verbs.MOVE_HEADER)
        if not (marked or info in self.selection) or info in self.exclusion:
            return None
        function, args = input.fn, input.args
        if len(args) == 1 and isinstance(args[0], list | tuple) and all(type(it) is RawValue for it in args[0]):
            # A dynamic activity decodes its own arguments, and its signature does not name them.
            decoded = activity.payload_converter().from_payloads([raw.payload for raw in args[0]])
            function, args = None, decoded  # type: ignore[assignment]
        tool, given = self.dispatchers.call(info.activity_type, function, args)
        move = verbs.Move.model_validate(marked) if marked else None
        attempt = ActivityAttempt(info, move.tool if move else tool, given, move)
        return None if dataclasses.replace(info, activity_type=attempt.tool) in self.exclusion else attempt


class _Inbound(worker.ActivityInboundInterceptor):
    """For one attempt. A fault of Wallbreak's own goes to the operator, and never fails the activity."""

    def __init__(self, next: worker.ActivityInboundInterceptor, supervisor: ActivitySupervisor) -> None:
        super().__init__(next)
        self._supervisor = supervisor
        self._companions = supervisor.companions
        self._leaving = AsyncExitStack()
        self._driver: AsyncAssignment | None = None
        self.attempt: ActivityAttempt | None = None

    def init(self, outbound: worker.ActivityOutboundInterceptor) -> None:
        super().init(_Outbound(outbound, self))

    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        info = activity.info()
        if info.activity_type.startswith(verbs.PREFIX):
            with tracing.under(header(input.headers, verbs.CALLER_HEADER) or ""):
                return await super().execute_activity(input)
        _CURRENT.set(self._assignment)  # Each attempt runs in a task, and so a context, of its own.
        async with self._leaving:
            if info.workflow_type == wire.ROUND:
                return await self._redacted(input)
            companion = await self._admitted(info, input)
            if companion is None or self.attempt is None:
                return await super().execute_activity(input)
            return await self._supervised(input, companion, self.attempt)

    async def _admitted(self, info: activity.Info, input: worker.ExecuteActivityInput) -> Companion | None:
        """Raises the refusal, if there is one. None means that the attempt runs unsupervised."""
        companion = None
        try:
            if (attempt := self._supervisor.attempt(info, input)) is None:
                return None
            companion = await self._companion(attempt.move.agent if attempt.move else "")
            if attempt.move:
                attempt.args = companion.arguments.get(attempt.move.id, attempt.args)
            verdict = await _wait_out_hold(companion, attempt)
            self.attempt = attempt
        except Exception as error:
            companion, verdict = await self._unjudged(companion, error)
            if not verdict:
                await retries.give_back(self._companions.connection, info)
        if not verdict:
            raise companion.refusal(verdict) if companion else held(verdict.message)
        _advise(verdict)
        return companion

    async def _unjudged(self, companion: Companion | None, error: Exception) -> tuple[Companion | None, Verdict]:
        """Tells the operator, if the companion can be found. Only a hold, or `fail_closed`, then stops the attempt."""
        try:
            companion = companion or await self._companion()
            await companion.ready()
            companion.fault("admitting an activity", error)
            return companion, companion.unasked()
        except Exception:
            log(activity=activity.info().activity_type).warning(
                "an attempt is unsupervised", cause=fault_text.cause(error)
            )
            return None, outage.unasked(self._companions.connection, "", policy=self._companions.policy)

    async def _supervised(
        self, input: worker.ExecuteActivityInput, companion: Companion, attempt: ActivityAttempt
    ) -> Any:
        try:
            result = await super().execute_activity(input)
        except (asyncio.CancelledError, exceptions.CancelledError) as cancelled:
            await _end(companion, attempt, error=cancelled)
            raise
        except Exception as error:
            if verdict := await _end(companion, attempt, error=error, permanent=self._supervisor.permanent):
                raise
            raise companion.refusal(verdict) from error
        # A result is never withheld. If it has raised a wall, the next equal call is told.
        await _end(companion, attempt, result)
        return result

    async def _redacted(self, input: worker.ExecuteActivityInput) -> Any:
        """What an agent or a done check says goes into the history of a round, which must hold no secret."""
        try:
            result = await super().execute_activity(input)
        except Exception as error:
            if (safe := redact(text := failures.error_text(error))) == text:
                raise
            raise exceptions.ApplicationError(safe) from None
        return result if result is None or isinstance(result, bool) else redact(str(result))

    async def _companion(self, agent: str = "") -> Companion:
        return await self._leaving.enter_async_context(self._companions.of(activity.info(), agent))

    async def _assignment(self) -> AsyncAssignment:
        info = activity.info()
        if info.workflow_type != wire.ROUND:
            companion = await self._companion()
            await companion.ready()
            return companion
        if self._driver is None:
            id = (info.workflow_id or "").split(":")[1]
            self._driver = AsyncAssignment(id=id, client=self._companions.connection)
            await self._leaving.enter_async_context(self._driver)
        return self._driver


class _Outbound(worker.ActivityOutboundInterceptor):
    def __init__(self, next: worker.ActivityOutboundInterceptor, inbound: _Inbound) -> None:
        super().__init__(next)
        self._inbound = inbound

    def heartbeat(self, *details: Any) -> None:
        if attempt := self._inbound.attempt:
            attempt.heartbeat(details)
        super().heartbeat(*details)


async def _wait_out_hold(companion: Companion, attempt: ActivityAttempt) -> Verdict:
    """Admits an attempt. A hold must not use up its retries: the attempt is given back, or else it waits here."""
    info, verdict = attempt.info, await companion.admit(attempt)
    if verdict or companion.refusal(verdict).non_retryable or await retries.give_back(companion.connection, info):
        return verdict
    allowed = info.start_to_close_timeout or info.schedule_to_close_timeout
    deadline = time.monotonic() + (allowed.total_seconds() / 2 if allowed else 0)
    while not verdict and not companion.refusal(verdict).non_retryable and time.monotonic() < deadline:
        if not info.is_local:
            activity.heartbeat(*info.heartbeat_details)
        await asyncio.sleep(1)
        verdict = await companion.admit(attempt)
    return verdict


async def _end(
    companion: Companion,
    attempt: ActivityAttempt,
    result: Any = None,
    error: BaseException | None = None,
    permanent: Sequence[failures.ErrorKind] = (),
) -> Verdict:
    """Records an attempt. A cancellation is no failure, unless it is how a time-out arrived."""
    cancelled = isinstance(error, asyncio.CancelledError | exceptions.CancelledError)
    why = activity.cancellation_details()
    verdict = ALLOWED
    with companion.guarding("recording an activity"):
        if (why and why.timed_out) or await companion.given_up(attempt):
            verdict = await companion.record(attempt, attempt.timeout_text(), failed=True, transient=True)
        elif error and not (cancelled or why):
            verdict = await _failed(companion, attempt, error, transient=not failures.is_permanent(error, permanent))
        elif not (error or attempt.move):  # The workflow reports what a model is shown.
            value = calls.fields(result)
            verdict = await companion.record(attempt, value, failed=None if isinstance(value, Mapping) else False)
    _advise(verdict)
    return verdict


async def _failed(companion: Companion, attempt: ActivityAttempt, error: BaseException, *, transient: bool) -> Verdict:
    retried = retries.will_retry(attempt.info, error)
    if attempt.move and (not retried or (transient and retries.limit(attempt.info))):
        return ALLOWED  # Temporal ends these retries itself, and the workflow then reports the call.
    verdict = await companion.record(attempt, failures.error_text(error), failed=True, transient=transient)
    # The workflow may be counting on an error that is final anyway, as when it skips the bad items of a batch.
    return verdict if verdict or retried or companion.failed_before(attempt) else ALLOWED


def _advise(verdict: Verdict) -> None:
    """No model reads an activity's advice, so it goes to the log. The link has already spoken of an outage."""
    if verdict and verdict.message and verdict.reason is not Reason.OUT_OF_REACH:
        activity.logger.warning(verdict.message)
