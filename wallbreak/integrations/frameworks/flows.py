"""Lets a hook that a framework wants in a sync and an async form be written once.

A flow is a generator. It yields each thing that it has to wait for, and gets back the result or the exception.
"""

from collections.abc import Awaitable, Callable, Generator
from typing import Any, NamedTuple, TypeVar, cast

from wallbreak.integrations.frameworks.supervisor import Pending

R = TypeVar("R")


class Outside(NamedTuple):
    """A call to the user's own code: the model, a tool or a node."""

    argument: Any


Flow = Generator[Pending[Any] | Outside, Any, R]


def follow(flow: Flow[R], outside: Callable[[Any], Any]) -> R:
    try:
        step = next(flow)
        while True:
            try:
                value = outside(step.argument) if isinstance(step, Outside) else step.wait()
            except Exception as error:
                step = flow.throw(error)
            else:
                step = flow.send(value)
    except StopIteration as end:
        return cast(R, end.value)


async def follow_async(flow: Flow[R], outside: Callable[[Any], Awaitable[Any]]) -> R:
    try:
        step = next(flow)
        while True:
            try:
                value = await (outside(step.argument) if isinstance(step, Outside) else step)
            except Exception as error:
                step = flow.throw(error)
            else:
                step = flow.send(value)
    except StopIteration as end:
        return cast(R, end.value)
