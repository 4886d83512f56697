"""Reads an activity's name and arguments as the tool call that they stand for."""

import dataclasses
import functools
import inspect
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

from pydantic import BaseModel

from wallbreak import sdk
from wallbreak.errors import UsageError

Dispatcher = tuple[str, str] | Callable[..., tuple[str, Any]]
"""Where an activity that runs many tools has the tool's name and its arguments: the names of two parameters or fields,
or a function that takes the activity's arguments and returns both."""

_signature = functools.lru_cache(maxsize=1024)(inspect.signature)


def fields(value: Any) -> Any:
    """A model or a dataclass as a mapping, and anything else as it is."""
    if isinstance(value, BaseModel):
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return value


def parsed(args: Any) -> Any:
    """A model's arguments, which some APIs give as JSON text."""
    if isinstance(args, str) and args.lstrip().startswith("{"):
        with suppress(ValueError, RecursionError):
            return json.loads(args)
    return fields(args)


def arguments(function: Callable[..., Any] | None, args: Sequence[Any]) -> Mapping[str, Any]:
    """By name, which is how detection finds a command or a path, and redaction a password."""
    if len(args) == 1 and isinstance(only := parsed(args[0]), Mapping):
        return only
    with suppress(TypeError, ValueError):  # They do not fit it, or it has no signature.
        if function:
            return _signature(function).bind(*args).arguments
    return {"args": args} if args else {}


class Dispatchers:
    """The activities that run many tools, by name."""

    def __init__(self, given: Mapping[Any, Dispatcher]) -> None:
        self.by_name: dict[str, Dispatcher] = {}
        for target, where in given.items():
            name = target if isinstance(target, str) else sdk.activity_name(target)
            two_names = isinstance(where, tuple | list) and [type(part) for part in where] == [str, str]
            if not name or not (two_names or callable(where)):
                raise UsageError(
                    'dispatchers maps an activity or its name to two names or a function: {run_tool: ("name", "args")}.'
                )
            self.by_name[name] = where

    def call(self, activity: str, function: Callable[..., Any] | None, args: Sequence[Any]) -> tuple[str, Any]:
        """The tool and its arguments."""
        where = self.by_name.get(activity)
        if where is None:
            return activity, arguments(function, args)
        tool, given = where(*args) if callable(where) else map(arguments(function, args).__getitem__, where)
        return str(tool), parsed(given)
