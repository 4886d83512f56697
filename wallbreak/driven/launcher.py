"""The launcher: the one process that runs a driven assignment's commands."""

import asyncio
import shutil
import time
import uuid
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

from wallbreak.activities.faults import Faults
from wallbreak.driven import locks
from wallbreak.driven.commands import Commands
from wallbreak.edge import briefs, effects
from wallbreak.edge.break_calls import Breaks
from wallbreak.edge.channel import Channel
from wallbreak.edge.connection import Connection
from wallbreak.edge.waiting import Changes
from wallbreak.errors import Unavailable, UsageError, WallbreakError
from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.gate import Cause
from wallbreak.protocol.messages import Frozen, Launch, Settle
from wallbreak.protocol.records import Status
from wallbreak.protocol.rules import partners
from wallbreak.protocol.undo import Fate, Footprint
from wallbreak.snapshots import undoing
from wallbreak.worker import workers
from wallbreak.workflows import wire

_SOONEST, _LATEST = 0.1, 60
"""Seconds between two looks at the assignment. Unless its history grows, the launcher waits for the second."""
_HEARTBEAT = timedelta(seconds=20)
_FLUSH_SECONDS = 10


class Launcher:
    """Serves the assignment's commands, and freezes or ends them as its state says."""

    def __init__(
        self,
        connection: Connection,
        brief: Brief,
        agent: Sequence[str],
        done: Sequence[str],
        *,
        on_state: Callable[[AssignmentState], Awaitable[None]],
        on_output: Callable[[str], None],
        on_warning: Callable[[str], None],
    ) -> None:
        if not agent:
            raise UsageError('Name the agent after "--", as in: wallbreak run "Fix the build" -- my-agent {prompt}')
        if shutil.which(agent[0]) is None:
            raise UsageError(f"The agent program {agent[0]} was not found, or is not executable. Check it and PATH.")
        self._connection, self._brief, self._agent, self._done = connection, brief, agent, done
        self._on_state, self._on_output, self._on_warning = on_state, on_output, on_warning
        self._channel = Channel(connection, brief.id, lambda: brief)
        self._faults = Faults(self._channel)
        self._launch = Launch(queue=f"{connection.settings.task_queue}-run-{uuid.uuid4().hex[:12]}", brief=brief)

    async def run(self, *, wait: bool = True) -> AssignmentState:
        """Until the assignment ends or, if it is not to wait, needs a person."""
        settings = self._connection.settings
        async with locks.holding(settings.home, self._brief.id, Path(self._brief.folder)) as held:
            client = await self._connection.client()
            await briefs.refuse_cycle(self._connection, self._brief)
            if not (verdict := await self._channel.say(self._launch)):
                raise UsageError(verdict.message)
            try:
                state = await self._channel.state()
                if state.status.ended:
                    self._on_warning(f"{state.id} had already ended, so nothing runs. For new work, use another --id.")
                elif state.brief.goal != self._brief.goal:
                    self._on_warning(f"{state.id} keeps the goal that it started with: {state.brief.goal[:200]}")
                checks = briefs.commands(state.brief, self._done)
                commands = Commands(
                    self._connection, state.brief, self._agent, checks,
                    locks=held, faults=self._faults, on_begin=self._show, on_output=self._on_output,
                )  # fmt: skip
                commands.usage.totals = dict(state.ledger.sources)
                await self._account_for_lost_attempts(state)
                await asyncio.to_thread(workers.prune_files, settings, state.started_at)
                own = workers.worker(
                    client, self._launch.queue, commands.all(), grace=0, max_heartbeat_throttle_interval=_HEARTBEAT
                )
                async with own, workers.undoing(self._connection, {}), Changes(self._connection) as changes:
                    return await self._follow(commands, changes, wait=wait)
            finally:
                with suppress(WallbreakError, TimeoutError):
                    await asyncio.wait_for(self._channel.say(self._launch.but(leaving=True)), 5)

    async def _follow(self, commands: Commands, changes: Changes, *, wait: bool) -> AssignmentState:
        reachable, leave_by = True, None
        while True:
            try:
                state = await self._channel.state()
                await self._obey(state, commands)
                over = await self._is_over(state, wait=wait)  # First, so that what it has seen is shown.
                await self._show(state)
                reachable = True
                if over:
                    # What the next command reads from the store should be there by the time this one exits.
                    leave_by = leave_by or time.monotonic() + _FLUSH_SECONDS
                    if not (state.unsaved.any or state.unsaved.writing.summaries) or time.monotonic() > leave_by:
                        return state
                watched = [wire.workflow_id(state.id), *map(wire.break_workflow_id, partners.held_by(state))]
                await changes.next(watched, 1 if leave_by else _LATEST)
            except Unavailable as error:
                if reachable:
                    self._on_warning(f"{error} The run goes on when it is back.")
                reachable = False
                await self._connection.heal()
            await asyncio.sleep(_SOONEST if reachable else 0.5)

    async def _show(self, state: AssignmentState | None = None) -> None:
        with self._faults.guarding("showing the run"):
            await self._on_state(state or await self._channel.state())
        await self._faults.send()

    async def _obey(self, state: AssignmentState, commands: Commands) -> None:
        drive, holds = state.drive, tuple(state.holds)
        commands.usage.headroom = state.gate().headroom
        await commands.freeze(bool(holds))
        commands.end_rounds(drive.round - (drive.active and not drive.cancelled))
        if drive.active and holds != drive.frozen_for:
            await self._channel.say(Frozen(holds=holds))
        if not drive.launcher and not state.status.ended:  # It was taken for dead during an outage.
            await self._channel.say(self._launch)

    async def _is_over(self, state: AssignmentState, *, wait: bool) -> bool:
        drive = state.drive
        if drive.launcher not in ("", self._launch.queue):
            raise WallbreakError(f"Another launcher has taken over {state.id}.")
        if state.status.ended:
            return not (drive.active or state.rollback) or bool(state.questions)
        if wait:
            return False
        if state.status is Status.WAITING:
            return bool(state.holds) or not (drive.active or (drive.verify and state.brief.done))
        if any(hold.cause is Cause.PAUSE for hold in state.holds.values()):
            return False
        held = [await Breaks(self._connection).find(break_id) for break_id in partners.held_by(state)]
        return any(it and (it.awaits_answer or it.undecided) for it in held)

    async def _account_for_lost_attempts(self, state: AssignmentState) -> None:
        """The folder as a killed attempt left it may hold a person's edits too, so its outcome stays unknown."""
        for entry in state.undo:
            if entry.attempt and entry.fate is Fate.UNKNOWN and not entry.footprint:
                with self._faults.guarding("recording an attempt that was cut short"):
                    found = await asyncio.to_thread(undoing.close_as_found, self._connection.settings.home, entry)
                    call, fate = entry.id.partition(":")[2], Fate.VOID if found == Footprint() else Fate.UNKNOWN
                    await self._channel.say(Settle(call=call, fate=fate, footprint=effects.storable(found)))
