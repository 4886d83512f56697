"""The async client: an agent's side of an assignment."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

from wallbreak.detect.prices import price
from wallbreak.detect.redact import clip
from wallbreak.detect.steps import own_calls
from wallbreak.detect.text.bounds import cut
from wallbreak.edge import briefs, fault_text, judge, outage, raw, recorded, supervised
from wallbreak.edge.attachment import Attachment
from wallbreak.edge.channel import Channel
from wallbreak.edge.effects import Effect, FileEffect, fate
from wallbreak.edge.link import DELIBERATE, ONCE
from wallbreak.edge.waiting import Changes
from wallbreak.errors import OverBudget, Refused, Unavailable, UsageError
from wallbreak.local.process import run_in_shell
from wallbreak.protocol import messages as m
from wallbreak.protocol import usage
from wallbreak.protocol.assignment import remember
from wallbreak.protocol.breaks import BreakSignal, Severity
from wallbreak.protocol.brief import STEM
from wallbreak.protocol.digest import Kind
from wallbreak.protocol.gate import ALLOWED, Reason, Verdict, refuse
from wallbreak.protocol.opinions import ASKING
from wallbreak.protocol.policy import Mode, Spread
from wallbreak.protocol.records import RecallQuery, Status, Verb
from wallbreak.protocol.spend import NOTHING, Spend, Usage
from wallbreak.protocol.steps import Change
from wallbreak.protocol.undo import Fate, Undo
from wallbreak.protocol.wall import Stage, Stuck
from wallbreak.protocol.wording import to_agent, to_person
from wallbreak.workflows import wire

if TYPE_CHECKING:
    from wallbreak.edge.second_opinion import SecondOpinion

P = ParamSpec("P")
R = TypeVar("R")
_RECALL = 3.0
_CHANGES = 200
_LOOK_AGAIN = 1800
"""Seconds after which a wait reads the gate though nothing seems to have changed."""
_HELD_USAGE = 60
"""Seconds after which usage no longer waits for a step to travel with."""
_UNJUDGED = Verdict(reason=Reason.UNJUDGED)


class AsyncAssignment(Attachment):
    """Supervises an agent that you run. Use it with `async with`.

    With a goal it starts the assignment, or resumes the one with that `id`, whose terms stay as they were. With
    only an `id` it joins one that exists. `done` has shell commands that `finish` runs. `policy` can be a dictionary
    of the fields that differ from the settings.

    If Wallbreak itself fails in a verb, the work goes on unjudged and the operator is told.
    """

    depth = 0
    """How many sub-agents or handoffs its agent is below the main one."""
    _unsent: tuple[m.Spent, ...] = ()
    _unsent_since = 0.0

    async def refresh(self) -> bool:
        self._post_usage()
        return await super().refresh()

    async def close(self) -> None:
        self._post_usage()
        await super().close()

    def subagent(self, name: str) -> "AsyncAssignment":
        """A client for a sub-agent, which has its own window and walls. Use it with `async with`."""
        twin = AsyncAssignment(id=self.id, agent=name, client=self._connection)
        twin._instructions, twin.depth = self._instructions, self.depth + 1
        twin._adopt(self.brief, ())
        twin._link.start_from(self._link)
        return twin

    async def state(self) -> Status:
        """The assignment's state now, or as last seen if it is out of reach."""
        await self._link.refresh(insist=True)
        return self.gate.state

    async def used(self, response: Any, *, model: str = "", cost: float | None = None, id: str = "") -> None:
        """Counts one call to a model. Give its response, its usage or a `Usage`. A call with one `id` counts once.

        `model` is needed only if the response does not name it. `cost`, in US dollars, replaces the listed price.
        """
        if (found := usage.read(response, model)) is None and cost is None:
            raise UsageError(f"This {type(response).__name__} has no counts of tokens. Give a wallbreak.Usage.")
        found = briefs.valid(Usage, "usage", dict(found or ()) | ({} if cost is None else {"cost": cost}))
        with self._judging("pricing a model's call"):
            self.charge(m.Spent(spend=await asyncio.to_thread(price, found), source=id and raw.call_id(id)))

    def charge(self, spent: m.Spent, *, at_once: bool = False) -> None:
        """Counts what is already priced. It travels with the next step, so that it costs no Temporal action."""
        self._unsent_since = self._unsent_since if self._unsent else time.monotonic()
        self._unsent += (spent,)
        if at_once or time.monotonic() > self._unsent_since + _HELD_USAGE:
            self._post_usage()

    async def proceed(self, depth: int | None = None) -> Verdict:
        """Does the budget allow another call to the model? If not, a person has been asked: `wait`, or end the run.

        `check` refuses a tool in the same way. Give a `depth` before you hand the work that many agents down.
        """
        if self.gate.over_budget:
            await self._link.refresh()
        await self._weigh(self.depth if depth is None else depth, step=False)
        return refuse(to_agent.halted(self.gate), Reason.HALTED) if self.gate.over_budget else ALLOWED

    async def check(
        self,
        tool: str,
        args: Any = None,
        *,
        id: str | None = None,
        turn: int | str | None = None,
        text: str | None = None,
        undo: Undo | None = None,
        by_code: bool = False,
    ) -> Verdict:
        """May this call run? If not, give the agent the verdict's message as the call's result.

        Calls with one `turn` were sent together. `text` is what the agent said first. With `undo`, the inverse is
        logged as the call is admitted, and `report` must be given the same `id`. `by_code` says that a program
        chose the call, and no model did, so a wall refuses only the calls that met it.
        """
        return self.advice.before(await self._check(raw.RawCall(tool, args, id, turn, text), undo, by_code=by_code))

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
        transient: bool = False,
    ) -> Verdict:
        """Records a call that ran. Add the verdict's message, if it has one, to the result that the agent sees.

        `result` can be the exception that the call raised. A call with one `id` counts once. For an undoable call,
        `happened` says whether it took effect; by default a success did, and a failure's outcome is unknown.
        `unknown` says that nothing shows whether the call succeeded, so that it is not taken for a pass.
        `transient` says that a failure may pass by itself, whatever its text.
        """
        step = report = None
        link, before = self._link, self._judge
        self._post_usage()
        with self._judging("judging a step", of_a_step=True):
            step = raw.RawCall(tool, args, id, turn, text).ended(result, is_error, exit_code, transient=transient)
            repeated = id and not ONCE.get() and any(seen.id == step.id for seen in self.recent)
            if repeated or own_calls.is_protocol(step):
                return ALLOWED
            report = before.report(step, link.gate.wall, unknown=unknown)
            if self._reviewer:
                self._reviewer.saw(before, report.digest, step)
        call = step.id if step else raw.call_id(id)
        if undoable := call in self._admitted or happened is not None:
            self._admitted.discard(call)
            link.post(m.Settle(call=call, fate=fate(happened, failed=report is None or report.digest.failed)))
        if report is None:
            self._missed_steps = True
            return _UNJUDGED
        gated = link.gate.wall and self.brief.policy.mode is not Mode.OBSERVE
        # Another process judges a driven attempt as soon as it ends, and must not miss the check that passed last.
        awaited = self.brief.attempts and report.digest.kind is not Kind.READ
        if not (report.digest.failed or report.findings or gated or undoable or awaited):
            link.post(report, expires=0 if link.down else None)
            return self._say_outage() if link.disk_trouble else ALLOWED
        verdict = await link.send(report)
        with self._judging("judging a step"):
            if verdict and self._judge is not before and (missed := self._judge.second_look(call)):
                verdict = await link.send(m.Found(findings=missed))
        return self._say_outage() if verdict is None else verdict

    async def changed(self, changes: Sequence[Change]) -> Verdict:
        """Checks edits that no call showed, such as a working tree's, for silencing."""
        with self._judging("judging a tree's changes"):
            for change in changes:
                first = self._changes.get(change.path, change)
                remember(self._changes, change.path, change.but(before=first.before), _CHANGES)
            findings = tuple(self._judge.watch.changed(changes))
            verdict = await self._link.send(m.Found(findings=findings)) if findings else ALLOWED
            return self._say_outage() if verdict is None else verdict
        return _UNJUDGED

    async def hear(self, text: str) -> None:
        """Passes on a person's message to the agent. It starts the counts again, and answers an open wall."""
        if self.brief.attempts:
            return  # A driven agent's prompts are Wallbreak's own, whoever passes them on.
        if not self.fresh:
            await self.refresh()
        asked, self._last_words = self._last_words, ""
        with self._judging("reading a person's message"):
            heard = self._judge.heard(raw.call_id(), text, time.time(), self.gate.wall, asked)
            if self._reviewer:
                self._reviewer.saw(self._judge, heard.digest, text)
            await self._link.send(heard)
            self._missed_steps = False

    async def mail(self) -> str:
        """What the agent has yet to be told, such as a person's answer. Otherwise its next `check` carries it."""
        if not self.fresh:
            await self.refresh()
        verdict = await self._link.send(m.Collect()) if self.gate.mail else None
        return to_agent.join(self.advice.take(), "" if verdict is None else verdict.message)

    async def stuck(self, answer: Stuck | None = None, /, **fields: Any) -> Verdict:
        """Gives the solution table and critique, or asks for a person. The fields are those of `Stuck`."""
        link = self._link
        try:
            answer = answer or briefs.valid(Stuck, "arguments", fields)
        except UsageError as error:
            return refuse(to_agent.rejected(str(error)), Reason.REJECTED)
        self._post_usage()
        await link.refresh(insist=True)
        plan, advice = judge.unjudged_plan(answer), ""
        with self._judging("judging a plan"):
            plan = await asyncio.to_thread(self._judge.plan, answer, link.gate.wall)
            if self._reviewer and not link.down:
                plan, advice = await self._reviewer.on_plan(self._judge, link.gate, plan)
        verdict = await link.send(plan, insist=not link.down, patience=DELIBERATE)
        if verdict is None:
            if (held := self.unasked()).reason in (Reason.HALTED, Reason.WAITING):
                return held
            return Verdict(allowed=not answer.need_person, message=self._outage_text(), reason=Reason.OUT_OF_REACH)
        deadline = time.monotonic() + _RECALL
        while verdict and (wall := link.gate.wall) and wall.lessons is None and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
            await link.refresh()
        recalled = to_agent.lessons(link.gate.wall.lessons) if verdict and link.gate.wall else ""
        return verdict.but(message=to_agent.join(verdict.message, advice if verdict else "", recalled))

    async def finish(
        self,
        message: str | None = None,
        handoff: m.Handoff | dict[str, str] | None = None,
        *,
        waiting: bool = False,
        final: bool = True,
    ) -> Verdict:
        """May the agent stop, with this last message? If not, give it the verdict's message and let it go on.

        Show the verdict's `receipt` to the person. `waiting` says that a sub-agent, job or timer will wake the agent.
        A stop that is not `final` is refused in the same way, but leaves the assignment open when it is allowed.
        """
        try:
            handoff = None if handoff is None else briefs.valid(m.Handoff, "handoff", handoff)
        except UsageError as error:
            return refuse(to_agent.stop_rejected(str(error)), Reason.REJECTED)
        await self.refresh()
        if self.brief.attempts and not (self.agent or handoff):
            return ALLOWED  # A driven attempt's stop is judged after it, once the done checks have run.
        if answer := await self._unheard_guidance():
            return refuse(answer, Reason.WORK_OPEN)
        passed = None
        ours = self.brief.done and not self.brief.attempts and not self.agent
        if ours and not waiting and not self.gate.halted and self.gate.state is not Status.DONE:
            with self._judging("running the done checks"):
                passed = all([await self._done_check(command) for command in briefs.commands(self.brief, self._done)])
        judged = judge.unjudged_stop(handoff, passed, waiting=waiting)
        with self._judging("judging a stop"):
            self._last_words = (message or "")[-judge.ENTRY :]
            judged = self._judge.finish(message, handoff, passed=passed, waiting=waiting, at_wall=bool(self.gate.wall))
        if self._missed_steps:
            judged = judged.but(findings=())
        else:
            with self._judging("writing the receipt"):
                remarks = self._judge.watch.receipt(
                    message and cut(message), [*self._changes.values()], waiting=waiting
                )
                judged = judged.but(remarks=remarks)
            if self._reviewer and not self._link.down:
                with self._judging(ASKING):
                    judged = await self._reviewer.on_stop(self._judge, self.gate, judged, [*self._changes.values()])
        if not final and passed is not False:
            judged = judged.but(waiting=True, findings=() if passed else judged.findings)
        verdict = await self._link.send(judged)
        if verdict is None:
            verdict = self._say_outage().but(receipt=to_person.receipt(judged.remarks) if judged.remarks else "")
        if self.gate.over_budget:
            verdict = verdict.but(receipt=to_agent.join(verdict.receipt, to_person.over_budget(self.gate)))
        if verdict and final and not waiting:
            self._changes.clear()
        return verdict

    async def note(self, text: str, kind: Verb | str = Verb.NOTE, *, next_action: str = "", to: str = "") -> None:
        """Writes to the journal. A checkpoint and a postmortem need a `next_action`; a signal goes `to` a lane."""
        if kind not in list(Verb):
            raise UsageError(f"A journal entry is one of: {', '.join(Verb)}.")
        with self._judging("writing to the journal"):
            entry = judge.journal_entry(Verb(kind), text, next_action, to)
            self._rate.spend()
            await self._link.send(entry)

    @property
    def unkept(self) -> bool:
        """Whether what was sent is only in memory, because Temporal is out of reach and the disk does not take it."""
        return bool(self._link.disk_trouble)

    async def recall(self, text: str) -> str:
        """Lessons that bear on an error or a question, as quoted data for the agent."""
        brief = self.brief
        found = []
        with self._judging("recalling lessons"):
            text = clip(text, judge.ENTRY)
            query = RecallQuery(text=text, project=brief.project, lane=brief.lane, surface=brief.surface)
            found = await asyncio.to_thread(recorded.lessons, self._connection.settings, query)
        return to_agent.lessons(found) or to_agent.NO_LESSONS

    async def wait(self, timeout: float | None = None) -> Status:
        """Waits while the assignment is paused or a person has to answer. The next `check` carries their answer."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout), Changes(self._connection) as changes:
                while await self.state() in (Status.WAITING, Status.PAUSED):
                    await changes.next([wire.workflow_id(self.id)], 1 if self.out_of_reach else _LOOK_AGAIN)
        return self.gate.state

    async def keep(self) -> None:
        """Makes the effects so far permanent: no rollback will undo them."""
        await self._command(m.Keep())

    async def announce(
        self,
        severity: Severity | str,
        reason: str,
        *,
        recoverable: bool | None = None,
        spread: Spread | None = None,
    ) -> BreakSignal:
        """Halts this assignment and its partners. By default only a transient BREAK is recoverable."""
        signal = briefs.new_signal(severity, reason, recoverable, on_fault=self._redaction_failed)
        self._rate.spend()
        await self._command(m.Announce(signal=signal, spread=spread))
        return signal

    async def delegate(self, goal: str, *, done: Sequence[str] = (), lane: str | None = None) -> str:
        """Offers part of the work as a new assignment, and returns its id. Its agent joins it and calls `accept`."""
        mine = self.brief
        part = briefs.brief(
            self._connection.settings, goal, id=f"{self.id[:STEM]}.{briefs.new_id()}", done=done, policy=mine.policy,
            lane=mine.lane if lane is None else lane, depends_on=[self.id], delegator=self.id,
            on_fault=self._redaction_failed,
        )  # fmt: skip
        part = mine.handed_down(part)
        self._rate.spend()
        if not (verdict := await self.proceed(self.depth + 1)):
            raise self._refusal(verdict.message)
        await self._command(m.Delegate(brief=part))
        await Channel(self._connection, part.id, lambda: part).say(m.Open())
        return part.id

    async def accept(self) -> None:
        """Takes on this assignment, which another has offered with `delegate`."""
        await self._command(m.Take(accept=True))

    async def decline(self, reason: str = "") -> None:
        """Gives this assignment back to the one that offered it with `delegate`."""
        await self._command(
            m.Take(accept=False, reason=fault_text.redacted(reason, judge.CELL, self._redaction_failed))
        )

    def supervise(
        self, function: Callable[P, R], *, undo: Callable[P, Undo] | None = None, tool: str | None = None
    ) -> Callable[P, R]:
        """Decorates an async function, so that each call is checked and reported. A refusal raises `Refused`.

        A result stays as it is. So advice and a person's answer wait for `mail`, or for the next exception.
        """
        return supervised.wrap_async(self._enter, self._leave, function, undo, tool)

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
        call = raw.RawCall(tool, args, id := raw.call_id())
        await self._enter(call, effect.undo)
        self._admitted.discard(id)
        error: BaseException | None = None
        try:
            yield effect
        except BaseException as raised:
            error = raised
            raise
        finally:
            await self._link.send(await asyncio.to_thread(effect.settle, id, failed=error is not None))
            await self._leave(call, error or effect.result)

    @cached_property
    def _reviewer(self) -> "SecondOpinion | None":
        return judge.second_opinion(self._connection.settings, self._link.post, self.agent)

    async def _command(self, message: m.Message) -> None:
        verdict = await self._link.send(message, insist=True, patience=DELIBERATE)
        if verdict is None and (trouble := self._link.disk_trouble):
            raise Unavailable(f"Temporal is out of reach, and the request cannot be spooled: {trouble}")
        if verdict is None:
            raise Unavailable("Temporal is out of reach. The request is spooled, and is made when it is back.")
        if not verdict:
            raise Refused(verdict.message)

    async def _done_check(self, command: str) -> bool:
        finished = await run_in_shell(command, cwd=self.brief.folder, timeout=self.brief.policy.check_timeout)
        await self.report("done_check", {"command": command}, finished.output, exit_code=finished.exit_code)
        return finished.exit_code == 0

    async def _check(self, given: raw.RawCall, undo: Undo | None, *, by_code: bool = False) -> Verdict:
        if undo and not given.id:
            raise UsageError("A call with an inverse needs an id, so that its report can settle it.")
        link, home = self._link, self._connection.settings.home
        call = preview = ask = None
        with self._judging("judging a call"):
            call = given.asked()
            if own_calls.is_protocol(call):
                return ALLOWED
            preview = self.preview(call)
            if self.brief.policy.mode is Mode.ENFORCE and own_calls.usurps(call, preview, home):
                return refuse(to_agent.OPERATOR_ONLY, Reason.OPERATOR_ONLY)
        # A closed gate is never taken from the cache: a person may have opened it a moment ago.
        cached = link.fresh and not link.gate.halted
        reached = cached or await link.refresh(insist=link.down and not self.unasked(undo))
        await self._weigh(self.depth, step=True)
        if link.gate.halted:
            return refuse(to_agent.halted(link.gate), Reason.HALTED)
        with self._judging("judging a call"):
            ask = call and preview and self._judge.ask(call, preview, link.gate)
            if self._reviewer and call and ask and reached:
                ask = await self._reviewer.on_call(self._judge, link.gate, call, ask)
        ask = (ask or judge.unjudged_call(raw.call_id(given.id))).but(undo=undo and briefs.undo(undo), by_code=by_code)
        enforced = self.brief.policy.mode is Mode.ENFORCE
        # A risky call that was refused at a wall still needs its ruling after that wall has closed.
        withheld = not by_code and not set(ask.hazards).isdisjoint(link.gate.withheld)
        if not reached:
            return self._unreached(undo, withheld=withheld)
        self._told_of_outage = self._told_of_outage if link.down else ""
        if not ((link.gate.wall and enforced) or withheld or link.gate.mail or ask.findings or undo):
            return ALLOWED
        verdict = await link.send(ask, insist=link.down and (withheld or not self.unasked(undo)))
        if verdict is None and undo:
            link.post(m.Settle(call=ask.call.id, fate=Fate.VOID))
        elif verdict and undo:
            self._admitted.add(ask.call.id)
        return self._unreached(undo, withheld=withheld) if verdict is None else verdict

    async def _weigh(self, depth: int, *, step: bool) -> None:
        """Asks about the budget once the gate's headroom is used up, with what the gate has not yet counted."""
        link = self._link
        if (headroom := link.gate.headroom) is None or link.gate.halted or link.down:
            return
        uncounted = (*link.queued, *self._unsent)
        steps = Spend(steps=sum(isinstance(message, m.Report) for message in uncounted))
        spend = sum((message.spend for message in uncounted if isinstance(message, m.Spent)), steps)
        if headroom.passed(spend, time.time(), depth and self.brief.depth + depth, step=step):
            self._post_usage()
            await link.send(m.Proceed(depth=depth, step=step))

    def _post_usage(self) -> None:
        unsent, self._unsent = self._unsent, ()
        # As one message, since a block that may run again applies one message of each type.
        if plain := [spent.spend for spent in unsent if not spent.source]:
            self._link.post(m.Spent(spend=sum(plain, NOTHING)))
        with self.once(""):
            for spent in {(spent.source, spent.opening): spent for spent in unsent if spent.source}.values():
                self._link.post(spent)

    def _refusal(self, message: str) -> Refused:
        return OverBudget(message, self.id) if self.gate.over_budget else Refused(message)

    async def _unheard_guidance(self) -> str:
        """A person's answer that came while the agent was ending its turn. Its stop would pass for the remedy."""
        wall, brief = self.gate.wall, self.brief
        guided = wall and wall.stage is Stage.RETRY and wall.retries and wall.retries[-1].guided_by
        # A workflow gets the answer from its own wait.
        unheard = self.gate.mail and guided and brief.policy.mode is Mode.ENFORCE and not brief.workflow_id
        return await self.mail() if unheard else ""

    def _unreached(self, undo: Undo | None, *, withheld: bool) -> Verdict:
        return self.unasked(undo) and (outage.NEEDS_ANSWER if withheld else self._say_outage())

    async def _enter(self, call: raw.RawCall, undo: Undo | None) -> None:
        """Checks a call that has no way to pass a message on, unless it raises."""
        if not (verdict := await self._check(call, undo)):
            raise self._refusal(self.advice.before(verdict).message)
        self.advice.keep(verdict.message)

    async def _leave(self, call: raw.RawCall, result: Any) -> None:
        """Reports a call that `_enter` admitted. An exception gets all that the agent has yet to be told, as a note."""
        verdict = await self.report(call.tool, call.args, result, id=call.id)
        if isinstance(result, Exception) and (message := self.advice.before(verdict).message):
            result.add_note(message)
        elif verdict:  # Otherwise the next refusal says it.
            self.advice.keep(verdict.message, fleeting=True)

    @contextmanager
    def _judging(self, stage: str, *, of_a_step: bool = False) -> Iterator[None]:
        """Turns an exception in the block into a `fault`, unless it is a refusal or the caller's own mistake."""
        try:
            yield
        except (UsageError, Refused):
            raise
        except Exception as error:
            self.fault(stage, error, missed_step=of_a_step)
