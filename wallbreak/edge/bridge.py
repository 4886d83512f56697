"""Lets code that blocks use the async edge. One event loop, on a thread of its own, serves the whole process.

Batches therefore leave while the agent works, and a client can be used from any thread and any other event loop.
"""

import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, contextmanager
from typing import TypeVar, TypeVarTuple

import anyio
from anyio.from_thread import BlockingPortal

R = TypeVar("R")
Arguments = TypeVarTuple("Arguments")


class _LoopThread:
    """The edge's loop. It starts on first use, and again in a forked process, which has no copy of the thread."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None
        self._portal: Future[BlockingPortal] = Future()

    def portal(self) -> BlockingPortal:
        with self._lock:
            if self._thread is None or not self._thread.is_alive():
                self._portal = Future()
                # A daemon that is never stopped, because clients still use it while the process exits.
                self._thread = threading.Thread(target=anyio.run, args=[self._serve], name="wallbreak", daemon=True)
                self._thread.start()
            return self._portal.result()

    async def _serve(self) -> None:
        async with BlockingPortal() as portal:
            self._portal.set_result(portal)
            await portal.sleep_until_stopped()


_LOOP = _LoopThread()


def submit(work: Callable[[*Arguments], Awaitable[R]], *args: *Arguments) -> Future[R]:
    """Starts an async function on the edge's loop. Cancelling the future cancels it."""
    return _LOOP.portal().start_task_soon(work, *args)


def call(work: Callable[[*Arguments], Awaitable[R]], *args: *Arguments) -> R:
    """Runs an async function on the edge's loop, and waits for its result."""
    return submit(work, *args).result()


@contextmanager
def within(manager: AbstractAsyncContextManager[R]) -> Iterator[R]:
    """Enters and leaves an async context manager on the edge's loop. It cannot suppress the block's exception."""
    value = call(manager.__aenter__)
    try:
        yield value
    except BaseException as error:
        # An interrupt that is raised on the loop's thread would stop the loop.
        cause = error if isinstance(error, Exception) else RuntimeError(type(error).__name__)
        call(manager.__aexit__, type(cause), cause, cause.__traceback__)
        raise
    call(manager.__aexit__, None, None, None)
