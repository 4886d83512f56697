"""Leaves a command in every workflow task that changes the state of a workflow which takes Updates.

The SDK (1.38) takes a task without commands for a local activity's heartbeat, and runs it together with the next. A
replay keeps the two apart if the next has an Update. A worker that loads the run in order to serve that Update does
not, so it sees another time and another order than every later replay, and the workflow can be stuck for good.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from temporalio import workflow
from temporalio.exceptions import TemporalError

_NEVER = 50 * 365 * 24 * 3600


class Pulsed:
    """A base for such a workflow. Its signal handlers call `beat`, as does whatever it awaits."""

    _beaten_at = 0
    _pulse: asyncio.TimerHandle | None = None


def beat() -> None:
    """Starts a timer that never fires, or cancels the last one. No command costs the server less."""
    it, now = workflow.instance(), workflow.info().get_current_history_length()
    if not isinstance(it, Pulsed) or it._beaten_at == now:
        return
    it._beaten_at = now
    if it._pulse:
        it._pulse.cancel()
        it._pulse = None
    else:
        it._pulse = asyncio.get_running_loop().call_later(_NEVER, lambda: None)


@contextmanager
def after() -> Iterator[None]:
    """Around an await, whether it ends in a result or in a failure."""
    try:
        yield
    except TemporalError:
        beat()
        raise
    beat()
