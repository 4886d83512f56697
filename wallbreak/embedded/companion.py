"""The edge of one workflow's companion assignment, in one worker."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any

from temporalio.api.enums.v1 import PendingActivityState
from temporalio.api.workflow.v1 import PendingActivityInfo
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from wallbreak.edge.channel import reaching
from wallbreak.edge.client import AsyncAssignment
from wallbreak.edge.connection import Connection
from wallbreak.embedded.attempts import Attempt
from wallbreak.errors import WallbreakError
from wallbreak.logs import log
from wallbreak.protocol import messages as m
from wallbreak.protocol.assignment import remember
from wallbreak.protocol.gate import ALLOWED, Reason, Verdict, refuse
from wallbreak.protocol.policy import GATE_TRUST, Mode, Policy
from wallbreak.protocol.records import Status
from wallbreak.protocol.wall import Stage
from wallbreak.protocol.wording import to_agent
from wallbreak.workflows import companion, verbs, wire

SURFACE = "temporal"
_CROWD = 8
"""Failures recorded of one turn. A wide fan-out would otherwise push its own earlier tries out of the window."""
_REMEMBERED = 4096
_RENEW_AFTER = 0.85 * GATE_TRUST
_PAUSE_DELAY = timedelta(seconds=3)
_REOPENED = "The workflow was reset, and runs again."


class Companion(AsyncAssignment):
    def __init__(
        self,
        connection: Connection,
        host: companion.Host,
        goal: str,
        policy: Policy,
        priors: Sequence[Path | str],
        *,
        absent_at: float | None,
    ) -> None:
        """`absent_at` is when the assignment was found not to exist yet, on the monotonic clock."""
        super().__init__(goal, id=host.assignment, priors=priors, policy=policy, surface=SURFACE, client=connection)
        self._host = host
        self._ended: dict[str, bool] = {}
        """For each attempt seen here, whether its outcome has been dealt with."""
        self._needed = asyncio.Event()
        self._renew_at = 0.0
        self._renewing: asyncio.Task[None] | None = None
        self._clear_until = 0.0 if absent_at is None or policy.fail_closed else absent_at + GATE_TRUST
        self._starting = None if absent_at is None else asyncio.create_task(self._start())
        self._watching = asyncio.create_task(self._watch())

    async def ready(self) -> None:
        """Returns once the assignment exists, or is known to be out of reach."""
        self._clear_until = 0
        self._needed.set()
        if self._starting and not self._starting.done():
            await asyncio.wait([self._starting])

    async def close(self) -> None:
        await self.ready()
        await asyncio.wait(filter(None, (self._watching, self._renewing)))
        await super().close()

    async def admit(self, attempt: Attempt) -> Verdict:
        """May the attempt run? Until it is ended by `record`, it counts as unreported."""
        verdict = ALLOWED
        # An assignment that does not exist has an open gate, so a healthy workflow never waits for it to start.
        if attempt.number > 1 or time.monotonic() >= self._clear_until:
            verdict = await self._ask(attempt)
        remember(self._ended, attempt.id, not verdict, _REMEMBERED)
        return verdict

    async def record(self, attempt: Attempt, result: Any, *, failed: bool) -> Verdict:
        if self._ended.get(attempt.id):
            return ALLOWED
        remember(self._ended, attempt.id, True, _REMEMBERED)
        if failed:
            await self.ready()
        recent = self.recent
        turn = attempt.turn(recent)
        if failed and sum(digest.failed and digest.turn == turn for digest in recent) >= _CROWD:
            return ALLOWED
        verdict = await self.report(attempt.tool, attempt.args, result, is_error=failed, id=attempt.id, turn=turn)
        if not self.gate.quiet:
            self._clear_until = 0
        return verdict

    async def given_up(self, attempt: Attempt) -> bool:
        """Whether Temporal has timed the attempt out. Its timers run late, so one that has overrun may still count."""
        if not attempt.overran:
            return False
        if attempt.info.is_local:
            return True
        pending = await self._pending(attempt)
        started = pending and pending.state == PendingActivityState.PENDING_ACTIVITY_STATE_STARTED
        return not (pending and started and pending.attempt == attempt.number)

    def refusal(self, verdict: Verdict) -> ApplicationError:
        """The error that an activity ends with. Temporal retries only one whose cause will pass."""
        gate, text = self.gate, verdict.message
        if gate.state in (Status.FAILED, Status.EJECTED):
            return ApplicationError(text, type=verbs.REFUSED, non_retryable=True)
        if gate.halted or verdict.reason in (Reason.OUT_OF_REACH, Reason.LATE):
            return held(text)
        if gate.wall:
            return ApplicationError(text, wire.pack(gate.wall), type=verbs.WALL_HIT, non_retryable=True)
        return ApplicationError(text, type=verbs.REFUSED, non_retryable=True)

    async def _ask(self, attempt: Attempt) -> Verdict:
        await self.ready()
        # Another worker may have run the attempt before, or opened the gate, within the last second.
        if attempt.number > 1 or not (self.gate.quiet and self.fresh):
            await self._refresh()
        elif time.monotonic() > self._renew_at:
            # A busy workflow renews its copy of the gate before that expires, and so never waits for it.
            self._renew_at = time.monotonic() + _RENEW_AFTER
            self._renewing = asyncio.create_task(self._refresh())
        if self.gate.state.ended and self.gate.reason.startswith(companion.CLOSED):
            await self._reopen()
        if attempt.number > 1 and await self._timed_out(previous := attempt.previous):
            await self.record(previous, previous.timeout_text(), failed=True)
        gate, wall = self.gate, self.gate.wall
        if wall is None:
            return await self.check(attempt.tool, attempt.args, id=attempt.id)
        shut = wall.stage is not Stage.RETRY and self.brief.policy.mode is Mode.ENFORCE
        if shut and attempt.scheduled_before(wall.opened_at) and not (gate.halted or self.out_of_reach):
            # The workflow could not have known of the wall, so this is no refusal that it has ignored.
            return refuse(to_agent.refused(wall, self.brief))
        together = isinstance(wall.refused_turn, int) and attempt.scheduled < wall.refused_turn
        turn = wall.refused_turn if together else attempt.now
        return await self.check(attempt.tool, attempt.args, id=attempt.id, turn=turn)

    async def _refresh(self) -> None:
        self._renew_at = time.monotonic() + _RENEW_AFTER
        with suppress(WallbreakError):  # The check that follows meets the same error.
            await self.refresh()

    async def _timed_out(self, attempt: Attempt) -> bool:
        """Whether an attempt that has been retried ended by a time-out which nobody has reported."""
        ended = self._ended.get(attempt.id)
        if ended or any(digest.id == attempt.id for digest in self.recent):
            return False
        if attempt.info.is_local:
            return ended is False
        # It may instead have been refused, or cancelled by a worker that was shutting down. Only Temporal knows.
        pending = await self._pending(attempt)
        return pending is not None and pending.last_failure.HasField("timeout_failure_info")

    async def _pending(self, attempt: Attempt) -> PendingActivityInfo | None:
        client, info = await self.connection.client(), attempt.info
        with suppress(WallbreakError):
            async with reaching(f"workflow {self._host.workflow_id}", self.connection.settings.timeout):
                run = await client.get_workflow_handle(self._host.workflow_id, run_id=info.workflow_run_id).describe()
            return next(
                (it for it in run.raw_description.pending_activities if it.activity_id == info.activity_id), None
            )
        return None

    async def _reopen(self) -> None:
        """Only a reset makes a closed workflow run an activity. A person did that, so the counts start again."""
        if self.gate.state is Status.FAILED:
            await self.send(m.Command(action="resume", by="Temporal", reason=_REOPENED))
        await self.hear(_REOPENED)
        self._watching = asyncio.create_task(self._watch())

    async def _start(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._needed.wait(), GATE_TRUST / 2)
        try:
            self._renew_at = time.monotonic() + _RENEW_AFTER
            await self.open()
        except WallbreakError as error:
            log(assignment=self.id).error("the companion did not start", cause=str(error))

    async def _watch(self) -> None:
        if self._starting:
            await asyncio.wait([self._starting])
        client = await self.connection.client()
        try:
            async with reaching(f"assignment {self.id}"):
                await client.start_workflow(
                    companion.HOST_WATCH,
                    wire.pack(self._host),
                    id=wire.workflow_id(f"{self.id}:host"),
                    task_queue=self.connection.settings.task_queue,
                    id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                    task_timeout=wire.TASK_TIMEOUT,
                )
        except WallbreakError as error:
            log(assignment=self.id).warning("the companion will end only by falling idle", cause=str(error))


def held(text: str) -> ApplicationError:
    benign = ApplicationErrorCategory.BENIGN
    return ApplicationError(text, type=verbs.PAUSED, next_retry_delay=_PAUSE_DELAY, category=benign)
