"""How many workflow tasks a worker takes at once.

Tasks share one interpreter, and the time of each runs from when it was taken. If too many replay at once, all of them
time out and are replayed again, for ever. So a worker takes runs that it has not cached one at a time, and more at once
only while they turn out to be quick.
"""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from temporalio import worker

_CACHED = 12
_UNCACHED = 6
_QUICK_SECONDS = 0.25
_HUNG_SECONDS = 10
"""A task that lasts longer has long timed out, and must not keep all others waiting."""
_OTHERS = worker.FixedSizeSlotSupplier(100)


def tuner() -> worker.WorkerTuner:
    return worker.WorkerTuner.create_composite(
        workflow_supplier=Slots(), activity_supplier=_OTHERS, local_activity_supplier=_OTHERS, nexus_supplier=_OTHERS
    )


@dataclass(eq=False)
class _Permit(worker.SlotPermit):
    cached: bool
    used_at: float | None = None


class Slots(worker.CustomSlotSupplier):
    """A permit is taken for each poll, and kept for the task that it brings."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._limit = {True: _CACHED, False: 1}
        self._taken: dict[bool, set[_Permit]] = {True: set(), False: set()}
        self._freed = {True: asyncio.Event(), False: asyncio.Event()}

    async def reserve_slot(self, ctx: worker.SlotReserveContext) -> _Permit:
        cached = ctx.is_sticky
        while len(self._taken[cached]) >= self._limit[cached]:
            self._freed[cached].clear()
            await self._freed[cached].wait()
        self._taken[cached].add(permit := _Permit(cached))
        return permit

    def try_reserve_slot(self, ctx: worker.SlotReserveContext) -> None:
        """Only an eager start asks, and Wallbreak makes none."""

    def mark_slot_used(self, ctx: worker.SlotMarkUsedContext) -> None:
        if isinstance(permit := ctx.permit, _Permit) and not permit.cached:
            permit.used_at = time.monotonic()
            self._soon(self._loop.call_later, _HUNG_SECONDS, self._free, permit)

    def release_slot(self, ctx: worker.SlotReleaseContext) -> None:
        self._soon(self._free, ctx.permit)

    def _soon(self, *call: Any) -> None:
        with suppress(RuntimeError):  # The SDK calls from threads of its own, even after the loop has closed.
            self._loop.call_soon_threadsafe(*call)

    def _free(self, permit: _Permit) -> None:
        if permit in (taken := self._taken[permit.cached]):
            taken.remove(permit)
            if permit.used_at is not None:
                was_quick = time.monotonic() - permit.used_at < _QUICK_SECONDS
                self._limit[False] = min(self._limit[False] + 1, _UNCACHED) if was_quick else 1
            self._freed[permit.cached].set()
