"""Wraps a plain function, so that each call is checked first and reported after."""

import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Any, ParamSpec, TypeVar, cast

from wallbreak.edge import bridge, raw
from wallbreak.errors import UsageError
from wallbreak.protocol.undo import Undo

P = ParamSpec("P")
R = TypeVar("R")
Enter = Callable[[raw.RawCall, Undo | None], Awaitable[None]]
"""Takes a call and its inverse, and raises if the call may not run."""
Leave = Callable[[raw.RawCall, Any], Awaitable[None]]
"""Takes a call, and its result or exception."""


def wrap(
    enter: Enter, leave: Leave, function: Callable[P, R], undo: Callable[P, Undo] | None, tool: str | None
) -> Callable[P, R]:
    if inspect.iscoroutinefunction(function):
        raise UsageError(f"{function.__name__} is async. Supervise it with AsyncAssignment.")

    @functools.wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        call = _call(function, tool, args, kwargs)
        bridge.call(enter, call, undo(*args, **kwargs) if undo else None)
        try:
            result = function(*args, **kwargs)
        except Exception as error:
            bridge.call(leave, call, error)
            raise
        bridge.call(leave, call, result)
        return result

    return wrapper


def wrap_async(
    enter: Enter, leave: Leave, function: Callable[P, R], undo: Callable[P, Undo] | None, tool: str | None
) -> Callable[P, R]:
    if not inspect.iscoroutinefunction(function):
        raise UsageError(f"{function.__name__} is not async. Supervise it with Assignment.")

    @functools.wraps(function)
    async def wrapper(*args: P.args, **kwargs: P.kwargs) -> Any:
        call = _call(function, tool, args, kwargs)
        await enter(call, undo(*args, **kwargs) if undo else None)
        try:
            result = await function(*args, **kwargs)
        except Exception as error:
            await leave(call, error)
            raise
        await leave(call, result)
        return result

    return cast(Callable[P, R], wrapper)


def _call(function: Callable[..., Any], tool: str | None, args: Any, kwargs: Any) -> raw.RawCall:
    named = dict(inspect.signature(function).bind(*args, **kwargs).arguments)
    return raw.RawCall(tool or function.__name__, named, raw.call_id())
