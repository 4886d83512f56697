"""What Wallbreak keeps in one run of a user's workflow, and how that run is suspended."""

import itertools
from contextlib import suppress
from typing import Any

from temporalio import workflow

from wallbreak.protocol.spend import Usage
from wallbreak.workflows import verbs, wire

RECEIPT = "wallbreak_receipt"
"""The key of the receipt in the workflow's memo."""
_RECEIPTS = 5
_OUTAGE_PAUSE = (15, 600)
"""Seconds between tries, at first and at most, while the assignment has not confirmed that it will signal."""


class RunState:
    """It is made on first use, and adds no command until it is asked to wait or given a receipt."""

    def __init__(self) -> None:
        self._receipts: list[str] = []
        self.agents: set[str] = set()
        """The names of the model loops that are under way."""
        self.usage: list[Usage] = []
        """What the run's models have used, until a move takes it to the assignment."""
        self._ids = itertools.count(1)
        self._signals = 0

    @classmethod
    def current(cls) -> "RunState":
        """The run's own signal handler is a place that all of its tasks share, in and out of the sandbox."""
        if not isinstance(state := getattr(workflow.get_signal_handler(wire.NEWS), "__self__", None), cls):
            state = cls()
            workflow.set_signal_handler(wire.NEWS, state._signalled)
        return state

    @property
    def receipt(self) -> str:
        """Those of the run's latest stops that had one."""
        return "\n".join(self._receipts)

    def new_id(self) -> str:
        """Unique among the workflow's runs. It takes nothing from the workflow's own random numbers."""
        return f"{workflow.info().run_id[-8:]}-{next(self._ids)}"

    def billed(self, move: verbs.Move) -> verbs.Move:
        usage, self.usage = self.usage, []
        return move.but(usage=tuple(usage))

    def keep_receipt(self, text: str) -> None:
        """Puts it where the workflow's caller can read it."""
        if text not in self.receipt:
            self._receipts = [*self._receipts[1 - _RECEIPTS :], text]
            workflow.upsert_memo({RECEIPT: self.receipt})

    async def suspend(self, waiting: verbs.Waiting) -> bool:
        """Sleeps until the assignment signals that the wait is over. False if there was nothing to wait for."""
        pause, longest = _OUTAGE_PAUSE
        waited = False
        while True:
            seen = self._signals
            if (promise := await verbs.AWAIT(waiting)).over:
                return waited
            with suppress(TimeoutError):
                await workflow.wait_condition(
                    lambda: self._signals != seen,  # noqa: B023 (It is used at once.)
                    timeout=None if promise.will_signal else pause,
                )
            waited, pause = True, min(2 * pause, longest)

    def _signalled(self, _: Any) -> None:
        self._signals += 1
