"""The channel to a companion, which costs no Temporal action for as long as the companion is dormant."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from wallbreak.edge import fault_text
from wallbreak.edge.channel import PATIENCE, Channel, reaching
from wallbreak.edge.connection import Connection
from wallbreak.errors import UnknownId
from wallbreak.logs import log
from wallbreak.protocol import dormant, machine
from wallbreak.protocol.assignment import AssignmentState
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.gate import Look, Peek
from wallbreak.protocol.messages import Batch, BatchReply, Open, Override
from wallbreak.store import Store
from wallbreak.workflows import wire
from wallbreak.workflows.assignment import look_at

R = TypeVar("R")


class DormantChannel(Channel):
    """Goes to the store first, and then asks Temporal whether the workflow exists, which is not billed.

    If it does not, it will start from what was just written. If it does, the call is made again to the workflow, which
    knows by its number a message that it has already found in the store.
    """

    def __init__(
        self,
        connection: Connection,
        id: str,
        store: Store,
        brief: Brief | None = None,
        on_waking: Callable[[], None] = lambda: None,
    ) -> None:
        super().__init__(connection, id, lambda: brief)
        self._store = store
        self._on_waking = on_waking
        self.awake = False

    async def send(self, batch: Batch) -> BatchReply:
        return await self._while_dormant(lambda: self._receive(batch)) or await super().send(batch)

    async def look(self, peek: Peek) -> Look:
        if look := await self._while_dormant(lambda: self._look(peek)):
            return look
        with suppress(UnknownId):
            return await super().look(peek)
        await self.say(Open())
        return await super().look(peek)

    async def _while_dormant(self, in_store: Callable[[], R | None]) -> R | None:
        if self.awake:
            return None
        answer = None
        try:
            answer = await asyncio.wait_for(asyncio.to_thread(in_store), self._connection.settings.timeout / 2)
        except Exception as error:
            log(assignment=self.id).warning("a companion goes on without the store", cause=fault_text.cause(error))
        if answer is None or await has_workflow(self._connection, self.id):
            self.awake = True
            self._on_waking()
            return None
        return answer

    def _stored(self) -> AssignmentState | None:
        if saved := self._store.saved(self.id):
            state = AssignmentState.model_validate(saved.state)
            if not dormant.is_dormant(state):
                return None
            if overrides := self._store.policy_changes.overrides(state.brief):
                machine.apply(state, Override(overrides=overrides), time.time())
            return state
        if (brief := self._brief()) is None:
            return None
        return machine.create(brief, time.time(), overrides=self._store.policy_changes.overrides(brief))

    def _receive(self, batch: Batch) -> BatchReply | None:
        while (state := self._stored()) and (outcome := dormant.receive(state, batch, time.time())):
            reply, records = outcome
            if self._store.hosts.advance(records):
                return reply
        return None

    def _look(self, peek: Peek) -> Look | None:
        if (state := self._stored()) is None:
            return None
        machine.advance(state, time.time())
        return None if dormant.needs_workflow(state) else look_at(state, peek)


async def has_workflow(connection: Connection, id: str, patience: float = PATIENCE) -> bool:
    """Whether Temporal has a run of the assignment, open or closed."""
    client = await connection.client()
    with suppress(UnknownId):
        async with reaching(f"assignment {id}", patience):
            await client.get_workflow_handle(wire.workflow_id(id)).describe()
        return True
    return False
