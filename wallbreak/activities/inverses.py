"""Inverses: the functions that take a call back, both the operator's and the two for files that Wallbreak ships."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from temporalio.exceptions import ApplicationError

from wallbreak.activities.definitions import Activity, heartbeating, serve
from wallbreak.detect.redact import clip
from wallbreak.edge.effects import storable
from wallbreak.errors import WallbreakError
from wallbreak.local.importing import imported
from wallbreak.protocol.messages import Inverted
from wallbreak.protocol.undo import Fate, UndoEntry
from wallbreak.protocol.wording import rollbacks
from wallbreak.snapshots import undoing
from wallbreak.telemetry import tracing
from wallbreak.workflows import wire


@dataclass(frozen=True)
class Inverse:
    """Both functions, sync or async, get the entry's arguments by name, and `idempotency_key` if they take it.

    `undo` may run more than once for an entry. `happened` says whether a call whose outcome is unknown took effect;
    without it, or if it returns None, a person is asked.
    """

    undo: Callable[..., Any]
    happened: Callable[..., Any] | None = None


Inverses = Mapping[str, Inverse | Callable[..., Any]]


def named(locations: Mapping[str, str]) -> Inverses:
    """Imports those that the settings name."""
    return {name: imported(f"the inverse {name}", location) for name, location in locations.items()}


def for_files(home: Path) -> Activity:
    """The activity that undoes writes and attempts, from this home's backups and snapshots."""

    async def invert(entry: UndoEntry) -> Inverted:
        result = await asyncio.to_thread(undoing.invert, home, entry)
        return result.but(error=clip(result.error, 3000), footprint=result.footprint and storable(result.footprint))

    return _activity(invert)


def for_registered(inverses: Inverses) -> Activity:
    """The activity that runs the operator's own inverses."""

    async def invert(entry: UndoEntry) -> Inverted:
        given = inverses.get(entry.undo.inverse)
        if given is None:
            raise WallbreakError(f"the worker has no inverse named {entry.undo.inverse}")
        inverse = given if isinstance(given, Inverse) else Inverse(given)
        if entry.fate is Fate.UNKNOWN:
            happened = await _call(inverse.happened, entry) if inverse.happened else None
            if happened is None:
                return Inverted(entry=entry.id, fate=Fate.UNKNOWN, error=rollbacks.OUTCOME_UNKNOWN)
            if not happened:
                return Inverted(entry=entry.id, fate=Fate.VOID)
        await _call(inverse.undo, entry)
        return Inverted(entry=entry.id, fate=Fate.UNDONE)

    return _activity(invert)


def _activity(invert: Callable[[UndoEntry], Awaitable[Inverted]]) -> Activity:
    async def undo(job: wire.Inversion) -> Inverted:
        with tracing.inverting(job.entry, job.traceparent) as attributes:
            try:
                async with heartbeating():
                    result = await invert(job.entry)
            except Exception as error:
                attributes["error.type"] = type(error).__name__
                why = str(error) if isinstance(error, WallbreakError) else f"{type(error).__name__}: {error}"
                raise ApplicationError(clip(why, 500)) from None
            attributes["wallbreak.outcome"] = result.fate.value
        return result

    return serve(wire.UNDO, undo)


async def _call(function: Callable[..., Any], entry: UndoEntry) -> Any:
    args: dict[str, Any] = dict(entry.undo.args)
    if "idempotency_key" in inspect.signature(function).parameters:
        args["idempotency_key"] = entry.id
    result = await asyncio.to_thread(lambda: function(**args))
    return await result if inspect.isawaitable(result) else result
