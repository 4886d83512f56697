"""What every script is given, and how scripts wait."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from tests.chaos.cluster import Cluster
from tests.chaos.ledger import Ledger
from wallbreak import Operator
from wallbreak.errors import Unavailable, UnknownId

QUESTION = "which rounding rule applies"
_POLL = 0.4


@dataclass(frozen=True)
class Stage:
    cluster: Cluster
    ledger: Ledger
    operator: Operator

    def begin(self, job, depends_on=()):
        self.ledger.write("began", job, depends_on=list(depends_on))

    def end(self, job, state):
        self.ledger.write("ended", job, state=state)

    async def state(self, job, condition=lambda state: True):
        """The assignment's state, once it can be had and meets the condition."""
        while True:
            with suppress(Unavailable, UnknownId):
                if condition(state := await self.operator.channel(job).state()):
                    return state
            await asyncio.sleep(_POLL)

    async def roll_back(self, job):
        self.ledger.write("rollback", jobs=[job])
        await insist(self.operator.rollback, job)
        await self.state(job, lambda state: state.last_rollback and not state.rollback)


async def insist(call, *args):
    """Repeats a call until it gets an answer, as a person would."""
    while True:
        with suppress(Unavailable, UnknownId):  # The store alone may not know of it yet.
            return await call(*args)
        await asyncio.sleep(_POLL)


async def exit_code(process):
    while process.is_alive():  # noqa: ASYNC110 (Another process.)
        await asyncio.sleep(0.1)
    return process.exitcode
