"""One agent's line to its assignment: ordered, batched, bounded in time, and spooled through an outage.

One task makes every call to Temporal, so the cached gate and window only ever move forward.
"""

import asyncio
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from contextvars import ContextVar

from wallbreak.edge import fault_text, spool
from wallbreak.edge.advice import Advice
from wallbreak.edge.channel import Channel
from wallbreak.edge.connection import Connection
from wallbreak.edge.outage import SeenHolds
from wallbreak.errors import Unavailable, UnknownId, UsageError, WallbreakError
from wallbreak.logs import log, traceparent
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.digest import Digest
from wallbreak.protocol.gate import ALLOWED, Gate, Peek, Reason, Verdict
from wallbreak.protocol.messages import Ask, Batch, Collect, Envelope, Heard, Message, OwnFault, Report
from wallbreak.protocol.policy import GATE_TRUST, Policy

DELIBERATE = 10.0
"""Seconds of patience for what an agent asks for on purpose and cannot do without, such as `stuck`."""
MAX_HELD = 5000
"""Messages kept in memory during an outage. Any more wait on disk alone."""
_LINGER = 1.5
"""Seconds for which healthy steps are collected."""
_GRACE = 2.0
"""A message that arrives this soon after its caller gave up still counts as on time."""
_MAX_BACKOFF = 2.0
ONCE = ContextVar("wallbreak.once", default="")
"""The key of the `once` block that the running task is in."""


