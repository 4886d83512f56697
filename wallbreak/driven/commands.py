"""The activities that run commands. Only a launcher serves them, on a task queue of its own, with commands that it
was given itself: nothing in a history can make it run anything."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from wallbreak.activities.definitions import Activity, heartbeating, serve
from wallbreak.activities.review import Reviewer, tail
from wallbreak.detect.redact import clip
from wallbreak.detect.walls.reply_block import Catcher
from wallbreak.driven import placeholder
from wallbreak.edge.channel import Channel
from wallbreak.edge.connection import Connection, local_queue
from wallbreak.errors import Unavailable, WallbreakError
from wallbreak.local.process import Finished, Guarded
from wallbreak.local.resident import ASSIGNMENT
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.gate import ALLOWED, Verdict
from wallbreak.protocol.messages import Batch, Begin, Envelope, Message, Settle
from wallbreak.protocol.rounds import Attempt, CheckRun, Output, Review, Round
from wallbreak.protocol.undo import TREE, Fate, Undo
from wallbreak.snapshots.worktree import WorkTree
from wallbreak.workflows import wire

_OUTPUT = 30_000


class Commands:
    def __init__(
        self,
        connection: Connection,
        brief: Brief,
        agent: Sequence[str],
        checks: Sequence[str],
        *,
        lock: int,
        on_begin: Callable[[], Awaitable[object]],
        on_output: Callable[[str], None],
        on_warning: Callable[[str], None],
    ) -> None:
        self._connection = connection
        self._channel = Channel(connection, brief.id)
        self._brief, self._agent, self._checks, self._lock = brief, agent, checks, lock
        self._on_begin, self._on_output, self._on_warning = on_begin, on_output, on_warning
        # The launcher's own log grows during every attempt, and is no change of the agent's.
        logs = [Path(file.path) for file in psutil.Process().open_files() if file.fd in (1, 2)]
        self._tree = WorkTree(Path(brief.folder), connection.settings.home, leave_out=logs)
        self._one_at_a_time = asyncio.Lock()
        self._running: Guarded | None = None
        self._frozen = False
        self._warned = False

    def all(self) -> list[Activity]:
        return [serve(wire.ATTEMPT, self.attempt), serve(wire.CHECK, self.check), serve(wire.REVIEW, self.review)]

    def freeze(self, frozen: bool) -> None:
        self._frozen = frozen
        if self._running:
            (self._running.freeze if frozen else self._running.thaw)()

    async def attempt(self, round: Round) -> Attempt:
        catcher = Catcher()
        async with heartbeating(), self._one_at_a_time:
            before = await self.snapshot(f"{round.number}-before")
            undo = Undo(inverse=TREE, args={"folder": self._brief.folder, "before": before})
            undo = undo.but(queue=local_queue(self._connection.settings))
            begin = Begin(round=round.number, tree=before, undo=undo if before else None)
            if not (verdict := await self._say(round, 1, begin)):
                raise ApplicationError(verdict.message, category=ApplicationErrorCategory.BENIGN)
            try:
                with suppress(Unavailable):
                    await self._on_begin()
                finished = await self._run_agent(round.prompt, catcher)
            finally:
                after = await asyncio.shield(self._settle(round, before))
            files = await asyncio.to_thread(self._tree.changed, before, after) if before and after else []
        said = Output(name=Path(self._agent[0]).name, text=_text(finished), exit_code=finished.exit_code)
        return Attempt(
            said=said,
            block=clip(catcher.block, _OUTPUT),
            files=tuple(clip(file, 200) for file in files[:100]),
            tree=after,
        )

    async def check(self, run: CheckRun) -> Output:
        async with heartbeating(), self._one_at_a_time:
            command = ["/bin/sh", "-c", self._checks[run.index]]
            finished = await self._run(command, timeout=self._brief.policy.check_timeout)
        name = clip(str(self._brief.done[run.index]), 200)
        return Output(name=name, text=_text(finished), exit_code=finished.exit_code)

    async def review(self, review: Review) -> wire.Nothing:
        async with heartbeating():
            while True:
                try:
                    return await Reviewer(self._connection, self._tree).review(review)
                except Unavailable:
                    await asyncio.sleep(0.5)

    async def snapshot(self, name: str) -> str:
        """Empty if the folder cannot be snapshotted. The run then goes on without the checks that need one."""
        try:
            return await asyncio.to_thread(self._tree.snapshot, f"{self._brief.id}-{name}")
        except WallbreakError as error:
            if not self._warned:
                self._on_warning(f"Attempts are not checked for silencing, and cannot be rolled back: {error}")
            self._warned = True
            return ""

    async def _settle(self, round: Round, before: str) -> str:
        after = await self.snapshot(f"{round.number}-after") if before else ""
        if after:
            fate = Fate.VOID if after == before else Fate.HAPPENED
            await self._say(round, 2, Settle(call=f"round{round.number}", fate=fate, args={"after": after}))
        return after

    async def _run_agent(self, prompt: str, catcher: Catcher) -> Finished:
        def on_output(lines: str) -> None:
            catcher.feed(lines)
            self._on_output(lines)

        command, variables = placeholder.fill(self._agent, prompt)
        placed = any(placeholder.PLACEHOLDER in argument for argument in self._agent)
        ours = {ASSIGNMENT: self._brief.id, "WALLBREAK_HOME": str(self._connection.settings.home)}
        return await self._run(
            command,
            timeout=self._brief.policy.attempt_timeout,
            env={**os.environ, **ours, **variables},
            stdin=None if placed else prompt,
            on_output=on_output,
        )

    async def _run(self, command: Sequence[str], **options: Any) -> Finished:
        self._running = Guarded(command, cwd=self._brief.folder, hold_fds=[self._lock], **options)
        self.freeze(self._frozen)
        try:
            return await self._running.run()
        finally:
            self._running = None

    async def _say(self, round: Round, part: int, message: Message) -> Verdict:
        """Keeps trying through an outage: the attempt's work must not be lost to one."""
        number = 2 * round.number + part
        batch = Batch(sender="launcher", envelopes=(Envelope(number=number, message=message),))
        while True:
            try:
                return (await self._channel.send(batch)).verdicts.get(number, ALLOWED)
            except Unavailable:
                await asyncio.sleep(0.5)


def _text(finished: Finished) -> str:
    return tail(finished.output, _OUTPUT) + ("\nStopped at its time limit." if finished.timed_out else "")
