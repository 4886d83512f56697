"""Waiting for a condition. The limits are generous: they end a failing test, and measure nothing."""

import asyncio
import inspect
import time


def _pause(deadline, seconds):
    """Grows with the wait, since a probe takes the processor from what it waits for."""
    waited = time.monotonic() - (deadline - seconds)
    return min(0.05 + waited / 4, 0.5)


async def eventually(probe, seconds=60):
    """The first true value of the probe, which may be async."""
    deadline = time.monotonic() + seconds
    while True:
        value = probe()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < deadline, f"still false after {seconds} s: {inspect.getsource(probe).strip()}"
        await asyncio.sleep(_pause(deadline, seconds))


def until(probe, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, f"still false after {seconds} s: {inspect.getsource(probe).strip()}"
        time.sleep(_pause(deadline, seconds))
    return value


async def shown(operator, id, condition, seconds=60):
    """The assignment's details, once they meet the condition."""
    deadline = time.monotonic() + seconds
    while not condition(details := await operator.show(id)):
        assert time.monotonic() < deadline, f"never {inspect.getsource(condition).strip()}\n{details!r}"
        await asyncio.sleep(_pause(deadline, seconds))
    return details
