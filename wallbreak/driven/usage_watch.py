"""Follows what an agent's models use, in the JSON that its command prints."""

import asyncio
import json
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress

from wallbreak.detect import prices
from wallbreak.edge.raw import call_id
from wallbreak.errors import Unavailable
from wallbreak.protocol.messages import Message, Proceed, Spent
from wallbreak.protocol.spend import NOTHING, Headroom, Spend
from wallbreak.transcripts.metering import Meter, may_count

_DOCUMENT = 2_000_000
"""Characters of the longest document that is read though it spans lines."""


class UsageWatch:
    """It tells of each session's running total, as the client's hooks do, so the two never add up to twice as much."""

    def __init__(self, say: Callable[[Message], Awaitable[object]]) -> None:
        self.headroom: Headroom | None = None
        self.totals: dict[str, Spend] = {}
        """By session. One that is continued under a new launcher goes on from what the assignment knows."""
        self._say = say
        self._meter = Meter()
        self._name = uuid.uuid4().hex[:16]
        self._untold: dict[str, Spend] = {}
        self._document = ""
        self._asking: asyncio.Task[None] | None = None

    def feed(self, lines: str) -> None:
        for line in lines.split("\n"):
            if line.rstrip() == "{" or self._document:
                self._document = f"{self._document}{line}\n" if len(self._document) < _DOCUMENT else ""
                if line.rstrip() == "}":
                    document, self._document = self._document, ""
                    self._take(document)
            if line.startswith("{") and may_count(line):
                self._take(line)
            # Only an agent that goes on is stopped. One that has just given its answer may be done.
            if '"tool_use"' in line and self._passed() and (self._asking is None or self._asking.done()):
                self._asking = asyncio.create_task(self._ask())

    async def settle(self) -> None:
        """At the end of an attempt."""
        self._meter.restart()
        self._document = ""
        await self._tell()

    def _take(self, text: str) -> None:
        with suppress(ValueError, RecursionError):
            if isinstance(record := json.loads(text), dict) and (new := prices.total(self._meter.take(record))).tokens:
                source = call_id(self._meter.session or self._name)
                for sums in (self.totals, self._untold):
                    sums[source] = sums.get(source, NOTHING) + new

    def _passed(self) -> bool:
        untold = sum(self._untold.values(), NOTHING)
        return bool(untold.tokens and self.headroom and self.headroom.passed(untold, time.time(), 0, step=False))

    async def _ask(self) -> None:
        with suppress(Unavailable):
            await self._tell()
            await self._say(Proceed(step=False))

    async def _tell(self) -> None:
        for source, new in list(self._untold.items()):
            await self._say(Spent(spend=new, source=source, total=self.totals[source]))
            if (left := self._untold.pop(source, NOTHING) - new).tokens:
                self._untold[source] = left
