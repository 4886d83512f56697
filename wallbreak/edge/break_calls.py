"""Calls to break workflows, for the operator and for outside processes."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

from pydantic import BaseModel
from temporalio.client import WorkflowExecutionStatus

from wallbreak.edge.channel import reaching
from wallbreak.edge.connection import Connection
from wallbreak.errors import Unavailable, UnknownId
from wallbreak.protocol.breaks import Break, Phase, Proposal
from wallbreak.protocol.effects import BreakNews
from wallbreak.protocol.gate import Verdict, refuse
from wallbreak.protocol.questions import Answer
from wallbreak.workflows import wire

_POLL = 0.5


class Breaks:
    """Finds, follows and answers the BREAKs of one task queue."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    async def find(self, break_id: str) -> Break | None:
        """The BREAK with that id. None if Temporal does not have it, or its workflow was ended from outside."""
        handle = (await self._connection.client()).get_workflow_handle(wire.break_workflow_id(break_id))
        with suppress(UnknownId):
            async with reaching(f"BREAK {break_id}"):
                status = (await handle.describe()).status
                if status in (WorkflowExecutionStatus.RUNNING, WorkflowExecutionStatus.COMPLETED):
                    return Break.model_validate(await handle.query(wire.STATE))
        return None

    async def ack(self, break_id: str, name: str, proposal: Proposal) -> Verdict:
        return await self._update(
            break_id, wire.ACK, BreakNews(break_id=break_id, member=name, news="ack", proposal=proposal)
        )

    async def decide(self, break_id: str, answer: Answer) -> Verdict:
        return await self._update(break_id, wire.DECIDE, answer)

    async def open(self) -> list[str]:
        client, prefix = await self._connection.client(), wire.break_workflow_id("")
        queue = self._connection.settings.task_queue
        query = f"WorkflowType = '{wire.BREAK}' AND TaskQueue = '{queue}' AND ExecutionStatus = 'Running'"
        async with reaching("BREAKs"):
            return [run.id.removeprefix(prefix) async for run in client.list_workflows(query)]

    async def listen(self, name: str) -> AsyncIterator[Break]:
        followed: dict[str, Phase] = {}
        while True:
            with suppress(Unavailable):
                for break_id in dict.fromkeys([*followed, *await self.open()]):
                    it = await self.find(break_id)
                    if it is None or name not in it.members or (it.over and break_id not in followed):
                        followed.pop(break_id, None)
                        continue
                    if followed.get(break_id) is not it.state:
                        followed[break_id] = it.state
                        yield it
            await asyncio.sleep(_POLL)

    async def _update(self, break_id: str, name: str, message: BaseModel) -> Verdict:
        handle = (await self._connection.client()).get_workflow_handle(wire.break_workflow_id(break_id))
        try:
            async with reaching(f"BREAK {break_id}"):
                return Verdict.model_validate(await handle.execute_update(name, wire.pack(message)))
        except UnknownId:
            if it := await self.find(break_id):
                by = f" {it.decided_by} has already decided that." if it.decided_by else ""
                return refuse(f"BREAK {break_id} is over: it is {it.state}.{by}")
            raise
