"""Waiting for a condition. The limits are generous: they end a failing test, and measure nothing."""

import asyncio
import inspect
import time


async def eventually(probe, seconds=60):
    """The first true value of the probe, which may be async."""
    deadline = time.monotonic() + seconds
    while True:
        value = probe()
        if value := await value if inspect.isawaitable(value) else value:
            return value
        assert time.monotonic() < deadline, f"still false after {seconds} s: {inspect.getsource(probe).strip()}"
        await asyncio.sleep(0.1)


def until(probe, seconds=60):
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, f"still false after {seconds} s: {inspect.getsource(probe).strip()}"
        time.sleep(0.05)
    return value


async def shown(operator, id, condition, seconds=60):
    """The assignment's details, once they meet the condition."""
    deadline = time.monotonic() + seconds
    while not condition(details := await operator.show(id)):
        assert time.monotonic() < deadline, f"never {inspect.getsource(condition).strip()}\n{details!r}"
        await asyncio.sleep(0.1)
    return details
