"""The assignment workflow: the only authority over an assignment.

Handlers apply messages to the state and return at once. The main loop carries out what the state then asks for.
"""

import asyncio
from typing import Any

from pydantic import ValidationError
from temporalio import workflow
from temporalio.exceptions import ActivityError, ApplicationError

from wallbreak.protocol import machine
from wallbreak.protocol.assignment import Assignment, Start
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.effects import StartBreak
from wallbreak.protocol.gate import Gate, Look, Peek
from wallbreak.protocol.messages import Batch, Command, Receipt
from wallbreak.protocol.records import Records, Saved
from wallbreak.protocol.rules import rollback
from wallbreak.workflows import effects, errand, family, label, wire

_LOOK_BACK = 8


@workflow.defn(name=wire.ASSIGNMENT, sandboxed=False, failure_exception_types=[ValidationError])
class AssignmentWorkflow:
    @workflow.init
    def __init__(self, given: Any) -> None:
        start = Start.model_validate(given)
        self._brief = start.brief
        self._state = start.state
        self._saving: asyncio.Task[None] | None = None
        self._undoing: asyncio.Task[None] | None = None
        self._whole_saved = False

    @workflow.run
    async def run(self, given: Any) -> Any:
        life = asyncio.create_task(self._live())
        try:
            return await asyncio.shield(life)
        except asyncio.CancelledError:
            state = await self._ready()
            machine.apply(state, Command(action="abort", by="Temporal", reason="cancelled"), workflow.time())
            await life
            raise

    async def _live(self) -> Any:
        state = self._state = self._state or await _begin(self._brief)
        while True:
            machine.advance(state, workflow.time())
            while state.effects:
                await effects.perform(state, state.effects[0])
                del state.effects[0]
            if not self._busy and workflow.all_handlers_finished():
                if machine.at_rest(state) and self._whole_saved:
                    return wire.pack(state)
                if self._outgrown(state):
                    state.shed()
                    state.unsaved.summary |= label.current() is not None  # Its write sets the label again.
                    start = wire.pack(Start(brief=state.brief, state=state))
                    workflow.continue_as_new(start, search_attributes=label.left_behind())
            self._start_chores(state)
            await self._wait(state)

    def _start_chores(self, state: Assignment) -> None:
        if self._must_save(state):
            self._saving = asyncio.create_task(self._save(state))
        if entry := not self._outgrown(state) and rollback.claim(state):
            self._undoing = asyncio.create_task(effects.undo(state, entry))
            self._undoing.add_done_callback(lambda _: setattr(self, "_undoing", None))

    async def _save(self, state: Assignment) -> None:
        records = state.take_records()
        if machine.at_rest(state):
            self._whole_saved = True
            state.shed()
            whole = state.model_dump(mode="json", exclude={"unsaved"})
            records = records.but(saved=(Saved(id=state.id, revision=state.revision, state=whole),))
        if (await errand.save(records, labelling=label.current() != state.status)).labelled:
            label.put(state.status)
        self._saving, state.unsaved.writing = None, Records()

    async def _wait(self, state: Assignment) -> None:
        """Sleeps until there is work. Healthy steps only push the deadline back, so they cost no timer."""
        deadline = machine.wake_at(state)

        def has_work() -> bool:
            due = machine.wake_at(state)
            if state.effects or self._must_save(state) or (due is not None and (deadline is None or due < deadline)):
                return True
            if self._outgrown(state) or (machine.at_rest(state) and self._whole_saved):
                return not self._busy and workflow.all_handlers_finished()
            return rollback.due(state) is not None

        await family.until(has_work, deadline)

    @property
    def _busy(self) -> bool:
        return bool(self._saving or self._undoing)

    def _must_save(self, state: Assignment) -> bool:
        wanted = state.unsaved.any or (machine.at_rest(state) and not self._whole_saved)
        return wanted and not self._saving and not self._outgrown(state)

    @staticmethod
    def _outgrown(state: Assignment) -> bool:
        info = workflow.info()
        return info.get_current_history_length() > state.policy.history_limit or info.is_continue_as_new_suggested()

    async def _ready(self) -> Assignment:
        if self._state is None:
            await workflow.wait_condition(lambda: self._state is not None)
        assert self._state
        return self._state

    async def _receive(self, batch: Batch) -> Receipt:
        state = await self._ready()
        self._whole_saved = False
        receipt = machine.receive(state, batch, workflow.time())
        if _announcing(state):  # Whoever is given a BREAK's id must be able to ACK it at once.
            await workflow.wait_condition(lambda: not _announcing(state))
        return receipt

    @workflow.update(name=wire.SEND)
    async def send(self, given: Any) -> Any:
        return wire.pack(await self._receive(Batch.model_validate(given)))

    @send.validator
    def _check(self, given: Any) -> None:
        wire.unpack(Batch, given)

    @workflow.signal(name=wire.NEWS)
    async def news(self, given: Any) -> None:
        try:
            batch = wire.unpack(Batch, given)
        except ApplicationError as error:
            workflow.logger.warning("Dropped a signal that is no message: %s", error)
        else:
            await self._receive(batch)

    @workflow.query(name=wire.LOOK)
    def look(self, given: Any) -> Any:
        peek = Peek.model_validate(given)
        if self._state is None:
            return wire.pack(Look(gate=Gate(count=-1)))
        gate, agent = self._state.gate(peek.agent), self._state.agents.get(peek.agent)
        if gate.count == peek.count:
            return wire.pack(Look(gate=gate))
        return wire.pack(Look(gate=gate, brief=self._state.brief, window=agent.window.digests() if agent else ()))

    @workflow.query(name=wire.STATE)
    def state(self) -> Any:
        """All but the windows and the plumbing. None for the moment in which it is still starting."""
        bulk: Any = {"agents": {"__all__": {"window"}}} | dict.fromkeys(("senders", "verdicts", "effects"), True)
        return self._state and self._state.model_dump(mode="json", exclude=bulk)


def _announcing(state: Assignment) -> bool:
    return any(isinstance(effect, StartBreak) for effect in state.effects)


async def _begin(brief: Brief) -> Assignment:
    """Picks up an earlier life that Temporal has forgotten, or starts a new one with lessons for its goal."""
    try:
        past = await wire.LOOK_BACK(brief, timeout=_LOOK_BACK, within=_LOOK_BACK, retry_policy=wire.ONCE)
    except ActivityError:
        return machine.create(brief, workflow.time(), tag=f"-{workflow.uuid4().hex[:4]}")
    return past.state or machine.create(brief, workflow.time(), past.greeting)
