"""The sync client. It runs the async one on the bridge's thread, so that batches leave while the agent works."""

import atexit
import functools
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from wallbreak.edge import bridge, supervised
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
        return bridge.call(functools.partial(method, self._job, *args, **kwargs))

    functools.update_wrapper(call, method)
    return call


def _constructor(like: Callable[P, AsyncAssignment]) -> Callable[Concatenate["Assignment", P], None]:
    def __init__(self: "Assignment", /, *args: P.args, **kwargs: P.kwargs) -> None:
        self._open(like(*args, **kwargs))

    __init__.__wrapped__ = AsyncAssignment.__init__  # type: ignore[attr-defined]
    return __init__


class Assignment:
    """`AsyncAssignment` for code that blocks, with the same arguments and methods. Threads can share one.

    It is open from the start. `with` closes it, and so does the end of the process.
    """

    __init__ = _constructor(AsyncAssignment)

    def _open(self, inner: AsyncAssignment) -> None:
        self._inner, self.id, self._closed = inner, inner.id, False
        atexit.register(self.close)
        try:
            bridge.call(inner.open)
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc: object) -> None:
        self.close()

    def close(self) -> None:
        """Delivers or spools what is queued. The assignment stays open."""
        if not self._closed:
            atexit.unregister(self.close)
            bridge.call(self._inner.close)
            self._closed = True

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
    used = _blocking(AsyncAssignment.used)
    proceed = _blocking(AsyncAssignment.proceed)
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
        """A client for a sub-agent, which has its own window and walls. Use it with `with`."""
        twin: Assignment = Assignment.__new__(Assignment)
        twin._open(self._job.subagent(name))
        return twin

    def supervise(
        self, function: Callable[P, R], *, undo: Callable[P, Undo] | None = None, tool: str | None = None
    ) -> Callable[P, R]:
        """Decorates a function, so that each call is checked and reported. A refusal raises `Refused`.

        A result stays as it is. So advice and a person's answer wait for `mail`, or for the next exception.
        """
        return supervised.wrap(lambda *call: self._job._enter(*call), self._job._leave, function, undo, tool)

    @contextmanager
    def undoable(self, tool: str, args: Any, undo: Undo) -> Iterator[Effect]:
        """Admits a side effect and logs its inverse, or raises `Refused`. An exception leaves the outcome unknown."""
        with bridge.within(self._job.undoable(tool, args, undo)) as effect:
            yield effect

    @contextmanager
    def writing(self, path: Path | str) -> Iterator[Path]:
        """Makes whatever the block does to one file undoable."""
        with bridge.within(self._job.writing(path)) as written:
            yield written

    @property
    def _job(self) -> AsyncAssignment:
        if self._closed:
            raise UsageError(f"This client of {self.id} is closed. Make a new one with the same id.")
        return self._inner


def behind(job: Assignment) -> AsyncAssignment:
    """The async client behind a sync one. It belongs to the bridge's loop."""
    return job._inner
