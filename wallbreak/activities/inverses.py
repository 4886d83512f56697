"""Inverses: the operator's registered functions that take a call back."""

import asyncio
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from temporalio.exceptions import ApplicationError

from wallbreak.activities.definitions import Activity, heartbeating, serve
from wallbreak.detect.redact import clip
from wallbreak.errors import WallbreakError
from wallbreak.local.disk import Conflict
from wallbreak.local.importing import imported
from wallbreak.protocol.messages import Inverted
from wallbreak.protocol.undo import FILE, TREE, Fate, UndoEntry
from wallbreak.snapshots.files import FileBackups, FileState
from wallbreak.snapshots.worktree import WorkTree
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


def local(home: Path) -> Inverses:
    """For this machine's files. Without the state that a call left, the only thing known is that nothing changed."""

    def undo_file(path: str, before: Any, after: Any = None) -> None:
        FileBackups(home).restore(Path(path), FileState(**before), FileState(**(before if after is None else after)))

    def file_changed(path: str, before: Any, after: Any = None) -> bool | None:
        return False if FileBackups(home).save(Path(path)).same_as(FileState(**before)) else None

    def undo_tree(folder: str, before: str, after: str = "") -> None:
        tree = WorkTree(Path(folder), home)
        if not after and (changed := tree.changed(before, tree.snapshot())):
            raise Conflict(*changed)
        tree.restore(before, after or before)

    def tree_changed(folder: str, before: str, after: str = "") -> bool | None:
        return False if (after or WorkTree(Path(folder), home).snapshot()) == before else None

    return {FILE: Inverse(undo_file, file_changed), TREE: Inverse(undo_tree, tree_changed)}


def activity_for(inverses: Inverses) -> Activity:
    async def undo(job: wire.Inversion) -> Inverted:
        entry = job.entry
        given = inverses.get(entry.undo.inverse)
        if given is None:
            raise ApplicationError(f"the worker has no inverse named {entry.undo.inverse}")
        inverse = given if isinstance(given, Inverse) else Inverse(given)
        with tracing.inverting(entry, job.traceparent) as attributes:
            try:
                async with heartbeating():
                    result = await _invert(inverse, entry)
            except Exception as error:
                attributes["error.type"] = type(error).__name__
                why = str(error) if isinstance(error, WallbreakError) else f"{type(error).__name__}: {error}"
                raise ApplicationError(clip(why, 500), non_retryable=isinstance(error, Conflict)) from None
            attributes["wallbreak.outcome"] = result.fate.value
        return result

    return serve(wire.UNDO, undo)


async def _invert(inverse: Inverse, entry: UndoEntry) -> Inverted:
    if entry.fate is Fate.UNKNOWN:
        happened = await _call(inverse.happened, entry) if inverse.happened else None
        if happened is None:
            return Inverted(entry=entry.id, fate=Fate.UNKNOWN, error="what its call did is unknown")
        if not happened:
            return Inverted(entry=entry.id, fate=Fate.VOID)
    await _call(inverse.undo, entry)
    return Inverted(entry=entry.id, fate=Fate.UNDONE)


async def _call(function: Callable[..., Any], entry: UndoEntry) -> Any:
    args: dict[str, Any] = dict(entry.undo.args)
    if "idempotency_key" in inspect.signature(function).parameters:
        args["idempotency_key"] = entry.id
    result = await asyncio.to_thread(lambda: function(**args))
    return await result if inspect.isawaitable(result) else result
