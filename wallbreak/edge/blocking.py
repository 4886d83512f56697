"""The sync client. It runs the async one on a thread of its own, so that batches leave while the agent works."""

import asyncio
import atexit
import functools
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from wallbreak.edge import supervised
from wallbreak.edge.client import AsyncAssignment
from wallbreak.edge.effects import Effect
from wallbreak.errors import UsageError
from wallbreak.protocol.brief import Brief
from wallbreak.protocol.gate import Gate
from wallbreak.protocol.undo import Undo

P = ParamSpec("P")
R = TypeVar("R")


def _blocking(
    method: Callable[Concatenate[AsyncAssignment, P], Coroutine[Any, Any, R]],
) -> Callable[Concatenate["Assignment", P], R]:
    def call(self: "Assignment", /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self._run(functools.partial(method, self._inner, *args, **kwargs))

    functools.update_wrapper(call, method)
    return call


def _constructor(like: Callable[P, AsyncAssignment]) -> Callable[Concatenate["Assignment", P], None]:
    def __init__(self: "Assignment", /, *args: P.args, **kwargs: P.kwargs) -> None:
        self._adopt(like(*args, **kwargs), None)

    __init__.__wrapped__ = AsyncAssignment.__init__  # type: ignore[attr-defined]
    return __init__


class Assignment:
    """`AsyncAssignment` for code that blocks, with the same arguments and methods. Threads can share one.

    It is open from the start. `with` closes it, and so does the end of the process.
    """

    __init__ = _constructor(AsyncAssignment)

    def _adopt(self, inner: AsyncAssignment, loop: asyncio.AbstractEventLoop | None) -> None:
        self._inner, self.id = inner, inner.id
        self._loop = loop or asyncio.new_event_loop()
        self._thread = None if loop else threading.Thread(target=self._loop.run_forever, name="wallbreak", daemon=True)
        self._closed = False
        if self._thread:
            self._thread.start()
        atexit.register(self.close)
        try:
            self._run(inner.open)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc: object) -> None:
        self.close()

    def close(self) -> None:
        """Delivers or spools what is queued. The assignment stays open."""
        if self._closed or self._loop.is_closed():
            return
        atexit.unregister(self.close)
        self._run(self._inner.close)
        self._closed = True
        if self._thread:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    @property
    def brief(self) -> Brief:
        return self._inner.brief

    @property
    def gate(self) -> Gate:
        return self._inner.gate

    @property
    def greeting(self) -> str:
        return self._inner.greeting

    state = _blocking(AsyncAssignment.state)
    check = _blocking(AsyncAssignment.check)
    report = _blocking(AsyncAssignment.report)
    changed = _blocking(AsyncAssignment.changed)
    hear = _blocking(AsyncAssignment.hear)
    mail = _blocking(AsyncAssignment.mail)
    stuck = _blocking(AsyncAssignment.stuck)
    finish = _blocking(AsyncAssignment.finish)
    note = _blocking(AsyncAssignment.note)
    recall = _blocking(AsyncAssignment.recall)
    wait = _blocking(AsyncAssignment.wait)
    keep = _blocking(AsyncAssignment.keep)
    announce = _blocking(AsyncAssignment.announce)
    delegate = _blocking(AsyncAssignment.delegate)
    accept = _blocking(AsyncAssignment.accept)
    decline = _blocking(AsyncAssignment.decline)

    def subagent(self, name: str) -> "Assignment":
        """Close it before this one."""
        twin: Assignment = Assignment.__new__(Assignment)
        twin._adopt(self._inner.subagent(name), self._loop)
        return twin

    def supervise(
        self, function: Callable[P, R], *, undo: Callable[P, Undo] | None = None, tool: str | None = None
    ) -> Callable[P, R]:
        """Decorates a function, so that each call is checked and reported. A refusal raises `Refused`."""
        return supervised.wrap(self, function, undo, tool)

    @contextmanager
    def undoable(self, tool: str, args: Any, undo: Undo) -> Iterator[Effect]:
        yield from self._within(self._inner.undoable(tool, args, undo))

    @contextmanager
    def writing(self, path: Path | str) -> Iterator[Path]:
        yield from self._within(self._inner.writing(path))

    def _within(self, manager: AbstractAsyncContextManager[R]) -> Iterator[R]:
        value = self._run(manager.__aenter__)
        try:
            yield value
        except BaseException as error:
            # An interrupt that is raised on the loop's thread would stop the loop.
            cause = error if isinstance(error, Exception) else RuntimeError(type(error).__name__)
            self._run(functools.partial(manager.__aexit__, type(cause), cause, cause.__traceback__))
            raise
        self._run(functools.partial(manager.__aexit__, None, None, None))

    def _run(self, work: Callable[[], Coroutine[Any, Any, R]]) -> R:
        if self._closed or self._loop.is_closed():
            raise UsageError(f"This client of {self.id} is closed. Make a new one with the same id.")
        return asyncio.run_coroutine_threadsafe(work(), self._loop).result()
