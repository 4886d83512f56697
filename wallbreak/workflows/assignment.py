"""The assignment workflow: the only authority over an assignment.

Handlers apply messages to the state and return at once. The main loop carries out what the state then asks for.
"""

import asyncio
from typing import Any

from temporalio import workflow
from temporalio.common import RawValue
from temporalio.exceptions import ActivityError, ApplicationError

from wallbreak import sdk
from wallbreak.protocol import dormant, machine
from wallbreak.protocol.assignment import AssignmentState, Start
from wallbreak.protocol.effects import StartBreak, Tell
from wallbreak.protocol.gate import Gate, Look, Peek
from wallbreak.protocol.messages import Batch, BatchReply, Command
from wallbreak.protocol.rules import rollback
from wallbreak.workflows import children, effects, label, wire
from wallbreak.workflows.saving import Saver

_LOOK_BACK = 8
_REVIVED_FOR = 20
"""Seconds for which a workflow that a message has brought back stays open, which is longer than an edge's call lasts.

Another edge may have read the same closed run. Its start must find this one open, or it would bring back the old state.
"""


@workflow.defn(name=wire.ASSIGNMENT, sandboxed=False)
class AssignmentWorkflow(sdk.Pulsed):
    @workflow.init
    def __init__(self, given: Any) -> None:
        # A bad brief fails the workflow. A state that this release cannot read fails only the task, and so is kept.
        carried = isinstance(given, dict) and given.get("state")
        start = Start.model_validate(given) if carried else wire.unpack(Start, given)
        self._brief = start.brief
        self._predates = children.predated()
        self._state = start.state and self._taken_up(start.state)
        self._saver = Saver(_outgrown)
        self._undoing: asyncio.Task[None] | None = None
        self._last_read: tuple[RawValue, Batch] | None = None

    @workflow.run
    async def run(self, given: Any) -> Any:
        life = asyncio.create_task(self._live())
        try:
            return await asyncio.shield(life)
        except asyncio.CancelledError:
            sdk.pulse()
            state = await self._ready()
            machine.apply(state, Command(action="abort", by="Temporal", reason="cancelled"), workflow.time())
            await life
            raise

    async def _live(self) -> Any:
        state = self._state = self._state or await self._begin()
        while True:
            machine.advance(state, workflow.time())
            while state.effects:
                await effects.perform(state, state.effects[0])
                del state.effects[0]
            if not self._busy and workflow.all_handlers_finished():
                if self._may_close(state):
                    return wire.pack(state)
                if _outgrown(state):
                    state.shed()
                    state.unsaved.summary |= label.current() is not None  # Its write sets the label again.
                    start = wire.pack(Start(brief=state.brief, state=state))
                    workflow.continue_as_new(start, search_attributes=label.left_behind())
            self._start_chores(state)
            await self._wait(state)

    async def _begin(self) -> AssignmentState:
        """Picks up an earlier life that Temporal has forgotten, or starts a new one with lessons for its goal."""
        try:
            past = await wire.LOOK_BACK(self._brief, timeout=_LOOK_BACK, within=_LOOK_BACK, retry_policy=wire.ONCE)
        except ActivityError:
            tag = f"-{workflow.uuid4().hex[:4]}"
            state = machine.create(self._brief, workflow.time(), tag=tag, predates=self._predates)
            if state.brief.workflow_id and not state.old_rules:
                machine.apply(state, dormant.UNREAD, workflow.time())
            return state
        if past.state and dormant.is_dormant(past.state):
            past.state.now = workflow.time()  # It has gone by the edges' clocks so far.
            past.state.unsaved.summary = True
            return past.state
        if past.state:
            return self._taken_up(past.state)
        state = machine.create(self._brief, workflow.time(), past.greeting, "", self._predates, past.overrides)
        if past.fault:
            machine.apply(state, past.fault, workflow.time())
        return state

    def _taken_up(self, state: AssignmentState) -> AssignmentState:
        state.predates = self._predates
        if not workflow.info().continued_run_id:
            state.open_until = workflow.time() + state.timer(_REVIVED_FOR)
            # A write brings back the changes of policy that it has missed. One that has ended writes anyway.
            state.unsaved.summary |= not (state.status.ended or state.old_rules)
            if state.unsaved.writing.summaries and not state.old_rules:  # Its run was terminated during a write.
                state.unsaved.put_back(retry_at=workflow.time())
        return state

    def _start_chores(self, state: AssignmentState) -> None:
        if self._saver.due(state):
            self._saver.start(state)
        if entry := not _outgrown(state) and rollback.claim(state):
            self._undoing = asyncio.create_task(effects.undo(state, entry))
            self._undoing.add_done_callback(lambda _: setattr(self, "_undoing", None))

    async def _wait(self, state: AssignmentState) -> None:
        """Sleeps until there is work. Healthy steps only push the deadline back, so they cost no timer."""
        deadline = self._wake_at(state)

        def has_work() -> bool:
            if state.effects or self._saver.due(state) or children.sooner(self._wake_at(state), deadline):
                return True
            if _outgrown(state) or self._may_close(state):
                return not self._busy and workflow.all_handlers_finished()
            return rollback.due(state) is not None

        await children.until(has_work, deadline)

    def _wake_at(self, state: AssignmentState) -> float | None:
        stays = self._saver.whole_saved and workflow.time() < state.open_until
        times = (machine.wake_at(state), self._saver.wake_at(state), state.open_until if stays else None)
        return min((time for time in times if time is not None), default=None)

    def _may_close(self, state: AssignmentState) -> bool:
        return self._saver.whole_saved and machine.at_rest(state) and workflow.time() >= state.open_until

    @property
    def _busy(self) -> bool:
        return bool(self._saver.busy or self._undoing)

    async def _ready(self) -> AssignmentState:
        if self._state is None:
            await workflow.wait_condition(lambda: self._state is not None)
        assert self._state
        return self._state

    async def _receive(self, batch: Batch) -> BatchReply:
        state = await self._ready()
        self._saver.whole_saved = False
        reply = machine.receive(state, batch, workflow.time())
        if _telling_others(state):
            await workflow.wait_condition(lambda: not _telling_others(state))
        return reply

    @workflow.update(name=wire.SEND)
    async def send(self, given: RawValue) -> Any:
        return wire.pack(await self._receive(self._read(given)))

    @send.validator
    def _check(self, given: RawValue) -> None:
        self._read(given)

    def _read(self, given: RawValue) -> Batch:
        """Once for the validator and the handler together. A replay runs only the handler."""
        if self._last_read is None or self._last_read[0] != given:
            self._last_read = given, wire.unpack(Batch, workflow.payload_converter().from_payload(given.payload))
        return self._last_read[1]

    @workflow.signal(name=wire.NEWS)
    async def news(self, given: Any) -> None:
        sdk.pulse()
        try:
            batch = wire.unpack(Batch, given)
        except ApplicationError as error:
            workflow.logger.warning("Dropped a signal that is no message: %s", error)
        else:
            await self._receive(batch)

    @workflow.signal(name=wire.FLUSH)
    def flush(self) -> None:
        """From a worker that is about to stop: a write that is waiting for its turn goes now."""
        self._saver.flushing = True
        sdk.pulse()

    @workflow.query(name=wire.LOOK)
    def look(self, given: Any) -> Any:
        return wire.pack(look_at(self._state, Peek.model_validate(given)) if self._state else Look(gate=Gate(count=-1)))

    @workflow.query(name=wire.STATE)
    def state(self) -> Any:
        """All but the windows and the plumbing. None for the moment in which it is still starting."""
        plumbing = dict.fromkeys(("senders", "verdicts", "keyed", "waiters", "effects"), True)
        bulk: Any = {"agents": {"__all__": {"window"}}} | plumbing
        return self._state and self._state.model_dump(mode="json", exclude=bulk)

    @workflow.query(name=wire.WHOLE)
    def whole(self) -> Any:
        """What the next run starts from, if this one is terminated or cancelled."""
        if self._state is None:
            return None
        state = self._state.model_copy(deep=True)
        state.shed()
        return wire.pack(state)


def look_at(state: AssignmentState, peek: Peek) -> Look:
    gate, agent = state.gate(peek.agent), state.agents.get(peek.agent)
    if gate.count == peek.count and peek.policy_version in (None, gate.policy_version):
        return Look(gate=gate)
    return Look(gate=gate, brief=state.brief, window=tuple(agent.window.digests()) if agent else ())


def _outgrown(state: AssignmentState) -> bool:
    limit = state.policy.history_limit
    return children.outgrown(limit if state.old_rules else min(limit, wire.SHORT_HISTORY))


def _telling_others(state: AssignmentState) -> bool:
    """A reply waits for this: a BREAK can be ACKed as soon as its id is known, and reaches a new dependent."""
    return any(isinstance(effect, StartBreak | Tell) for effect in state.effects)
