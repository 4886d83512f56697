"""The client of a companion: the assignment that accompanies one of the user's workflows."""

import asyncio
import time
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Any, NamedTuple

from temporalio.api.enums.v1 import PendingActivityState
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from wallbreak.detect.text.bounds import bounded
from wallbreak.edge.channel import reaching
from wallbreak.edge.client import AsyncAssignment
from wallbreak.edge.connection import Connection
from wallbreak.edge.dormant import DormantChannel
from wallbreak.edge.hosts import Hosts
from wallbreak.embedded import retries
from wallbreak.embedded.attempts import MICRO, ActivityAttempt
from wallbreak.errors import WallbreakError
from wallbreak.logs import log
from wallbreak.protocol import messages as m
from wallbreak.protocol.assignment import remember
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.detection import Tuning
from wallbreak.protocol.findings import Trigger
from wallbreak.protocol.gate import ALLOWED, Reason, Verdict, refuse
from wallbreak.protocol.policy import GATE_TRUST, Mode, Policy
from wallbreak.protocol.records import Status
from wallbreak.protocol.steps import Call
from wallbreak.protocol.wall import Stage, Wall
from wallbreak.protocol.wording import to_agent
from wallbreak.store import Store
from wallbreak.workflows import companion, verbs, wire

SURFACE = "temporal"
_CROWD = 8
"""Failures recorded of one turn. A wide fan-out would otherwise push its own earlier tries out of the window."""
_REMEMBERED = 4096
_RENEW_AFTER = 0.85 * GATE_TRUST
_PAUSE_DELAY = timedelta(seconds=3)
_REOPENED = "The workflow was reset, and runs again."
_SCHEDULES = (Trigger.CYCLE, Trigger.NO_NEW_INFORMATION)


class HostRun(NamedTuple):
    """One run of the user's workflow."""

    host: companion.Host
    began: int
    """When it was started or reset, in the server's microseconds."""
    absent_at: float | None
    """When its companion was found to have no workflow, on the monotonic clock."""


