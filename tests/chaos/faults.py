"""The seeded faults. They come in overlapping bursts, and after each burst the work has to move on."""

import asyncio
import os
import signal
import time
from contextlib import suppress
from typing import NamedTuple

WEIGHTS = {
    ("kill", "worker"): 20,
    ("kill", "server"): 9,
    ("kill", "gateway"): 8,
    ("kill", "launcher"): 10,
    ("kill", "client"): 8,
    ("freeze", "worker"): 12,
    ("freeze", "server"): 7,
    ("freeze", "gateway"): 5,
    ("freeze", "launcher"): 6,
    ("freeze", "client"): 5,
    ("kill", "host"): 8,
    ("freeze", "host"): 5,
    ("cut", "worker"): 10,
    ("cut", "host"): 5,
    ("cut", "gateway"): 4,
    ("cut", "launcher"): 4,
    ("cut", "client"): 4,
    ("cut", "driver"): 4,
    ("starve", "worker"): 6,
    ("starve", "server"): 3,
    ("starve", "host"): 3,
    ("remove", "store"): 10,
    ("fill", "disk"): 8,
    ("change", "policy"): 3,
}
FULL_DISK = ("fill", "disk")
_SECONDS = {0.3: 8, 1: 8, 2.5: 5, 6: 2, 12: 1}
"""How long a fault lasts, by weight. The longer ones outlast a workflow task, a heartbeat and an ACK's deadline."""
_BURST = (3, 8)
_SLICE = 0.2
_MOVES = 3
_AGAIN = "-again"
_PROGRESS = ("wall", "effect", "undone", "attempt", "guided", "ended")
"""Entries that nobody can write while Temporal is out of reach."""


class Fault(NamedTuple):
    action: str
    role: str
    delay: float
    seconds: float
    choice: int


def plan(random, count, weights=WEIGHTS):
    """Every kind comes once, and briefly, before any comes twice."""
    first = [(kind, random.choice([0.3, 1, 2.5])) for kind in random.sample(list(weights), len(weights))]
    rest = [(_weighted(random, weights), _weighted(random, _SECONDS)) for _ in range(count)]
    return [Fault(*kind, random.uniform(0, 0.6), length, random.randrange(1000)) for kind, length in first + rest][
        :count
    ]


def _weighted(random, weights):
    return random.choices(list(weights), list(weights.values()))[0]


