"""The activities that run commands. Only a launcher serves them, on a task queue of its own, with commands that it
was given itself: nothing in a history can make it run anything."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import psutil
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from wallbreak.activities.definitions import Activity, heartbeating, serve
from wallbreak.activities.faults import Faults
from wallbreak.activities.review import Reviewer, tail
from wallbreak.detect.redact import clip
from wallbreak.detect.walls.reply_block import Catcher
from wallbreak.driven import placeholder
from wallbreak.driven.recorder import Recorder, Underway
from wallbreak.driven.usage_watch import UsageWatch
from wallbreak.edge import effects
from wallbreak.edge.channel import Channel
from wallbreak.edge.connection import Connection
from wallbreak.errors import Unavailable
from wallbreak.local.process import Finished, Guarded
from wallbreak.local.resident import ASSIGNMENT
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.gate import ALLOWED, Verdict
from wallbreak.protocol.messages import Batch, Begin, Message, Settle
from wallbreak.protocol.rounds import HALTED, Attempt, CheckRun, Output, Review, Round
from wallbreak.protocol.undo import TREE, Fate, Footprint, Undo
from wallbreak.snapshots.worktree import WorkTree
from wallbreak.workflows import wire

R = TypeVar("R")
_OUTPUT = 30_000
_STOPPING = 0.1
"""Seconds for the signal that freezes a command to reach all its processes."""


class Commands:
    """Runs one assignment's attempts and done checks, one at a time, and reviews each round."""

    def __init__(
        self,
        connection: Connection,
        brief: Brief,
        agent: Sequence[str],
        checks: Sequence[str],
        *,
        locks: Sequence[int],
        faults: Faults,
        on_begin: Callable[[], Awaitable[object]],
        on_output: Callable[[str], None],
    ) -> None:
        self._connection = connection
        self._channel = Channel(connection, brief.id)
        self.usage = UsageWatch(self._channel.say)
        self._brief, self._agent, self._checks, self._locks = brief, agent, checks, locks
        self._faults, self._on_begin, self._on_output = faults, on_begin, on_output
        # The launcher's own log grows during every attempt, and is no change of the agent's.
        logs = [Path(file.path) for file in psutil.Process().open_files() if file.fd in (1, 2)]
        self._recorder = Recorder(WorkTree(Path(brief.folder), connection.settings.home, leave_out=logs), faults)
        self._one_at_a_time = asyncio.Lock()
        self._running: tuple[int, Guarded, asyncio.Task[Finished]] | None = None
        self._frozen = False
        self._over = 0
        self._unsettled = 0
        """The round whose attempt has begun, and has not been settled in the undo log."""

    def all(self) -> list[Activity]:
        return [serve(wire.ATTEMPT, self.attempt), serve(wire.CHECK, self.check), serve(wire.REVIEW, self.review)]

    async def freeze(self, frozen: bool) -> None:
        """Once it has returned, and until the thaw, changes to the folder are not taken for the agent's."""
        if frozen == self._frozen:
            return
        if frozen:
            self._set_frozen(True)
            await asyncio.sleep(_STOPPING)
        await asyncio.to_thread(self._recorder.freeze, frozen)
        self._set_frozen(frozen)

    def end_rounds(self, last: int) -> None:
        """Ends the commands of every round up to that one. Temporal would say so only at the next heartbeat."""
        self._over = max(self._over, last)
        if self._running and self._running[0] <= last and not self._running[2].cancelling():
            self._running[2].cancel()

    async def attempt(self, round: Round) -> Attempt:
        catcher = Catcher()
        async with self._turn(round):
            before = await self._record(round, Underway.AGENT)
            args = {"folder": self._brief.folder, "before": before, "recording": self._recorder.recording.name}
            undo = Undo(inverse=TREE, args=dict(args), queue=effects.files_queue(self._connection.settings))
            await asyncio.to_thread(self._recorder.admit)
            self._unsettled = round.number
            if not (verdict := await self._say(round, 1, Begin(round=round.number, tree=before, undo=undo))):
                raise _halted(verdict.message)
            with suppress(Unavailable):
                await self._on_begin()
            finished = await self._run_agent(round, catcher)
            after = await self._record(round, Underway.CHECKS)
            if self._recorder.recording.stretches:  # Otherwise it depends on whether the checks change anything.
                await self._settle(round)
            block, files, diff = "", [], ""
            with self._faults.guarding("reading an attempt"):
                block = clip(catcher.block, _OUTPUT)
                files = [clip(file, 200) for file in (await asyncio.to_thread(self._recorder.files_changed))[:100]]
                diff = await asyncio.to_thread(self._recorder.diff)
            said = self._output(Path(self._agent[0]).name, finished)
            return Attempt(said=said, block=block, files=tuple(files), tree=after, diff=diff)

    async def check(self, run: CheckRun) -> Output:
        async with self._turn(run.round):
            await self._record(run.round, Underway.CHECKS)
            command = ["/bin/sh", "-c", self._checks[run.index]]
            finished = await self._run(run.round, command, timeout=run.round.brief.policy.check_timeout)
            return self._output(str(self._brief.done[run.index])[:200], finished)

    async def review(self, review: Review) -> wire.Nothing:
        async with self._turn(review.round):
            await self._record(review.round, Underway.CHECKS)  # If all the checks are activities, none has said so.
            await self._finish(review.round)
            return await _through_outages(lambda: Reviewer(self._connection, self._recorder).review(review))

    @asynccontextmanager
    async def _turn(self, round: Round) -> AsyncIterator[None]:
        async with heartbeating(), self._one_at_a_time:
            try:
                yield
            except BaseException:
                await asyncio.shield(self._finish(round))
                raise
            await self._faults.send()

    async def _record(self, round: Round, running: Underway) -> str:
        latest = await asyncio.to_thread(self._recorder.run, round.number, running)
        await self._faults.send()
        return latest

    async def _finish(self, round: Round) -> None:
        await self._record(round, Underway.NOTHING)
        await self._settle(round)

    async def _settle(self, round: Round) -> None:
        if self._unsettled == round.number:
            await _through_outages(self.usage.settle)
            footprint = Footprint()
            with self._faults.guarding("listing an attempt's files"):
                footprint = effects.storable(await asyncio.to_thread(self._recorder.footprint))
            fate = Fate.HAPPENED if self._recorder.recording.stretches else Fate.VOID
            await self._say(round, 2, Settle(call=f"round{round.number}", fate=fate, footprint=footprint))
            self._unsettled = 0

    async def _run_agent(self, round: Round, catcher: Catcher) -> Finished:
        def on_output(lines: str) -> None:
            with self._faults.guarding("reading an attempt"):
                catcher.feed(lines)
                self._on_output(lines)
                self.usage.feed(lines)

        command, variables = placeholder.fill(self._agent, round.prompt)
        placed = any(placeholder.PLACEHOLDER in argument for argument in self._agent)
        ours = {ASSIGNMENT: self._brief.id, "WALLBREAK_HOME": str(self._connection.settings.home)}
        return await self._run(
            round,
            command,
            timeout=round.brief.policy.attempt_timeout,
            env={**os.environ, **ours, **variables},
            stdin=None if placed else round.prompt,
            on_output=on_output,
        )

    async def _run(self, round: Round, command: Sequence[str], **options: Any) -> Finished:
        if round.number > self._over:
            guarded = Guarded(command, cwd=self._brief.folder, hold_fds=self._locks, **options)
            self._running = round.number, guarded, asyncio.create_task(guarded.run())
            self._set_frozen(self._frozen)
            try:
                return await self._running[2]
            except asyncio.CancelledError:
                if (this := asyncio.current_task()) and this.cancelling():
                    raise
            finally:
                self._running = None
        raise _halted(HALTED)

    def _set_frozen(self, frozen: bool) -> None:
        self._frozen = frozen
        if self._running:
            (self._running[1].freeze if frozen else self._running[1].thaw)()

    def _output(self, name: str, finished: Finished) -> Output:
        text = tail(finished.output, _OUTPUT, self._faults)
        return Output(
            name=name, text=text + "\nStopped at its time limit." * finished.timed_out, exit_code=finished.exit_code
        )

    async def _say(self, round: Round, part: int, message: Message) -> Verdict:
        number = 2 * round.number + part
        reply = await _through_outages(lambda: self._channel.send(Batch.of("launcher", number, message)))
        return reply.verdicts.get(number, ALLOWED)


async def _through_outages(call: Callable[[], Awaitable[R]]) -> R:
    """Keeps trying: the attempt's work must not be lost to an outage."""
    while True:
        with suppress(Unavailable):
            return await call()
        await asyncio.sleep(0.5)


def _halted(why: str) -> ApplicationError:
    return ApplicationError(why, category=ApplicationErrorCategory.BENIGN)