class Link:
    """Queues one agent's messages, delivers them in order, and caches the gate that comes back."""

    def __init__(
        self,
        connection: Connection,
        id: str,
        agent: str,
        brief: Brief | None,
        on_window: Callable[[Brief, Sequence[Digest]], None],
    ) -> None:
        """`on_window` is called at first contact, and whenever another edge has written to the agent's window."""
        self.gate = Gate()
        self.agent = agent
        self.down = False
        self.advice = Advice()
        self.holds = SeenHolds(connection.settings.home, id, agent)
        self._id, self._connection, self._brief = id, connection, brief
        self.channel = Channel(connection, id, lambda: self._brief)
        self._spool = self._new_spool()
        self._on_window = on_window

        self._number = 0
        self._pending: list[Envelope] = []
        self._in_flight: Batch | None = None
        self._waiters: dict[int, asyncio.Future[Verdict | None]] = {}
        self._lookers: list[asyncio.Future[Verdict | None]] = []
        self._hurry = asyncio.Event()
        self._pump: asyncio.Task[None] | None = None
        self._count = -1
        self._trusted_until = 0.0
        self._skew = 0.0
        self._policy: Policy | None = None
        self._version = ""

    def start_from(self, parent: "Link") -> None:
        """Lets a sub-agent's line start the assignment, if an outage kept its parent's from doing so."""
        self._brief = parent._brief
        self._spool = self._new_spool()

    @property
    def fresh(self) -> bool:
        return time.monotonic() < self._trusted_until

    @property
    def disk_trouble(self) -> str:
        """Why what is queued could not be spooled, so that it would be lost with this process."""
        return self._spool.trouble

    @property
    def queued(self) -> list[Message]:
        """What the cached gate does not know of yet."""
        return [envelope.message for envelope in self._pending]

    def last_seen(self) -> Gate:
        """The gate, brought up to date with the holds that any process of this home has seen."""
        self.gate = self.holds.over(self.gate)
        return self.gate

    def post(self, message: Message, *, expires: float | None = None) -> int:
        """Queues a message that waits for nothing."""
        self._number += 1
        key = f"{ONCE.get()}/{message.type}" if ONCE.get() and not isinstance(message, OwnFault) else ""
        envelope = Envelope(number=self._number, message=message, expires=expires, traceparent=traceparent(), key=key)
        self._pending.append(envelope)
        if self.down:
            self._spool.keep(self._pending)
        self._wake(hurry=len(self._pending) >= spool.BATCH and not self.down)
        return self._number

    def submit(self, message: Message, expires: float | None = None) -> asyncio.Future[Verdict | None]:
        future = self._waiters[self.post(message, expires=expires)] = asyncio.get_running_loop().create_future()
        self._wake(hurry=True)
        return future

    async def send(self, message: Message, *, insist: bool = False, patience: float = 0) -> Verdict | None:
        """The verdict, or None if the message had to be spooled. In a known outage it waits only if told to insist."""
        if self.down and not insist:
            self.post(message, expires=0)
            return None
        patience = max(patience, self._connection.settings.timeout)
        return await self.wait(self.submit(message, time.time() + self._skew + patience + _GRACE), patience)

    async def refresh(self, *, insist: bool = False) -> bool:
        """Brings the gate up to date, and delivers what is queued. False if that could not be done in time."""
        if self.down and not insist:
            return False
        self._lookers = [looker for looker in self._lookers if not looker.done()]
        self._lookers.append(future := asyncio.get_running_loop().create_future())
        self._wake(hurry=True)
        return await self.wait(future, self._connection.settings.timeout) is not None

    async def wait(self, future: asyncio.Future[Verdict | None], patience: float) -> Verdict | None:
        """The future's verdict. If that takes too long, the future is cancelled and an outage has begun."""
        try:
            await asyncio.wait([future], timeout=patience)
            if future.done():
                return future.result()
        finally:
            future.cancel()
        self._go_down(f"no answer in {patience:g} s")
        return None

    async def close(self) -> None:
        """Leaves everything either in Temporal or in the spool."""
        if self._pending:
            await self.refresh(insist=bool(self.disk_trouble))
        self._spool.keep(self._pending)
        if lost := sum(not self._spool.holds(envelope) for envelope in self._pending):
            log(assignment=self._id).error(
                "messages are lost: Temporal is out of reach, and the disk does not take them",
                messages=lost, cause=self.disk_trouble,
            )  # fmt: skip
        if self._pump:
            self._pump.cancel()
            await asyncio.wait([self._pump])
        self._spool.release()

    def _wake(self, *, hurry: bool) -> None:
        if hurry:
            self._hurry.set()
        if self._pump is None or self._pump.done():
            self._pump = asyncio.create_task(self._run(), name=f"wallbreak {self._id}")

    async def _run(self) -> None:
        pause, backoff = _LINGER, 0.1
        while self._pending or self._lookers or self.down:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._hurry.wait(), pause)
            self._hurry.clear()
            try:
                await self._exchange()
            except UsageError as error:  # Sending it again cannot help.
                log(assignment=self._id).error("messages refused", error=str(error))
                refused = self._in_flight.envelopes if self._in_flight else ()
                if not isinstance(error, UnknownId):  # Those who wait get the error. The rest must not be lost.
                    unheard = [envelope for envelope in refused if envelope.number not in self._waiters]
                    self._new_spool().set_aside(unheard)
                self._give_up_waiting(error)
                del self._pending[: len(refused)]
                self._in_flight, self.down = None, False
            except Exception as error:
                self._go_down(str(error) if isinstance(error, Unavailable) else fault_text.cause(error))
                self._give_up_waiting(None)
                self._leave_to_disk()
                pause = backoff = min(2 * backoff, _MAX_BACKOFF)
                await self._connection.heal()
            else:
                backlog = self.down or self._waiters or len(self._pending) >= spool.BATCH
                pause, backoff = 0 if backlog else _LINGER, 0.1

    async def _exchange(self) -> None:
        lookers, started, asked_at = list(self._lookers), time.monotonic(), time.time()
        if self._count < 0:
            await spool.drain(self._connection, self._id)
        # The reply for a batch that is sent again may be the first try's, with an old gate.
        stale, last, had_mail = self._in_flight is not None, self._number, self.gate.mail
        verdicts: list[tuple[Envelope, Verdict]] = []
        if self._pending:
            batch = self._in_flight = self._in_flight or spool.next_batch(self._spool.header, self._pending)
            sent = time.time()
            reply = await self.channel.send(batch)
            del self._pending[: len(batch.envelopes)]
            self._in_flight, self.gate = None, reply.gate
            # From the sending, which errs toward taking a late message for a timely one.
            self._skew = self._skew if stale else reply.now - sent
            self._count += len(_digests(batch.envelopes)) if self._count >= 0 else 0
            verdicts = [(e, reply.verdicts.get(e.number, ALLOWED)) for e in batch.envelopes]
        try:
            if stale or not verdicts or (self.gate.count, self.gate.policy_version) != (self._count, self._version):
                await self._look()
            self.holds.see(self.gate, asked_at, self._policy)
        finally:
            for envelope, verdict in verdicts:
                self._hand_over(envelope, verdict, had_mail=had_mail)
        self._trusted_until = started + GATE_TRUST
        if self._pending and self._pending[0].number <= last:
            self._hurry.set()
            return
        self._lookers = [looker for looker in self._lookers if looker not in lookers]
        _resolve(lookers, ALLOWED)
        if not (self._pending and self._spool.holds(self._pending[0])):
            self._spool.clear()
        if self.down:  # Even with more queued since: a busy agent always has one more.
            self.down = False
            log(assignment=self._id).info("Temporal is back, and the spooled steps have been delivered")

    def _hand_over(self, envelope: Envelope, verdict: Verdict, *, had_mail: bool) -> None:
        waiter = self._waiters.pop(envelope.number, None)
        if waiter and not waiter.done():
            waiter.set_result(verdict)
            return
        took_mail = isinstance(envelope.message, Ask | Collect) and (verdict.allowed or had_mail)
        if took_mail and verdict.reason is not Reason.LATE:
            self.advice.keep(verdict.message)

    async def _look(self) -> None:
        look = await self.channel.look(Peek(agent=self.agent, count=self._count, policy_version=self._version))
        if look.gate.count >= 0:
            self.gate, self._count = look.gate, look.gate.count
        if look.brief:
            self._policy, self._version = look.brief.policy, look.gate.policy_version
            self._on_window(look.brief, [*look.window, *_digests(self._pending)])

    def _go_down(self, why: str) -> None:
        if not self.down:
            log(assignment=self._id).warning("out of reach: calls go ahead, and steps are spooled", cause=why)
        self.down = True
        self.last_seen()
        self._spool.keep(self._pending)
        self._wake(hurry=False)

    def _leave_to_disk(self) -> None:
        """Gives up a long spool file, which the next exchange or a worker then delivers like any other."""
        if len(self._pending) < MAX_HELD or not self._spool.holds(self._pending[-1]):
            return
        self._spool.release()
        # Under the old name, a later message that arrived first would make the file's look like repeats.
        self._spool = self._new_spool()
        self._pending, self._in_flight, self._count = [], None, -1

    def _new_spool(self) -> spool.Spool:
        """An empty spool, for a sender with a new name."""
        header = spool.Header(sender=uuid.uuid4().hex[:16], agent=self.agent, assignment=self._id, brief=self._brief)
        return spool.Spool(self._connection, header)

    def _give_up_waiting(self, error: WallbreakError | None) -> None:
        waiting = [*self._waiters.values(), *self._lookers]
        self._waiters, self._lookers = {}, []
        for future in waiting:
            if error and not future.done():
                future.set_exception(error)
        _resolve(waiting, None)


def _resolve(futures: Sequence[asyncio.Future[Verdict | None]], verdict: Verdict | None) -> None:
    for future in futures:
        if not future.done():
            future.set_result(verdict)


def _digests(envelopes: Sequence[Envelope]) -> list[Digest]:
    return [e.message.digest for e in envelopes if isinstance(e.message, Report | Heard)]
