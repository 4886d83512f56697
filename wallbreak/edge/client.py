"""The async client: an agent's side of an assignment."""

import asyncio
import functools
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, cast

from pydantic import ValidationError
from temporalio.client import Client

from wallbreak import settings as configuration
from wallbreak.detect.redact import clip
from wallbreak.detect.steps import own_calls
from wallbreak.edge import briefs, judge, raw, recorded, supervised
from wallbreak.edge.connection import Connection
from wallbreak.edge.effects import Effect, FileEffect, fate
from wallbreak.edge.judge import Judge
from wallbreak.edge.link import DELIBERATE, Link
from wallbreak.edge.partner import Partner
from wallbreak.edge.rate import Rate
from wallbreak.errors import Refused, Unavailable, UsageError, WallbreakError
from wallbreak.local.process import Guarded
from wallbreak.logs import log
from wallbreak.protocol import messages as m
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.digest import Digest
from wallbreak.protocol.gate import ALLOWED, Gate, Verdict, refuse
from wallbreak.protocol.policy import Mode, Policy
from wallbreak.protocol.records import RecallQuery, Status, Verb
from wallbreak.protocol.steps import Change
from wallbreak.protocol.undo import Fate, Undo
from wallbreak.protocol.wall import Stuck
from wallbreak.protocol.wording import to_agent
from wallbreak.settings import Settings

P = ParamSpec("P")
R = TypeVar("R")
_RECALL = 3.0


def _fails_open(
    method: Callable[Concatenate["AsyncAssignment", P], Coroutine[Any, Any, Verdict]],
) -> Callable[Concatenate["AsyncAssignment", P], Coroutine[Any, Any, Verdict]]:
    """A fault in Wallbreak's own code is an outage like any other: it must not end a healthy agent's run."""

    @functools.wraps(method)
    async def guarded(self: "AsyncAssignment", /, *args: P.args, **kwargs: P.kwargs) -> Verdict:
        work = method(self, *args, **kwargs)  # Wrong arguments raise here, and are the caller's to see.
        try:
            return await work
        except (WallbreakError, ValidationError):
            raise
        except Exception as error:
            log(assignment=self.id).error("a fault in Wallbreak", during=method.__name__, error=clip(repr(error), 300))
            closed = method.__name__ == "check" and self._must_ask(cast(Undo | None, kwargs.get("undo")))
            return refuse(to_agent.FAIL_CLOSED) if closed else ALLOWED

    return guarded