class Companion(AsyncAssignment):
    """The main agent is the workflow's own code. Each model loop in the workflow is a sub-agent."""

    def __init__(
        self,
        connection: Connection,
        run: HostRun,
        agent: str,
        goal: str,
        policy: Policy,
        priors: Sequence[Path | str],
        store: Store | None,
    ) -> None:
        self._by_code = not agent
        terms: dict[str, Any] = {"agent": agent, "workflow_id": run.host.workflow_id, "surface": SURFACE}
        super().__init__(goal, id=run.host.assignment, priors=priors, policy=policy, client=connection, **terms)
        self.run = run
        """The latest that has used it."""
        self.arguments: dict[str, Any] = {}
        """Of the model's calls that are under way, by id."""
        self._ended: dict[str, bool] = {}
        """For each attempt seen here, whether its outcome has been dealt with."""
        self._needed = asyncio.Event()
        self._renew_at = 0.0
        self._renewing: asyncio.Task[None] | None = None
        self._clear_until = 0.0 if run.absent_at is None or policy.fail_closed else run.absent_at + GATE_TRUST
        self._hosts = Hosts(connection, store) if store else None
        self._dormant = bool(store) and run.absent_at is not None
        if store and self._dormant:
            self._link.channel = DormantChannel(connection, self.id, store, self.brief, self._woken)
        self._starting = None if run.absent_at is None else asyncio.create_task(self._start())
        self._watching = asyncio.create_task(self._watch())

    def detection(self, brief: Brief) -> Policy:
        """Workflow code repeats a call that works on purpose, as in an hourly sync. That is no loop by default."""
        policy = brief.policy
        if policy.profile == "strict" or not self._by_code:
            return policy
        return policy.but(triggers=dict.fromkeys(_SCHEDULES, Tuning(level="off")) | policy.triggers)

    async def ready(self) -> None:
        """Returns once the assignment exists or is known to be out of reach, and the gate is up to date."""
        await self._started()
        if not self.fresh:
            await self._refresh()
        if self.gate.host_closed:
            await self._reopen()

    async def close(self) -> None:
        await self._started()
        await asyncio.wait(filter(None, (self._watching, self._renewing)))
        await super().close()
        await asyncio.wait([self._watching])  # Its last steps may have woken it.

    async def admit(self, attempt: ActivityAttempt) -> Verdict:
        """May the attempt run? Until it is ended by `record`, it counts as unreported."""
        verdict = ALLOWED
        # A model's call has just been checked. An assignment that does not exist has an open gate.
        if attempt.number > 1 or (self._by_code and time.monotonic() >= self._clear_until):
            verdict = await self._ask(attempt)
        remember(self._ended, attempt.id, not verdict, _REMEMBERED)
        return verdict

    async def record(
        self, attempt: ActivityAttempt, result: Any, *, failed: bool | None, transient: bool = False
    ) -> Verdict:
        """Reports how an attempt ended. The verdict is false only if this very activity is at a wall."""
        if self._ended.get(attempt.id):
            return ALLOWED
        remember(self._ended, attempt.id, True, _REMEMBERED)
        if failed:
            await self._started()
        turn = attempt.turn(self.recent)
        if failed and sum(digest.failed and digest.turn == turn for digest in self.recent) >= _CROWD:
            wall = self._shut_wall()
            return self._refuse(wall) if wall and wall.failure and wall.failure.tool == attempt.tool else ALLOWED
        verdict = await self.report(
            attempt.tool, attempt.args, result, is_error=failed, id=attempt.id, turn=turn, transient=transient
        )
        if not self.gate.quiet:
            self._clear_until = 0
        return verdict if verdict or self._is_walled(attempt) else ALLOWED

    def failed_before(self, attempt: ActivityAttempt) -> bool:
        """Whether an equal call, other than this attempt, is among the latest failures."""
        call = self._call(attempt)
        return any(digest.failed and digest.call == call and digest.id != attempt.id for digest in self.recent)

    async def given_up(self, attempt: ActivityAttempt) -> bool:
        """Whether Temporal has timed the attempt out. Its timers run late, so one that has overrun may still count."""
        if not attempt.overran:
            return False
        if attempt.info.is_local:
            return True
        pending = await retries.pending(self.connection, attempt.info)
        started = pending and pending.state == PendingActivityState.PENDING_ACTIVITY_STATE_STARTED
        return not (pending and started and pending.attempt == attempt.number)

    def refusal(self, verdict: Verdict) -> ApplicationError:
        """The error that an activity ends with. Temporal retries only one whose cause will pass."""
        gate, text = self.gate, verdict.message
        if gate.state in (Status.FAILED, Status.EJECTED):
            kind = verbs.OVER_BUDGET if gate.over_budget else verbs.REFUSED
            return ApplicationError(text, type=kind, non_retryable=True)
        if gate.halted or verdict.reason in (Reason.HALTED, Reason.OUT_OF_REACH, Reason.LATE):
            return held(text)
        if gate.wall:
            return ApplicationError(text, wire.pack(gate.wall), type=verbs.WALL_HIT, non_retryable=True)
        return ApplicationError(text, type=verbs.REFUSED, non_retryable=True)

    async def _ask(self, attempt: ActivityAttempt) -> Verdict:
        await self._started()
        # Another worker may have run the attempt before, or opened the gate, within the last second.
        if attempt.number > 1 or not (self.gate.quiet and self.fresh):
            await self._refresh()
        elif time.monotonic() > self._renew_at:
            # A busy workflow renews its copy of the gate before that expires, and so never waits for it.
            self._renew_at = time.monotonic() + _RENEW_AFTER
            self._renewing = asyncio.create_task(self._refresh())
        if self.gate.host_closed:
            await self._reopen()
        if attempt.number > 1 and await self._timed_out(previous := attempt.previous):
            await self.record(previous, previous.timeout_text(), failed=True, transient=True)
        wall = self._shut_wall()
        if self.gate.halted or not self._by_code:
            met = wall and not self.gate.halted and self._call(attempt) in wall.calls
            return self._refuse(wall) if wall and met else self.unasked()
        if (wall := self.gate.wall) is None:
            return await self.check(attempt.tool, attempt.args, id=attempt.id)
        met = self._strict or self._call(attempt) in wall.calls
        if met and self._shut_wall() and attempt.scheduled_before(wall.opened_at):
            return self._refuse(wall)  # The workflow could not have known of the wall, so it has ignored no refusal.
        if met and wall.stage is not Stage.RULING and self._is_first_try_of_run(attempt, wall):
            return ALLOWED
        together = isinstance(wall.refused_turn, int) and attempt.scheduled < wall.refused_turn
        turn = wall.refused_turn if together else attempt.now
        return await self.check(attempt.tool, attempt.args, id=attempt.id, turn=turn, by_code=not self._strict)

    @property
    def _strict(self) -> bool:
        """Whether a wall stops every supervised activity, and not only those that met it."""
        return self.brief.policy.profile == "strict"

    def _call(self, attempt: ActivityAttempt) -> str:
        return self.preview(Call(tool=attempt.tool, args=bounded(attempt.args))).call

    def _shut_wall(self) -> Wall | None:
        wall = self.gate.wall
        return wall if wall and wall.stage is not Stage.RETRY and self.brief.policy.mode is Mode.ENFORCE else None

    def _refuse(self, wall: Wall) -> Verdict:
        return refuse(to_agent.wall(wall, self.brief), Reason.WAITING if wall.waits else Reason.WALL)

    def _is_walled(self, attempt: ActivityAttempt) -> bool:
        """Whether the attempt that was just reported has raised a wall, or failed as the open one did."""
        step = next((digest for digest in self.recent if digest.id == attempt.id), None)
        failure = self.gate.wall and self.gate.wall.failure
        if step is None or step.raised or self._strict:
            return True
        return bool(failure and (failure.tool, failure.fingerprint) == (step.tool, step.fingerprint))

    def _is_first_try_of_run(self, attempt: ActivityAttempt, wall: Wall) -> bool:
        """A reset, a retry of the workflow or continue-as-new may follow a fix, so a new run gets to try once."""
        call = self._call(attempt)
        tried = (it.turn for it in self.recent if it.failed and it.call == call and isinstance(it.turn, int))
        return max(wall.opened_at * MICRO, *tried, 0) < self.run.began

    async def _started(self) -> None:
        self._clear_until = 0
        self._needed.set()
        if self._starting and not self._starting.done():
            await asyncio.wait([self._starting])

    async def _refresh(self) -> None:
        self._renew_at = time.monotonic() + _RENEW_AFTER
        with suppress(WallbreakError):  # The check that follows meets the same error.
            await self.refresh()

    async def _timed_out(self, attempt: ActivityAttempt) -> bool:
        """Whether an attempt that has been retried ended by a time-out which nobody has reported."""
        ended = self._ended.get(attempt.id)
        if ended or any(digest.id == attempt.id for digest in self.recent):
            return False
        if attempt.info.is_local:
            return ended is False
        # It may instead have been refused, or cancelled by a worker that was shutting down. Only Temporal knows.
        pending = await retries.pending(self.connection, attempt.info)
        return pending is not None and pending.last_failure.HasField("timeout_failure_info")

    async def _reopen(self) -> None:
        """Only a reset makes a closed workflow run an activity. A person did that, so the counts start again."""
        if self.gate.state is Status.FAILED:
            await self.send(m.Command(action="resume", by="Temporal", reason=_REOPENED))
        await self.hear(_REOPENED)
        self._watching = asyncio.create_task(self._watch())

    async def _start(self) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._needed.wait(), GATE_TRUST / 2)
        with self.guarding("starting a companion"):
            self._renew_at = time.monotonic() + _RENEW_AFTER
            await self.open()

    def _woken(self) -> None:
        self._dormant = False
        self._watching = asyncio.create_task(self._watch())

    async def _watch(self) -> None:
        """Sees to it that the companion will hear of its workflow's end."""
        if self._hosts and await self._hosts.add(self.run.host) and self._dormant:
            return
        if self._starting:
            await asyncio.wait([self._starting])
        client = await self.connection.client()
        try:
            async with reaching(f"assignment {self.id}"):
                await client.start_workflow(
                    companion.HOST_WATCH,
                    wire.pack(self.run.host),
                    id=self.run.host.watch,
                    task_queue=self.connection.settings.task_queue,
                    id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                    task_timeout=wire.TASK_TIMEOUT,
                )
        except WallbreakError as error:
            log(assignment=self.id).warning("the companion will end only by falling idle", cause=str(error))


def held(text: str) -> ApplicationError:
    """The error of an attempt that has to wait. Temporal tries again soon, and logs no failure."""
    benign = ApplicationErrorCategory.BENIGN
    return ApplicationError(text, type=verbs.PAUSED, next_retry_delay=_PAUSE_DELAY, category=benign)
