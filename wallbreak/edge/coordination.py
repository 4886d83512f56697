"""The part of the client that concerns other assignments: BREAKs, delegation, and what a rollback may undo."""

from collections.abc import Sequence
from functools import cached_property

from wallbreak.detect.redact import clip
from wallbreak.edge import briefs, judge
from wallbreak.edge.attachment import Attachment
from wallbreak.edge.channel import Channel
from wallbreak.edge.link import DELIBERATE
from wallbreak.edge.rate import Rate
from wallbreak.errors import Refused, Unavailable
from wallbreak.protocol import messages as m
from wallbreak.protocol.breaks import BreakSignal, Severity
from wallbreak.protocol.policy import Spread


class Coordination(Attachment):
    """The verbs of `AsyncAssignment` that reach beyond its own agent."""

    @cached_property
    def _rate(self) -> Rate:
        return Rate()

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
        signal = briefs.new_signal(severity, reason, recoverable)
        self._rate.spend()
        await self._command(m.Announce(signal=signal, spread=spread))
        return signal

    async def delegate(self, goal: str, *, done: Sequence[str] = (), lane: str | None = None) -> str:
        """Offers part of the work as a new assignment, and returns its id. Its agent joins it and calls `accept`."""
        mine = self.brief
        part = briefs.brief(
            self._connection.settings, goal, id=f"{self.id[:140]}.{briefs.new_id()}", done=done, policy=mine.policy,
            lane=mine.lane if lane is None else lane, depends_on=[self.id], delegator=self.id,
        ).but(project=mine.project, folder=mine.folder, priors=mine.priors)  # fmt: skip
        self._rate.spend()
        await self._command(m.Delegate(brief=part))
        await Channel(self._connection, part.id, lambda: part).say(m.Open())
        return part.id

    async def accept(self) -> None:
        await self._command(m.Take(accept=True))

    async def decline(self, reason: str = "") -> None:
        await self._command(m.Take(accept=False, reason=clip(reason, judge.CELL)))

    async def _command(self, message: m.Message) -> None:
        verdict = await self._link.send(message, insist=True, patience=DELIBERATE)
        if verdict is None and (trouble := self._link.disk_trouble):
            raise Unavailable(f"Temporal is out of reach, and the request cannot be spooled: {trouble}")
        if verdict is None:
            raise Unavailable("Temporal is out of reach. The request is spooled, and is made when it is back.")
        if not verdict:
            raise Refused(verdict.message)