class AsyncAssignment(Partner):
    """Supervises an agent that you run. Use it with `async with`.

    With a goal it starts the assignment, or resumes the one with that `id`, whose terms stay as they were. With
    only an `id` it joins one that exists. `done` has shell commands that `finish` runs. `policy` can be a dictionary
    of the fields that differ from the settings.
    """

    def __init__(
        self,
        goal: str | None = None,
        *,
        id: str | None = None,
        done: Sequence[str] = (),
        priors: Sequence[Path | str] = (),
        partners: Sequence[str] = (),
        depends_on: Sequence[str] = (),
        lane: str | None = None,
        surface: str = "python",
        folder: Path | str | None = None,
        policy: Policy | dict[str, Any] | None = None,
        agent: str = "",
        settings: Settings | None = None,
        client: Client | Connection | None = None,
    ) -> None:
        if goal is None and id is None:
            raise UsageError("Give a goal to start an assignment, or an id to join one.")
        if isinstance(client, Connection):
            self._connection = client
        else:
            self._connection = Connection(settings or configuration.load(Path(folder) if folder else None), client)
        terms = {"partners": partners, "depends_on": depends_on, "surface": surface}
        brief = briefs.brief(
            self._connection.settings,
            "(not known yet)" if goal is None else goal,
            id=id, folder=folder, done=done, priors=priors, lane=lane, policy=policy, **terms,
        )  # fmt: skip
        self.id = brief.id
        self._done = done
        self._judge = Judge(brief)
        self._link = Link(self._connection, self.id, clip(agent, 100), None if goal is None else brief, self._adopt)
        self._rate = Rate()
        self._opening: asyncio.Future[Verdict | None] | None = None
        self._admitted: set[str] = set()
        self._told_of_outage = False

    async def __aenter__(self) -> Self:
        await self.open()
        return self

    async def __aexit__(self, *exc: object) -> None:
        await self.close()

    async def open(self) -> None:
        try:
            await self._connection.start()
        except Unavailable as error:
            log().warning("the embedded server did not start", assignment=self.id, cause=str(error))
        timeout = self._connection.settings.timeout
        with suppress(Unavailable, TimeoutError):
            await asyncio.wait_for(briefs.refuse_cycle(self._connection, self.brief), timeout)
        self._opening = self._link.submit(m.Open())
        # The embedded worker is known to be up, and its first assignment is slow.
        await self._link.wait(self._opening, max(timeout, DELIBERATE) if self._connection.embedded else timeout)

    async def close(self) -> None:
        """Delivers or spools what is queued. The assignment stays open."""
        await self._link.close()

    @property
    def brief(self) -> Brief:
        return self._judge.brief

    @property
    def gate(self) -> Gate:
        """As last heard."""
        return self._link.gate

    @property
    def greeting(self) -> str:
        """For the agent's first prompt: lessons for the goal, and a reminder if the last assignment stopped early."""
        verdict = self._opening.result() if self._opening and self._opening.done() else None
        return "" if verdict is None else verdict.message

    def subagent(self, name: str) -> "AsyncAssignment":
        """A client for a sub-agent, which has its own window and walls. Use it with `async with`."""
        twin = AsyncAssignment(id=self.id, agent=name, client=self._connection)
        twin._judge = Judge(self.brief)
        return twin

    async def state(self) -> Status:
        await self._link.refresh(insist=True)
        return self.gate.state

    @_fails_open
    async def check(
        self,
        tool: str,
        args: Any = None,
        *,
        id: str | None = None,
        turn: int | str | None = None,
        text: str | None = None,
        undo: Undo | None = None,
    ) -> Verdict:
        """May this call run? If not, give the agent the verdict's message as the call's result.

        Calls with one `turn` were sent together. `text` is what the agent said first. With `undo`, the inverse is
        logged as the call is admitted, and `report` must be given the same `id`.
        """
        if undo and not id:
            raise UsageError("A call with an inverse needs an id, so that its report can settle it.")
        call = raw.call(tool, args, id, turn, text)
        if own_calls.is_protocol(call):
            return ALLOWED
        link, preview = self._link, self._judge.watch.preview(call)
        if own_calls.usurps(call, preview, self._connection.settings.home) and self.brief.policy.mode is Mode.ENFORCE:
            return refuse(to_agent.OPERATOR_ONLY)
        reached = link.fresh or await link.refresh(insist=self._must_ask(undo))
        if link.gate.halted:
            return refuse(to_agent.halted(link.gate))
        ask = self._judge.ask(call, preview, link.gate.wall).but(undo=undo and briefs.undo(undo))
        if not reached:
            return self._unreached(undo)
        self._told_of_outage &= link.down
        gated = link.gate.wall and self.brief.policy.mode is Mode.ENFORCE
        if not (gated or link.gate.mail or ask.findings or undo):
            return link.with_unread(ALLOWED)
        verdict = await link.send(ask, insist=self._must_ask(undo))
        if verdict is None and undo:
            link.post(m.Settle(call=call.id, fate=Fate.VOID))
        elif verdict and undo:
            self._admitted.add(call.id)
        return self._unreached(undo) if verdict is None else link.with_unread(verdict)

    @_fails_open
    async def report(
        self,
        tool: str,
        args: Any = None,
        result: Any = "",
        *,
        is_error: bool | None = None,
        exit_code: int | None = None,
        id: str | None = None,
        turn: int | str | None = None,
        text: str | None = None,
        happened: bool | None = None,
        unknown: bool = False,
    ) -> Verdict:
        """Records a call that ran. Add the verdict's message, if it has one, to the result that the agent sees.

        `result` can be the exception that the call raised. A call with one `id` counts once. For an undoable call,
        `happened` says whether it took effect; by default a success did, and a failure's outcome is unknown.
        `unknown` says that nothing shows whether the call succeeded, so that it is not taken for a pass.
        """
        step = raw.step(tool, args, id, turn, text, result, is_error, exit_code)
        if own_calls.is_protocol(step) or (id and any(seen.id == step.id for seen in self._judge.window.recent)):
            return ALLOWED
        link, before = self._link, self._judge
        report = before.report(step, link.gate.wall, unknown=unknown)
        if undoable := step.id in self._admitted or happened is not None:
            self._admitted.discard(step.id)
            link.post(m.Settle(call=step.id, fate=fate(happened, failed=report.digest.failed)))
        gated = link.gate.wall and self.brief.policy.mode is not Mode.OBSERVE
        if not (report.digest.failed or report.findings or gated or undoable):
            link.post(report, expires=0 if link.down else None)
            return ALLOWED
        verdict = await link.send(report)
        if verdict and self._judge is not before and (missed := self._judge.second_look(step.id)):
            verdict = await link.send(m.Found(findings=missed))
        return self._say_outage() if verdict is None else verdict

    @_fails_open
    async def changed(self, changes: Sequence[Change]) -> Verdict:
        """Checks edits that no call showed, such as a working tree's, for silencing."""
        findings = tuple(self._judge.watch.changed(changes))
        verdict = await self._link.send(m.Found(findings=findings)) if findings else ALLOWED
        return self._say_outage() if verdict is None else verdict

    async def hear(self, text: str) -> None:
        """Passes on a person's message to the agent. It starts the counts again, and answers an open wall."""
        if self.brief.attempts:
            return  # A driven agent's prompts are Wallbreak's own, whoever passes them on.
        await self._link.send(self._judge.heard(raw.call_id(), text, time.time()))

    async def mail(self) -> str:
        """What the agent has yet to be told, such as a person's answer. Otherwise its next `check` carries it."""
        if not self._link.fresh:
            await self._link.refresh()
        verdict = await self._link.send(m.Collect()) if self.gate.mail else None
        return self._link.with_unread(ALLOWED if verdict is None else verdict).message

    async def stuck(self, answer: Stuck | None = None, /, **fields: Any) -> Verdict:
        """Gives the solution table and critique, or asks for a person. The fields are those of `Stuck`."""
        link = self._link
        try:
            answer = answer or briefs.valid(Stuck, "arguments", fields)
        except UsageError as error:
            return refuse(to_agent.rejected(str(error)))
        await link.refresh(insist=True)
        plan = await asyncio.to_thread(self._judge.plan, answer, link.gate.wall)
        verdict = await link.send(plan, insist=not link.down, patience=DELIBERATE)
        if verdict is None:
            return Verdict(allowed=not answer.need_person, message=to_agent.OUT_OF_REACH)
        deadline = time.monotonic() + _RECALL
        while verdict and (wall := link.gate.wall) and wall.lessons is None and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
            await link.refresh()
        recalled = to_agent.lessons(link.gate.wall.lessons) if verdict and link.gate.wall else ""
        return verdict.but(message=to_agent.join(verdict.message, recalled))

    @_fails_open
    async def finish(self, message: str | None = None, handoff: m.Handoff | dict[str, str] | None = None) -> Verdict:
        """May the agent stop, with this last message? If not, give it the verdict's message and let it go on."""
        try:
            handoff = None if handoff is None else briefs.valid(m.Handoff, "handoff", handoff)
        except UsageError as error:
            return refuse(to_agent.stop_rejected(str(error)))
        await self._link.refresh()
        if self.brief.attempts and not (self._link.agent or handoff):
            return ALLOWED  # A driven attempt's stop is judged after it, once the done checks have run.
        judged = self._judge.finish(message, handoff)
        ours = self.brief.done and not self.brief.attempts and not self._link.agent
        if ours and not self.gate.halted and self.gate.state is not Status.DONE:
            results = [await self._done_check(command) for command in briefs.commands(self.brief, self._done)]
            judged = self._judge.finish(message, handoff, passed=all(results))
        verdict = await self._link.send(judged)
        return self._say_outage() if verdict is None else verdict

    async def note(self, text: str, kind: Verb | str = Verb.NOTE, *, next_action: str = "", to: str = "") -> None:
        """Writes to the journal. A checkpoint and a postmortem need a `next_action`; a signal goes `to` a lane."""
        if kind not in list(Verb):
            raise UsageError(f"A journal entry is one of: {', '.join(Verb)}.")
        entry = judge.journal_entry(Verb(kind), text, next_action, to)
        self._rate.spend()
        await self._link.send(entry)

    async def recall(self, text: str) -> str:
        """Lessons that bear on an error or a question, as quoted data for the agent."""
        brief = self.brief
        query = RecallQuery(text=clip(text, judge.ENTRY), project=brief.project, lane=brief.lane, surface=brief.surface)
        found = await asyncio.to_thread(recorded.lessons, self._connection.settings, query)
        return to_agent.lessons(found) or to_agent.NO_LESSONS

    async def wait(self, timeout: float | None = None) -> Status:
        """Waits while the assignment is paused or a person has to answer. The next `check` carries their answer."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while await self.state() in (Status.WAITING, Status.PAUSED):  # noqa: ASYNC110 (Another process.)
                    await asyncio.sleep(0.5)
        return self.gate.state

    def supervise(
        self, function: Callable[P, R], *, undo: Callable[P, Undo] | None = None, tool: str | None = None
    ) -> Callable[P, R]:
        """Decorates an async function, so that each call is checked and reported. A refusal raises `Refused`."""
        return supervised.wrap_async(self, function, undo, tool)

    @asynccontextmanager
    async def undoable(self, tool: str, args: Any, undo: Undo) -> AsyncIterator[Effect]:
        """Admits a side effect and logs its inverse, or raises `Refused`. An exception leaves the outcome unknown."""
        async with self._settling(tool, args, Effect(undo)) as effect:
            yield effect

    @asynccontextmanager
    async def writing(self, path: Path | str) -> AsyncIterator[Path]:
        """Makes whatever the block does to one file undoable."""
        effect = await asyncio.to_thread(FileEffect, self._connection.settings, Path(path))
        async with self._settling("write_file", {"path": str(path), "from": effect.before.sha256}, effect):
            yield effect.path

    @asynccontextmanager
    async def _settling(self, tool: str, args: Any, effect: Effect) -> AsyncIterator[Effect]:
        id = raw.call_id()
        if not (verdict := await self.check(tool, args, id=id, undo=effect.undo)):
            raise Refused(verdict.message)
        self._admitted.discard(id)
        error: BaseException | None = None
        try:
            yield effect
        except BaseException as raised:
            error = raised
            raise
        finally:
            await self._link.send(await asyncio.to_thread(effect.settle, id, failed=error is not None))
            await self.report(tool, args, error or effect.result, id=id)

    async def _done_check(self, command: str) -> bool:
        run = Guarded(["/bin/sh", "-c", command], cwd=self.brief.folder, timeout=self.brief.policy.check_timeout)
        finished = await run.run()
        await self.report("done_check", {"command": command}, finished.output, exit_code=finished.exit_code)
        return finished.exit_code == 0

    def _adopt(self, brief: Brief, window: Sequence[Digest]) -> None:
        self._judge = Judge(brief, window)

    def _must_ask(self, undo: Undo | None) -> bool:
        """Whether this call may not fail open."""
        gate = self.gate
        return bool(undo or gate.halted or self.brief.policy.fail_closed or (gate.wall and gate.wall.waits))

    def _unreached(self, undo: Undo | None) -> Verdict:
        wall = self.gate.wall
        if wall and wall.waits and self.brief.policy.mode is Mode.ENFORCE:
            return refuse(to_agent.waiting(wall))
        return refuse(to_agent.FAIL_CLOSED) if undo or self.brief.policy.fail_closed else self._say_outage()

    def _say_outage(self) -> Verdict:
        told, self._told_of_outage = self._told_of_outage, True
        return ALLOWED if told or self.brief.policy.mode is Mode.OBSERVE else Verdict(message=to_agent.OUT_OF_REACH)
