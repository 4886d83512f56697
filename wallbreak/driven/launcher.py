"""The launcher: the one process that runs a driven assignment's commands."""

import asyncio
import fcntl
import hashlib
import shutil
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress

from wallbreak.driven.commands import Commands
from wallbreak.edge import briefs
from wallbreak.edge.breaks import Breaks
from wallbreak.edge.channel import Channel
from wallbreak.edge.connection import Connection
from wallbreak.errors import Unavailable, UsageError, WallbreakError
from wallbreak.local.disk import private_folder
from wallbreak.protocol.assignment import Assignment
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.gate import Cause
from wallbreak.protocol.messages import Frozen, Launch, Settle
from wallbreak.protocol.records import Status
from wallbreak.protocol.rules import partners
from wallbreak.protocol.undo import Fate
from wallbreak.worker import workers

_POLL = 0.25
_LOCK_SECONDS = 5
"""The processes of a launcher that was just killed take a moment to die."""
_FLUSH_SECONDS = 10


class Launcher:
    def __init__(
        self,
        connection: Connection,
        brief: Brief,
        agent: Sequence[str],
        done: Sequence[str],
        *,
        on_state: Callable[[Assignment], Awaitable[None]],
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
        self._launch = Launch(queue=f"{connection.settings.task_queue}-run-{uuid.uuid4().hex[:12]}", brief=brief)

    async def run(self, *, wait: bool = True) -> Assignment:
        """Until the assignment ends or, if it is not to wait, needs a person."""
        async with self._locked() as lock:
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
                    lock=lock, on_begin=self._show, on_output=self._on_output, on_warning=self._on_warning,
                )  # fmt: skip
                await self._account_for_lost_attempts(state, commands)
                own = workers.worker(client, self._launch.queue, commands.all(), grace=0)
                async with own, workers.undoing(self._connection, {}):
                    return await self._follow(commands, wait=wait)
            finally:
                with suppress(WallbreakError, TimeoutError):
                    await asyncio.wait_for(self._channel.say(self._launch.but(leaving=True)), 5)

    async def _follow(self, commands: Commands, *, wait: bool) -> Assignment:
        reachable, leave_by = True, None
        while True:
            try:
                state = await self._channel.state()
                await self._obey(state, commands)
                await self._on_state(state)
                reachable = True
                if await self._is_over(state, wait=wait):
                    # What the next command reads from the store should be there by the time this one exits.
                    leave_by = leave_by or time.monotonic() + _FLUSH_SECONDS
                    if not (state.unsaved.any or state.unsaved.writing.summaries) or time.monotonic() > leave_by:
                        return state
            except Unavailable as error:
                if reachable:
                    self._on_warning(f"{error} The run goes on when it is back.")
                reachable = False
                await self._connection.heal()
            await asyncio.sleep(_POLL)

    async def _show(self) -> None:
        await self._on_state(await self._channel.state())

    async def _obey(self, state: Assignment, commands: Commands) -> None:
        drive, holds = state.drive, tuple(state.holds)
        # An agent that is frozen still dies when its round is cancelled.
        commands.freeze(bool(holds))
        if drive.attempting and holds != drive.frozen_for:
            await self._channel.say(Frozen(holds=holds))
        if not drive.launcher and not state.status.ended:  # It was taken for dead during an outage.
            await self._channel.say(self._launch)

    async def _is_over(self, state: Assignment, *, wait: bool) -> bool:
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
        return any(it and (it.awaits_answer or (it.question and not it.question.closed_at)) for it in held)

    async def _account_for_lost_attempts(self, state: Assignment, commands: Commands) -> None:
        """The tree as a killed attempt left it may hold a person's edits too, so its outcome stays unknown."""
        for entry in state.undo:
            if entry.attempt and entry.fate is Fate.UNKNOWN and "after" not in entry.undo.args:
                call = entry.id.partition(":")[2]
                if after := await commands.snapshot(f"{call}-found"):
                    fate = Fate.VOID if after == entry.undo.args["before"] else Fate.UNKNOWN
                    await self._channel.say(Settle(call=call, fate=fate, args={"after": after}))

    @asynccontextmanager
    async def _locked(self) -> AsyncIterator[int]:
        """The lock is released only by closing it, since each command's guard holds it too until all is dead."""
        name = hashlib.sha256(self._brief.id.encode()).hexdigest()[:24]
        deadline = time.monotonic() + _LOCK_SECONDS
        with (private_folder(self._connection.settings.home, "locks") / name).open("w") as lock:
            while True:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    if time.monotonic() > deadline:
                        raise UsageError(f"{self._brief.id} is already being run by another `wallbreak run`.") from None
                    await asyncio.sleep(0.1)
            yield lock.fileno()