class Faults:
    def __init__(self, stage, store, patience):
        self._stage, self._store, self._patience = stage, store, patience
        self._cluster, self._ledger = stage.cluster, stage.ledger
        self._struck = {}
        """Each victim whose fault is not over, with that fault."""

    async def inflict(self, random, count, seconds):
        """One whose victim is not there, or is already under a fault, waits for a later burst."""
        weights = {kind: it for kind, it in WEIGHTS.items() if kind != FULL_DISK or self._cluster.disk.small}
        waiting, struck_at = plan(random, count, weights), time.monotonic()
        last_call = struck_at + seconds
        async with asyncio.TaskGroup() as lasting:
            while waiting and time.monotonic() < last_call:
                await self._progress()
                for fault in [it for it in waiting if self._victims(it.role)][: random.randint(*_BURST)]:
                    await asyncio.sleep(fault.delay)
                    if victims := self._victims(fault.role):
                        self._struck[victim := victims[fault.choice % len(victims)]] = fault
                        waiting.remove(fault)
                        lasting.create_task(self._strike(fault, victim, waiting))
                        struck_at = time.monotonic()
                await asyncio.sleep(0)
                if time.monotonic() > struck_at + self._patience:
                    raise TimeoutError(f"no {waiting[0].role} came to be struck")

    async def replace_the_dead(self):
        """As a service manager would. A worker that finds no server as it starts exits too."""
        while True:
            for role in {"server", "worker", "host"} - {it.role for it in self._struck.values() if it.action == "kill"}:
                self._cluster.replace(role)
            await asyncio.sleep(0.1)

    async def redeliver(self):
        """Puts each delivered spool file back once, as a crash just before its deletion would. Few kills land there.

        The copy lacks the first of several messages. Otherwise Temporal would mostly know its Update as a repeat.
        """
        kept = {}
        while True:
            for path in self._cluster.home.glob("spool/*/*.jsonl"):
                if not path.stem.endswith(_AGAIN):
                    with suppress(FileNotFoundError):
                        kept[path] = path.read_bytes()
            for path in [path for path in kept if not path.exists()]:
                header, *messages = kept.pop(path).split(b"\n")
                with suppress(OSError):  # The disk is full.
                    (draft := self._cluster.home / "spool-copy").write_bytes(
                        b"\n".join([header, *(messages[1:] or messages)])
                    )
                    draft.replace(path.with_stem(path.stem + _AGAIN))
                    self._ledger.write("redelivered")
            await asyncio.sleep(0.1)

    async def _progress(self):
        wanted, deadline = len(self._ledger.read(*_PROGRESS)) + _MOVES, time.monotonic() + self._patience
        while len(self._ledger.read(*_PROGRESS)) < wanted:
            if time.monotonic() > deadline:
                raise TimeoutError("the work did not move on after a burst of faults")
            await asyncio.sleep(0.2)

    def _victims(self, role):
        found = [role] if role in ("store", "disk", "policy") else self._cluster.pids(role)
        return [it for it in found if it not in self._struck]

    async def _strike(self, fault, victim, waiting):
        try:
            await getattr(self, f"_{fault.action}")(fault, victim)
        except ProcessLookupError:  # It has just ended by itself.
            waiting.insert(0, fault)
        finally:
            del self._struck[victim]

    async def _kill(self, fault, pid):
        os.kill(pid, signal.SIGKILL)
        self._record(fault, pid)
        await asyncio.sleep(fault.seconds if fault.role in ("worker", "server", "host") else 0)
        while pid in self._cluster.pids(fault.role):  # noqa: ASYNC110 (Another process.)
            await asyncio.sleep(0.05)

    async def _freeze(self, fault, pid):
        os.kill(pid, signal.SIGSTOP)
        self._record(fault, pid)
        try:
            await asyncio.sleep(fault.seconds)
        finally:
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)

    async def _starve(self, fault, pid):
        """It runs for a tenth of the time, and so gets at most that much of the processors."""
        os.kill(pid, signal.SIGSTOP)
        self._record(fault, pid)
        with suppress(ProcessLookupError):
            try:
                for _ in range(round(2 * fault.seconds / _SLICE)):
                    os.kill(pid, signal.SIGSTOP)
                    await asyncio.sleep(0.9 * _SLICE)
                    os.kill(pid, signal.SIGCONT)
                    await asyncio.sleep(0.1 * _SLICE)
            finally:
                os.kill(pid, signal.SIGCONT)

    async def _cut(self, fault, pid):
        with self._cluster.network.cut(pid, lossy=fault.choice < 500):
            self._record(fault, pid)
            await asyncio.sleep(fault.seconds)

    async def _remove(self, fault, store):
        """For twice as long as other faults last, since a write is patient."""
        async with self._store.away():
            self._record(fault, store)
            await asyncio.sleep(2 * fault.seconds)

    async def _fill(self, fault, disk):
        with self._cluster.disk.filling() as top_up:
            self._record(fault, disk)
            for _ in range(round(fault.seconds / _SLICE) + 1):
                top_up()
                await asyncio.sleep(_SLICE)

    async def _change(self, fault, policy):
        """Raises the whole fleet's `max_time`, which no script comes near."""
        self._record(fault, policy)
        await self._stage.raise_max_time()

    def _record(self, fault, victim):
        self._ledger.write("fault", what=f"{fault.action} {fault.role}", victim=victim, seconds=fault.seconds)
