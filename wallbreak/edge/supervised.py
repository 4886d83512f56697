"""Wraps a plain function, so that each call is checked first and reported after."""

import functools
import inspect
import uuid
from collections.abc import Awaitable, Callable
from typing import Any, ParamSpec, Protocol, TypeVar, cast

from wallbreak.errors import Refused, UsageError
from wallbreak.protocol.gate import Verdict
from wallbreak.protocol.undo import Undo

P = ParamSpec("P")
R = TypeVar("R")
Answer = TypeVar("Answer", covariant=True)


class Supervisor(Protocol[Answer]):
    def check(self, tool: str, args: Any, *, id: str, undo: Undo | None) -> Answer: ...
    def report(self, tool: str, args: Any, result: Any, *, id: str) -> Answer: ...


class _Use:
    """One call of the function."""

    def __init__(self, function: Callable[..., Any], tool: str | None, args: Any, kwargs: Any) -> None:
        self.tool = tool or function.__name__
        self.args = dict(inspect.signature(function).bind(*args, **kwargs).arguments)
        self.id = uuid.uuid4().hex[:16]
        self._advice = ""

    def admitted(self, verdict: Verdict) -> None:
        if not verdict:
            raise Refused(verdict.message)
        self._advice = verdict.message

    def failed(self, error: BaseException, verdict: Verdict) -> None:
        for message in filter(None, (self._advice, verdict.message)):
            error.add_note(message)


def wrap(
    job: Supervisor[Verdict], function: Callable[P, R], undo: Callable[P, Undo] | None, tool: str | None
) -> Callable[P, R]:
    if inspect.iscoroutinefunction(function):
        raise UsageError(f"{function.__name__} is async. Supervise it with AsyncAssignment.")

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        use = _Use(function, tool, args, kwargs)
        use.admitted(job.check(use.tool, use.args, id=use.id, undo=undo(*args, **kwargs) if undo else None))
        try:
            result = function(*args, **kwargs)
        except Exception as error:
            use.failed(error, job.report(use.tool, use.args, error, id=use.id))
            raise
        job.report(use.tool, use.args, result, id=use.id)
        return result

    return wrapper


def wrap_async(
    job: Supervisor[Awaitable[Verdict]], function: Callable[P, R], undo: Callable[P, Undo] | None, tool: str | None
) -> Callable[P, R]:
    if not inspect.iscoroutinefunction(function):
        raise UsageError(f"{function.__name__} is not async. Supervise it with Assignment.")

    @functools.wraps(function)
    async def wrapper(*args: P.args, **kwargs: P.kwargs) -> Any:
        use = _Use(function, tool, args, kwargs)
        use.admitted(await job.check(use.tool, use.args, id=use.id, undo=undo(*args, **kwargs) if undo else None))
        try:
            result = await function(*args, **kwargs)
        except Exception as error:
            use.failed(error, await job.report(use.tool, use.args, error, id=use.id))
            raise
        await job.report(use.tool, use.args, result, id=use.id)
        return result

    return cast(Callable[P, R], wrapper)
