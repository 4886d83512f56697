"""The activity interceptor. It sees every attempt, and adds nothing to the workflow that made it."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from contextvars import ContextVar
from typing import Any

from temporalio import activity, exceptions, worker

from wallbreak.detect.redact import redact
from wallbreak.edge import faults, outage
from wallbreak.edge.client import AsyncAssignment
from wallbreak.embedded import attempts
from wallbreak.embedded.attempts import Attempt
from wallbreak.embedded.companion import Companion, held
from wallbreak.embedded.companions import Companions
from wallbreak.embedded.selection import Selection
from wallbreak.errors import UsageError
from wallbreak.logs import log
from wallbreak.protocol.gate import ALLOWED, Reason, Verdict
from wallbreak.workflows import wire

_CURRENT: ContextVar[Callable[[], Awaitable[AsyncAssignment]]] = ContextVar("wallbreak.assignment")


async def current_assignment() -> AsyncAssignment:
    """In an async activity: the assignment whose agent or done check it is, or else its workflow's companion.

    It is already open, and the plugin closes it.
    """
    if (find := _CURRENT.get(None)) is None:
        raise UsageError("current_assignment() works only in an activity, on a worker that has WallbreakPlugin.")
    return await find()


class Supervisor(worker.Interceptor):
    def __init__(self, selection: Selection, companions: Companions) -> None:
        self.selection = selection
        self.companions = companions

    def intercept_activity(self, next: worker.ActivityInboundInterceptor) -> worker.ActivityInboundInterceptor:
        return _Inbound(next, self)


class _Inbound(worker.ActivityInboundInterceptor):
    """For one attempt. A fault of Wallbreak's own is logged, and never fails the activity."""

    def __init__(self, next: worker.ActivityInboundInterceptor, supervisor: Supervisor) -> None:
        super().__init__(next)
        self._selection = supervisor.selection
        self._companions = supervisor.companions
        self._leaving = AsyncExitStack()
        self._driver: AsyncAssignment | None = None
        self.attempt: Attempt | None = None

    def init(self, outbound: worker.ActivityOutboundInterceptor) -> None:
        super().init(_Outbound(outbound, self))

    async def execute_activity(self, input: worker.ExecuteActivityInput) -> Any:
        info = activity.info()
        _CURRENT.set(self._assignment)  # Each attempt runs in a task, and so a context, of its own.
        async with self._leaving:
            if info.workflow_type == wire.ROUND:
                return await self._redacted(input)
            try:
                if info in self._selection:
                    self.attempt = attempt = Attempt(info, attempts.arguments(input.fn, input.args))
                    companion = await self._leaving.enter_async_context(self._companions.of(info))
                    verdict = await companion.admit(attempt)
            except Exception as error:
                self.attempt = None
                log(activity=info.activity_type).warning("an attempt cannot be supervised", cause=faults.cause(error))
                if not (verdict := outage.unasked(self._companions.connection, "", policy=self._companions.policy)):
                    raise held(verdict.message) from None
            if self.attempt is None:
                return await super().execute_activity(input)
            if not verdict:
                raise companion.refusal(verdict)
            _advise(verdict)
            return await self._supervised(input, companion, attempt)

    async def _supervised(self, input: worker.ExecuteActivityInput, companion: Companion, attempt: Attempt) -> Any:
        try:
            result = await super().execute_activity(input)
        except (asyncio.CancelledError, exceptions.CancelledError) as cancelled:
            await _end(companion, attempt, error=cancelled)
            raise
        except Exception as error:
            if verdict := await _end(companion, attempt, error=error):
                raise
            raise companion.refusal(verdict) from error
        # A result is never withheld. If it has closed the gate, the next activity is told.
        await _end(companion, attempt, result)
        return result

    async def _redacted(self, input: worker.ExecuteActivityInput) -> Any:
        """What an agent or a done check says goes into the history of a round, which must hold no secret."""
        try:
            result = await super().execute_activity(input)
        except Exception as error:
            if (safe := redact(text := attempts.error_text(error))) == text:
                raise
            raise exceptions.ApplicationError(safe) from None
        return result if result is None or isinstance(result, bool) else redact(str(result))

    async def _assignment(self) -> AsyncAssignment:
        info = activity.info()
        if info.workflow_type != wire.ROUND:
            companion = await self._leaving.enter_async_context(self._companions.of(info))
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


async def _end(
    companion: Companion, attempt: Attempt, result: Any = None, error: BaseException | None = None
) -> Verdict:
    """A cancellation is no failure, unless it is how a time-out arrived."""
    cancelled = isinstance(error, asyncio.CancelledError | exceptions.CancelledError)
    why = activity.cancellation_details()
    verdict = ALLOWED
    with companion.guarding("recording an activity"):
        if (why and why.timed_out) or await companion.given_up(attempt):
            verdict = await companion.record(attempt, attempt.timeout_text(), failed=True)
        elif cancelled or (why and error):
            return ALLOWED
        elif error:
            verdict = await companion.record(attempt, attempts.error_text(error), failed=True)
        else:
            verdict = await companion.record(attempt, result, failed=False)
    _advise(verdict)
    return verdict


def _advise(verdict: Verdict) -> None:
    """No model reads an activity's advice, so it goes to the log. The link has already spoken of an outage."""
    if verdict and verdict.message and verdict.reason is not Reason.OUT_OF_REACH:
        activity.logger.warning(verdict.message)
