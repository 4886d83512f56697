"""What every script is given, and how scripts wait."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from tests.chaos.cluster import Cluster
from tests.chaos.ledger import Ledger
from wallbreak import Operator
from wallbreak.errors import Refused, Unavailable, UnknownId

QUESTION = "which rounding rule applies"
APPROVABLE = "git push --force origin release"
_POLL = 0.8


@dataclass(frozen=True)
class Stage:
    cluster: Cluster
    ledger: Ledger
    operator: Operator

    def begin(self, job, depends_on=(), *, healthy=False):
        self.ledger.write("began", job, depends_on=list(depends_on), healthy=healthy)

    def end(self, job, state):
        self.ledger.write("ended", job, state=state)

    async def state(self, job, condition=lambda state: True):
        """The assignment's state, once it can be had and meets the condition."""
        while True:
            with suppress(Unavailable, UnknownId):
                if condition(state := await self.operator.channel(job).state()):
                    return state
            await asyncio.sleep(_POLL)

    async def raise_max_time(self):
        self.ledger.write("changing", max_time=(value := 1e6 + len(self.ledger.read("changing"))))
        with suppress(Unavailable):  # It may still arrive.
            await self.operator.change_policy({"max_time": value})
            self.ledger.write("changed", max_time=value)

    def edit(self, job, path):
        """A person writes over a file that an agent has made."""
        path.write_text(text := f"a person's own words in {path}")
        self.ledger.write("made", job, text=text)

    async def abort(self, job):
        with suppress(Refused):  # An earlier try got through.
            await insist(self.operator.abort, job)

    async def roll_back(self, job):
        self.ledger.write("rollback", jobs=[job])
        await insist(self.operator.rollback, job)
        return await self.state(job, lambda state: state.last_rollback and not state.rollback)


async def insist(call, *args, **options):
    """Repeats a call until it gets an answer, as a person would."""
    while True:
        with suppress(Unavailable, UnknownId):  # The store alone may not know of it yet.
            return await call(*args, **options)
        await asyncio.sleep(_POLL)


async def exit_code(process):
    while process.is_alive():  # noqa: ASYNC110 (Another process.)
        await asyncio.sleep(0.1)
    return process.exitcode
