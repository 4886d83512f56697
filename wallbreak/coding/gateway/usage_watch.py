"""Follows what a conversation's models use, in the transcripts that its client writes."""

import asyncio
import json
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from wallbreak.coding.dialects.events import HookEvent
from wallbreak.detect import prices
from wallbreak.edge.client import AsyncAssignment
from wallbreak.edge.raw import call_id
from wallbreak.protocol.messages import Spent
from wallbreak.protocol.spend import NOTHING, Spend
from wallbreak.transcripts.metering import Meter, may_count

_PATIENCE = 0.5
"""Seconds for which an event waits. A long transcript goes on being read, and counts from a later event."""


@dataclass
class _Account:
    """One transcript with those of its sub-agents, which Claude Code keeps in a folder of the same name."""

    path: Path
    source: str
    predates: bool
    """What it holds at the first look may be from before the assignment."""
    total: Spend | None = None
    reading: asyncio.Task[None] | None = None
    meter: Meter = field(default_factory=Meter)
    offsets: dict[Path, int] = field(default_factory=dict)

    def read(self) -> Spent | None:
        """None if nothing is new."""
        paths = (self.path, *(self.path.parent / self.path.stem / "subagents").glob("**/agent-*.jsonl"))
        new, first = sum(map(self._rest_of, paths), NOTHING), self.total is None
        self.total = (self.total or NOTHING) + new
        opening = first and (self.predates or self.meter.forked)
        if not (opening or new.tokens):
            return None
        return Spent(spend=new, source=self.source, total=self.total, opening=opening)

    def _rest_of(self, path: Path) -> Spend:
        spend, offset = NOTHING, self.offsets.get(path, 0)
        with suppress(OSError):
            if path.is_file() and path.stat().st_size > offset:
                with path.open("rb") as file:
                    file.seek(offset)
                    for line in file:
                        if not line.endswith(b"\n"):
                            break  # The client is still writing it.
                        offset += len(line)
                        with suppress(ValueError, RecursionError):
                            if may_count(text := line.decode()) and isinstance(record := json.loads(text), dict):
                                spend += prices.total(self.meter.take(record))
        self.offsets[path] = offset
        return spend


class UsageWatch:
    """It tells of running totals, so a gateway that starts again, or a launcher that sees the same, adds nothing."""

    def __init__(self, *, joined: bool) -> None:
        self._joined = joined
        self._accounts: dict[str, _Account] = {}
        self._last: dict[str, str] = {}

    async def look(self, event: HookEvent, job: AsyncAssignment) -> None:
        """Charges the job with what the event's transcript has gained."""
        last, self._last[event.agent] = self._last.get(event.agent, ""), event.transcript
        if last and last != event.transcript:  # A sub-agent's stop names its parent's.
            await self._look(event.but(transcript=last), job)
        await self._look(event, job)

    async def _look(self, event: HookEvent, job: AsyncAssignment) -> None:
        if not event.transcript.endswith(".jsonl"):
            return
        if (account := self._accounts.get(event.transcript)) is None:
            path = Path(event.transcript)
            # A sub-agent's event names its own transcript in Codex, and the conversation's in Claude Code.
            own = bool(event.agent) and event.session not in path.name
            source = call_id(path.stem if own else event.session)
            account = self._accounts[event.transcript] = _Account(path, source, not (own or self._joined))
        if account.reading is None or account.reading.done():
            account.reading = asyncio.create_task(_charge(account, job))
        await asyncio.wait([account.reading], timeout=_PATIENCE)


async def _charge(account: _Account, job: AsyncAssignment) -> None:
    with job.guarding("reading what the model has used"):
        if spent := await asyncio.to_thread(account.read):
            job.charge(spent)
