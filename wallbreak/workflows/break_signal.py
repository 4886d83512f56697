"""The break workflow: one for each BREAK, from its announcement until all have resumed or rolled back."""

import asyncio
from contextlib import suppress
from typing import Any

from pydantic import ValidationError
from temporalio import workflow
from temporalio.exceptions import ActivityError

from wallbreak import sdk
from wallbreak.protocol import consensus, spans
from wallbreak.protocol.assignment import MAX_CARRIED
from wallbreak.protocol.breaks import Break, Phase
from wallbreak.protocol.effects import BreakNews, Tell
from wallbreak.protocol.messages import Batch, Halt, Message, Release, RollBack
from wallbreak.protocol.model import Value
from wallbreak.protocol.questions import Answer
from wallbreak.protocol.records import Records
from wallbreak.protocol.wording import to_person
from wallbreak.workflows import background_retry, children, wire

_MEMBERS_A_SECOND = 20
"""Each write has every member, so a BREAK with more of them writes less often."""
_RETRY = 5


class _Carried(Value):
    """What a run hands to the next, beside the BREAK itself."""

    root: spans.Emitted | None = None
    turned_away: tuple[str, ...] = ()


@workflow.defn(name=wire.BREAK, sandboxed=False)
class BreakWorkflow(sdk.Pulsed):
    @workflow.init
    def __init__(self, given: Any) -> None:
        self._break = Break.model_validate(given)
        self._break.predates = children.predated()
        if not self._break.members:
            consensus.start(self._break, workflow.time())
        reached = (name for name, member in self._break.members.items() if member.links)
        self._deliveries: dict[str, asyncio.Task[None] | None] = dict.fromkeys(reached)
        carried = _Carried.model_validate(given)
        self._root = carried.root
        self._turned_away = list(carried.turned_away)
        """They have halted for this BREAK, and asked to join it when it was over or full."""

    @workflow.run
    async def run(self, given: Any) -> Any:
        it = self._break
        recording = asyncio.create_task(self._record())
        self._tracing = asyncio.create_task(self._trace_start())  # Held, or it could be collected.
        while not (it.over or it.state is Phase.ROLLING_BACK):
            if self._outgrown():
                carried = _Carried(root=self._root, turned_away=tuple(dict.fromkeys(self._turned_away)))
                workflow.continue_as_new(wire.pack(it) | wire.pack(carried))
            self._deliver_to_new_members()
            await self._wait()
            consensus.advance(it, workflow.time())
        while it.state is Phase.ROLLING_BACK:
            self._deliver_to_new_members()
            await self._roll_back_next()
        for delivery in filter(None, self._deliveries.values()):
            delivery.cancel()
        release = Release(signal=it.signal, rolled_back=it.state is Phase.ROLLED_BACK)
        await asyncio.gather(recording, self._trace_end(), *(self._tell(name, release) for name in it.members))
        await workflow.wait_condition(workflow.all_handlers_finished)
        while self._turned_away:
            await self._tell(self._turned_away.pop(), Release(signal=it.signal, rolled_back=False))
        return wire.pack(it)

    async def _wait(self) -> None:
        it = self._break
        phase, deadline = it.state, consensus.wake_at(it)

        def has_work() -> bool:
            sooner = children.sooner(consensus.wake_at(it), deadline)
            return it.state is not phase or self._undelivered() or sooner or self._outgrown()

        await children.until(has_work, deadline)

    def _outgrown(self) -> bool:
        """A new run begins with an event for each member that it has yet to reach, and must not be outgrown by that."""
        it = self._break
        outgrown = not it.old_rules and children.outgrown(max(it.policy.history_limit, 100) + 2 * len(it.members))
        return outgrown and len(it.model_dump_json().encode()) <= MAX_CARRIED

    def _undelivered(self) -> bool:
        return len(self._deliveries) < len(self._break.members)

    def _deliver_to_new_members(self) -> None:
        for name in self._break.members:
            if name not in self._deliveries:
                self._deliveries[name] = asyncio.create_task(self._deliver(name))

    async def _deliver(self, name: str) -> None:
        """Keeps trying, even past the deadline: a partner that comes back late must still halt."""
        with suppress(ActivityError):
            await self._halt(name, insist=True)

    async def _roll_back_next(self) -> None:
        it = self._break
        # Those who have only just been reached may have dependents of their own, who have to go first.
        await asyncio.gather(*(self._halt(name) for name, member in it.members.items() if member.links is None))
        if self._undelivered():
            return
        for name in consensus.rollback_order(it):
            member = it.members[name]
            if not member.rolled_back:
                by = it.decided_by or it.announcer
                order = RollBack(by=by, reason=to_person.break_reason(it.signal), signal=it.signal)
                told = await self._tell(name, order.but(traceparent=self._root.traceparent if self._root else ""))
                member.rolled_back |= told.verdict is None
                await workflow.wait_condition(lambda member=member: member.rolled_back)  # type: ignore[misc]
            if self._undelivered():
                return
        consensus.advance(it, workflow.time())

    async def _halt(self, name: str, *, insist: bool = False) -> None:
        verdict = (await self._tell(name, Halt(signal=self._break.signal), insist=insist)).verdict
        if verdict is not None and verdict.links:
            consensus.delivered(self._break, name, verdict.links, workflow.time(), ended=not verdict.allowed)

    async def _tell(self, name: str, message: Message, *, insist: bool = False) -> wire.Told:
        return await wire.TELL(Tell(to=name, batch=Batch.of(workflow.uuid4().hex, 1, message), insist=insist))

    async def _record(self) -> None:
        it, saved = self._break, -1
        while not (it.over and saved == it.revision):
            await workflow.wait_condition(lambda saved=saved: it.revision != saved)  # type: ignore[misc]
            saved, phase = it.revision, it.state
            records = Records(breaks=(it,), questions=(it.question,) if it.question else ())
            if it.over or it.old_rules:
                await background_retry.save(records)
                continue
            gap = max(0.5, len(it.members) / _MEMBERS_A_SECOND)
            try:
                await background_retry.save_once(records)
            except ActivityError:
                saved, gap = -1, gap + _RETRY  # Only the newest revision matters, so nothing has to be kept.
            await children.until(lambda phase=phase: it.state is not phase, workflow.time() + gap)  # type: ignore[misc]

    async def _trace_start(self) -> None:
        self._root = self._root or await background_retry.trace(spans.Spans(spans=(spans.announced(self._break),)))

    async def _trace_end(self) -> None:
        """In the background: this workflow must close at once, since whoever still joins it expects to be released."""
        due = (*([] if self._root else [spans.announced(self._break)]), *spans.ended(self._break, workflow.time()))
        await background_retry.start(spans=spans.Spans(spans=due, parent=self._root.traceparent if self._root else ""))

    @workflow.signal(name=wire.NEWS)
    def news(self, given: Any) -> None:
        sdk.pulse()
        with suppress(ValidationError):
            news = BreakNews.model_validate(given)
            if not consensus.hear(self._break, news, workflow.time()) and news.news == "join":
                self._turned_away.append(news.member)

    @workflow.update(name=wire.ACK)
    def ack(self, given: Any) -> Any:
        return wire.pack(consensus.hear(self._break, wire.unpack(BreakNews, given), workflow.time()))

    @workflow.update(name=wire.DECIDE)
    def decide(self, given: Any) -> Any:
        return wire.pack(consensus.decide(self._break, wire.unpack(Answer, given), workflow.time()))

    @workflow.query(name=wire.STATE)
    def state(self) -> Any:
        return wire.pack(self._break)
